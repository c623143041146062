/* Takes assignments and requests, from the inbox stream and from the worker's own channel. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/bus/worker/worker.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/offload.h"
#include "kernelgate/text.h"

enum {
    TRIM_AFTER_BYTES = 4 << 20,
    MOST_HALVINGS = 6,
    MOST_ENTRIES = 1 << MOST_HALVINGS,
    /* Once one turn of the loop has taken so much, the rest of a reply is left to be read again. */
    BYTES_PER_TURN = 2 << 20
};

static struct metric late_requests = {"kernelgate_bus_late_requests_total",
                                      "Requests dropped as past their deadline."};

static bool is_late(const struct bus_worker *worker, const struct bus_frame *envelope)
{
    int64_t deadline = bus_frame_integer(envelope, ENVELOPE_DEADLINE);
    return deadline != 0 && bus_time_ms(worker->bus) > deadline;
}

static json_t *member_or_null(const json_t *object, const char *key)
{
    json_t *member = json_object_get(object, key);
    return json_is_null(member) ? NULL : member;
}

static void take_assignment(struct bus_worker *worker, const struct bus_frame *envelope,
                            const struct bus_frame *request)
{
    json_t *record = json_load_stored(envelope->json, envelope->json_size);
    if (!record)
        return;
    struct owned_session *session = owned_session_new(worker, envelope->words[ENVELOPE_SESSION],
                                                      envelope->words[ENVELOPE_INCARNATION], record);
    struct bus_assignment assignment = {.from = json_get_text(record, "from"),
                                        .from_archive = json_get_flag(record, "from_archive", false),
                                        .options = session->options,
                                        .details = member_or_null(record, "details"),
                                        .checkpoint = member_or_null(record, "checkpoint"),
                                        .remembered = json_object_get(record, "remembered"),
                                        .parcels = json_object_get(record, "parcels"),
                                        .expired_at = json_get_integer(record, "expired_at", 0)};
    bool is_served = !worker->closing && !is_late(worker, request);
    if (frozen_take_assignment(session, &assignment, !is_served)) {
        json_decref(record);
        return;
    }
    if (is_served)
        worker->handlers.on_assigned(worker->context, &session->public, &assignment);
    else if (text_equal(assignment.from, "new"))
        bus_session_release(&session->public, BUS_RELEASE_CLOSED);
    else
        bus_session_release(&session->public,
                            text_equal(assignment.from, "lost") ? BUS_RELEASE_LOST : BUS_RELEASE_PAUSED);
    json_decref(record);
}

static void take_request(struct bus_worker *worker, const struct bus_frame *envelope, bool is_direct,
                         bool is_first)
{
    struct owned_session *session = table_get(&worker->sessions, envelope->words[ENVELOPE_SESSION]);
    bool is_held = session && text_equal(session->public.incarnation, envelope->words[ENVELOPE_INCARNATION]);
    bool is_served = is_held && !session->released && !worker->closing;
    if (text_equal(envelope->words[ENVELOPE_TYPE], "parcel")) {
        json_t *parcel = is_served ? json_load_stored(envelope->json, envelope->json_size) : NULL;
        if (parcel)
            worker->handlers.on_parcel(worker->context, &session->public, parcel);
        json_decref(parcel);
        return;
    }
    /* A session that was just taken must get its first request, even if the deadline has passed meanwhile. */
    if (is_late(worker, envelope) && !(is_first && is_served)) {
        metric_add(&late_requests, NULL, 1);
        return;
    }
    if (is_direct && !is_served) {
        reply_send_word(worker, envelope->words[ENVELOPE_GATEWAY],
                        bus_frame_integer(envelope, ENVELOPE_NUMBER), "again");
        return;
    }
    /* The script that released a session has already passed on the requests for it that were still unread. */
    struct open_request *request = is_held ? request_new(worker, session, envelope, is_direct) : NULL;
    if (request && is_served)
        worker->handlers.on_request(worker->context, &session->public, &request->public);
    else if (request)
        bus_request_forward(&request->public);
}

/* A request whose JSON is built in the pool: unescaping megabytes of text would hold up the loop. */
struct large_request {
    struct offload offload;
    struct bus_worker *worker;
    char *json, *payload;
    struct bus_frame envelope;
    void (*take)(struct large_request *large);
    /* For an entry of the inbox: which one it is, and what had been read when it came. */
    char id[ENTRY_ID_SIZE], last_read[ENTRY_ID_SIZE], run[RUN_ID_SIZE];
};

static void load_large(struct offload *offload)
{
    struct large_request *large = CONTAINER_OF(offload, struct large_request, offload);
    large->envelope.loaded = json_load_stored(large->json, large->envelope.json_size);
}

static void on_large_loaded(struct offload *offload)
{
    struct large_request *large = CONTAINER_OF(offload, struct large_request, offload);
    large->take(large);
    json_decref(large->envelope.loaded);
    worker_release(large->worker);
    free(large->json);
    free(large->payload);
    free(large);
}

static struct large_request *load_in_pool(struct bus_worker *worker, const struct bus_frame *envelope,
                                          void (*take)(struct large_request *large))
{
    assert(envelope->json_size >= OFFLOAD_BYTES);
    struct large_request *large = memory_new(sizeof *large);
    *large = (struct large_request){
        .offload = {load_large, on_large_loaded}, .worker = worker, .envelope = *envelope, .take = take};
    large->envelope.json = large->json = memory_copy(envelope->json, envelope->json_size);
    large->envelope.rest = large->payload = memory_copy(envelope->rest, envelope->rest_size);
    worker->references++;
    offload_run(worker->loop, &large->offload, envelope->json_size);
    return large;
}

static void read_on(struct bus_worker *worker)
{
    /* Store these requests' events before the next read of the inbox, since a client waits for them. */
    batches_flush(worker);
    if (worker->untrimmed_bytes > TRIM_AFTER_BYTES)
        worker_beat(worker);
    inbox_read(worker);
}

/* The entry counts as read only now. If Redis was lost meanwhile, it is left for the next read. */
static void take_large_entry(struct large_request *large)
{
    struct bus_worker *worker = large->worker;
    worker->reading = false;
    if (!worker->registered)
        return;
    if (text_equal(worker->run, large->run) && text_equal(worker->last_read, large->last_read)) {
        memcpy(worker->last_read, large->id, sizeof worker->last_read);
        worker->untrimmed_bytes += large->envelope.json_size;
        take_request(worker, &large->envelope, false, false);
    }
    read_on(worker);
}

/* The fields are `m` and a request, with `a` and an assignment in front if the session is new here. */
static void take_entry(struct bus_worker *worker, const char *id, const redisReply *fields)
{
    const redisReply *message = fields->element[fields->elements - 1];
    struct bus_frame request, assignment;
    bool is_whole = bus_frame_parse(message->str, message->len, ENVELOPE_WORDS, &request);
    bool is_first = fields->elements == 4 && bus_frame_parse(fields->element[1]->str, fields->element[1]->len,
                                                             ENVELOPE_WORDS, &assignment);
    if (is_whole && !is_first && request.json_size >= OFFLOAD_BYTES) {
        struct large_request *large = load_in_pool(worker, &request, take_large_entry);
        snprintf(large->id, sizeof large->id, "%s", id);
        memcpy(large->last_read, worker->last_read, sizeof large->last_read);
        memcpy(large->run, worker->run, sizeof large->run);
        worker->reading = true; /* Later entries wait, to keep their order. */
        return;
    }
    snprintf(worker->last_read, sizeof worker->last_read, "%s", id);
    worker->untrimmed_bytes += message->len;
    if (is_whole && is_first)
        take_assignment(worker, &assignment, &request);
    if (is_whole)
        take_request(worker, &request, false, is_first);
}

static void on_entries(void *context, redisReply *reply)
{
    struct bus_worker *worker = context;
    worker->reading = false;
    /* After an error the next heartbeat reads again. While registering, `last_read` must stay as it was sent.
     */
    if (!reply || reply->type == REDIS_REPLY_ERROR || !worker->registered)
        return;
    const redisReply *entries = reply->type == REDIS_REPLY_ARRAY ? reply->element[0]->element[1] : NULL;
    size_t bytes = 0;
    for (size_t i = 0; entries && i < entries->elements && bytes < BYTES_PER_TURN && !worker->reading; i++) {
        const redisReply *fields = entries->element[i]->element[1];
        bytes += fields->element[fields->elements - 1]->len;
        take_entry(worker, entries->element[i]->element[0]->str, fields);
    }
    bool was_cut = bytes >= BYTES_PER_TURN || worker->reading;
    worker->read_halvings = was_cut ? MOST_HALVINGS : MAX(worker->read_halvings - 1, 0);
    read_on(worker);
}

void inbox_read(struct bus_worker *worker)
{
    if (worker->reading || !worker->registered)
        return;
    worker->reading = true;
    bus_read_inbox(worker->bus, worker->run, worker->last_read, MOST_ENTRIES >> worker->read_halvings,
                   on_entries, worker);
}

static void take_sessionless_request(struct bus_worker *worker, const struct bus_frame *envelope)
{
    if (is_late(worker, envelope)) {
        metric_add(&late_requests, NULL, 1);
        return;
    }
    const char *id = envelope->words[ENVELOPE_SESSION];
    char user[FRAME_WORD_SIZE];
    snprintf(user, sizeof user, "%.*s", (int)strcspn(id, ":"), id);
    struct open_request *request = request_new(worker, NULL, envelope, true);
    if (request && worker->closing)
        bus_request_forward(&request->public);
    else if (request)
        worker->handlers.on_workspace_request(worker->context, user, &request->public);
}

static void take_large_direct(struct large_request *large)
{
    if (!large->worker->closed)
        take_request(large->worker, &large->envelope, true, false);
}

void inbox_take_direct(struct bus_worker *worker, const char *data, size_t size)
{
    struct bus_frame envelope;
    if (!bus_frame_parse(data, size, ENVELOPE_WORDS, &envelope))
        return;
    if (text_equal(envelope.words[ENVELOPE_INCARNATION], "workspace") ||
        text_equal(envelope.words[ENVELOPE_INCARNATION], "user"))
        take_sessionless_request(worker, &envelope);
    else if (text_equal(envelope.words[ENVELOPE_INCARNATION], "program"))
        programs_take_request(worker, &envelope);
    else if (envelope.json_size >= OFFLOAD_BYTES)
        load_in_pool(worker, &envelope, take_large_direct);
    else
        take_request(worker, &envelope, true, false);
}
