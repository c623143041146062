#include "worker/launcher/strays.h"

#include <string.h>

#include "kernelgate/json.h"
#include "worker/launcher/inspection.h"

json_t *sandbox_list_programs(struct sandbox *sandbox)
{
    struct inspection *inspection = inspection_new(sandbox);
    struct process_tree *tree = &inspection->tree;
    char kernel[PROC_TEXT_SIZE], text[PROC_TEXT_SIZE];
    json_t *names = json_array();
    proc_command_line(inspection->kernel_pid, kernel);
    process_tree_read(tree, inspection->roots, inspection->root_count);
    for (size_t i = 0; i < tree->count; i++) {
        /* A kernel that has been rebuilt has another command line than its older points. */
        if (tree->members[i].parent < 0 || points_find(&inspection->points, tree->members[i].inner_pid))
            continue;
        if (proc_name_unless(tree->members[i].pid, kernel, text))
            json_array_append_new(names, json_from_bytes(text, strlen(text)));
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
