/*
 * Writes each session's events and replies to Redis, one script call for all that a loop turn has made.
 * Nothing is let go until Redis acknowledges it; after a failure the same events are sent again, and Redis
 * skips those it has. A large event goes ahead in parts, so that other sessions' calls get in between.
 */
#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/bus/worker/worker.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/requests.h"
#include "kernelgate/text.h"

enum {
    BATCH_BYTES = 256 << 10, /* Small: Redis serves nobody else while Lua hashes a script's input. */
    BATCH_EVENTS = 500,
    WHOLE_EVENT_BYTES = 512 << 10,
    PART_BYTES = 256 << 10,
    LINGER_MS = 10,
    MAX_SENDING_BYTES = 4 << 20,
    SESSION_BACKLOG_BYTES = 2 << 20,
    WORKER_BACKLOG_BYTES = 128 << 20,
    ENTRY_OVERHEAD_BYTES = 48, /* About what Redis adds to each event. */
    RETRY_MS = 200,
};

struct unstored_event {
    STAILQ_ENTRY(unstored_event) link;
    int64_t seq;
    enum event_type type;
    char *execution, *prompt, *state, *memo;
    size_t size;
    char *json;
};

static const char *const release_names[] = {[BUS_RELEASE_CLOSED] = "closed",
                                            [BUS_RELEASE_PAUSED] = "paused",
                                            [BUS_RELEASE_MOVED] = "moved",
                                            [BUS_RELEASE_LOST] = "lost",
                                            [BUS_RELEASE_FROZEN] = "frozen"};

static void move_to(struct owned_session *session, struct session_queue *queue)
{
    if (session->queue == queue)
        return;
    if (session->queue)
        TAILQ_REMOVE(session->queue, session, queue_link);
    session->queue = queue;
    if (queue)
        TAILQ_INSERT_TAIL(queue, session, queue_link);
    if (TAILQ_EMPTY(&session->worker->lingering))
        uv_timer_stop(&session->worker->linger);
}

void batches_schedule(struct owned_session *session)
{
    if (!session->gone && !session->batch.active)
        move_to(session, &session->worker->dirty);
}

static void on_linger_over(uv_timer_t *timer)
{
    struct bus_worker *worker = timer->data;
    uint64_t now_ms = uv_now(worker->loop);
    struct owned_session *session;
    while ((session = TAILQ_FIRST(&worker->lingering)) && session->linger_until_ms <= now_ms)
        move_to(session, &worker->dirty);
    if (session)
        uv_timer_start(timer, on_linger_over, session->linger_until_ms - now_ms, 0);
}

static void schedule_soon(struct owned_session *session)
{
    struct bus_worker *worker = session->worker;
    if (session->queue || session->batch.active)
        return;
    if (TAILQ_EMPTY(&worker->lingering))
        uv_timer_start(&worker->linger, on_linger_over, LINGER_MS, 0);
    session->linger_until_ms = uv_now(worker->loop) + LINGER_MS;
    move_to(session, &worker->lingering);
}

void bus_session_append(struct bus_session *public, const struct bus_event *event)
{
    struct owned_session *session = CONTAINER_OF(public, struct owned_session, public);
    assert(event->type != EVENT_UNKNOWN);
    public->seq++;
    if (session->gone)
        return;
    struct unstored_event *copy = memory_new(sizeof *copy);
    *copy = (struct unstored_event){.seq = public->seq,
                                    .type = event->type,
                                    .execution = text_copy(event->execution),
                                    .prompt = text_copy(event->prompt),
                                    .state = text_copy(event->state),
                                    .memo = text_copy(event->memo),
                                    .size = event->size};
    copy->json = event->holder ? buffer_take(event->holder) : memory_copy(event->json, event->size);
    STAILQ_INSERT_TAIL(&session->events, copy, link);
    session->unstored_bytes += event->size;
    session->worker->unstored_bytes += event->size;
    if (event->type == EVENT_DONE || event->type == EVENT_JOB_DONE || event->type == EVENT_STATUS)
        session->urgent_seq = public->seq;
    /* Wait a moment after these: a quick cell's `done` follows, and one call then stores them all. */
    if (event->type == EVENT_STARTED || event->type == EVENT_RESULT)
        schedule_soon(session);
    else
        batches_schedule(session);
}

bool bus_session_congested(const struct bus_session *public)
{
    const struct owned_session *session = CONTAINER_OF(public, struct owned_session, public);
    return session->unstored_bytes > SESSION_BACKLOG_BYTES ||
           (session->unstored_bytes > 0 && session->worker->unstored_bytes > WORKER_BACKLOG_BYTES);
}

static void drop_first_event(struct owned_session *session)
{
    struct unstored_event *event = STAILQ_FIRST(&session->events);
    STAILQ_REMOVE_HEAD(&session->events, link);
    session->parts.bytes = 0;
    session->unstored_bytes -= event->size;
    session->worker->unstored_bytes -= event->size;
    free(event->execution);
    free(event->prompt);
    free(event->state);
    free(event->memo);
    free(event->json);
    free(event);
}

static void drop_first_reply(struct owned_session *session)
{
    struct unsent_reply *reply = STAILQ_FIRST(&session->replies);
    STAILQ_REMOVE_HEAD(&session->replies, link);
    buffer_free(&reply->frame);
    free(reply);
}

void batches_drop_pending(struct owned_session *session)
{
    struct bus_worker *worker = session->worker;
    move_to(session, NULL);
    while (!STAILQ_EMPTY(&session->events))
        drop_first_event(session);
    /* A gateway ignores a second reply, so it does no harm if the last batch has already carried some of
     * these. */
    while (!STAILQ_EMPTY(&session->replies)) {
        const struct unsent_reply *reply = STAILQ_FIRST(&session->replies);
        if (session->fenced)
            reply_send_word(worker, reply->gateway, reply->number, "unknown");
        else
            bus_publish(worker->bus, "replies", reply->gateway, reply->frame.data, reply->frame.size);
        drop_first_reply(session);
    }
    while (!STAILQ_EMPTY(&session->forwarded)) {
        struct open_request *request = STAILQ_FIRST(&session->forwarded);
        STAILQ_REMOVE_HEAD(&session->forwarded, forwarded_link);
        if (!session->release_was_sent)
            reply_send_word(worker, request->gateway, request->number, "again");
        request_free(request);
    }
}

/* Not json_sprintf, which would take 100 ms to check the UTF-8 of a large tool call again. */
static json_t *describe_open_prompt(const struct unstored_event *event, const char *execution)
{
    struct buffer text = {0};
    buffer_printf(&text, "%" PRId64 " %s ", event->seq, execution);
    buffer_append(&text, event->json, event->size);
    json_t *description = json_stringn_nocheck(text.data, text.size);
    buffer_free(&text);
    return description;
}

static void note_job(struct owned_session *session, const char *job, bool runs)
{
    if (!session->running_jobs)
        session->running_jobs = json_object();
    if (runs)
        json_object_set_new(session->running_jobs, job, json_true());
    else
        json_object_del(session->running_jobs, job);
}

/* Keeps the same account of what is open as append_event does in Redis. */
static void note_stored(struct owned_session *session, const struct unstored_event *event)
{
    bool is_prompt = event->type == EVENT_ASK_USER || event->type == EVENT_ANSWERED;
    const char *execution = event->execution ? event->execution : "";
    char field[FRAME_WORD_SIZE];
    snprintf(field, sizeof field, "%c%s", is_prompt ? 'p' : 'x',
             is_prompt && event->prompt ? event->prompt : execution);
    if (event->type == EVENT_QUEUED)
        json_object_set_new(session->open, field, json_sprintf("%" PRId64, event->seq));
    else if (event->type == EVENT_ASK_USER)
        json_object_set_new(session->open, field, describe_open_prompt(event, execution));
    else if (is_prompt || event->type == EVENT_DONE)
        json_object_del(session->open, field);
    else if (event->type == EVENT_JOB_STARTED || event->type == EVENT_JOB_DONE)
        note_job(session, execution, event->type == EVENT_JOB_STARTED);
    else if (event->state)
        snprintf(session->state, sizeof session->state, "%s", event->state);
    session->public.stored_seq = event->seq;
}

static void send_trim(struct owned_session *session)
{
    struct redis_command command = bus_script(session->worker->bus, "trim");
    redis_add_text(&command, session->public.incarnation);
    redis_add_integer(&command, session->log.first_seq);
    bus_call(session->worker->bus, &command, NULL, NULL);
}

static void settle_batch(struct owned_session *session)
{
    struct bus_worker *worker = session->worker;
    int64_t first_seq = session->log.first_seq;
    for (int i = 0; i < session->batch.events; i++) {
        const struct unstored_event *event = STAILQ_FIRST(&session->events);
        note_stored(session, event);
        log_account_add(&worker->budget, &session->log, event->seq, event->size + ENTRY_OVERHEAD_BYTES);
        drop_first_event(session);
    }
    for (int i = 0; i < session->batch.replies; i++)
        drop_first_reply(session);
    for (size_t i = 0; i < session->batch.replaced && !worker->closing; i++) {
        worker->handlers.on_discard(worker->context, session->public.incarnation,
                                    json_array_get(session->replaced, 0));
        json_array_remove(session->replaced, 0);
    }
    parcels_settle_saved(session, session->batch.saved);
    if (session->batch.releases) {
        owned_session_end(session, false);
        return;
    }
    if (session->log.first_seq != first_seq)
        send_trim(session);
    for (struct log_account *account; (account = log_budget_trim(&worker->budget));)
        send_trim(CONTAINER_OF(account, struct owned_session, log));

    if (!STAILQ_EMPTY(&session->events) || !STAILQ_EMPTY(&session->replies) || session->record_changed ||
        session->released)
        batches_schedule(session);
    if (session->batch.events > 0 && !session->released && !worker->closing)
        worker->handlers.on_stored(worker->context, &session->public);
}

static void on_retry_due(uv_timer_t *timer)
{
    batches_flush(timer->data);
}

static void retry_batch(struct owned_session *session, const redisReply *reply)
{
    struct bus_worker *worker = session->worker;
    session->record_changed |= session->batch.has_record;
    batches_schedule(session);
    if (reply && text_equal(reply->str, "missing"))
        worker_register(worker);
    else if (reply)
        uv_timer_start(&worker->flush_retry, on_retry_due, RETRY_MS, 0);
}

static void settle_part(struct owned_session *session, int64_t number)
{
    if (session->parts.bytes == 0)
        session->parts.first = number;
    session->parts.last = number;
    session->parts.bytes += session->batch.bytes;
    batches_schedule(session);
}

static void on_batch_answered(void *context, redisReply *reply)
{
    struct owned_session *session = context;
    session->batch.active = false;
    session->worker->sending_bytes -= session->batch.bytes;
    session->worker->batches--;
    if (reply && text_equal(reply->str, "fenced"))
        owned_session_end(session, true);
    else if (!session->gone && reply && text_equal(reply->str, "ok"))
        settle_batch(session);
    else if (!session->gone && reply && reply->type == REDIS_REPLY_INTEGER)
        settle_part(session, reply->integer);
    else if (!session->gone)
        retry_batch(session, reply);
    owned_session_unref(session);
}

/* The scripts keep the JSON of an open prompt, so that stays whole. */
static bool goes_in_parts(const struct unstored_event *event)
{
    return event->size > WHOLE_EVENT_BYTES && event->type != EVENT_ASK_USER;
}

static void plan_batch(struct owned_session *session)
{
    memset(&session->batch, 0, sizeof session->batch);
    session->batch.has_record = session->record_changed;
    session->batch.replaced = json_array_size(session->replaced);
    session->batch.saved = json_array_size(session->saved);
    session->record_changed = false;
    /* The record goes ahead, so that its parcels are settled before the next worker would be given them. */
    if (session->released && session->batch.saved > 0)
        return;
    int64_t seq = session->public.stored_seq;
    const struct unstored_event *event = STAILQ_FIRST(&session->events);
    for (; event && session->batch.events < BATCH_EVENTS; event = STAILQ_NEXT(event, link)) {
        if (session->batch.events > 0 && session->batch.bytes + event->size > BATCH_BYTES)
            break;
        session->batch.events++;
        session->batch.bytes += goes_in_parts(event) ? 0 : event->size;
        seq = event->seq;
    }
    bool is_due = true;
    struct unsent_reply *reply;
    STAILQ_FOREACH(reply, &session->replies, link)
    {
        if (reply->after_seq < 0)
            reply->after_seq = session->public.seq;
        is_due = is_due && reply->after_seq <= seq;
        session->batch.replies += is_due;
    }
    session->batch.releases = session->released && !event;
}

/*
 * The set of request types that wake a session which is being paused, if one waits for it. The script cannot
 * see a sender's scopes, so the types that a mere watcher can send are left out: their gateways route them
 * anew.
 */
static json_t *waking_types(void)
{
    json_t *names = json_object();
    for (const struct request_type *type = request_types; type->name; type++) {
        bool wakes = type->if_unowned == UNOWNED_WAKE || type->if_unowned == UNOWNED_WAKE_EVEN_LOST;
        if (wakes && type->scopes == SCOPE_EXECUTE)
            json_object_set_new(names, type->name, json_true());
    }
    return names;
}

static void add_release(struct owned_session *session, struct redis_command *command)
{
    struct bus_worker *worker = session->worker;
    session->release_was_sent = true;
    redis_add_text(command, release_names[session->release]);
    redis_add_integer(command, bus_setting_ms(worker->settings, "bus.paused_ttl_s"));
    redis_add_text(command, worker->last_read);
    redis_add_integer(command, session->log.first_seq);
    json_t *waking = waking_types();
    redis_add_json(command, waking);
    json_decref(waking);
    const struct open_request *request;
    STAILQ_FOREACH(request, &session->forwarded, forwarded_link)
    {
        /* Its gateway has been told to wait, so it has no deadline any more. */
        char *json = json_to_text(request->public.body);
        redis_add_owned(command, text_format("%s %s %s %s %" PRId64 " 0 %zu\n%s", request->type, session->id,
                                             session->public.incarnation, request->gateway, request->number,
                                             strlen(json), json));
        free(json);
    }
}

/* In a Redis that is out of memory, output waits, unless a reply, an end or a release is behind it. */
static bool is_urgent(const struct owned_session *session)
{
    return session->released || !STAILQ_EMPTY(&session->replies) ||
           session->public.stored_seq < session->urgent_seq;
}

static struct redis_command begin_call(const struct owned_session *session, const char *script)
{
    struct redis_command command = bus_script(session->worker->bus, script);
    redis_add_text(&command, session->id);
    redis_add_text(&command, session->public.incarnation);
    redis_add_text(&command, session->run);
    redis_add_integer(&command, session->epoch);
    return command;
}

static void send_call(struct owned_session *session, struct redis_command *command)
{
    session->batch.active = true;
    session->references++;
    session->worker->sending_bytes += session->batch.bytes;
    session->worker->batches++;
    bus_call(session->worker->bus, command, on_batch_answered, session);
}

static void send_part(struct owned_session *session, const struct unstored_event *event)
{
    memset(&session->batch, 0, sizeof session->batch);
    session->batch.bytes = MIN(PART_BYTES, event->size - session->parts.bytes);
    struct redis_command command =
        begin_call(session, is_urgent(session) ? "write_part_urgent" : "write_part");
    redis_add_integer(&command, event->seq);
    redis_add_bytes(&command, event->json + session->parts.bytes, session->batch.bytes);
    send_call(session, &command);
}

static void send_batch(struct owned_session *session)
{
    struct bus_worker *worker = session->worker;
    plan_batch(session);
    if (session->batch.releases && session->release == BUS_RELEASE_PAUSED)
        log_account_trim(&worker->budget, &session->log,
                         (size_t)(settings_number(worker->settings, "bus.paused_log_mb") * 1e6));

    struct redis_command command =
        begin_call(session, is_urgent(session) ? "write_batch_urgent" : "write_batch");
    redis_add_integer(&command, bus_time_ms(worker->bus));
    redis_add_integer(&command, (int64_t)(session->log.bytes + session->parts.bytes + session->batch.bytes));
    redis_add_integer(&command, session->record_version);
    redis_add_json(&command, !session->batch.has_record ? NULL
                             : session->details         ? session->details
                                                        : json_null());
    redis_add_json(&command, session->batch.has_record ? session->checkpoint : NULL);
    redis_add_json(&command, session->batch.has_record ? session->last_save : NULL);

    redis_add_integer(&command, session->batch.events);
    const struct unstored_event *event = STAILQ_FIRST(&session->events);
    for (int i = 0; i < session->batch.events; i++, event = STAILQ_NEXT(event, link)) {
        redis_add_integer(&command, event->seq);
        redis_add_text(&command, event_type_name(event->type));
        redis_add_text(&command, event->execution);
        redis_add_text(&command, event->prompt);
        redis_add_text(&command, event->state);
        redis_add_text(&command, event->memo);
        if (goes_in_parts(event))
            redis_add_owned(&command,
                            text_format("%" PRId64 " %" PRId64, session->parts.first, session->parts.last));
        else
            redis_add_bytes(&command, event->json, event->size);
    }
    redis_add_integer(&command, session->batch.replies);
    const struct unsent_reply *reply = STAILQ_FIRST(&session->replies);
    for (int i = 0; i < session->batch.replies; i++, reply = STAILQ_NEXT(reply, link)) {
        redis_add_text(&command, reply->gateway);
        redis_add_bytes(&command, reply->frame.data, reply->frame.size);
    }
    if (session->batch.releases)
        add_release(session, &command);
    send_call(session, &command);
}

void batches_flush(struct bus_worker *worker)
{
    while (!TAILQ_EMPTY(&worker->dirty) && worker->registered && worker->sending_bytes < MAX_SENDING_BYTES &&
           !uv_is_active((uv_handle_t *)&worker->flush_retry)) {
        struct owned_session *session = TAILQ_FIRST(&worker->dirty);
        const struct unstored_event *event = STAILQ_FIRST(&session->events);
        move_to(session, NULL);
        if (event && goes_in_parts(event) && session->parts.bytes < event->size)
            send_part(session, event);
        else
            send_batch(session);
    }
}
