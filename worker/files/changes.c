/*
 * A file has changed if its ctime, which no program can set, is not before the cell's start. File times move
 * in ticks of some milliseconds, and cells can be shorter than that, so what already carried a recent time
 * when the cell began is remembered and left out.
 *
 * In a very large folder or a busy session, a walk sets up a folder watch, and is not made again until
 * that sees a write. Watches are scarce, so a session that has gone quiet loses its own to one that needs it.
 */
#include "worker/files/changes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/files/folder_watch.h"
#include "worker/files/levels.h"
#include "worker/files/staging.h"

enum {
    ENTRIES_ON_LOOP = 64,
    ENTRIES_IN_POOL = 200000,
    PATHS_MAX = 1000,
    WORTH_WATCHING = 500, /* Entries walked, where each walk counts as at least WALK_COST. */
    WALK_COST = 50,
    QUIET_MS = 10000,
    WORKSPACE_SCAN_MS = 1000,
};

struct stamp {
    ino_t inode;
    int64_t changed_ns;
    off_t size;
};

struct scan {
    const struct changes *changes;
    int entries_left;
    uint64_t deadline_ns;       /* 0 for none. */
    struct folder_watch *watch; /* Borrowed. NULL without one, or once it could not cover a folder. */
    struct buffer stamps;       /* Of every recent file. */
    struct buffer paths;        /* The `char *` of those that are news. */
};

struct changes {
    uv_loop_t *loop;
    char *home;
    int workspace_entries;
    bool was_cut;
    int64_t since_ns;
    struct buffer known;        /* Stamps from the scan before. */
    int entries;                /* As many as the last scan met. */
    struct folder_watch *watch; /* Or NULL. */
    bool covered;               /* The watch covers every folder that a scan would look at. */
    bool unwatchable;
    int64_t unwatched_cost;
    uint64_t used_ms;
    TAILQ_ENTRY(changes) watching_link;
    bool scanning, freed;
    uv_work_t work;
    struct scan scan;
    changes_found found;
    void *context;
};

/* Those with a watch, the least recently used first. */
static TAILQ_HEAD(, changes) watching = TAILQ_HEAD_INITIALIZER(watching);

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

static int visit_folder(struct scan *scan, int parent, const char *name)
{
    if (scan->watch && !folder_watch_add(scan->watch, parent, name))
        scan->watch = NULL;
    return WALK_ON;
}

/* The working folder is also $HOME, where libraries keep caches that nobody asked for. */
static bool is_cache(const char *name)
{
    return name[0] == '.' || strcmp(name, "__pycache__") == 0;
}

static bool is_full(const struct scan *scan)
{
    return scan->paths.size / sizeof(char *) >= PATHS_MAX;
}

static int visit(void *context, const struct walk_entry *entry)
{
    struct scan *scan = context;
    if (scan->entries_left-- <= 0 || is_full(scan) || (scan->deadline_ns && uv_hrtime() > scan->deadline_ns))
        return -E2BIG;
    if (S_ISDIR(entry->status.st_mode))
        return is_cache(entry->name) ? WALK_PAST : visit_folder(scan, entry->folder, entry->name);

    struct stamp stamp = {entry->status.st_ino, nanoseconds(entry->status.st_ctim), entry->status.st_size};
    if (!S_ISREG(entry->status.st_mode) || stamp.changed_ns < scan->changes->since_ns ||
        text_starts_with(entry->name, STAGING_PREFIX))
        return WALK_ON;
    buffer_append(&scan->stamps, &stamp, sizeof stamp);
    if (!is_known(scan->changes, &stamp)) {
        char *path = text_copy(entry->path);
        buffer_append(&scan->paths, &path, sizeof path);
    }
    return WALK_ON;
}

static void scan_run(struct changes *changes, int entries)
{
    struct scan *scan = &changes->scan;
    *scan = (struct scan){.changes = changes, .entries_left = entries, .watch = changes->watch};
    if (scan->watch)
        folder_watch_reset(scan->watch);
    int home = open(changes->home, O_PATH | O_DIRECTORY | O_CLOEXEC), rv = -errno;
    if (home >= 0 && changes->workspace_entries > 0) {
        scan->deadline_ns = uv_hrtime() + WORKSPACE_SCAN_MS * UINT64_C(1000000);
        rv = walk_by_levels(home, changes->since_ns, visit, scan);
        changes->was_cut = rv != 0;
    } else if (home >= 0) {
        visit_folder(scan, home, ".");
        rv = beneath_walk(home, &(struct walker){.visit = visit}, scan);
    }
    if (home >= 0)
        close(home);
    changes->entries = entries - scan->entries_left;
    changes->covered = scan->watch && (rv == 0 || changes->entries > ENTRIES_IN_POOL);
}

static int compare_paths(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static void drop_watch(struct changes *changes)
{
    if (changes->watch)
        TAILQ_REMOVE(&watching, changes, watching_link);
    folder_watch_free(changes->watch);
    changes->watch = NULL;
    changes->covered = false;
    changes->unwatched_cost = 0;
}

/* Call before each walk that ends a cell. */
static void seek_watch(struct changes *changes)
{
    changes->unwatched_cost += changes->entries > WALK_COST ? changes->entries : WALK_COST;
    if (changes->watch || changes->unwatchable || changes->unwatched_cost < WORTH_WATCHING)
        return;
    struct changes *oldest = TAILQ_FIRST(&watching);
    if (oldest && folder_watches_at_limit() && !oldest->scanning &&
        changes->used_ms - oldest->used_ms > QUIET_MS)
        drop_watch(oldest);
    changes->watch = folder_watch_new(changes->loop);
    if (changes->watch)
        TAILQ_INSERT_TAIL(&watching, changes, watching_link);
}

static bool is_untouched(struct changes *changes)
{
    changes->used_ms = uv_now(changes->loop);
    if (changes->watch) {
        TAILQ_REMOVE(&watching, changes, watching_link);
        TAILQ_INSERT_TAIL(&watching, changes, watching_link);
    }
    return changes->covered && !folder_watch_saw_write(changes->watch);
}

/* Ends a scan and returns its paths. Only a whole one is worth remembering. */
static json_t *scan_end(struct changes *changes, bool whole)
{
    struct scan *scan = &changes->scan;
    if (changes->watch && !scan->watch) {
        changes->unwatchable = true;
        drop_watch(changes);
    }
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

/* NULL if the folder is too large for that, or may be remote. */
static json_t *scan_on_loop(struct changes *changes)
{
    if (changes->entries > ENTRIES_ON_LOOP || changes->workspace_entries > 0)
        return NULL;
    scan_run(changes, ENTRIES_ON_LOOP);
    bool whole = changes->entries <= ENTRIES_ON_LOOP;
    json_t *paths = scan_end(changes, whole);
    if (whole)
        return paths;
    json_decref(paths);
    return NULL;
}

struct changes *changes_new(uv_loop_t *loop, const char *home, int workspace_entries)
{
    struct changes *changes = memory_new(sizeof *changes);
    changes->loop = loop;
    changes->home = text_copy(home);
    changes->workspace_entries = workspace_entries;
    changes->unwatchable = workspace_entries > 0;
    return changes;
}

void changes_free(struct changes *changes)
{
    if (!changes)
        return;
    changes->freed = true;
    if (changes->scanning)
        return;
    drop_watch(changes);
    buffer_free(&changes->known);
    free(changes->home);
    free(changes);
}

void changes_begin(struct changes *changes)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    changes->since_ns = nanoseconds(now);
    if (!is_untouched(changes))
        json_decref(scan_on_loop(changes));
}

static void scan_in_pool(uv_work_t *work)
{
    struct changes *changes = CONTAINER_OF(work, struct changes, work);
    scan_run(changes, changes->workspace_entries > 0 ? changes->workspace_entries : ENTRIES_IN_POOL);
}

static void on_scanned(uv_work_t *work, int status)
{
    struct changes *changes = CONTAINER_OF(work, struct changes, work);
    changes->scanning = false;
    json_t *paths = scan_end(changes, true);
    if (changes->freed)
        changes_free(changes);
    else
        changes->found(changes->context, paths);
    json_decref(paths);
}

json_t *changes_collect(struct changes *changes, changes_found found, void *context)
{
    if (is_untouched(changes))
        return json_array();
    seek_watch(changes);
    json_t *paths = scan_on_loop(changes);
    if (paths)
        return paths;
    changes->found = found;
    changes->context = context;
    changes->scanning = true;
    uv_queue_work(changes->loop, &changes->work, scan_in_pool, on_scanned);
    return NULL;
}

bool changes_were_cut(const struct changes *changes)
{
    return changes->was_cut;
}
