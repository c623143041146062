/* A sandbox's processes and what they hold, from /proc. These calls block, and are safe on any thread. */
#ifndef WORKER_SANDBOX_PROCESS_TREE_H
#define WORKER_SANDBOX_PROCESS_TREE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct tree_member {
    pid_t pid;
    pid_t inner_pid; /* As it knows itself. */
    int parent;      /* An earlier index, or -1 for a root. */
    int threads;
    bool dead;
    bool killed;          /* On a busy host it may take long to die. */
    bool exempt;          /* From the limits. The caller sets it. */
    int64_t cpu_ns;       /* Read before its children were, so a later change reveals any that were missed. */
    int64_t own_bytes;    /* Backed by no file, swap included. Pages shared since a fork count in full. */
    int64_t shared_bytes; /* Mapped shared memory. */
};

struct process_tree {
    struct tree_member *members; /* The roots first; parents before their children. */
    size_t count, capacity;
};

/* Replaces the contents with `roots` and all their descendants. */
void process_tree_read(struct process_tree *tree, const pid_t *roots, size_t root_count);
void process_tree_free(struct process_tree *tree);
/* The live descendant that knows itself by that pid, or NULL. */
const struct tree_member *process_tree_find(const struct process_tree *tree, pid_t inner_pid);
/* Visits the threads of all but the roots. */
void process_tree_each_thread(const struct process_tree *tree,
                              void (*visit)(void *context, pid_t process, pid_t thread), void *context);
/* How many of those are running, or waiting for a CPU. */
int process_tree_runnable_threads(const struct process_tree *tree);

/* The memory of all but the roots and the exempt, counting shared pages once. It is slow. */
int64_t process_tree_exact_memory(const struct process_tree *tree);
/* What only the exempt hold, less what `spared` (or NULL) holds alone. It is as slow. */
int64_t process_tree_exempt_memory(const struct process_tree *tree, const struct tree_member *spared);
/* The bytes in the nameless files that the members hold open, except those on `skipped_device`. */
int64_t process_tree_nameless_bytes(const struct process_tree *tree, dev_t skipped_device);
/* What the members, and the children that they have waited for, have written to files, pipes and sockets. */
int64_t process_tree_written_bytes(const struct process_tree *tree);

#endif
