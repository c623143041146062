#include "worker/programs/run_clock.h"

#include <sys/param.h>

void run_clock_advance(struct run_clock *clock, int64_t wall_ms, int64_t cpu_ms, bool is_asleep)
{
    /* A sum over processes can dip while one is exiting. */
    cpu_ms = MAX(cpu_ms, clock->cpu_ms);
    int64_t computed_ms = cpu_ms - clock->cpu_ms;
    /* A look is a sample: over many, those that find it asleep add up to the time that it slept. */
    int64_t slept_ms = is_asleep ? wall_ms - clock->wall_ms : 0;
    *clock = (struct run_clock){MIN(clock->counted_ms + computed_ms + slept_ms, wall_ms), wall_ms, cpu_ms};
}
