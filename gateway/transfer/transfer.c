/* A transfer has one request in flight at most, so its chunks stay in order and its memory is bounded. */
#include "gateway/transfer/transfer.h"

#include <stdlib.h>
#include <string.h>

#include "gateway/auth/caller.h"
#include "gateway/hub/hub.h"
#include "kernelgate/crypto.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    CHUNK_BYTES = 512 * 1024
};

struct transfer {
    struct hub *hub;
    struct caller caller;
    json_t *request; /* The last one sent. */
    struct hub_call *call;
    void (*advance)(struct transfer *transfer, json_t *ok, const char *payload, size_t size);
    transfer_done done;
    void *context;
    bool open;         /* The worker may hold a file for it. */
    bool calling_back; /* So a cancel must leave the freeing to on_reply. */
    bool cancelled;
    int64_t offset;
    struct buffer bytes; /* Of an upload, those not yet acknowledged; of a whole read, those so far. */

    struct download_callbacks download;
    json_t *entry;
    bool paused;
    transfer_content content;
    size_t max_bytes;

    void (*drained)(void *context);
    size_t sent; /* The size of the chunk in flight. */
    bool finishing, sender_waits;
};

static struct transfer *transfer_new(const struct transfer_target *target, const char *type,
                                     transfer_done done, void *context)
{
    char id[25];
    crypto_random_hex(id, sizeof id);
    struct transfer *transfer = memory_new(sizeof *transfer);
    transfer->hub = target->hub;
    transfer->caller = *target->caller;
    transfer->done = done;
    transfer->context = context;
    transfer->request = json_pack("{ss so so ss}", "type", type, "session",
                                  json_from_bytes(target->session, strlen(target->session)), "path",
                                  json_from_bytes(target->path, strlen(target->path)), "transfer", id);
    return transfer;
}

static void transfer_free(struct transfer *transfer)
{
    hub_cancel(transfer->call);
    if (transfer->open) {
        json_t *abort = json_pack("{ss sO sO}", "type", "file_abort", "session",
                                  json_object_get(transfer->request, "session"), "transfer",
                                  json_object_get(transfer->request, "transfer"));
        /* By the chunks' own way, so that it cannot overtake one. */
        hub_request_payload(transfer->hub, &transfer->caller, abort, "", 0, NULL, NULL);
        json_decref(abort);
    }
    json_decref(transfer->request);
    json_decref(transfer->entry);
    buffer_free(&transfer->bytes);
    free(transfer);
}

/* Only from on_reply, which frees the transfer afterwards. */
static void transfer_end(struct transfer *transfer, json_t *ok, const struct failure *failure)
{
    if (transfer->cancelled)
        return;
    transfer->cancelled = true;
    if (!transfer->content)
        transfer->done(transfer->context, ok, failure);
    else if (failure)
        transfer->content(transfer->context, NULL, NULL, 0, failure);
    else
        transfer->content(transfer->context, transfer->entry,
                          transfer->bytes.data ? transfer->bytes.data : "", transfer->bytes.size, NULL);
}

static void on_reply(void *context, json_t *ok, const char *payload, size_t size,
                     const struct failure *failure);

static struct transfer *transfer_ask(struct transfer *transfer)
{
    json_t *request = json_copy(transfer->request);
    json_object_set_new(request, "offset", json_integer(transfer->offset));
    transfer->call =
        hub_request_payload(transfer->hub, &transfer->caller, request,
                            transfer->sent ? transfer->bytes.data : "", transfer->sent, on_reply, transfer);
    json_decref(request);
    return transfer;
}

static void on_reply(void *context, json_t *ok, const char *payload, size_t size,
                     const struct failure *failure)
{
    struct transfer *transfer = context;
    transfer->call = NULL;
    transfer->calling_back = true;
    if (failure) {
        /* The worker drops a transfer that it refuses, and times out one that it never hears of again. */
        transfer->open = false;
        transfer_end(transfer, NULL, failure);
    } else if (transfer->advance) {
        transfer->advance(transfer, ok, payload, size);
    } else {
        transfer_end(transfer, ok, NULL);
    }
    transfer->calling_back = false;
    if (transfer->cancelled)
        transfer_free(transfer);
}

void transfer_cancel(struct transfer *transfer)
{
    if (!transfer)
        return;
    transfer->cancelled = true;
    if (!transfer->calling_back)
        transfer_free(transfer);
}

struct transfer *transfer_stat(const struct transfer_target *target, transfer_done done, void *context)
{
    return transfer_ask(transfer_new(target, "file_stat", done, context));
}

struct transfer *transfer_list(const struct transfer_target *target, int depth, transfer_done done,
                               void *context)
{
    struct transfer *transfer = transfer_new(target, "file_list", done, context);
    json_object_set_new(transfer->request, "depth", json_integer(depth));
    return transfer_ask(transfer);
}

struct transfer *transfer_delete(const struct transfer_target *target, transfer_done done, void *context)
{
    return transfer_ask(transfer_new(target, "file_delete", done, context));
}

struct transfer *transfer_move(const struct transfer_target *target, const char *to, transfer_done done,
                               void *context)
{
    struct transfer *transfer = transfer_new(target, "file_move", done, context);
    json_object_set_new(transfer->request, "to", json_from_bytes(to, strlen(to)));
    return transfer_ask(transfer);
}

struct transfer *transfer_make_folder(const struct transfer_target *target, transfer_done done, void *context)
{
    return transfer_ask(transfer_new(target, "file_make_folder", done, context));
}

static int check_whole_read(const struct transfer *transfer, struct failure *failure)
{
    const char *path = json_get_text(transfer->request, "path");
    int64_t size = json_get_integer(transfer->entry, "size", 0);
    if (!text_equal(json_get_text(transfer->entry, "type"), "file"))
        return failure_set(failure, FAILURE_BAD_REQUEST, "%s is a folder, not a file.", path);
    if ((uint64_t)size <= transfer->max_bytes)
        return 0;
    failure_set(failure, FAILURE_TOO_LARGE, "%s has %lld bytes, and at most %zu can be read this way.", path,
                (long long)size, transfer->max_bytes);
    return failure_hint(failure,
                        "Download it from /v1/sessions/SESSION/files/PATH, or read a part with code.");
}

static void download_advance(struct transfer *transfer, json_t *ok, const char *payload, size_t size)
{
    transfer->open = !json_get_flag(ok, "last", true);
    transfer->offset += (int64_t)size;
    if (!transfer->entry) {
        struct failure failure;
        transfer->entry = json_incref(json_object_get(ok, "entry"));
        if (!transfer->content)
            transfer->download.opened(transfer->context, transfer->entry);
        else if (check_whole_read(transfer, &failure) != 0)
            transfer_end(transfer, NULL, &failure);
    }
    if (transfer->content)
        buffer_append(&transfer->bytes, payload, size);
    else if (size > 0 && !transfer->cancelled)
        transfer->paused = !transfer->download.data(transfer->context, payload, size);

    if (!transfer->open) {
        json_t *result = json_pack("{sO}", "entry", transfer->entry);
        transfer_end(transfer, result, NULL);
        json_decref(result);
    } else if (!transfer->paused && !transfer->cancelled) {
        transfer_ask(transfer);
    }
}

struct transfer *transfer_download(const struct transfer_target *target,
                                   const struct download_callbacks *callbacks, void *context)
{
    struct transfer *transfer = transfer_new(target, "file_read", callbacks->done, context);
    transfer->download = *callbacks;
    transfer->advance = download_advance;
    transfer->open = true;
    return transfer_ask(transfer);
}

void transfer_resume(struct transfer *download)
{
    if (!download->paused)
        return;
    download->paused = false;
    transfer_ask(download);
}

struct transfer *transfer_read(const struct transfer_target *target, size_t max_bytes, transfer_content done,
                               void *context)
{
    struct transfer *transfer = transfer_download(target, &(struct download_callbacks){0}, context);
    transfer->content = done;
    transfer->max_bytes = max_bytes;
    return transfer;
}

/*
 * The first chunk waits until it is full, so that a small file takes one request. Later ones go with what
 * there is, so that a slow sender is not taken for one that has left.
 */
static void upload_pump(struct transfer *transfer)
{
    size_t waiting = transfer->bytes.size;
    if (transfer->call || transfer->cancelled ||
        (!transfer->finishing && waiting < (transfer->open ? 1 : CHUNK_BYTES)))
        return;
    transfer->sent = waiting < CHUNK_BYTES ? waiting : CHUNK_BYTES;
    json_object_set_new(transfer->request, "last",
                        json_boolean(transfer->finishing && transfer->sent == waiting));
    transfer->open = true;
    transfer_ask(transfer);
}

static void upload_advance(struct transfer *transfer, json_t *ok, const char *payload, size_t size)
{
    if (json_get_flag(transfer->request, "last", false)) {
        transfer->open = false;
        transfer_end(transfer, ok, NULL);
        return;
    }
    buffer_consume(&transfer->bytes, transfer->sent);
    transfer->offset += (int64_t)transfer->sent;
    upload_pump(transfer);
    if (transfer->sender_waits && transfer->bytes.size < 2 * CHUNK_BYTES) {
        transfer->sender_waits = false;
        transfer->drained(transfer->context);
    }
}

struct transfer *transfer_check_upload(const struct transfer_target *target, int64_t size, transfer_done done,
                                       void *context)
{
    struct transfer *transfer = transfer_new(target, "file_stat", done, context);
    json_object_set_new(transfer->request, "upload_size", json_integer(size));
    return transfer_ask(transfer);
}

struct transfer *transfer_upload(const struct transfer_target *target, int64_t size,
                                 const struct upload_callbacks *callbacks, void *context)
{
    struct transfer *transfer = transfer_new(target, "file_write", callbacks->done, context);
    transfer->drained = callbacks->drained;
    transfer->advance = upload_advance;
    if (size >= 0)
        json_object_set_new(transfer->request, "size", json_integer(size));
    return transfer;
}

void transfer_replace_nothing(struct transfer *upload)
{
    json_object_set_new(upload->request, "only_new", json_true());
}

bool transfer_send(struct transfer *upload, const char *data, size_t size)
{
    buffer_append(&upload->bytes, data, size);
    upload_pump(upload);
    upload->sender_waits = upload->bytes.size >= 2 * CHUNK_BYTES;
    return !upload->sender_waits;
}

void transfer_finish(struct transfer *upload)
{
    upload->finishing = true;
    upload->sender_waits = false;
    upload_pump(upload);
}

struct transfer *transfer_write(const struct transfer_target *target, const char *data, size_t size,
                                transfer_done done, void *context)
{
    struct transfer *upload =
        transfer_upload(target, (int64_t)size, &(struct upload_callbacks){.done = done}, context);
    buffer_append(&upload->bytes, data, size);
    transfer_finish(upload);
    return upload;
}
