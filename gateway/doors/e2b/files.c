/* GET and POST /files. An upload is one file's bytes, perhaps in gzip, or else parts that are streamed to the
 * worker one after another. */
#include "gateway/doors/e2b/e2b.h"

#include "gateway/doors/e2b/multipart.h"
#include "gateway/http/relay.h"
#include "gateway/transfer/serve.h"
#include "gateway/transfer/transfer.h"
#include "kernelgate/gzip.h"
#include "kernelgate/memory.h"

#define METADATA_HEADER "x-metadata-"

enum {
    FILES_MAX = 10000,
    PIECE_BYTES = 64 * 1024,
    METADATA_KEY_MAX = 246, /* What an extended attribute's name has room for. */
    METADATA_MAX_BYTES = 4096,
};

struct upload {
    struct http_request *request;
    json_t *metadata;
    bool is_multipart;
    struct multipart parser;
    struct gunzip *gunzip; /* Or NULL. */
    struct buffer encoded;
    char *path;                /* Of the file that is being written. */
    struct transfer *transfer; /* NULL between parts, and for a part that is no file. */
    bool body_ended;
    json_t *written;
};

static void refuse_folder(struct http_request *request, const struct transfer_target *target)
{
    http_refuse(request, FAILURE_BAD_REQUEST, "%s is a folder, not a file.", target->path);
}

void e2b_read_file(struct http_request *request)
{
    const char *path = http_query(request, "path");
    struct transfer_target target = {request->gateway->hub, request->caller, e2b_sandbox_id(request), path};
    if (path)
        transfer_serve(request, &target, refuse_folder);
    else
        http_refuse(request, FAILURE_BAD_REQUEST, "The argument `path` is missing.");
}

/* Frees the upload, and gives back the request to finish. */
static struct http_request *upload_end(struct upload *upload)
{
    struct http_request *request = upload->request;
    transfer_cancel(upload->transfer);
    multipart_free(&upload->parser);
    gunzip_free(upload->gunzip);
    buffer_free(&upload->encoded);
    free(upload->path);
    json_decref(upload->metadata);
    json_decref(upload->written);
    free(upload);
    return request;
}

static void reply_written(struct upload *upload)
{
    json_t *written = json_incref(upload->written);
    http_reply_json(upload_end(upload), 200, written);
}

static void pump(struct upload *upload);

static void on_drained(void *context)
{
    struct upload *upload = context;
    http_resume_body(upload->request);
    pump(upload);
}

static void on_written(void *context, json_t *ok, const struct failure *failure)
{
    struct upload *upload = context;
    json_t *entry = json_object_get(ok, "entry");
    upload->transfer = NULL;
    if (failure && failure->code == FAILURE_TOO_LARGE) {
        e2b_reply_error(upload_end(upload), 507, failure->message);
    } else if (failure && failure->code == FAILURE_CONFLICT) {
        e2b_reply_error(upload_end(upload), 400, failure->message);
    } else if (failure) {
        http_fail(upload_end(upload), failure);
    } else if (upload->metadata && !json_object_get(entry, "attributes")) {
        http_refuse(upload_end(upload), FAILURE_BAD_REQUEST,
                    "The file was written without its metadata, because its worker has yet to be upgraded.");
    } else {
        json_array_append_new(upload->written,
                              json_pack("{sO ss so sO*}", "name", json_object_get(entry, "name"), "type",
                                        "file", "path", e2b_entry_path(entry, upload->path), "metadata",
                                        json_object_get(entry, "attributes")));
        if (upload->is_multipart)
            on_drained(upload);
        else
            reply_written(upload);
    }
}

static void begin_file(struct upload *upload)
{
    static const struct upload_callbacks callbacks = {on_drained, on_written};
    struct http_request *request = upload->request;
    const char *path = http_query(request, "path");
    free(upload->path);
    upload->path = text_copy(path ? path : upload->parser.filename);
    struct transfer_target target = {request->gateway->hub, request->caller, e2b_sandbox_id(request),
                                     upload->path};
    if (!upload->path)
        return;
    int64_t size = upload->is_multipart || upload->gunzip ? -1 : http_content_length(request);
    upload->transfer = transfer_upload(&target, size, &callbacks, upload);
    if (upload->metadata)
        transfer_attach_metadata(upload->transfer, upload->metadata);
}

/* Goes on until it needs more of the body, or must wait for the worker; the body is paused meanwhile. */
static void pump_parts(struct upload *upload)
{
    for (bool waiting = false; !waiting;) {
        enum multipart_step step = multipart_next(&upload->parser);
        if (step == MULTIPART_BEGIN && json_array_size(upload->written) == FILES_MAX) {
            http_refuse(upload_end(upload), FAILURE_TOO_LARGE,
                        "One upload may hold %d files; those were written.", FILES_MAX);
            return;
        }
        if (step == MULTIPART_BEGIN) {
            begin_file(upload);
        } else if (step == MULTIPART_DATA) {
            waiting = upload->transfer &&
                      !transfer_send(upload->transfer, upload->parser.data, upload->parser.size);
        } else if (step == MULTIPART_PART_END) {
            waiting = upload->transfer != NULL;
            if (waiting)
                transfer_finish(upload->transfer);
        } else if (step != MULTIPART_BROKEN && !upload->body_ended) {
            return;
        } else if (step == MULTIPART_END) {
            reply_written(upload);
            return;
        } else {
            http_refuse(upload_end(upload), FAILURE_BAD_REQUEST,
                        "The multipart body is broken or cut short.");
            return;
        }
    }
    http_pause_body(upload->request);
}

static void pump_whole(struct upload *upload)
{
    char piece[PIECE_BYTES];
    long size = 0;
    while (upload->gunzip &&
           (size = gunzip_read(upload->gunzip, &upload->encoded, piece, sizeof piece)) > 0) {
        if (!transfer_send(upload->transfer, piece, size)) {
            http_pause_body(upload->request);
            return;
        }
    }
    if (size < 0 || (upload->body_ended && upload->gunzip && !gunzip_is_whole(upload->gunzip)))
        http_refuse(upload_end(upload), FAILURE_BAD_REQUEST, "The gzip body is broken or cut short.");
    else if (upload->body_ended)
        transfer_finish(upload->transfer);
}

static void pump(struct upload *upload)
{
    (upload->is_multipart ? pump_parts : pump_whole)(upload);
}

static void on_body(void *context, const char *data, size_t size)
{
    struct upload *upload = context;
    if (upload->is_multipart)
        multipart_feed(&upload->parser, data, size);
    else if (upload->gunzip)
        buffer_append(&upload->encoded, data, size);
    else if (!transfer_send(upload->transfer, data, size))
        http_pause_body(upload->request);
    pump(upload);
}

static void on_body_end(void *context)
{
    struct upload *upload = context;
    upload->body_ended = true;
    pump(upload);
}

static void on_gone(void *context)
{
    http_abort(upload_end(context));
}

static int read_metadata(struct upload *upload, struct failure *failure)
{
    size_t total = 0;
    const char *name;
    json_t *value;
    json_object_foreach(http_all_headers(upload->request), name, value)
    {
        if (!text_starts_with(name, METADATA_HEADER))
            continue;
        const char *key = name + strlen(METADATA_HEADER), *text = json_string_value(value);
        total += strlen(key) + strlen(text);
        if (!*key || strlen(key) > METADATA_KEY_MAX || total > METADATA_MAX_BYTES ||
            !utf8_is_valid(text, strlen(text)))
            return failure_set(failure, FAILURE_BAD_REQUEST,
                               "A file's metadata is text, with keys of 1 to %d bytes, and %d bytes in all.",
                               METADATA_KEY_MAX, METADATA_MAX_BYTES);
        upload->metadata = upload->metadata ? upload->metadata : json_object();
        json_object_set_new(upload->metadata, key, json_string(text));
    }
    return 0;
}

static int read_headers(struct upload *upload, struct failure *failure)
{
    const struct http_request *request = upload->request;
    const char *encoding = http_header(request, "content-encoding");
    upload->is_multipart = multipart_init(&upload->parser, http_header(request, "content-type"));
    if (upload->is_multipart ? encoding != NULL
                             : !http_header_lists(request, "content-type", "application/octet-stream") ||
                                   (encoding && !text_equal(encoding, "gzip")))
        return failure_set(
            failure, FAILURE_BAD_REQUEST,
            "An upload is multipart/form-data or application/octet-stream, and only the latter "
            "may be in gzip.");
    if (!upload->is_multipart && !http_query(request, "path"))
        return failure_set(failure, FAILURE_BAD_REQUEST, "The argument `path` is missing.");
    upload->gunzip = encoding ? gunzip_new() : NULL;
    return read_metadata(upload, failure);
}

void e2b_write_files(struct http_request *request)
{
    struct upload *upload = memory_new(sizeof *upload);
    struct failure failure;
    upload->request = request;
    upload->written = json_array();
    if (read_headers(upload, &failure) != 0) {
        http_fail(upload_end(upload), &failure);
        return;
    }
    if (!upload->is_multipart)
        begin_file(upload);
    http_on_gone(request, on_gone, upload);
    http_read_body(request, on_body, on_body_end, upload);
}
