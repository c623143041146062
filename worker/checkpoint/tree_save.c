#include "worker/checkpoint/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "worker/checkpoint/builder.h"
#include "worker/checkpoint/content.h"
#include "worker/checkpoint/package_links.h"
#include "worker/checkpoint/stamp.h"
#include "worker/volume/metadata.h"

enum {
    UNSETTLED_MAX = 20,
    LINKED_PATHS_MAX_BYTES = 256 << 20, /* Past this, hard links are saved as copies. */
};

/* A file with several names. It is known by its stamp, since a new file may get a deleted one's number. */
struct linked_file {
    struct digest stamp;
    size_t path; /* Where its first one starts in `linked_paths`. */
};

struct saver {
    struct writer *writer;
    json_t *unsettled;
    struct map seen; /* The digests of paths. */
    struct map linked;
    struct buffer linked_paths, record;
    char path[PATH_MAX]; /* Of the entry being saved. */
    struct digest path_digest;
    struct content content;
    json_t *metadata; /* Of that entry, or NULL. */
};

static int add_entry(struct saver *saver, enum entry_kind kind, const struct stat *status, const char *target)
{
    const struct extent *extents = (const struct extent *)saver->content.extents.data;
    size_t count = kind == ENTRY_FILE ? saver->content.extents.size / sizeof *extents : 0;
    struct buffer *record = &saver->record;
    buffer_truncate(record, 0);
    put_number(record, kind, 1);
    put_number(record, (status->st_mode & 0777) | (saver->metadata ? TREE_HAS_METADATA : 0), 2);
    put_number(record, status->st_mtim.tv_sec, 8);
    put_number(record, status->st_mtim.tv_nsec, 4);
    put_number(record, kind == ENTRY_FILE ? status->st_size : 0, 8);
    put_number(record, count, 4);
    buffer_append(record, saver->path, strlen(saver->path) + 1);
    buffer_append(record, target, strlen(target) + 1);
    const char *key;
    json_t *value;
    json_object_foreach(saver->metadata, key, value)
    {
        buffer_append(record, key, strlen(key) + 1);
        buffer_append(record, json_string_value(value), json_string_length(value) + 1);
    }
    if (saver->metadata)
        buffer_append(record, "", 1);
    int rv = writer_add_record(saver->writer, record, &saver->path_digest);
    for (size_t i = 0; i < count && rv == 0; i++)
        rv = writer_add_extent(saver->writer, &extents[i]);
    return rv == 0 ? WALK_ON : -EIO;
}

static int add_file(struct saver *saver, const struct walk_entry *found)
{
    struct linked_file file = {stamp_of(&found->status), saver->linked_paths.size};
    const struct linked_file *first = map_find(&saver->linked, &file);
    if (first)
        return add_entry(saver, ENTRY_HARD_LINK, &found->status, saver->linked_paths.data + first->path);

    int rv = content_save(&saver->content, saver->writer, found);
    if (rv != 0)
        return rv == -ENOENT ? WALK_ON : rv;
    if (!saver->content.settled && json_array_size(saver->unsettled) < UNSETTLED_MAX)
        json_array_append_new(saver->unsettled, json_from_bytes(saver->path, strlen(saver->path)));
    /* The name may have been given to another file just before it was opened. */
    if (found->status.st_nlink > 1 && found->status.st_ino == saver->content.status.st_ino &&
        buffer_append(&saver->linked_paths, saver->path, strlen(saver->path) + 1))
        map_offer(&saver->linked, &file);
    saver->metadata = metadata_read_member(found->folder, found->name);
    rv = add_entry(saver, ENTRY_FILE, &saver->content.status, "");
    json_decref(saver->metadata);
    saver->metadata = NULL;
    return rv;
}

static int visit(void *context, const struct walk_entry *found)
{
    struct saver *saver = context;
    if (pool_check_stop(saver->writer->pool) != 0)
        return -ECANCELED;
    size_t length = strlen(found->path);
    memcpy(saver->path, found->path, length + 1);
    saver->path_digest = digest_of(found->path, length, saver->writer->seed);
    /* A name that is deleted and made again can come up twice, even as a file and as a folder. */
    if (map_find(&saver->seen, &saver->path_digest))
        return WALK_PAST;
    map_offer(&saver->seen, &saver->path_digest);

    if (S_ISREG(found->status.st_mode))
        return add_file(saver, found);
    if (S_ISDIR(found->status.st_mode))
        return add_entry(saver, ENTRY_FOLDER, &found->status, "");
    char target[PATH_MAX] = "";
    if (!S_ISLNK(found->status.st_mode) ||
        readlinkat(found->folder, found->name, target, sizeof target - 1) <= 0)
        return WALK_ON;
    int rv = saver->writer->part == PART_PACKAGES ? package_link_disarm(target) : 0;
    return rv != 0 ? rv : add_entry(saver, ENTRY_LINK, &found->status, target);
}

int tree_explain(const char *path, int rv, struct failure *failure)
{
    failure_set(failure, FAILURE_CONFLICT, "The session's files could not be saved, at %.400s: %s.", path,
                rv == -ENAMETOOLONG ? "it is nested too deeply" : strerror(-rv));
    return failure_hint(failure, "Move or delete it, and try again.");
}

int tree_save(const char *folder, struct writer *writer, json_t *unsettled)
{
    struct failure *failure = writer->pool->failure;
    int root = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return failure_set(failure, FAILURE_UNAVAILABLE, "The session's folder cannot be opened: %s.",
                           strerror(errno));
    struct saver *saver = memory_new(sizeof *saver);
    saver->writer = writer;
    saver->unsettled = unsettled;
    saver->seen.item_size = sizeof(struct digest);
    saver->linked.item_size = sizeof(struct linked_file);
    saver->linked_paths.max_size = LINKED_PATHS_MAX_BYTES;
    int rv = beneath_walk(root, &(struct walker){.visit = visit, .thorough = true}, saver);
    if (rv != 0 && !failure->code)
        tree_explain(saver->path, rv, failure);
    map_free(&saver->seen);
    map_free(&saver->linked);
    buffer_free(&saver->linked_paths);
    buffer_free(&saver->record);
    buffer_free(&saver->content.extents);
    free(saver);
    close(root);
    return failure->code;
}
