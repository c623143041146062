#include "hot_pages.h"

#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    MAX_HOT_PAGES = 2048,
    PAGES_PER_READ = 512
};

/* Bits of an entry in /proc/self/pagemap. */
#define ONLY_OURS (UINT64_C(1) << 56)
#define OF_A_FILE (UINT64_C(1) << 61)

static size_t hot[MAX_HOT_PAGES], hot_count; /* By number. */

static bool note_range(int pagemap, size_t page, size_t end, size_t most)
{
    uint64_t entries[PAGES_PER_READ];
    while (page < end) {
        size_t count = MIN(end - page, PAGES_PER_READ), size = count * sizeof(*entries);
        if (pread(pagemap, entries, size, (off_t)(page * sizeof(*entries))) != (ssize_t)size)
            return false;
        for (size_t i = 0; i < count; i++, page++) {
            if ((entries[i] & (ONLY_OURS | OF_A_FILE)) != ONLY_OURS)
                continue;
            if (hot_count == most)
                return false;
            hot[hot_count++] = page;
        }
    }
    return true;
}

bool hot_pages_find(const struct address_range *ranges, int count, size_t most_bytes)
{
    size_t page_bytes = getpagesize();
    int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (pagemap < 0)
        return false;
    bool few = true;
    hot_count = 0;
    for (int i = 0; few && i < count; i++)
        few = note_range(pagemap, ranges[i].start / page_bytes, ranges[i].end / page_bytes,
                         MIN(most_bytes / page_bytes, MAX_HOT_PAGES));
    close(pagemap);
    return few && hot_count > 0;
}

/* It changes no byte, and does nothing to a page that is gone by now, or before Linux 5.14. */
void hot_pages_copy(void)
{
    size_t page_bytes = getpagesize();
    for (size_t first = 0, end; first < hot_count; first = end) {
        for (end = first + 1; end < hot_count && hot[end] == hot[end - 1] + 1;)
            end++;
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        madvise((void *)(hot[first] * page_bytes), (end - first) * page_bytes, MADV_POPULATE_WRITE);
    }
}

bool hot_pages_write(int fd)
{
    return write(fd, hot, hot_count * sizeof *hot) >= 0;
}

void hot_pages_read(int fd)
{
    ssize_t bytes = read(fd, hot, sizeof hot);
    hot_count = bytes > 0 ? (size_t)bytes / sizeof *hot : 0;
}
