/*
 * Settings, named `section.key`. Each is one row of the table, which has a file for each section in
 * common/settings/:
 *
 *   FLAG(name, default, description)             INTEGER(name, default, min, max, description)
 *   TEXT(name, default, description)             NUMBER(name, default, min, max, description)
 *   SECRET(name, description)                    CHOICE(name, default, "one two three", description)
 *   LIST(name, "[\"the default, as JSON\"]", description)
 *
 * Values are checked when they are loaded. Asking for a name or a type that the table lacks is a bug: it
 * aborts.
 */
#ifndef KERNELGATE_SETTINGS_H
#define KERNELGATE_SETTINGS_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "kernelgate/failure.h"

struct settings;

/* Every setting at its default. */
struct settings *settings_new(void);
void settings_free(struct settings *settings);

/* Sets one from text, as typed after --set. A list is comma-separated, or a JSON array. */
int settings_set(struct settings *settings, const char *name, const char *text, struct failure *failure);
int settings_load_file(struct settings *settings, const char *path, struct failure *failure);
/* Reads the KERNELGATE_* entries of an environment such as `environ`. */
int settings_load_environment(struct settings *settings, char **environment, struct failure *failure);

bool settings_flag(const struct settings *settings, const char *name);
int64_t settings_integer(const struct settings *settings, const char *name);
double settings_number(const struct settings *settings, const char *name);
/* For TEXT, SECRET and CHOICE. Borrowed, and "" when unset. */
const char *settings_text(const struct settings *settings, const char *name);
/* A borrowed array of strings. */
json_t *settings_list(const struct settings *settings, const char *name);
/* A new {NAME: {python?, packages?, preload?, image?}}, with each [environments.NAME]. */
json_t *settings_environments(const struct settings *settings);
void settings_drop_environments(struct settings *settings);

#endif
