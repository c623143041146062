/*
 * A fork whose child is not ours, so that neither wait() nor SIGCHLD ever tells of it.
 *
 * Only one thread of a process may ever call orphan_fork: its stacks and its saved context are static, and
 * nothing locks them. Other threads may call fork() at any time.
 */
#ifndef KERNELGATE_ORPHAN_H
#define KERNELGATE_ORPHAN_H

#include <sys/types.h>

/* Registers the fork handlers, and gives 0 or an error number. Call it before other libraries are loaded. */
int orphan_install(void);

/*
 * Like fork(), but the nearest subreaper adopts the child. The child calls `hold` first, with one thread and
 * all signals blocked. The libraries' child handlers run, and fork returns there, only when `hold` returns.
 */
pid_t orphan_fork(void (*hold)(void *), void *argument);

#endif
