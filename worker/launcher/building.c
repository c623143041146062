/* Whether a sandbox can be entered yet. Its tier builds it, and reports here. */
#include "worker/launcher/internal.h"

#include <stdlib.h>

#include "kernelgate/memory.h"

void sandbox_on_built(struct sandbox *sandbox)
{
    sandbox->built = true;
    if (sandbox->on_built)
        sandbox->on_built(sandbox->built_context);
    struct process *process;
    LIST_FOREACH(process, &sandbox->all_processes, link)
    process_on_sandbox_built(process);
}

void sandbox_on_broken(struct sandbox *sandbox, const char *part, const char *reason)
{
    if (sandbox->destroyed || sandbox->broken)
        return;
    sandbox->broken = memory_new(sizeof *sandbox->broken);
    failure_set(sandbox->broken, FAILURE_UNAVAILABLE, "the session's %s %s: %s", part,
                sandbox->built ? "ended" : "could not be set up", reason);
    failure_hint(sandbox->broken, "`kernelgate doctor` on the worker's host tests the sandbox.");
    sandbox->built = false;
    sandbox_take_down(sandbox, sandbox->broken);
}

void sandbox_take_down(struct sandbox *sandbox, const struct failure *failure)
{
    struct process *process;
    LIST_FOREACH(process, &sandbox->all_processes, link)
    process_end(process, failure);
    if (nesting_keeps_namespaces(sandbox))
        return;
    if (sandbox->container.reports)
        reports_hang_up(sandbox->container.reports);
    if (sandbox->connector.reports)
        reports_hang_up(sandbox->connector.reports);
}

void sandbox_rebuild_if_broken(struct sandbox *sandbox)
{
    if (!sandbox->broken || sandbox->container.reports || sandbox->connector.reports)
        return;
    free(sandbox->broken);
    sandbox->broken = NULL;
    sandbox->launcher->tier->build(sandbox);
}
