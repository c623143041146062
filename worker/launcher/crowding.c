#include "worker/launcher/crowding.h"

#include "worker/launcher/internal.h"

int crowding_starts(const struct launcher *launcher)
{
    int count = 0;
    const struct sandbox *sandbox;
    TAILQ_FOREACH(sandbox, &launcher->watched, watchdog.link)
    {
        const struct process *other = sandbox->kernel;
        count += other && other->pid == 0 && !other->exit_told;
    }
    return count / launcher->shared_cpus.count;
}

int crowding_starts_beside(const struct process *kernel)
{
    return crowding_starts(kernel->sandbox->launcher);
}

int crowding_loops(const struct process *kernel)
{
    const struct launcher *launcher = kernel->sandbox->launcher;
    return kernel->sandbox->cpu.is_looping ? launcher->looping_sandboxes / launcher->shared_cpus.count : 0;
}
