/* The settings table itself, for the code that loads and describes it. */
#ifndef COMMON_SETTINGS_TABLE_H
#define COMMON_SETTINGS_TABLE_H

#include "kernelgate/buffer.h"
#include "kernelgate/settings.h"

enum setting_type {
    SETTING_FLAG,
    SETTING_INTEGER,
    SETTING_NUMBER,
    SETTING_TEXT,
    SETTING_LIST
};

struct setting {
    const char *name;
    enum setting_type type;
    const char *description;
    double default_number, min, max;
    const char *default_text;
    const char *choices; /* Separated by spaces. */
    bool secret;
};

/* Ends with a NULL name. */
extern const struct setting setting_table[];

#define ENVIRONMENTS_PREFIX "environments."
/* The keys of each [environments.NAME], with an example as `default_text`. Ends with a NULL name. */
extern const struct setting environment_table[];
const struct setting *environment_setting_find(const char *setting);
/* Says why a name that starts with ENVIRONMENTS_PREFIX is no setting. */
int environment_setting_refuse(const char *setting, struct failure *failure);

/* In either table. */
const struct setting *setting_find(const char *name);
/* A copy of the row of a setting that exists, under its full name, which it borrows. */
struct setting setting_named(const char *name);
/* Owned by the caller. */
json_t *setting_default(const struct setting *setting);
/* KERNELGATE_SECTION_KEY, to free(). */
char *setting_variable(const struct setting *setting);

/* Checks and takes `value`. */
int settings_set_value(struct settings *settings, const char *name, json_t *value, struct failure *failure);
/* Borrowed. */
json_t *settings_value(const struct settings *settings, const char *name);
/* Borrowed: the values that a file, a variable or a flag gave, by name. */
json_t *settings_given(const struct settings *settings);
/* Whether a file, a variable or a flag gave it. */
bool settings_was_given(const struct settings *settings, const char *name);
/* Says where the values that are set from now on come from: a file, a variable or a flag. NULL ends that. */
void settings_name_source(struct settings *settings, const char *source);
/* Borrowed; NULL for a default, and for what kernelgate set itself. */
const char *settings_source(const struct settings *settings, const char *name);

/* An environment entry, NAME=VALUE, that gives a child process the same value. To free(). */
char *settings_export(const struct settings *settings, const struct setting *setting);

/* Every setting with its default, as a TOML file. */
void settings_describe_toml(struct buffer *out);
/* A line for every setting, with its value and its source. Secrets are masked. */
void settings_describe_in_force(struct buffer *out, const struct settings *settings);

#endif
