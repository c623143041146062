/* Shuts a process off from everything outside itself, so that the code it then runs has no effect. */
#ifndef KERNELGATE_SEAL_H
#define KERNELGATE_SEAL_H

#include <stdbool.h>

/*
 * From now on the process can read files, compute, start threads, and use `socket` and what arrives on it.
 * Its other descriptors fail with EBADF, and any other system call with EPERM. It must have one thread.
 * After false, it must exit.
 */
bool seal(int socket);

#endif
