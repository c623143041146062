/*
 * Runs that keep to their limits can still use up the host. Linux would then kill one, or fail its writes,
 * and that would pass for a verdict. So a large run is ended first, with an error. Linux may still be
 * quicker, and does not say whom it killed, so no run that fails around then has a verdict either.
 */
#include "worker/programs/internal.h"

#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include "kernelgate/disk.h"
#include "kernelgate/host_memory.h"
#include "kernelgate/log.h"

enum {
    SMALL_RUN_BYTES = 64 * MB,
    OOM_KILLS_EVERY_MS = 1000
};

/* Half of the reserve, so that standbys go first. */
bool shortage_of_memory(const struct settings *settings)
{
    return host_available_bytes() < settings_integer(settings, "sandbox.host_reserve_mb") * MB / 2;
}

bool shortage_of_disk(const char *folder, int64_t bytes)
{
    int fd = folder ? open(folder, O_PATH | O_CLOEXEC) : -1;
    if (fd < 0)
        return false;
    bool is_short = !disk_admits(fd, 0, bytes);
    close(fd);
    return is_short;
}

/* Without a folder on the host, its files are in memory too. */
static int64_t memory_taken(const struct run *run)
{
    int64_t file_bytes =
        run->slot->template.folder ? 0 : MIN(run->holdings.disk_bytes, run->limits.disk_bytes);
    return run->holdings.memory_bytes + file_bytes;
}

bool shortage_would_end(const struct run *run)
{
    if (memory_taken(run) <= SMALL_RUN_BYTES)
        return false;
    const struct slot *slot;
    LIST_FOREACH(slot, &run->slot->runner->slots, link)
    {
        if (slot->run && memory_taken(slot->run) > memory_taken(run))
            return false;
    }
    return true;
}

void shortage_end(struct run *run, const char *resource)
{
    if (run->passed != LIMIT_NONE || run->failure)
        return;
    struct failure failure;
    failure_set(&failure, FAILURE_UNAVAILABLE,
                "the worker's host ran short of %s, so the program has no result", resource);
    failure_hint(&failure,
                 "Run it again. If this keeps happening, the operator has to lower the limits or add %s.",
                 resource);
    log_warning("ended a program, because the host is short of %s", resource);
    run_give_up(run, &failure);
}

void shortage_note_start(struct run *run)
{
    struct runner *runner = run->slot->runner;
    if (uv_now(runner->loop) >= runner->oom_kills_due_ms) {
        runner->oom_kills = host_oom_kills();
        runner->oom_kills_due_ms = uv_now(runner->loop) + OOM_KILLS_EVERY_MS;
    }
    run->oom_kills_before = runner->oom_kills;
}

/* Not only for SIGKILL, since the victim may have been the program's child. */
void shortage_check_end(struct run *run)
{
    struct runner *runner = run->slot->runner;
    if (run->status == 0 || !run->done)
        return;
    runner->oom_kills = host_oom_kills();
    if (runner->oom_kills != run->oom_kills_before)
        shortage_end(run, "memory");
}
