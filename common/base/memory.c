#include "kernelgate/memory.h"

#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    CACHED_BLOCK_BYTES = 1024,
    HUGE_BLOCK_BYTES = 4 << 20
};

static void *checked(void *block)
{
    if (!block) {
        fputs("kernelgate: out of memory\n", stderr);
        abort();
    }
    return block;
}

void *memory_new(size_t size)
{
    if (size > CACHED_BLOCK_BYTES)
        return checked(calloc(1, size));
    /* glibc's calloc passes by its cache of small blocks, and the compiler would make one of malloc and
     * memset. */
    void *block = checked(malloc(size > 0 ? size : 1));
    explicit_bzero(block, size);
    return block;
}

/* With small pages, the page faults of a large new block stall the loop for longer than filling it does. */
static void prefer_huge_pages(char *block, size_t size)
{
    size_t before = (uintptr_t)block % (uintptr_t)getpagesize();
    madvise(block - before, before + size, MADV_HUGEPAGE);
}

void *memory_resize(void *block, size_t size)
{
    block = checked(realloc(block, size > 0 ? size : 1));
    if (size >= HUGE_BLOCK_BYTES)
        prefer_huge_pages(block, malloc_usable_size(block));
    return block;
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
    /* By default glibc returns each large buffer to Linux when it is freed, so in a flood of output every new
     * buffer pays its page faults again.
     */
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    mallopt(M_TRIM_THRESHOLD, 4 << 20);
}
