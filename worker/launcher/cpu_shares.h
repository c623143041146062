/* The rule that divides CPUs among those who want them: users, or one user's sessions. It does no I/O. */
#ifndef WORKER_LAUNCHER_CPU_SHARES_H
#define WORKER_LAUNCHER_CPU_SHARES_H

#include <stddef.h>

/* Some of the worker's CPUs, by their places in its list of them. */
struct cpu_range {
    int first, count;
};

struct cpu_demand {
    double threads; /* How many are ready to run, on average. */
    void *owner;
    struct cpu_range range; /* The answer: where it may run. */
};

/*
 * Sorts the demands, largest first, and gives each its range. Those that want more than an equal share get
 * ranges of about that size. The others get `all`, and Linux moves them to the CPUs that are left free.
 */
void cpu_shares_divide(struct cpu_demand *demands, size_t count, struct cpu_range all);

#endif
