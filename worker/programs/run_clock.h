/*
 * The time that counts against a program's limit: what the clock on the wall would have shown had it had a
 * CPU to itself. Time that it spends computing or asleep counts, and time spent waiting for a CPU does not.
 */
#ifndef WORKER_PROGRAMS_RUN_CLOCK_H
#define WORKER_PROGRAMS_RUN_CLOCK_H

#include <stdbool.h>
#include <stdint.h>

/* A zeroed one has just started. */
struct run_clock {
    int64_t counted_ms;
    int64_t wall_ms, cpu_ms; /* At the last look. */
};

/* Takes a look's findings: both times since the start, and whether no thread was ready to run. */
void run_clock_advance(struct run_clock *clock, int64_t wall_ms, int64_t cpu_ms, bool is_asleep);

#endif
