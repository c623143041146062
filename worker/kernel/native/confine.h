/* The part of confine.c that programs/ uses too. Each returns -1 and sets errno on failure. */
#ifndef KERNELGATE_CONFINE_H
#define KERNELGATE_CONFINE_H

#include <stdint.h>

int confine_drop_capabilities(void);
/* With `supervised`, returns the descriptor on which held calls arrive. */
int confine_filter(void *program, int size, int supervised);
int confine_landlock_create(uint64_t file_rights, uint64_t scopes);
int confine_landlock_allow(int ruleset, int path_fd, uint64_t rights);
int confine_landlock_enforce(int ruleset);

#endif
