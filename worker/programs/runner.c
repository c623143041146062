/* The runner's start and end. */
#include "worker/programs/internal.h"

#include <stdlib.h>

#include "kernelgate/memory.h"

struct runner *runner_start(uv_loop_t *loop, const struct settings *settings, struct launcher *launcher,
                            void (*core_freed)(void *context), void *context)
{
    struct runner *runner = memory_new(sizeof *runner);
    *runner = (struct runner){.loop = loop,
                              .settings = settings,
                              .launcher = launcher,
                              .core_freed = core_freed,
                              .context = context};
    runner->cpu_count = launcher_cpu_count(launcher);
    return runner;
}

int runner_cores(const struct runner *runner)
{
    return runner->cpu_count;
}

int runner_free_cores(const struct runner *runner)
{
    return runner->cpu_count - runner->busy;
}

void runner_free_if_done(struct runner *runner)
{
    if (runner->launcher || !LIST_EMPTY(&runner->slots))
        return;
    thread_pool_close(runner->process_threads);
    thread_pool_close(runner->disk_threads);
    free(runner);
}

void runner_stop(struct runner *runner)
{
    runner->launcher = NULL;
    struct slot *slot;
    LIST_FOREACH(slot, &runner->slots, link)
    {
        if (slot->run)
            runner_cancel(slot->run);
        slot_retire(slot);
    }
    runner_free_if_done(runner);
}
