#include "kernelgate/memory.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *checked(void *block)
{
    if (block == NULL) {
        fputs("kernelgate: out of memory\n", stderr);
        abort();
    }
    return block;
}

void *memory_new(size_t size)
{
    return checked(calloc(1, size > 0 ? size : 1));
}

void *memory_resize(void *block, size_t size)
{
    return checked(realloc(block, size > 0 ? size : 1));
}

char *memory_copy(const void *data, size_t size)
{
    char *copy = checked(malloc(size + 1));
    if (size > 0)
        memcpy(copy, data, size);
    copy[size] = '\0';
    return copy;
}

void memory_tune(void)
{
    /* By default each buffer of a flood goes back to Linux when it is freed, and the next is faulted in anew.
     */
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    mallopt(M_TRIM_THRESHOLD, 4 << 20);
    /* Small blocks in fast bins would be merged at each large allocation, several times for each cell. */
    mallopt(M_MXFAST, 0);
}
