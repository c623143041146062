/* Running another program to its end. */
#ifndef CLI_HOST_PROGRAM_H
#define CLI_HOST_PROGRAM_H

#include "kernelgate/buffer.h"

/*
 * Returns its exit status, 128 plus the signal that ended it, or -1 with errno if it could not start. Both of
 * its outputs go to `output`, or with NULL to our standard error.
 */
int program_run(const char *const *argv, struct buffer *output);

/* The absolute path of a program, looked up on PATH if it has no slash, to free(); or NULL. Links are kept.
 */
char *program_find(const char *name);

#endif
