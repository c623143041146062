/*
 * After a fork, the first write to each page has to copy it, which triples the time of a small cell. The
 * pages that the last cell wrote are mostly those that the next will write, so they can be copied while
 * nobody waits.
 */
#ifndef KERNELGATE_HOT_PAGES_H
#define KERNELGATE_HOT_PAGES_H

#include <stdbool.h>
#include <stddef.h>

struct address_range {
    size_t start, end;
};

/*
 * Notes the pages in `ranges` that were written since the last fork, up to `most_bytes` of them. False if
 * there are more, or none.
 */
bool hot_pages_find(const struct address_range *ranges, int count, size_t most_bytes);
void hot_pages_copy(void);
/* These two pass what was noted to another process, in one write to a pipe and one read. */
bool hot_pages_write(int fd);
void hot_pages_read(int fd);

#endif
