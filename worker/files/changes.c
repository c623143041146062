/*
 * A file has changed if its ctime, which no program can set, is not before the cell's start. File times move
 * in ticks of some milliseconds, and cells can be shorter than that, so what already carried a recent time
 * when the cell began is remembered and left out.
 */
#include "worker/files/changes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/files/beneath.h"

enum {
    ENTRIES_ON_LOOP = 64,
    ENTRIES_IN_POOL = 200000,
    PATHS_MAX = 1000,
};

struct stamp {
    ino_t inode;
    int64_t changed_ns;
    off_t size;
};

struct scan {
    const struct changes *changes;
    int entries_left;
    struct buffer stamps; /* Of every recent file. */
    struct buffer paths;  /* The `char *` of those that are news. */
};

struct changes {
    uv_loop_t *loop;
    char *home;
    int64_t since_ns;
    struct buffer known; /* Stamps from the scan before. */
    bool large;          /* The last scan was too long for the loop. */
    bool scanning, freed;
    uv_work_t work;
    struct scan scan;
    changes_found found;
    void *context;
};

static int64_t nanoseconds(struct timespec time)
{
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static bool is_known(const struct changes *changes, const struct stamp *stamp)
{
    const struct stamp *known = (const struct stamp *)changes->known.data;
    for (size_t i = 0; i < changes->known.size / sizeof *known; i++) {
        if (known[i].inode == stamp->inode && known[i].changed_ns == stamp->changed_ns &&
            known[i].size == stamp->size)
            return true;
    }
    return false;
}

static int visit(void *context, const struct walk_entry *entry)
{
    struct scan *scan = context;
    if (scan->entries_left-- <= 0 || scan->paths.size / sizeof(char *) >= PATHS_MAX)
        return -E2BIG;
    /* The working folder is also $HOME, where libraries keep caches that nobody asked for. */
    if (S_ISDIR(entry->status.st_mode))
        return entry->name[0] == '.' || strcmp(entry->name, "__pycache__") == 0 ? WALK_PAST : WALK_ON;

    struct stamp stamp = {entry->status.st_ino, nanoseconds(entry->status.st_ctim), entry->status.st_size};
    if (!S_ISREG(entry->status.st_mode) || stamp.changed_ns < scan->changes->since_ns)
        return WALK_ON;
    buffer_append(&scan->stamps, &stamp, sizeof stamp);
    if (!is_known(scan->changes, &stamp)) {
        char *path = text_copy(entry->path);
        buffer_append(&scan->paths, &path, sizeof path);
    }
    return WALK_ON;
}

/* False if the folder holds more than `entries`. */
static bool scan_run(struct changes *changes, int entries)
{
    changes->scan = (struct scan){.changes = changes, .entries_left = entries};
    int home = open(changes->home, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (home >= 0) {
        beneath_walk(home, &(struct walker){.visit = visit}, &changes->scan);
        close(home);
    }
    return changes->scan.entries_left >= 0;
}

static int compare_paths(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

/* Ends a scan and returns its paths. Only a whole one is worth remembering. */
static json_t *scan_end(struct changes *changes, bool whole)
{
    struct scan *scan = &changes->scan;
    char **paths = (char **)scan->paths.data;
    size_t count = scan->paths.size / sizeof *paths;
    if (count > 1)
        qsort(paths, count, sizeof *paths, compare_paths);
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(array, json_from_bytes(paths[i], strlen(paths[i])));
        free(paths[i]);
    }
    buffer_free(&scan->paths);
    buffer_free(whole ? &changes->known : &scan->stamps);
    if (whole)
        changes->known = scan->stamps;
    return array;
}

static json_t *scan_on_loop(struct changes *changes)
{
    if (changes->large)
        return NULL;
    changes->large = !scan_run(changes, ENTRIES_ON_LOOP);
    json_t *paths = scan_end(changes, !changes->large);
    if (!changes->large)
        return paths;
    json_decref(paths);
    return NULL;
}

struct changes *changes_new(uv_loop_t *loop, const char *home)
{
    struct changes *changes = memory_new(sizeof *changes);
    changes->loop = loop;
    changes->home = text_copy(home);
    return changes;
}

void changes_free(struct changes *changes)
{
    if (!changes)
        return;
    changes->freed = true;
    if (changes->scanning)
        return;
    buffer_free(&changes->known);
    free(changes->home);
    free(changes);
}

void changes_begin(struct changes *changes)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    changes->since_ns = nanoseconds(now);
    json_decref(scan_on_loop(changes));
}

static void scan_in_pool(uv_work_t *work)
{
    scan_run(CONTAINER_OF(work, struct changes, work), ENTRIES_IN_POOL);
}

static void on_scanned(uv_work_t *work, int status)
{
    struct changes *changes = CONTAINER_OF(work, struct changes, work);
    changes->scanning = false;
    changes->large = ENTRIES_IN_POOL - changes->scan.entries_left > ENTRIES_ON_LOOP;
    json_t *paths = scan_end(changes, true);
    if (changes->freed)
        changes_free(changes);
    else
        changes->found(changes->context, paths);
    json_decref(paths);
}

json_t *changes_collect(struct changes *changes, changes_found found, void *context)
{
    json_t *paths = scan_on_loop(changes);
    if (paths)
        return paths;
    changes->found = found;
    changes->context = context;
    changes->scanning = true;
    uv_queue_work(changes->loop, &changes->work, scan_in_pool, on_scanned);
    return NULL;
}
