/* A sandbox's processes and what they hold, read from /proc. These calls block, and are safe on any thread.
 */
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
    int64_t cpu_ns; /* Read before its children were, so a later change reveals any that were missed. */
    int64_t
        own_bytes; /* Resident or swapped, and backed by no file. Pages shared since a fork count in full. */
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

/* The memory of all but the roots and `exempt` (which may be NULL), counting shared pages once. It is slow.
 */
int64_t census_exact_memory(const struct census *census, const struct member *exempt);
/* The bytes in files that the members hold open but that have no name, leaving out those on `skipped_device`.
 */
int64_t census_nameless_bytes(const struct census *census, dev_t skipped_device);

/* -1 once it is gone. One system call. */
int64_t proc_cpu_ns(pid_t pid);
/* Resident and backed by no file, from one short read; -1 once it is gone. */
int64_t proc_own_bytes(pid_t pid);
/* Its processor time, with that of the children it has waited for; -1 once it is gone. */
int64_t proc_family_cpu_ms(pid_t pid);
void proc_set_oom_score(pid_t pid, int score);

/* A moment, fine enough to tell which processes began after it. */
struct moment {
    int64_t tick;
    pid_t last_pid;
};

struct moment moment_now(void);
bool proc_began_after(pid_t pid, struct moment moment);

#endif
