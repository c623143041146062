/* The settings of each [environments.NAME]. They have no defaults, and exist only for the names that are
 * given. */
#include <stdlib.h>
#include <string.h>

#include "common/settings/table.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    MAX_NAME_LENGTH = 64
};

const struct setting environment_table[] = {
    {"python", SETTING_TEXT,
     "The interpreter, whose own packages can be imported too: a path on the host, or with `image` inside "
     "it. "
     "It runs only in a sandbox, and is never changed. Without it, the image's python3 or the system's.",
     .default_text = "/opt/python3.13/bin/python3"},
    {"packages", SETTING_LIST, "What is installed for it, besides what kernelgate itself needs.",
     .default_text = "[\"polars\", \"duckdb\"]"},
    {"preload", SETTING_LIST, "Modules that its template imports. Without it, launcher.preload.",
     .default_text = "[\"polars\"]"},
    {"image", SETTING_TEXT,
     "Its system programs, in place of the host's: a folder, or anything that skopeo can copy.",
     .default_text = "docker://python:3.13-slim"},
    {0},
};

/* Lower case, since a variable's name must be able to carry it. Jupyter's clients take the last two for the
 * default. */
static bool is_environment_name(const char *name)
{
    size_t length = strlen(name);
    return length > 0 && length <= MAX_NAME_LENGTH && name[0] != '-' && name[0] != '_' &&
           strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_") == length && !text_equal(name, "default") &&
           !text_equal(name, "python") && !text_equal(name, "python3");
}

/* The NAME of environments.NAME.KEY, to free(); NULL if it has another form. */
static char *name_within(const char *setting)
{
    if (!text_starts_with(setting, ENVIRONMENTS_PREFIX))
        return NULL;
    const char *name = setting + strlen(ENVIRONMENTS_PREFIX), *end = strrchr(name, '.');
    return end ? memory_copy(name, end - name) : NULL;
}

const struct setting *environment_setting_find(const char *setting)
{
    char *name = name_within(setting);
    bool is_valid = name && is_environment_name(name);
    free(name);
    for (const struct setting *row = environment_table; is_valid && row->name; row++)
        if (text_equal(row->name, strrchr(setting, '.') + 1))
            return row;
    return NULL;
}

int environment_setting_refuse(const char *setting, struct failure *failure)
{
    char *name = name_within(setting);
    if (text_equal(name, "default"))
        failure_set(
            failure, FAILURE_BAD_REQUEST,
            "The default environment is described by python.path, python.packages and launcher.preload.");
    else if (name && !is_environment_name(name))
        failure_set(
            failure, FAILURE_BAD_REQUEST,
            "`%.100s` cannot name an environment: use up to %d lower-case letters, digits, - and _, and "
            "neither python nor python3.",
            name, MAX_NAME_LENGTH);
    else
        failure_set(
            failure, FAILURE_BAD_REQUEST,
            "There is no setting %s. Each [environments.NAME] takes python, packages, preload and image.",
            setting);
    free(name);
    return failure->code;
}

json_t *settings_environments(const struct settings *settings)
{
    json_t *all = json_object(), *value;
    const char *setting;
    json_object_foreach(settings_given(settings), setting, value)
    {
        char *name = name_within(setting);
        if (name && !json_object_get(all, name))
            json_object_set_new(all, name, json_object());
        /* An empty text unsets it, as it does python.path. */
        if (name && (json_is_array(value) || json_string_length(value) > 0))
            json_object_set(json_object_get(all, name), strrchr(setting, '.') + 1, value);
        free(name);
    }
    return all;
}

void settings_drop_environments(struct settings *settings)
{
    json_t *given = settings_given(settings), *value;
    const char *setting;
    void *next;
    json_object_foreach_safe(given, next, setting, value)
    {
        if (text_starts_with(setting, ENVIRONMENTS_PREFIX))
            json_object_del(given, setting);
    }
}
