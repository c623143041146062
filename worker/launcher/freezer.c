#include "worker/launcher/freezer.h"

#include <assert.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>

#include "kernelgate/disk.h"
#include "kernelgate/host_memory.h"
#include "kernelgate/memory.h"
#include "worker/launcher/inspection.h"

enum {
    MAX_ROUNDS = 60, /* Each rests a millisecond longer than the last: about two seconds in all. */
    /* One that was waiting for a disk stops only when that wait ends, which takes a little processor time. */
    STOPPING_NS = 2000000,
    FROZEN_OOM_SCORE = 1000,
};

/* A process as it was before it was frozen. */
struct frozen_process {
    pid_t pid;
    int oom_score;
    bool was_stopped; /* By the user, so thawing leaves it stopped. */
};

static void advance(struct sandbox *sandbox);

static const struct frozen_process *find(const struct freezer *freezer, pid_t pid)
{
    for (size_t i = 0; i < freezer->count; i++)
        if (freezer->processes[i].pid == pid)
            return &freezer->processes[i];
    return NULL;
}

static int64_t cpu_ns_of(const struct freezer *freezer)
{
    int64_t sum_ns = 0;
    for (size_t i = 0; i < freezer->count; i++)
        sum_ns += proc_cpu_ns(freezer->processes[i].pid);
    return sum_ns;
}

static void stop_member(struct freezer *freezer, const struct tree_member *member)
{
    bool was_stopped = proc_state(member->pid, member->pid) == 'T';
    kill(member->pid, SIGSTOP);
    if (find(freezer, member->pid))
        return;
    freezer->processes = memory_resize(freezer->processes, (freezer->count + 1) * sizeof *freezer->processes);
    freezer->processes[freezer->count++] =
        (struct frozen_process){member->pid, proc_oom_score(member->pid), was_stopped};
    /* If memory runs out faster than the worker can react, Linux ends these before any live session's. */
    proc_set_oom_score(member->pid, FROZEN_OOM_SCORE);
}

/* Their numbers may pass to strangers. */
static void forget_exited(struct freezer *freezer)
{
    for (size_t i = freezer->count; i-- > 0;)
        if (proc_cpu_ns(freezer->processes[i].pid) < 0)
            freezer->processes[i] = freezer->processes[--freezer->count];
}

/* A process can fork, or continue another, until its own signal lands. So this repeats until nothing stirs.
 */
static void stop_all(struct pool_job *job)
{
    struct inspection *inspection = inspection_of(job);
    struct freezer *freezer = &inspection->sandbox->freezer;
    struct process_tree *tree = &inspection->tree;
    freezer->escaped = true;
    for (unsigned round = 0; round < MAX_ROUNDS && freezer->escaped; round++) {
        size_t count = round > 0 ? freezer->count : SIZE_MAX;
        uv_sleep(round);
        process_tree_read(tree, inspection->roots, inspection->root_count);
        /* Parents first, or a shell would see its job stop. */
        for (size_t i = 0; i < tree->count; i++)
            if (tree->members[i].parent >= 0 && !tree->members[i].dead)
                stop_member(freezer, &tree->members[i]);
        forget_exited(freezer);
        int64_t before_ns = freezer->cpu_ns;
        bool runnable = process_tree_runnable_threads(tree) > 0;
        freezer->cpu_ns = cpu_ns_of(freezer);
        freezer->escaped = runnable || freezer->count != count || freezer->cpu_ns != before_ns;
    }
    freezer->late_cpu_ns = freezer->largest_bytes = 0;
    for (size_t i = 0; i < tree->count; i++)
        freezer->largest_bytes = MAX(freezer->largest_bytes, tree->members[i].own_bytes);
}

static void continue_all(struct pool_job *job)
{
    struct inspection *inspection = inspection_of(job);
    struct freezer *freezer = &inspection->sandbox->freezer;
    process_tree_read(&inspection->tree, inspection->roots, inspection->root_count);
    for (size_t i = inspection->tree.count; i-- > 0;) {
        const struct frozen_process *process = find(freezer, inspection->tree.members[i].pid);
        if (process)
            proc_set_oom_score(process->pid, process->oom_score);
        if (process && !process->was_stopped)
            kill(process->pid, SIGCONT);
    }
    freezer->count = 0;
}

static void on_signalled(struct pool_job *job)
{
    struct inspection *inspection = inspection_of(job);
    struct sandbox *sandbox = inspection->sandbox;
    struct freezer *freezer = &sandbox->freezer;
    freezer->stage = freezer->stage == FREEZER_STOPPING ? FREEZER_STOPPED : FREEZER_RUNNING;
    if (freezer->stage == FREEZER_STOPPED && freezer->report && !sandbox->destroyed)
        freezer->report(freezer->context, !freezer->escaped);
    advance(sandbox);
    inspection_free(inspection);
}

/* One job at a time, so that a thaw cannot overtake the freeze before it. */
static void advance(struct sandbox *sandbox)
{
    struct freezer *freezer = &sandbox->freezer;
    bool stops = freezer->report != NULL;
    if (sandbox->destroyed || freezer->stage != (stops ? FREEZER_RUNNING : FREEZER_STOPPED))
        return;
    freezer->stage = stops ? FREEZER_STOPPING : FREEZER_CONTINUING;
    thread_pool_submit(sandbox->launcher->process_threads, &inspection_new(sandbox)->job,
                       stops ? stop_all : continue_all, on_signalled);
}

void sandbox_freeze(struct sandbox *sandbox, void (*report)(void *context, bool stopped), void *context)
{
    assert(!sandbox->freezer.report);
    sandbox->freezer.report = report;
    sandbox->freezer.context = context;
    advance(sandbox);
}

void sandbox_thaw(struct sandbox *sandbox)
{
    sandbox->freezer.report = NULL;
    advance(sandbox);
    watchdog_wake(sandbox);
}

static bool is_any_awake_or_dead(const struct freezer *freezer)
{
    for (size_t i = 0; i < freezer->count; i++) {
        char state = proc_state(freezer->processes[i].pid, freezer->processes[i].pid);
        if (state == 'S' || state == 'Z' || state == 'X')
            return true;
    }
    return false;
}

void freezer_check(struct sandbox *sandbox)
{
    struct freezer *freezer = &sandbox->freezer;
    if (freezer->stage != FREEZER_STOPPED || freezer->escaped)
        return;
    int64_t late_ns = cpu_ns_of(freezer) - freezer->cpu_ns;
    if (late_ns == freezer->late_cpu_ns)
        return;
    freezer->late_cpu_ns = late_ns;
    freezer->escaped = late_ns > STOPPING_NS || is_any_awake_or_dead(freezer);
    if (freezer->escaped)
        freezer->report(freezer->context, false);
}

struct room sandbox_frozen_room(const struct sandbox *sandbox)
{
    return (struct room){sandbox->freezer.stage == FREEZER_STOPPED ? sandbox->freezer.largest_bytes : 0,
                         sandbox->watchdog.disk_use.bytes};
}

/* One upload or cell may write as much as `limits.disk_mb`, faster than frozen folders could be removed. */
static int64_t wanted_disk_bytes(const struct launcher *launcher)
{
    struct disk_room room = disk_room_of(launcher->reserve.fd);
    int64_t short_bytes =
        settings_integer(launcher->settings, "limits.disk_mb") * MB + room.margin_bytes - room.free_bytes;
    if (short_bytes <= 0 || room.free_bytes < 2 * room.margin_bytes)
        return short_bytes;
    /* Until the disk is nearly full they may keep a little, or a small disk would allow no freezing at all.
     */
    int64_t surplus_bytes = -room.margin_bytes;
    const struct sandbox *sandbox;
    TAILQ_FOREACH(sandbox, &launcher->watched, watchdog.link)
    {
        if (sandbox->freezer.report)
            surplus_bytes += sandbox->watchdog.disk_use.bytes;
    }
    return MIN(short_bytes, surplus_bytes);
}

struct room launcher_wanted_room(const struct launcher *launcher)
{
    /* Twice the level at which live sessions start to lose their standbys. */
    int64_t reserve_bytes = 2 * settings_integer(launcher->settings, "sandbox.host_reserve_mb") * MB;
    return (struct room){reserve_bytes - host_available_bytes(), wanted_disk_bytes(launcher)};
}
