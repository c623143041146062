/* The requests that the worker has in hand, and their replies. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/bus/worker/worker.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

/* Redis drops a subscriber that is 32 MB behind. */
enum {
    MAX_REPLY_BYTES = 16000000,
    SLOW_REQUEST_MS = 50
};

struct open_request *request_new(struct bus_worker *worker, struct owned_session *session,
                                 const struct bus_frame *envelope, bool is_direct)
{
    json_t *body = envelope->loaded ? json_incref(envelope->loaded)
                                    : json_load_stored(envelope->json, envelope->json_size);
    if (!body)
        return NULL;
    struct open_request *request = memory_new(sizeof *request);
    memcpy(request->type, envelope->words[ENVELOPE_TYPE], sizeof request->type);
    snprintf(request->gateway, sizeof request->gateway, "%.16s", envelope->words[ENVELOPE_GATEWAY]);
    request->public = (struct bus_request){
        .type = request->type,
        .body = body,
        .payload = envelope->rest_size > 0 ? memory_copy(envelope->rest, envelope->rest_size) : NULL,
        .payload_size = envelope->rest_size};
    request->worker = worker;
    request->session = session;
    request->number = bus_frame_integer(envelope, ENVELOPE_NUMBER);
    request->arrived_at_ms = uv_now(worker->loop);
    request->is_direct = is_direct;
    worker->references++;
    if (session)
        session->references++;
    TAILQ_INSERT_TAIL(&worker->requests, request, link);
    return request;
}

void request_free(struct open_request *request)
{
    TAILQ_REMOVE(&request->worker->requests, request, link);
    if (request->session)
        owned_session_unref(request->session);
    worker_release(request->worker);
    json_decref(request->public.body);
    free((char *)request->public.payload);
    free(request);
}

static void publish(struct bus_worker *worker, const char *gateway, const struct buffer *frame)
{
    if (!worker->closed && !text_equal(gateway, "."))
        bus_publish(worker->bus, "replies", gateway, frame->data, frame->size);
}

void reply_send_word(struct bus_worker *worker, const char *gateway, int64_t number, const char *word)
{
    struct buffer frame = {0};
    buffer_printf(&frame, "%s %" PRId64 " 0\n", word, number);
    publish(worker, gateway, &frame);
    buffer_free(&frame);
}

void requests_reassure(struct bus_worker *worker)
{
    struct open_request *request;
    TAILQ_FOREACH(request, &worker->requests, link)
    {
        if (uv_now(worker->loop) - request->arrived_at_ms >= SLOW_REQUEST_MS)
            reply_send_word(worker, request->gateway, request->number, "wait");
    }
}

/* Takes `fields`. False, leaving the request open, if they are too large. */
static bool answer(struct open_request *request, const char *kind, json_t *fields, const void *payload,
                   size_t size)
{
    struct buffer json = {.max_size = MAX_REPLY_BYTES};
    bool fits = fields ? json_append(&json, fields) : buffer_append_text(&json, "{}");
    json_decref(fields);
    if (!fits) {
        buffer_free(&json);
        return false;
    }
    struct unsent_reply *reply = memory_new(sizeof *reply);
    *reply = (struct unsent_reply){.number = request->number, .after_seq = -1};
    memcpy(reply->gateway, request->gateway, sizeof reply->gateway);
    buffer_printf(&reply->frame, "%s %" PRId64 " %zu\n", kind, request->number, json.size);
    buffer_append(&reply->frame, json.data, json.size);
    if (size > 0)
        buffer_append(&reply->frame, payload, size);
    buffer_free(&json);

    struct owned_session *session = request->session;
    /* A payload has no events to wait for, and is spared the copies that a script would make. */
    if (session && !session->gone && !payload) {
        STAILQ_INSERT_TAIL(&session->replies, reply, link);
        batches_schedule(session);
    } else {
        if (session && session->fenced)
            reply_send_word(request->worker, reply->gateway, reply->number, "unknown");
        else
            publish(request->worker, reply->gateway, &reply->frame);
        buffer_free(&reply->frame);
        free(reply);
    }
    request_free(request);
    return true;
}

void bus_refuse(struct bus_request *request, const struct failure *failure)
{
    answer(CONTAINER_OF(request, struct open_request, public), "refused", failure_to_json(failure), NULL, 0);
}

void bus_reply_payload(struct bus_request *request, json_t *fields, const void *payload, size_t size)
{
    if (answer(CONTAINER_OF(request, struct open_request, public), "ok", fields, payload, size))
        return;
    struct failure failure;
    failure_set(&failure, FAILURE_TOO_LARGE, "The reply would be larger than %d MB.",
                MAX_REPLY_BYTES / 1000000);
    bus_refuse(request, &failure);
}

void bus_reply(struct bus_request *request, json_t *fields)
{
    bus_reply_payload(request, fields, NULL, 0);
}

void bus_request_forward(struct bus_request *public)
{
    struct open_request *request = CONTAINER_OF(public, struct open_request, public);
    if (request->is_direct || request->session->gone) {
        reply_send_word(request->worker, request->gateway, request->number, "again");
        request_free(request);
    } else {
        STAILQ_INSERT_TAIL(&request->session->forwarded, request, forwarded_link);
    }
}
