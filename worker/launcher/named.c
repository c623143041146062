/* Adds each [environments.NAME] to the launcher, as cli/environments/ has built it. None is started yet. */
#include "worker/launcher/internal.h"

#include <stdlib.h>
#include <string.h>

#include "kernelgate/environments.h"
#include "kernelgate/file.h"
#include "kernelgate/json.h"
#include "kernelgate/text.h"

enum {
    MAX_DESCRIPTION_BYTES = 4000000
};

/* {python, version, folder}, or NULL. */
static json_t *describe_plain(const struct launcher *launcher, const char *name)
{
    static const char KEY[] = "\nversion = ";
    char *folder = text_format("%s/" PLAIN_ENVIRONMENTS "/%s", launcher->state_dir, name);
    char *path = text_format("%s/pyvenv.cfg", folder);
    struct buffer config = {.max_size = MAX_DESCRIPTION_BYTES};
    const char *line = file_read(path, &config) == 0 && config.data ? strstr(config.data, KEY) : NULL;
    const char *version = line ? line + strlen(KEY) : NULL;
    json_t *description = !version ? NULL
                                   : json_pack("{ss+ ss% ss}", "python", folder, "/bin/python", "version",
                                               version, strcspn(version, "\n"), "folder", folder);
    buffer_free(&config);
    free(path);
    free(folder);
    return description;
}

/* {python, version, image, binds, links, foreign, variables, search_path}, or NULL. */
static json_t *describe_enclosed(const struct launcher *launcher, const char *name)
{
    char *path = text_format("%s/" ENCLOSED_ENVIRONMENTS "/%s/environment.json", launcher->state_dir, name);
    json_t *description = json_load_file(path, 0, NULL);
    free(path);
    return description;
}

/* In the terms of `struct confinement`. */
static json_t *list_origins(const json_t *description)
{
    json_t *origins = json_object(), *value;
    const char *inner;
    int next_fd = 3; /* enclosure_grant opens them in this order. */
    json_object_foreach(json_object_get(description, "binds"), inner, value)
        json_object_set_new(origins, inner, json_pack("[s O]", "--ro-bind", value));
    json_object_foreach(json_object_get(description, "links"), inner, value)
        json_object_set_new(origins, inner, json_pack("[s O]", "--symlink", value));
    json_object_foreach(json_object_get(description, "foreign"), inner, value) json_object_set_new(
        origins, inner, json_pack("[s o]", "--ro-bind-fd", json_sprintf("%d", next_fd++)));
    return origins;
}

static int lay_out_enclosed(struct environment *environment, struct failure *failure)
{
    const json_t *description = environment->description;
    const char *inner, *etc = json_get_text(json_object_get(description, "binds"), "/etc");
    json_t *value;
    environment->origins = list_origins(description);
    environment->shared_paths = confinement_shared_paths(
        settings_list(environment->launcher->settings, "sandbox.read_paths"), environment->origins);
    json_object_foreach(json_object_get(description, "foreign"), inner, value)
    {
        if (environment_check_shared(environment->launcher, json_string_value(value), failure) != 0)
            return failure->code;
    }
    if (etc && confinement_write_etc(etc, false) != 0)
        return failure_set(failure, FAILURE_UNAVAILABLE, "cannot write in %s", etc);
    return 0;
}

static int add_environment(struct launcher *launcher, const char *name, const json_t *given,
                           struct failure *failure)
{
    const struct settings *settings = launcher->settings;
    bool is_enclosed = json_get_text(given, "python") || json_get_text(given, "image");
    if (is_enclosed && !launcher->tier->has_mounts)
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "the environment `%s` works only in the bubblewrap sandbox", name);
    json_t *description = is_enclosed ? describe_enclosed(launcher, name) : describe_plain(launcher, name);
    if (!description)
        return failure_set(failure, FAILURE_UNAVAILABLE, "the environment `%s` has not been built", name);
    json_t *preload = json_object_get(given, "preload");
    json_object_set(description, "preload", preload ? preload : settings_list(settings, "launcher.preload"));
    json_object_set_new(description, "name", json_string(name));

    struct environment *environment = environment_add(
        launcher, &(struct environment_options){.name = json_get_text(description, "name"),
                                                .python = json_get_text(description, "python"),
                                                .preload = json_object_get(description, "preload"),
                                                .spares = (int)settings_integer(settings, "launcher.spares"),
                                                .on_demand = true});
    environment->description = description;
    snprintf(environment->python_version, sizeof environment->python_version, "%s",
             json_get_text(description, "version"));
    if (is_enclosed)
        return lay_out_enclosed(environment, failure);
    json_t *own = json_pack("[O]", json_object_get(description, "folder"));
    int rv = environment_share_paths(environment, own, failure);
    json_decref(own);
    return rv;
}

int named_environments_add(struct launcher *launcher, struct failure *failure)
{
    json_t *all = settings_environments(launcher->settings), *given;
    const char *name;
    int rv = 0;
    json_object_foreach(all, name, given)
    {
        if (rv == 0)
            rv = add_environment(launcher, name, given, failure);
    }
    json_decref(all);
    return rv;
}
