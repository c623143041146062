#include "gateway/transfer/transfer.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "gateway/auth/caller.h"
#include "gateway/hub/hub.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/stream.h"
#include "kernelgate/text.h"

struct transfer {
    struct hub *hub;
    struct caller caller;
    json_t *request;
    struct hub_call *call; /* For a request that moves no content, */
    struct stream *stream; /* or else this, from when it is opened. */
    transfer_done done;
    void *context;
    struct buffer bytes; /* Of an upload, those not yet sent; of a whole read, those so far. */

    struct download_callbacks download;
    json_t *entry;
    transfer_content content;
    size_t max_bytes;

    void (*drained)(void *context);
    enum {
        UPLOAD_TAKING,
        UPLOAD_FULL, /* Its sender waits for `drained`. */
        UPLOAD_FINISHING,
        UPLOAD_SENT
    } state; /* Of an upload. */
};

static struct transfer *transfer_new(const struct transfer_target *target, const char *type,
                                     transfer_done done, void *context)
{
    struct transfer *transfer = memory_new(sizeof *transfer);
    transfer->hub = target->hub;
    transfer->caller = *target->caller;
    transfer->done = done;
    transfer->context = context;
    const char *name = target->workspace ? target->workspace : target->session;
    transfer->request = json_pack("{ss so so}", "type", type, target->workspace ? "workspace" : "session",
                                  json_from_bytes(name, strlen(name)), "path",
                                  json_from_bytes(target->path, strlen(target->path)));
    if (target->leaves_paused)
        json_object_set_new(transfer->request, "wake", json_false());
    return transfer;
}

void transfer_cancel(struct transfer *transfer)
{
    if (!transfer)
        return;
    hub_cancel(transfer->call);
    stream_close(transfer->stream, NULL);
    json_decref(transfer->request);
    json_decref(transfer->entry);
    buffer_free(&transfer->bytes);
    free(transfer);
}

static void transfer_end(void *context, json_t *ok, const struct failure *failure)
{
    struct transfer *transfer = context;
    transfer->call = NULL;
    if (!transfer->content)
        transfer->done(transfer->context, ok, failure);
    else if (failure)
        transfer->content(transfer->context, NULL, NULL, 0, failure);
    else
        transfer->content(transfer->context, transfer->entry,
                          transfer->bytes.data ? transfer->bytes.data : "", transfer->bytes.size, NULL);
    transfer_cancel(transfer);
}

static struct transfer *transfer_ask(struct transfer *transfer)
{
    transfer->call = hub_request(transfer->hub, &transfer->caller, transfer->request, transfer_end, transfer);
    return transfer;
}

static void on_end(void *context, json_t *result)
{
    transfer_end(context, result, NULL);
}

/* A transfer that the worker completed has closed its stream in on_end. */
static void on_closed(void *context, const struct failure *failure)
{
    struct transfer *transfer = context;
    struct failure unexplained;
    failure_set(&unexplained, FAILURE_UNAVAILABLE, "The worker ended the transfer early.");
    transfer->stream = NULL;
    transfer_end(transfer, NULL, failure ? failure : &unexplained);
}

struct transfer *transfer_stat(const struct transfer_target *target, transfer_done done, void *context)
{
    return transfer_ask(transfer_new(target, "file_stat", done, context));
}

struct transfer *transfer_digest(const struct transfer_target *target, transfer_done done, void *context)
{
    struct transfer *transfer = transfer_new(target, "file_stat", done, context);
    json_object_set_new(transfer->request, "digest", json_true());
    return transfer_ask(transfer);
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

struct transfer *transfer_move(const struct transfer_target *target, const char *to, bool replaces,
                               transfer_done done, void *context)
{
    struct transfer *transfer = transfer_new(target, "file_move", done, context);
    json_object_set_new(transfer->request, "to", json_from_bytes(to, strlen(to)));
    if (!replaces)
        json_object_set_new(transfer->request, "only_new", json_true());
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

static void on_download_opened(void *context, json_t *reply)
{
    struct transfer *transfer = context;
    struct failure failure;
    transfer->entry = json_incref(json_object_get(reply, "entry"));
    if (!transfer->content)
        transfer->download.opened(transfer->context, transfer->entry);
    else if (check_whole_read(transfer, &failure) != 0)
        transfer_end(transfer, NULL, &failure);
}

static void on_download_data(void *context, int tag, const char *data, size_t size)
{
    struct transfer *transfer = context;
    if (transfer->content)
        buffer_append(&transfer->bytes, data, size);
    else
        transfer->download.data(transfer->context, data, size);
}

struct transfer *transfer_download(const struct transfer_target *target,
                                   const struct download_callbacks *callbacks, void *context)
{
    static const struct stream_handlers handlers = {.on_opened = on_download_opened,
                                                    .on_data = on_download_data,
                                                    .on_end = on_end,
                                                    .on_closed = on_closed};
    struct transfer *transfer = transfer_new(target, "file_read", callbacks->done, context);
    transfer->download = *callbacks;
    transfer->stream =
        hub_open_stream(transfer->hub, &transfer->caller, transfer->request, NULL, 0, &handlers, transfer);
    return transfer;
}

void transfer_pause(struct transfer *download)
{
    stream_pause(download->stream);
}

void transfer_resume(struct transfer *download)
{
    stream_resume(download->stream);
}

struct transfer *transfer_read(const struct transfer_target *target, size_t max_bytes, transfer_content done,
                               void *context)
{
    struct transfer *transfer = transfer_download(target, &(struct download_callbacks){0}, context);
    transfer->content = done;
    transfer->max_bytes = max_bytes;
    return transfer;
}

static void send_waiting(struct transfer *upload)
{
    stream_offer(upload->stream, (int64_t)upload->bytes.size);
    for (size_t room; (room = stream_room(upload->stream)) > 0;) {
        stream_write(upload->stream, 0, upload->bytes.data, room);
        buffer_consume(&upload->bytes, room);
    }
    if (upload->state == UPLOAD_FINISHING && upload->bytes.size == 0) {
        upload->state = UPLOAD_SENT;
        stream_end(upload->stream, NULL);
    }
}

static void on_upload_room(void *context)
{
    struct transfer *upload = context;
    send_waiting(upload);
    if (upload->state == UPLOAD_FULL && upload->bytes.size < STREAM_WINDOW_BYTES) {
        upload->state = UPLOAD_TAKING;
        upload->drained(upload->context);
    }
}

/* The request waits for a window of bytes, so that a small file goes whole and an approval can show it. */
static void upload_advance(struct transfer *upload)
{
    static const struct stream_handlers handlers = {
        .on_room = on_upload_room, .on_end = on_end, .on_closed = on_closed};
    size_t size = MIN(upload->bytes.size, STREAM_WINDOW_BYTES);
    bool is_whole = upload->state == UPLOAD_FINISHING && size == upload->bytes.size;
    if (!upload->stream && (is_whole || size == STREAM_WINDOW_BYTES)) {
        json_object_set_new(upload->request, "last", json_boolean(is_whole));
        upload->stream = hub_open_stream(upload->hub, &upload->caller, upload->request, upload->bytes.data,
                                         size, &handlers, upload);
        buffer_consume(&upload->bytes, size);
    }
    if (upload->stream)
        send_waiting(upload);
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
    if (size >= 0)
        json_object_set_new(transfer->request, "size", json_integer(size));
    return transfer;
}

void transfer_make_executable(struct transfer *upload)
{
    json_object_set_new(upload->request, "executable", json_true());
}

void transfer_replace_nothing(struct transfer *upload)
{
    json_object_set_new(upload->request, "only_new", json_true());
}

void transfer_replace_only(struct transfer *upload, const char *sha256)
{
    json_object_set_new(upload->request, "if_sha256", json_string(sha256));
}

void transfer_attach_metadata(struct transfer *upload, json_t *metadata)
{
    json_object_set(upload->request, "attributes", metadata);
}

bool transfer_send(struct transfer *upload, const char *data, size_t size)
{
    assert(upload->state == UPLOAD_TAKING || upload->state == UPLOAD_FULL);
    buffer_append(&upload->bytes, data, size);
    upload_advance(upload);
    upload->state = upload->bytes.size < STREAM_WINDOW_BYTES ? UPLOAD_TAKING : UPLOAD_FULL;
    return upload->state == UPLOAD_TAKING;
}

void transfer_finish(struct transfer *upload)
{
    upload->state = UPLOAD_FINISHING;
    upload_advance(upload);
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

struct transfer *transfer_replace(const struct transfer_target *target, const char *sha256, const char *data,
                                  size_t size, transfer_done done, void *context)
{
    struct transfer *upload =
        transfer_upload(target, (int64_t)size, &(struct upload_callbacks){.done = done}, context);
    if (sha256)
        transfer_replace_only(upload, sha256);
    else
        transfer_replace_nothing(upload);
    buffer_append(&upload->bytes, data, size);
    transfer_finish(upload);
    return upload;
}
