/*
 * A volume's record: the JSON object that tells a later worker whose files these are. It lies beside the home
 * folder, in a file that grows by one line for each version of it, so a torn write leaves the one before.
 *
 * Writing does not wait for the disk, which is enough to outlast any process. To outlast a power cut it must
 * then be synced, on another thread.
 */
#ifndef WORKER_VOLUME_RECORD_H
#define WORKER_VOLUME_RECORD_H

#include <jansson.h>

#include "worker/volume/volume.h"

enum {
    VOLUME_RECORD_FORMAT = 1
};

/* Adds `format` to `record`, which is borrowed. 0 or a negated errno; a sync fails until it works. */
int volume_write_record(struct volume *volume, json_t *record);
/* The last whole record of the volume `id`, as a new object, or NULL. It blocks. */
json_t *volume_read_record(const struct volume_roots *roots, const char *id);

/* Makes the next sync cover the files and packages too. */
void volume_note_unsynced_files(struct volume *volume);
bool volume_needs_sync(const struct volume *volume);
/* Whether a sync has ever covered its files, in this process or an earlier one. */
bool volume_files_were_synced(const struct volume *volume);
/* These put on disk the record, or that and the files. For any holder on any thread; they block. 0 or a
 * negated errno. */
int volume_sync_record(struct volume *volume);
int volume_sync(struct volume *volume);

#endif
