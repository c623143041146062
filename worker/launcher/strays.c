#include "worker/launcher/strays.h"

#include <string.h>

#include "kernelgate/json.h"
#include "worker/launcher/inspection.h"

/* Whole, with the NULs between its words. */
static void read_command_line(pid_t pid, char line[PROC_TEXT_SIZE])
{
    memset(line, 0, PROC_TEXT_SIZE);
    proc_read(pid, "cmdline", line);
}

json_t *sandbox_list_programs(struct sandbox *sandbox)
{
    struct inspection *inspection = inspection_new(sandbox);
    struct process_tree *tree = &inspection->tree;
    char kernel[PROC_TEXT_SIZE], text[PROC_TEXT_SIZE];
    json_t *names = json_array();
    read_command_line(inspection->kernel_pid, kernel);
    process_tree_read(tree, inspection->roots, inspection->root_count);
    for (size_t i = 0; i < tree->count; i++) {
        /* A kernel that has been rebuilt has another command line than its older points. */
        if (tree->members[i].parent < 0 || points_find(&inspection->points, tree->members[i].inner_pid))
            continue;
        /* One that is exiting has none. Only the name is given, since arguments may hold secrets. */
        read_command_line(tree->members[i].pid, text);
        if (text[0] && memcmp(text, kernel, PROC_TEXT_SIZE) != 0 &&
            proc_read(tree->members[i].pid, "comm", text))
            json_array_append_new(names, json_from_bytes(text, strcspn(text, "\n")));
    }
    inspection_free(inspection);
    return names;
}

bool sandbox_take_idle_purge(struct sandbox *sandbox, struct failure *cause)
{
    struct failure *kept = &sandbox->watchdog.idle_purge;
    if (!kept->code)
        return false;
    *cause = *kept;
    kept->code = FAILURE_NONE;
    return true;
}
