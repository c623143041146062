/* Keeps a sandbox's threads to some CPUs for a while, and gives them back their own. These calls block. */
#ifndef WORKER_SANDBOX_AFFINITY_H
#define WORKER_SANDBOX_AFFINITY_H

#include <sched.h>

#include "worker/sandbox/process_tree.h"

/* What was done to each thread. A zeroed one is empty. */
struct affinity {
    struct moved_thread *threads;
    size_t count;
    cpu_set_t allowed;
};

/* `count` of the CPUs in `all`, from the one at place `first` among them. */
cpu_set_t affinity_pick(const cpu_set_t *all, int first, int count);
/*
 * `all` is what a thread has unless it chose otherwise. No thread gets more CPUs than it chose. Returns how
 * many had left the CPUs that the previous call allowed.
 */
int affinity_confine(struct affinity *affinity, const struct process_tree *tree, const cpu_set_t *allowed,
                     const cpu_set_t *all);
/* Call it again later, for the threads that began after this tree. */
void affinity_restore(const struct affinity *affinity, const struct process_tree *tree);
void affinity_free(struct affinity *affinity);

#endif
