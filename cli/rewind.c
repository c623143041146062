/* The commands that mark a session's state and go back to one. */
#include <stdlib.h>
#include <sysexits.h>

#include "cli/api.h"
#include "cli/commands.h"
#include "kernelgate/json.h"
#include "kernelgate/text.h"

static void print_list(const char *title, const json_t *items, const char *member)
{
    printf("%s:%s", title, json_array_size(items) > 0 ? "" : " none");
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        printf(" %s", member ? json_get_text(item, member) : json_string_value(item));
    }
    putchar('\n');
}

static void report_rewind(const json_t *reply, const char *name)
{
    printf("Session %s is rewound%s%s.\n", name,
           json_get_flag(reply, "files", false) ? ", with its files" : "",
           json_get_flag(reply, "exact", true) ? "" : ", through a checkpoint");
    print_list("Undone", json_object_get(reply, "undone"), NULL);
    const json_t *skipped = json_object_get(reply, "skipped");
    for (size_t i = 0; i < json_array_size(skipped); i++) {
        const json_t *entry = json_array_get(skipped, i);
        printf("  Not restored: %s (%s)\n", json_get_text(entry, "name"), json_get_text(entry, "reason"));
    }
}

static void report(const json_t *reply, const struct options *options)
{
    if (text_equal(options->command, "rewind")) {
        report_rewind(reply, options->operand);
    } else if (text_equal(options->command, "points")) {
        print_list("Cells that can be undone", json_object_get(reply, "undoable"), NULL);
        print_list("Marks", json_object_get(reply, "marks"), "mark");
    } else if (text_equal(options->command, "unmark")) {
        printf(json_get_flag(reply, "dropped", false) ? "Dropped the mark %s.\n" : "There was no mark %s.\n",
               options->mark);
    } else {
        printf("Marked %s as %s.\n", options->operand, options->mark);
        if (json_get_text(reply, "message"))
            puts(json_get_text(reply, "message"));
    }
}

int command_on_points(struct options *options)
{
    struct endpoint endpoint;
    struct failure failure;
    if (!options->mark && (text_equal(options->command, "mark") || text_equal(options->command, "unmark"))) {
        failure_set(&failure, FAILURE_BAD_REQUEST, "Usage: kernelgate %s SESSION --mark NAME",
                    options->command);
        return command_fail(&failure, EX_USAGE);
    }
    json_t *reply = NULL;
    if (endpoint_open(&endpoint, options->settings, &failure) == 0) {
        char *name = api_escape(options->operand),
             *path = text_format("/v1/sessions/%s/%s", name, options->command);
        reply = api_call(&endpoint, "POST", path,
                         json_pack("{so* so* so*}", "mark", api_text(options->mark), "before",
                                   api_text(options->before), "files", options->files ? json_true() : NULL),
                         &failure);
        free(path);
        free(name);
    }
    endpoint_close(&endpoint);
    if (!reply)
        return command_fail(&failure, EXIT_FAILURE);
    report(reply, options);
    json_decref(reply);
    return EXIT_SUCCESS;
}
