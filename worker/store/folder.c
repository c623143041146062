/* A store in a folder: a group is a folder in it, and an object a file. */
#include "worker/store/backend.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/disk.h"
#include "kernelgate/file.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/volume/beneath.h"

enum {
    WRITEBACK_BYTES = 16 << 20
};

struct folder_store {
    struct store base;
    char *path;
};

struct folder_stream {
    struct store_stream base;
    const struct folder_store *store;
    char *folder;
    int fd;
    off_t written, flushing;
};

static int fail(const struct folder_store *store, const char *action, struct failure *failure)
{
    bool refused = errno == EACCES || errno == EPERM || errno == EROFS || errno == ENOTDIR;
    failure_set(failure, refused ? FAILURE_UNAUTHORIZED : FAILURE_UNAVAILABLE,
                "The store %s could not be %s: %s.", store->path, action, strerror(errno));
    return failure_hint(
        failure, "Check that the folder in store.url has room, and that the worker's user may write there.");
}

static void folder_close(struct store_stream *base)
{
    struct folder_stream *stream = (struct folder_stream *)base;
    if (stream->fd >= 0)
        close(stream->fd);
    free(stream->folder);
    free(stream);
}

static struct store_stream *stream_open(struct store *base, const char *group, const char *name, bool writing,
                                        struct failure *failure)
{
    struct folder_store *store = (struct folder_store *)base;
    struct folder_stream *stream = memory_new(sizeof *stream);
    *stream = (struct folder_stream){{base->backend}, store, text_format("%s/%s", store->path, group), -1};
    char *path = text_format("%s/%s", stream->folder, name);
    if (!writing || folder_make(stream->folder, 0700) == 0)
        stream->fd = open(path, O_CLOEXEC | (writing ? O_WRONLY | O_CREAT | O_TRUNC : O_RDONLY), 0600);
    /* Say `not_found` only if the store's folder exists. Otherwise it may just be unmounted, and return. */
    if (stream->fd < 0 && !writing && errno == ENOENT && access(store->path, F_OK) == 0)
        failure_set(failure, FAILURE_NOT_FOUND, "%s does not exist.", path);
    else if (stream->fd < 0)
        fail(store, writing ? "written" : "read", failure);
    free(path);
    if (stream->fd >= 0)
        return &stream->base;
    folder_close(&stream->base);
    return NULL;
}

static struct store_stream *folder_create(struct store *store, const char *group, const char *name,
                                          const atomic_bool *stop, struct failure *failure)
{
    return stream_open(store, group, name, true, failure);
}

static struct store_stream *folder_open(struct store *store, const char *group, const char *name,
                                        const atomic_bool *stop, struct failure *failure)
{
    return stream_open(store, group, name, false, failure);
}

static int folder_write(struct store_stream *base, const void *data, size_t size, struct failure *failure)
{
    struct folder_stream *stream = (struct folder_stream *)base;
    if (!disk_admits(stream->fd, (int64_t)size, stream->written + (off_t)size) ||
        file_write_descriptor(stream->fd, data, size) != 0)
        return fail(stream->store, "written", failure);
    stream->written += (off_t)size;
    /* Start writing to disk now, so that the fsync at the commit has little left to wait for. */
    if (stream->written - stream->flushing >= WRITEBACK_BYTES) {
        sync_file_range(stream->fd, stream->flushing, stream->written - stream->flushing,
                        SYNC_FILE_RANGE_WRITE);
        stream->flushing = stream->written;
    }
    return 0;
}

static bool sync_folder(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return false;
    /* Some network file systems cannot sync a folder, and need not. */
    bool synced = fsync(fd) == 0 || errno == EINVAL;
    close(fd);
    return synced;
}

static int folder_commit(struct store_stream *base, struct failure *failure)
{
    struct folder_stream *stream = (struct folder_stream *)base;
    if (fsync(stream->fd) != 0 || !sync_folder(stream->folder) || !sync_folder(stream->store->path))
        return fail(stream->store, "written", failure);
    return 0;
}

static ssize_t folder_read(struct store_stream *base, void *data, size_t size, struct failure *failure)
{
    struct folder_stream *stream = (struct folder_stream *)base;
    size_t done = 0;
    while (done < size) {
        ssize_t count = read(stream->fd, (char *)data + done, size - done);
        if (count == 0)
            break;
        if (count < 0 && errno != EINTR) {
            fail(stream->store, "read", failure);
            return -1;
        }
        done += count > 0 ? count : 0;
    }
    return (ssize_t)done;
}

static ssize_t folder_read_at(struct store_stream *base, int64_t offset, void *data, size_t size,
                              struct failure *failure)
{
    lseek(((struct folder_stream *)base)->fd, offset, SEEK_SET);
    return folder_read(base, data, size, failure);
}

/* Adds the names that start with `prefix` to `found`, which is an array or an object. */
static int list_folder(const struct folder_store *store, const char *path, const char *prefix, json_t *found,
                       struct failure *failure)
{
    DIR *folder = opendir(path);
    if (!folder)
        return errno == ENOENT ? 0 : fail(store, "listed", failure);
    for (const struct dirent *member; errno = 0, (member = readdir(folder));) {
        if (member->d_name[0] == '.' || !text_starts_with(member->d_name, prefix))
            continue;
        if (json_is_array(found))
            json_array_append_new(found, json_from_bytes(member->d_name, strlen(member->d_name)));
        else
            json_object_set_new(found, member->d_name, json_true());
    }
    int rv = errno == 0 || errno == ENOENT ? 0 : fail(store, "listed", failure);
    closedir(folder);
    return rv;
}

static int folder_list(struct store *base, const char *prefix, json_t *groups, const atomic_bool *stop,
                       struct failure *failure)
{
    struct folder_store *store = (struct folder_store *)base;
    return list_folder(store, store->path, prefix, groups, failure);
}

static int folder_list_objects(struct store *base, const char *group, json_t *names, const atomic_bool *stop,
                               struct failure *failure)
{
    struct folder_store *store = (struct folder_store *)base;
    char *path = text_format("%s/%s", store->path, group);
    int rv = list_folder(store, path, "", names, failure);
    free(path);
    return rv;
}

static int remove_members(int folder, json_t *names)
{
    for (void *at = json_object_iter(names); at; at = json_object_iter_next(names, at)) {
        if (unlinkat(folder, json_object_iter_key(at), 0) != 0 && errno != ENOENT)
            return -errno;
    }
    return 0;
}

static int folder_remove(struct store *base, const char *group, json_t *names, const atomic_bool *stop,
                         struct failure *failure)
{
    struct folder_store *store = (struct folder_store *)base;
    char *path = text_format("%s/%s", store->path, names ? group : "");
    int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int rv = folder < 0 ? -errno : names ? remove_members(folder, names) : beneath_remove(folder, group);
    if (folder >= 0)
        close(folder);
    free(path);
    errno = -rv;
    return rv == 0 || rv == -ENOENT ? 0 : fail(store, "cleaned", failure);
}

static void folder_free(struct store *base)
{
    free(((struct folder_store *)base)->path);
    free(base);
}

struct store *folder_store_new(const char *path)
{
    static const struct store_backend backend = {
        folder_free,    folder_create, folder_write, folder_commit,       folder_open,   folder_read,
        folder_read_at, folder_close,  folder_list,  folder_list_objects, folder_remove,
    };
    struct folder_store *store = memory_new(sizeof *store);
    *store = (struct folder_store){{&backend}, text_copy(path)};
    return &store->base;
}
