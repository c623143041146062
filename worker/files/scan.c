#include "worker/files/scan.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/text.h"
#include "worker/files/staging.h"
#include "worker/volume/beneath.h"

enum {
    PATHS_MAX_BYTES = 4000000
};

/* A deleted file's inode is soon used again, so a file counts as the same only if all of these are. */
struct identity {
    uint64_t inode;
    int64_t size, modified_s, modified_ns;
};

struct scanned {
    struct identity identity;
    uint32_t path; /* Where it starts in `paths`. */
    mode_t mode;
};

struct scanner {
    struct scan *scan;
    bool recursive;
};

static int visit(void *context, const struct walk_entry *found)
{
    const struct scanner *scanner = context;
    struct scan *scan = scanner->scan;
    const struct stat *status = &found->status;
    if (text_starts_with(found->name, STAGING_PREFIX))
        return WALK_PAST;
    if (scan->entries.size / sizeof(struct scanned) == SCAN_MAX_ENTRIES || scan->paths.size > PATHS_MAX_BYTES)
        return -E2BIG;
    struct scanned entry = {
        {status->st_ino, status->st_size, status->st_mtim.tv_sec, status->st_mtim.tv_nsec},
        (uint32_t)scan->paths.size,
        status->st_mode};
    buffer_append(&scan->entries, &entry, sizeof entry);
    buffer_append(&scan->paths, found->path, strlen(found->path) + 1);
    return scanner->recursive ? WALK_ON : WALK_PAST;
}

static size_t count_of(const struct scan *scan)
{
    return scan->entries.size / sizeof(struct scanned);
}

static const struct scanned *entry_at(const struct scan *scan, size_t index)
{
    return (const struct scanned *)scan->entries.data + index;
}

static int compare_paths(const void *left, const void *right, void *paths)
{
    return strcmp((char *)paths + ((const struct scanned *)left)->path,
                  (char *)paths + ((const struct scanned *)right)->path);
}

static int compare_identities(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(struct identity));
}

int scan_take(struct scan *scan, int folder, bool recursive)
{
    int rv = beneath_walk(folder, &(struct walker){.visit = visit}, &(struct scanner){scan, recursive});
    if (rv == 0 && count_of(scan) > 1)
        qsort_r(scan->entries.data, count_of(scan), sizeof(struct scanned), compare_paths, scan->paths.data);
    return rv;
}

void scan_free(struct scan *scan)
{
    buffer_free(&scan->entries);
    buffer_free(&scan->paths);
}

/* The entry of that path and type, or NULL. Ask in the order of paths, with `*index` 0 at first. */
static const struct scanned *find_next(const struct scan *scan, size_t *index, const char *path, mode_t mode)
{
    int order = 1;
    while (*index < count_of(scan) &&
           (order = strcmp(scan->paths.data + entry_at(scan, *index)->path, path)) < 0)
        ++*index;
    return order == 0 && (entry_at(scan, *index)->mode & S_IFMT) == (mode & S_IFMT) ? entry_at(scan, *index)
                                                                                    : NULL;
}

/* The sorted identities of what is in `after` at a path where it is not in `before`. */
static struct buffer list_arrivals(const struct scan *before, const struct scan *after)
{
    struct buffer arrivals = {0};
    for (size_t i = 0, cursor = 0; i < count_of(after); i++) {
        const struct scanned *now = entry_at(after, i),
                             *old = find_next(before, &cursor, after->paths.data + now->path, now->mode);
        if (!old || old->identity.inode != now->identity.inode)
            buffer_append(&arrivals, &now->identity, sizeof now->identity);
    }
    if (arrivals.size > 0)
        qsort(arrivals.data, arrivals.size / sizeof(struct identity), sizeof(struct identity),
              compare_identities);
    return arrivals;
}

static bool is_among(const struct scanned *entry, const struct buffer *identities)
{
    return identities->size > 0 &&
           bsearch(&entry->identity, identities->data, identities->size / sizeof entry->identity,
                   sizeof entry->identity, compare_identities);
}

void scan_compare(const struct scan *before, const struct scan *after,
                  void (*report)(void *context, const char *change, const char *path), void *context)
{
    struct buffer arrivals = list_arrivals(before, after), departures = list_arrivals(after, before);
    for (size_t i = 0, cursor = 0; i < count_of(before); i++) {
        const struct scanned *old = entry_at(before, i);
        const char *path = before->paths.data + old->path;
        if (find_next(after, &cursor, path, old->mode))
            continue;
        report(context, is_among(old, &arrivals) ? "rename" : "remove", path);
    }
    buffer_free(&arrivals);

    for (size_t i = 0, cursor = 0; i < count_of(after); i++) {
        const struct scanned *now = entry_at(after, i);
        const char *path = after->paths.data + now->path;
        const struct scanned *old = find_next(before, &cursor, path, now->mode);
        if (!old)
            report(context, "create", path);
        if (old ? !S_ISDIR(now->mode) && compare_identities(&old->identity, &now->identity) != 0
                : S_ISREG(now->mode) && now->identity.size > 0 && !is_among(now, &departures))
            report(context, "write", path);
        if (old && old->mode != now->mode)
            report(context, "chmod", path);
    }
    buffer_free(&departures);
}
