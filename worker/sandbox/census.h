/* A sandbox's processes and what they hold, from /proc. These calls block, and are safe on any thread. */
#ifndef WORKER_SANDBOX_CENSUS_H
#define WORKER_SANDBOX_CENSUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct member {
    pid_t pid;
    pid_t inner_pid; /* As it knows itself. */
    int parent;      /* An earlier index, or -1 for a root. */
    int threads;
    bool dead;
    int64_t cpu_ns;       /* Read before its children were, so a later change reveals any that were missed. */
    int64_t own_bytes;    /* Backed by no file, swap included. Pages shared since a fork count in full. */
    int64_t shared_bytes; /* Mapped shared memory. */
};

struct census {
    struct member *members; /* The roots first; parents before their children. */
    size_t count, capacity;
};

/* Replaces the contents with `roots` and all their descendants. */
void census_take(struct census *census, const pid_t *roots, size_t root_count);
void census_free(struct census *census);
/* The live descendant that knows itself by that pid, or NULL. */
const struct member *census_find(const struct census *census, pid_t inner_pid);
/* Visits the threads of all but the roots. */
void census_each_thread(const struct census *census,
                        void (*visit)(void *context, pid_t process, pid_t thread), void *context);
/* How many of those are running, or waiting for a CPU. */
int census_runnable_threads(const struct census *census);

/* The memory of all but the roots and `exempt` (or NULL), counting shared pages once. It is slow. */
int64_t census_exact_memory(const struct census *census, const struct member *exempt);
/* The bytes in the nameless files that the members hold open, except those on `skipped_device`. */
int64_t census_nameless_bytes(const struct census *census, dev_t skipped_device);

#endif
