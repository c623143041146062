/* Forking a point into another sandbox, as the kernel of a live copy. ../live_copy/ goes on from there. */
#ifndef KERNELGATE_LIVE_COPY_H
#define KERNELGATE_LIVE_COPY_H

#include <stdbool.h>

/*
 * For a sleeping point. `reports` is the socket of the new process's keeper, on which the worker has already
 * sent all that is needed; see worker/launcher/nesting.c. True in the new kernel, whose control socket has
 * taken the place of `socket`. `outlets` are the point's standard output and error, which it replaces too.
 */
bool live_copy_fork(int reports, int socket, const int outlets[2]);

#endif
