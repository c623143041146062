/*
 * Python takes memory for small objects a megabyte at a time, and those arenas end up scattered among the
 * libraries that it loads meanwhile. Side by side they can be huge pages, which a fork copies as one entry.
 */
#include <stddef.h>
#include <sys/mman.h>

enum {
    STRETCH_BYTES = 256 << 20,
    LEAST_ARENA_BYTES = 256 << 10
};

/* PyObjectArenaAllocator. */
struct allocator {
    void *context;
    void *(*allocate)(void *context, size_t size);
    void (*release)(void *context, void *arena, size_t size);
};
void PyObject_GetArenaAllocator(struct allocator *allocator);
void PyObject_SetArenaAllocator(struct allocator *allocator);

static struct allocator usual;
static char *next, *end;

/*
 * From 3.11, Python also asks here for its stack of frames, 16 KB at a time. Those would leave holes as they
 * come and go, and where pages are larger, releasing one would unmap a part of the next arena.
 */
static void *allocate(void *context, size_t size)
{
    if (size % LEAST_ARENA_BYTES != 0 || size > (size_t)(end - next))
        return usual.allocate(context, size);
    next += size;
    return next - size;
}

/* Python's own way to release an arena is munmap, which suits these too. */
void arenas_begin_stretch(void)
{
    char *start =
        mmap(NULL, STRETCH_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        return;
    next = start;
    end = start + STRETCH_BYTES;
    PyObject_GetArenaAllocator(&usual);
    PyObject_SetArenaAllocator(&(struct allocator){usual.context, allocate, usual.release});
}

void arenas_end_stretch(void)
{
    if (!end)
        return;
    PyObject_SetArenaAllocator(&usual);
    munmap(next, (size_t)(end - next));
    next = end = NULL;
}
