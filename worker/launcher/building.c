/*
 * Puts a sandbox's walls up, and takes them down. Under bubblewrap they are built in the background: process
 * 1 reports from inside, the network is connected if there is one, and only then does anything enter.
 */
#include "worker/launcher/internal.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/sandbox/network.h"

void sandbox_take_down(struct sandbox *sandbox, const struct failure *failure)
{
    struct process *process;
    LIST_FOREACH(process, &sandbox->all_processes, link)
    process_end(process, failure);
    if (sandbox->holder.reports != NULL)
        reports_hang_up(sandbox->holder.reports);
    if (sandbox->connector.reports != NULL)
        reports_hang_up(sandbox->connector.reports);
}

static void mark_broken(struct sandbox *sandbox, const char *part, const char *reason)
{
    if (sandbox->destroyed || sandbox->broken != NULL)
        return;
    sandbox->broken = memory_new(sizeof *sandbox->broken);
    failure_set(sandbox->broken, FAILURE_UNAVAILABLE, "the session's %s %s: %s", part,
                sandbox->built ? "ended" : "could not be set up", reason);
    failure_hint(sandbox->broken, "`kernelgate doctor` on the worker's host tests the sandbox.");
    sandbox->built = false;
    sandbox_take_down(sandbox, sandbox->broken);
}

static void mark_built(struct sandbox *sandbox)
{
    sandbox->built = true;
    struct process *process;
    LIST_FOREACH(process, &sandbox->all_processes, link)
    process_on_walls_built(process);
}

static void on_connector_packet(void *context, const char *text, pid_t sender)
{
    struct sandbox *sandbox = context;
    if (text_equal(text, "ready") && sandbox->broken == NULL)
        mark_built(sandbox);
    else
        helper_note(&sandbox->connector, text);
}

static void on_connector_ended(void *context)
{
    struct sandbox *sandbox = context;
    char *reason = helper_finish(&sandbox->connector, sandbox->launcher->loop);
    if (!sandbox->built) /* Later, losing the network is no reason to lose the variables. */
        mark_broken(sandbox, "network", reason);
    free(reason);
    sandbox_release(sandbox);
}

static void connect_network(struct sandbox *sandbox)
{
    static const struct report_events events = {on_connector_packet, on_connector_ended};
    const struct launcher *launcher = sandbox->launcher;
    char *keeper = text_format("%s/kernelgate_kernel/keeper", launcher->runtime);
    char *rules = text_format("%s/network-rules", sandbox->folder);
    struct failure failure;
    json_t *argv = network_command(launcher->settings, keeper, sandbox->first_pid, rules, &failure);
    if (argv != NULL &&
        helper_start(&sandbox->connector, launcher->loop, &events, sandbox, argv, NULL, "/", NULL))
        sandbox->references++;
    else
        mark_broken(sandbox, "network", argv == NULL ? failure.message : strerror(errno));
    json_decref(argv);
    free(keeper);
    free(rules);
}

static void on_holder_packet(void *context, const char *text, pid_t sender)
{
    struct sandbox *sandbox = context;
    if (!text_equal(text, "ready") || sandbox->first_pid != 0 || sandbox->destroyed) {
        helper_note(&sandbox->holder, text);
        return;
    }
    sandbox->first_pid = sender;
    sandbox->tmp = text_format("/proc/%d/root/tmp", sender);
    if (sandbox->network)
        connect_network(sandbox);
    else
        mark_built(sandbox);
}

static void on_holder_ended(void *context)
{
    struct sandbox *sandbox = context;
    char *reason = helper_finish(&sandbox->holder, sandbox->launcher->loop);
    sandbox->first_pid = 0;
    free(sandbox->tmp);
    sandbox->tmp = NULL;
    mark_broken(sandbox, "sandbox", reason);
    free(reason);
    sandbox_release(sandbox);
}

void sandbox_build(struct sandbox *sandbox)
{
    static const struct report_events events = {on_holder_packet, on_holder_ended};
    const struct launcher *launcher = sandbox->launcher;
    if (launcher->tier != TIER_BUBBLEWRAP) {
        mark_built(sandbox);
        return;
    }
    json_t *argv = walls_command(&sandbox->walls, launcher->bwrap, launcher->runtime, launcher->shared_paths);
    if (helper_start(&sandbox->holder, launcher->loop, &events, sandbox, argv, NULL, "/", &sandbox->walls))
        sandbox->references++;
    else
        mark_broken(sandbox, "sandbox", strerror(errno));
    json_decref(argv);
}

void sandbox_rebuild_if_broken(struct sandbox *sandbox)
{
    if (sandbox->broken == NULL || sandbox->holder.reports != NULL || sandbox->connector.reports != NULL)
        return;
    free(sandbox->broken);
    sandbox->broken = NULL;
    sandbox_build(sandbox);
}
