/*
 * A session's or a workspace's files, for any door. Their content rides a stream, so a transfer holds about a
 * megabyte at most, whatever the file's size.
 *
 * A path is relative to the working folder, or starts with /home/user or /tmp. An entry is
 *   {name, path, type: file|folder|link|other, size, mode, modified_at, target?, leads_to?, attributes?}
 * where `path` is relative to the working folder, or starts with /tmp.
 *
 * Each call ends in exactly one `done`, never from within a call, unless it is cancelled first. The transfer
 * is freed after `done`. A change that needs approval waits for it.
 */
#ifndef GATEWAY_TRANSFER_TRANSFER_H
#define GATEWAY_TRANSFER_TRANSFER_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "kernelgate/failure.h"

struct caller;
struct hub;
struct transfer;

/* Copied by each call. */
struct transfer_target {
    struct hub *hub;
    const struct caller *caller;
    const char *session;
    const char *path;
    const char *workspace; /* In place of `session`, or NULL. */
    bool leaves_paused;    /* A read of a paused session fails, and does not wake it. */
};

/* Exactly one of `ok` and `failure` is set; both are borrowed. */
typedef void (*transfer_done)(void *context, json_t *ok, const struct failure *failure);

/* ok: {entry} */
struct transfer *transfer_stat(const struct transfer_target *target, transfer_done done, void *context);
/* ok: {entry, sha256}. A worker of release 0.1, which serves no workspace, gives no `sha256`. */
struct transfer *transfer_digest(const struct transfer_target *target, transfer_done done, void *context);
/* ok: {entry, entries, truncated}, sorted by path. A depth of 1 lists the folder alone. */
struct transfer *transfer_list(const struct transfer_target *target, int depth, transfer_done done,
                               void *context);
/* A folder goes with all that it holds. ok: {} */
struct transfer *transfer_delete(const struct transfer_target *target, transfer_done done, void *context);
/*
 * Makes missing parents. Unless it `replaces`, it is `conflict` if `to` is taken; a worker of release 0.1,
 * which serves no workspace, ignores that. ok: {entry}
 */
struct transfer *transfer_move(const struct transfer_target *target, const char *to, bool replaces,
                               transfer_done done, void *context);
/* Makes missing parents. ok: {entry, created} */
struct transfer *transfer_make_folder(const struct transfer_target *target, transfer_done done,
                                      void *context);

/* A whole file in memory: `too_large` past `max_bytes`, `bad_request` for a folder. All is borrowed. */
typedef void (*transfer_content)(void *context, json_t *entry, const char *data, size_t size,
                                 const struct failure *failure);
struct transfer *transfer_read(const struct transfer_target *target, size_t max_bytes, transfer_content done,
                               void *context);
/* Copies `data`, makes missing parents, and replaces the file in one step. ok: {entry} */
struct transfer *transfer_write(const struct transfer_target *target, const char *data, size_t size,
                                transfer_done done, void *context);

/*
 * The same for a workspace, if the file there has that SHA-256 or, with NULL, if there is none. Otherwise it
 * is left alone, and `ok` has no `entry`.
 */
struct transfer *transfer_replace(const struct transfer_target *target, const char *sha256, const char *data,
                                  size_t size, transfer_done done, void *context);

struct download_callbacks {
    /* Comes first. Exactly `entry.size` bytes follow for a file, and none for a folder. */
    void (*opened)(void *context, json_t *entry);
    void (*data)(void *context, const char *data, size_t size);
    transfer_done done;
};
struct transfer *transfer_download(const struct transfer_target *target,
                                   const struct download_callbacks *callbacks, void *context);
/* For a slow reader. What is already on its way still arrives, as may `done`. */
void transfer_pause(struct transfer *download);
void transfer_resume(struct transfer *download);

/* As transfer_stat, but `too_large` if an upload of `size` bytes to the path would not fit. */
struct transfer *transfer_check_upload(const struct transfer_target *target, int64_t size, transfer_done done,
                                       void *context);

struct upload_callbacks {
    void (*drained)(void *context); /* There is room again, after transfer_send returned false. */
    transfer_done done;             /* ok: {entry}. A failure may come before transfer_finish. */
};
/* `size` is -1 if unknown; knowing it lets a file that is too large be refused at once. */
struct transfer *transfer_upload(const struct transfer_target *target, int64_t size,
                                 const struct upload_callbacks *callbacks, void *context);
/* Before any bytes: if the path is taken when the upload ends, it is left alone, and `ok` is {exists}. */
void transfer_replace_nothing(struct transfer *upload);
/* Likewise: unless the file has that SHA-256, it stays, and `ok` has `changed`. Release 0.1 ignores this. */
void transfer_replace_only(struct transfer *upload, const char *sha256);
/* Before any bytes. A worker of release 0.1 ignores it, as the entry's `mode` then shows. */
void transfer_make_executable(struct transfer *upload);
/* Before any bytes: `metadata`, a borrowed object of texts, is kept with the file, as its entry's
 * `attributes`. */
void transfer_attach_metadata(struct transfer *upload, json_t *metadata);
/* Always takes the bytes. False asks the sender to wait for `drained`. */
bool transfer_send(struct transfer *upload, const char *data, size_t size);
/* Until this, any older file of that name is untouched. */
void transfer_finish(struct transfer *upload);

/* No callback follows. Accepts NULL, and may be called from any callback but `done`. */
void transfer_cancel(struct transfer *transfer);

#endif
