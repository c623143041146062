#include "gateway/doors/notebooks/reply.h"

#include <stdlib.h>

#include "kernelgate/gzip.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

struct reply {
    uv_work_t work;
    struct http_request *request;
    struct buffer body;
};

static void set_encoded_header(struct http_request *request, const char *name, const char *text)
{
    struct buffer encoded = {0};
    if (!text)
        return;
    text_append_url_encoded(&encoded, text);
    http_set_header(request, name, "%s", encoded.size > 0 ? encoded.data : "");
    buffer_free(&encoded);
}

static void compress_body(uv_work_t *work)
{
    struct reply *reply = CONTAINER_OF(work, struct reply, work);
    struct buffer gzip = {0};
    gzip_append(&gzip, reply->body.data, reply->body.size);
    buffer_free(&reply->body);
    reply->body = gzip;
}

static void send_body(uv_work_t *work, int status)
{
    struct reply *reply = CONTAINER_OF(work, struct reply, work);
    http_reply(reply->request, 200, "application/x-ipynb+json", reply->body.data, reply->body.size);
    buffer_free(&reply->body);
    free(reply);
}

void reply_with_notebook(struct http_request *request, struct notebook_job *job, bool with_state)
{
    set_encoded_header(request, "Notebook-Name", json_get_text(job->summary, "name"));
    set_encoded_header(request, "Notebook-Session", json_get_text(job->summary, "session"));
    set_encoded_header(request, "Notebook-Workspace", json_get_text(job->summary, "workspace"));
    set_encoded_header(request, "Notebook-Path", json_get_text(job->summary, "path"));
    http_set_header(request, "Notebook-Version", "%lld",
                    (long long)json_get_integer(job->summary, "version", 0));
    if (job->is_unchanged) {
        http_reply(request, 204, NULL, NULL, 0);
        return;
    }
    struct reply *reply = memory_new(sizeof *reply);
    reply->request = request;
    if (with_state) {
        http_set_header(request, "Notebook-With-State", "true");
        buffer_printf(&reply->body, "%s\n", job->state ? json_string_value(job->state) : "");
    }
    buffer_move(&reply->body, &job->content);
    http_set_header(request, "Content-Security-Policy", "sandbox");
    if (http_header_lists(request, "accept-encoding", "gzip")) {
        http_set_header(request, "Content-Encoding", "gzip");
        uv_queue_work(request->gateway->loop, &reply->work, compress_body, send_body);
    } else {
        send_body(&reply->work, 0);
    }
}
