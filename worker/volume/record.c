#include "worker/volume/record.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/file.h"
#include "kernelgate/json.h"
#include "kernelgate/text.h"
#include "worker/volume/internal.h"
#include "worker/volume/layers.h"
#include "worker/volume/tree.h"

#define RECORD_NAME "record"
#define SYNCED_NAME "files-synced"

enum {
    CLOCK_SLACK_S = 2 /* Files' times come from a coarser clock than ours. */
};

static int open_member(const char *folder, const char *name, int flags)
{
    char *path = text_format("%s/%s", folder, name);
    int fd = open(path, flags | O_CLOEXEC, 0600), rv = fd >= 0 ? fd : -errno;
    free(path);
    return rv;
}

int volume_write_record(struct volume *volume, json_t *record)
{
    json_object_set_new(record, "format", json_integer(VOLUME_RECORD_FORMAT));
    /* The first newline ends a line that was torn. */
    struct buffer line = {0};
    buffer_append_text(&line, "\n");
    json_append(&line, record);
    buffer_append_text(&line, "\n");
    int fd = open_member(volume->folder, RECORD_NAME, O_WRONLY | O_APPEND | O_CREAT);
    int rv = fd < 0 ? fd : file_write_descriptor(fd, line.data, line.size) == 0 ? 0 : -errno;
    if (fd >= 0)
        close(fd);
    buffer_free(&line);
    volume->record_error = rv;
    volume->record_sync.is_due = true;
    return rv;
}

json_t *volume_read_record(const struct volume_roots *roots, const char *id)
{
    char *path = text_format("%s/%s/" RECORD_NAME, roots->homes, id), *line = NULL;
    FILE *file = fopen(path, "re");
    json_t *last = NULL;
    size_t room = 0;
    for (ssize_t size; file && (size = getline(&line, &room, file)) > 0;) {
        json_t *record = json_load_stored(line, (size_t)size);
        bool is_whole = json_is_object(record);
        json_decref(is_whole ? last : record);
        last = is_whole ? record : last;
    }
    if (file)
        fclose(file);
    free(line);
    free(path);
    return last;
}

void volume_note_unsynced_files(struct volume *volume)
{
    volume->files_sync.is_due = true;
}

bool volume_needs_sync(const struct volume *volume)
{
    return volume->record_sync.is_due || volume->files_sync.is_due;
}

bool volume_files_were_synced(const struct volume *volume)
{
    int fd = open_member(volume->folder, SYNCED_NAME, O_PATH);
    if (fd >= 0)
        close(fd);
    return fd >= 0;
}

static int sync_member(const struct volume *volume, const char *name, int flags)
{
    int fd = open_member(volume->folder, name, O_RDONLY | flags);
    if (fd < 0)
        return fd;
    int rv = fsync(fd) == 0 ? 0 : -errno;
    close(fd);
    return rv;
}

static int sync_files(struct volume *volume)
{
    time_t began = time(NULL) - CLOCK_SLACK_S;
    int rv;
    if ((volume->files_synced_at == 0 && (rv = layers_sync(volume)) != 0) ||
        (rv = tree_sync(volume->parts[VOLUME_HOME].place, volume->files_synced_at)) != 0 ||
        (rv = tree_sync(volume->parts[VOLUME_PACKAGES].place, volume->files_synced_at)) != 0 ||
        (volume->files_synced_at == 0 && (rv = sync_member(volume, SYNCED_NAME, O_CREAT)) != 0))
        return rv;
    volume->files_synced_at = began;
    return sync_member(volume, ".", 0);
}

static int sync_record(struct volume *volume)
{
    int rv;
    if ((rv = volume->record_error) != 0 || (rv = sync_member(volume, RECORD_NAME, 0)) != 0 ||
        (rv = sync_member(volume, ".", 0)) != 0)
        return rv;
    return sync_member(volume, "..", 0);
}

static int sync_if_due(struct volume *volume, struct sync_state *state, int (*run)(struct volume *volume))
{
    uv_mutex_lock(&state->lock);
    int rv = atomic_exchange(&state->is_due, false) ? run(volume) : 0;
    if (rv != 0)
        state->is_due = true;
    uv_mutex_unlock(&state->lock);
    return rv;
}

int volume_sync_record(struct volume *volume)
{
    return sync_if_due(volume, &volume->record_sync, sync_record);
}

int volume_sync(struct volume *volume)
{
    int rv = volume_sync_record(volume);
    return rv != 0 ? rv : sync_if_due(volume, &volume->files_sync, sync_files);
}
