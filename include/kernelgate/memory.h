/* Allocation that cannot fail. Every input is bounded, so a failure means that the host is out of memory, and
 * the process aborts. */
#ifndef KERNELGATE_MEMORY_H
#define KERNELGATE_MEMORY_H

#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* Zeroed. Release all of these with free(). */
void *memory_new(size_t size) __attribute__((malloc, returns_nonnull));
void *memory_resize(void *block, size_t size) __attribute__((returns_nonnull));
/* A copy with a NUL after it. */
char *memory_copy(const void *data, size_t size) __attribute__((malloc, returns_nonnull));

/* Suits the allocator to a server that passes large buffers along. Call it once, at the start. */
void memory_tune(void);

#endif
