/* GET and POST /files. An upload's parts are streamed to the worker one after another. */
#include "gateway/doors/e2b/e2b.h"

#include "gateway/doors/e2b/multipart.h"
#include "gateway/transfer/serve.h"
#include "gateway/transfer/transfer.h"
#include "kernelgate/memory.h"

enum {
    FILES_MAX = 10000
};

struct upload {
    struct http_request *request;
    struct multipart parser;
    struct transfer *transfer; /* NULL between parts, and for a part that is no file. */
    bool body_ended;
    json_t *written;
};

static void refuse_folder(struct http_request *request)
{
    http_refuse(request, FAILURE_BAD_REQUEST, "%s is a folder, not a file.", http_query(request, "path"));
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
    json_decref(upload->written);
    free(upload);
    return request;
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
    } else {
        json_array_append_new(upload->written, json_pack("{sO ss so}", "name", json_object_get(entry, "name"),
                                                         "type", "file", "path", e2b_entry_path(entry)));
        on_drained(upload);
    }
}

static void begin_part(struct upload *upload)
{
    static const struct upload_callbacks callbacks = {on_drained, on_written};
    struct http_request *request = upload->request;
    const char *path = http_query(request, "path");
    struct transfer_target target = {request->gateway->hub, request->caller, e2b_sandbox_id(request),
                                     path ? path : upload->parser.filename};
    if (target.path)
        upload->transfer = transfer_upload(&target, -1, &callbacks, upload);
}

/* Goes on until it needs more of the body, or must wait for the worker; the body is paused meanwhile. */
static void pump(struct upload *upload)
{
    for (bool waiting = false; !waiting;) {
        enum multipart_step step = multipart_next(&upload->parser);
        if (step == MULTIPART_BEGIN && json_array_size(upload->written) == FILES_MAX) {
            http_refuse(upload_end(upload), FAILURE_TOO_LARGE,
                        "One upload may hold %d files; those were written.", FILES_MAX);
            return;
        }
        if (step == MULTIPART_BEGIN) {
            begin_part(upload);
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
            json_t *written = json_incref(upload->written);
            http_reply_json(upload_end(upload), 200, written);
            return;
        } else {
            http_refuse(upload_end(upload), FAILURE_BAD_REQUEST,
                        "The multipart body is broken or cut short.");
            return;
        }
    }
    http_pause_body(upload->request);
}

static void on_body(void *context, const char *data, size_t size)
{
    struct upload *upload = context;
    multipart_feed(&upload->parser, data, size);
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

void e2b_write_files(struct http_request *request)
{
    struct upload *upload = memory_new(sizeof *upload);
    upload->request = request;
    upload->written = json_array();
    if (!multipart_init(&upload->parser, http_header(request, "content-type")) ||
        http_header(request, "content-encoding")) {
        http_refuse(upload_end(upload), FAILURE_BAD_REQUEST,
                    "An upload must be multipart/form-data, uncompressed.");
        return;
    }
    http_on_gone(request, on_gone, upload);
    http_read_body(request, on_body, on_body_end, upload);
}
