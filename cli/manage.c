/* The commands that are one REST call on a session or a worker. */
#include <stdlib.h>

#include "cli/api.h"
#include "cli/commands.h"
#include "kernelgate/json.h"
#include "kernelgate/text.h"

static void report_copies(const json_t *reply, const char *name)
{
    const json_t *copies = json_object_get(reply, "sessions");
    printf("Forked %s into %s", name, json_get_text(reply, "session"));
    for (size_t i = 1; i < json_array_size(copies); i++)
        printf(", %s", json_string_value(json_array_get(copies, i)));
    printf(".\n");
    if (json_get_text(reply, "reason"))
        printf("It went through a checkpoint. %s\n", json_get_text(reply, "reason"));
}

/* Only `fork` takes any of these flags. */
static json_t *make_body(const struct options *options)
{
    return json_pack("{so* so* so* so*}", "into", api_text(options->into), "mark", api_text(options->mark),
                     "live", options->live ? json_true() : NULL, "count",
                     options->count ? json_integer(options->count) : NULL);
}

static void report(const json_t *reply, const char *verb, const char *name)
{
    if (text_equal(verb, "fork"))
        report_copies(reply, name);
    else if (text_equal(verb, "drain"))
        printf("Draining %s: its sessions move to other workers as their cells end.\n", name);
    else
        printf("Session %s is %sd.\n", name, verb);

    if (json_get_text(reply, "workspace"))
        printf("The two share the files of the workspace %s.\n", json_get_text(reply, "workspace"));
    const json_t *age = json_object_get(reply, "checkpoint_age_s"),
                 *skipped = json_object_get(reply, "skipped");
    if (json_is_number(age))
        printf("It is as it was %.0f seconds ago, when it was last saved.\n", json_number_value(age));
    for (size_t i = 0; i < json_array_size(skipped); i++) {
        const json_t *variable = json_array_get(skipped, i);
        printf("  Not kept: %s (%s)\n", json_get_text(variable, "name"), json_get_text(variable, "reason"));
    }
}

static int manage(struct options *options, const char *collection, const char *verb)
{
    struct endpoint endpoint;
    struct failure failure;
    json_t *reply = NULL;
    if (endpoint_open(&endpoint, options->settings, &failure) == 0) {
        char *name = api_escape(options->operand), *path;
        /* Only `close` takes a user. */
        if (options->user) {
            char *user = api_escape(options->user);
            path = text_format("/v1/%s/%s?user=%s", collection, name, user);
            reply = api_call(&endpoint, "DELETE", path, NULL, &failure);
            free(user);
        } else {
            path = text_format("/v1/%s/%s/%s", collection, name, verb);
            reply = api_call(&endpoint, "POST", path, make_body(options), &failure);
        }
        free(path);
        free(name);
    }
    endpoint_close(&endpoint);
    if (!reply)
        return command_fail(&failure, EXIT_FAILURE);
    report(reply, verb, options->operand);
    json_decref(reply);
    return EXIT_SUCCESS;
}

int command_on_session(struct options *options)
{
    return manage(options, "sessions", options->command);
}

int command_drain(struct options *options)
{
    return manage(options, "workers", "drain");
}
