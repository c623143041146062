/*
 * The native part of a slot's template: a warm Python that forks one program at a time.
 *
 *   template ── keeper ── program
 *
 * The keeper borrows the template's memory, on a stack that is wiped afterwards, so a run costs one copy of
 * the page tables. Only forks read the task, so nothing of a run is ever in memory that the next one
 * inherits.
 */
#ifndef KERNELGATE_PROGRAMS_H
#define KERNELGATE_PROGRAMS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "worker/kernel/native/program_task.h"

struct path_rule {
    const char *path;
    uint64_t rights;
};

/* The same for every run of a slot. _Plan in ../../programs/template.py mirrors it. */
struct plan {
    const char *home, *tmp;
    const char *script, *shell_script; /* Where `code` is, and where a `command`. */
    int64_t disk_bytes;
    int nice;

    int has_namespaces;
    const char *const *carried; /* Shared paths that the run's own folders would hide. It ends with NULL. */

    const struct path_rule *rules; /* Landlock's, ending with a NULL path; or NULL. */
    uint64_t handled_rights, scopes;

    void *filter; /* The seccomp program, or NULL. */
    int filter_size;
};

/*
 * slot.c. Serves the worker on that socket. It returns only in a fork that is shut in and must run `script`,
 * and says whether that came with other files.
 */
bool slot_serve(const struct plan *plan, int worker);
/* If `result` is negative, tells the worker of `step` and errno, and exits. Otherwise returns it. */
int must(int result, const char *step);

/* sandbox.c. The keeper builds, and each of its forks enters. */
int sandbox_clone_flags(const struct plan *plan);
void sandbox_build(const struct plan *plan, const struct task_header *task);
/* Returns the descriptor on which held calls arrive, or -1 if the tier holds none. */
int sandbox_enter(const struct plan *plan);
/* The bytes in the file system at `path`. */
int64_t sandbox_used_bytes(const char *path);

/* network.c. The template enters a new one; a keeper asks whether it must. */
void network_renew(void);
bool network_is_as_new(void);

/* files.c. False, with errno and which file it was. */
bool files_write(int task, uint32_t *failed);
bool files_fetch(int task, int fetched);
/* Makes the folders that lead to `path`. */
void files_make_parents(const char *path);

#endif
