/* The sessions that a worker owns: taking them, restoring their records, and letting them go. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/bus/worker/worker.h"
#include "kernelgate/crypto.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/requests.h"
#include "kernelgate/text.h"

static struct metric fenced_sessions = {"kernelgate_bus_fenced_sessions_total",
                                        "Sessions found to be no longer this worker's."};

struct claim {
    struct owned_session *origin;
    char *id;
    json_t *options;
    char incarnation[BUS_INCARNATION_SIZE];
    void (*on_claimed)(void *context, struct bus_session *session, const struct failure *failure);
    void *context;
};

static struct owned_session *owned(struct bus_session *session)
{
    return CONTAINER_OF(session, struct owned_session, public);
}

struct owned_session *owned_session_new(struct bus_worker *worker, const char *id, const char *incarnation,
                                        const json_t *record)
{
    /* Its release has taken effect, though the acknowledgement may still be on its way. */
    struct owned_session *earlier = table_get(&worker->sessions, id);
    if (earlier)
        owned_session_end(earlier, !earlier->release_was_sent);

    struct owned_session *session = memory_new(sizeof *session);
    *session = (struct owned_session){.worker = worker,
                                      .references = 1,
                                      .id = text_copy(id),
                                      .epoch = json_get_integer(record, "epoch", 0),
                                      .created_at = json_get_integer(record, "created_at", 0),
                                      .options = json_incref(json_object_get(record, "options")),
                                      .details = json_incref(json_object_get(record, "details")),
                                      .checkpoint = json_incref(json_object_get(record, "checkpoint")),
                                      .open = json_object(),
                                      .replaced = json_array(),
                                      .unpacked = json_array(),
                                      .saved = json_array(),
                                      .state = "starting"};
    size_t user_size = strcspn(id, ":");
    int64_t seq = json_get_integer(record, "seq", 0);
    session->public = (struct bus_session){.user = memory_copy(id, user_size),
                                           .name = session->id + user_size + (id[user_size] == ':'),
                                           .incarnation = text_copy(incarnation),
                                           .seq = seq,
                                           .stored_seq = seq};
    json_object_update(session->open, json_object_get(record, "open"));
    memcpy(session->run, worker->run, sizeof session->run);
    STAILQ_INIT(&session->events);
    STAILQ_INIT(&session->replies);
    STAILQ_INIT(&session->forwarded);
    log_account_init(&session->log, session->public.user,
                     (size_t)(settings_number(worker->settings, "bus.session_log_mb") * 1e6));
    if (seq > 0)
        log_account_add(&worker->budget, &session->log, seq,
                        (size_t)json_get_integer(record, "log_bytes", 0));
    table_put(&worker->sessions, id, session);
    worker->references++;
    return session;
}

void owned_session_unref(struct owned_session *session)
{
    if (--session->references > 0)
        return;
    worker_release(session->worker);
    json_decref(session->options);
    json_decref(session->details);
    json_decref(session->checkpoint);
    json_decref(session->last_save);
    json_decref(session->open);
    json_decref(session->running_jobs);
    json_decref(session->replaced);
    json_decref(session->unpacked);
    json_decref(session->saved);
    free((char *)session->public.user);
    free((char *)session->public.incarnation);
    free(session->id);
    free(session);
}

void owned_session_end(struct owned_session *session, bool fenced)
{
    struct bus_worker *worker = session->worker;
    if (session->gone)
        return;
    session->gone = true;
    session->fenced = fenced;
    table_remove(&worker->sessions, session->id);
    batches_drop_pending(session);
    log_account_trim(&worker->budget, &session->log, 0);
    if (session->on_settled)
        session->on_settled(session->settled_context, !fenced);
    if (!session->released && !worker->closing) {
        metric_add(&fenced_sessions, NULL, 1);
        worker->handlers.on_fenced(worker->context, &session->public);
    }
    owned_session_unref(session);
}

static void on_restored(void *context, redisReply *reply)
{
    struct owned_session *session = context;
    if (reply && text_equal(reply->str, "fenced") && !session->gone) {
        session->references--;
        owned_session_end(session, true);
        return;
    }
    if (reply && !session->gone && !text_equal(reply->str, "ok"))
        session->worker->registered = false; /* The next heartbeat starts over. */
    owned_session_unref(session);
}

void owned_session_restore(struct owned_session *session)
{
    session->parts.bytes = 0; /* This Redis may lack them. */
    struct redis_command command = bus_script(session->worker->bus, "restore");
    redis_add_text(&command, session->id);
    redis_add_text(&command, session->public.incarnation);
    redis_add_text(&command, session->run);
    redis_add_integer(&command, session->epoch);
    redis_add_integer(&command, session->public.stored_seq);
    redis_add_text(&command, session->state);
    redis_add_integer(&command, session->created_at);
    redis_add_json(&command, session->options);
    redis_add_integer(&command, session->record_version);
    redis_add_json(&command, session->details);
    redis_add_json(&command, session->checkpoint);
    redis_add_json(&command, session->running_jobs);
    const char *field;
    json_t *value;
    json_object_foreach(session->open, field, value)
    {
        redis_add_text(&command, field);
        redis_add_text(&command, json_string_value(value));
    }
    session->references++;
    bus_call(session->worker->bus, &command, on_restored, session);
}

void bus_session_keep_bytes(struct bus_session *session, size_t bytes)
{
    owned(session)->log.keep_bytes = MAX(owned(session)->log.keep_bytes, bytes);
}

static void change_record(struct owned_session *session, json_t **member, json_t *value)
{
    json_decref(*member);
    *member = value;
    session->record_changed = true;
    session->record_version++;
    batches_schedule(session);
}

void bus_session_describe(struct bus_session *session, json_t *details)
{
    change_record(owned(session), &owned(session)->details, details);
}

void bus_session_set_checkpoint(struct bus_session *session, json_t *checkpoint)
{
    json_t *old = owned(session)->checkpoint;
    if (json_is_object(old) && !json_equal(old, checkpoint)) {
        json_t *replaced = json_copy(old);
        if (checkpoint)
            json_object_set(replaced, "replaced_by", checkpoint);
        json_array_append_new(owned(session)->replaced, replaced);
    }
    parcels_note_checkpoint(owned(session), checkpoint);
    change_record(owned(session), &owned(session)->checkpoint, checkpoint);
}

bool bus_session_is_recorded(struct bus_session *session)
{
    return !owned(session)->record_changed &&
           !(owned(session)->batch.active && owned(session)->batch.has_record);
}

void bus_session_note_save(struct bus_session *session, json_t *checkpoint)
{
    parcels_note_save(owned(session), checkpoint);
    change_record(owned(session), &owned(session)->last_save, checkpoint);
}

void bus_session_release(struct bus_session *session, enum bus_release how)
{
    owned(session)->released = true;
    owned(session)->release = how;
    batches_schedule(owned(session));
}

static void on_claim_answered(void *context, json_t *record, const struct failure *failure)
{
    struct claim *claim = context;
    struct bus_worker *worker = claim->origin->worker;
    struct owned_session *session = NULL;
    if (record) {
        json_object_set(record, "options", claim->options);
        session = owned_session_new(worker, claim->id, claim->incarnation, record);
    }
    claim->on_claimed(claim->context, session ? &session->public : NULL, failure);
    owned_session_unref(claim->origin);
    json_decref(claim->options);
    free(claim->id);
    free(claim);
}

void bus_session_claim(struct bus_request *request, const char *name,
                       void (*on_claimed)(void *context, struct bus_session *session,
                                          const struct failure *failure),
                       void *context)
{
    struct owned_session *origin = CONTAINER_OF(request, struct open_request, public)->session;
    struct claim *claim = memory_new(sizeof *claim);
    *claim = (struct claim){.origin = origin,
                            .id = text_format("%s:%s", origin->public.user, name),
                            .options = request_options_of_copy(request->body, origin->options),
                            .on_claimed = on_claimed,
                            .context = context};
    crypto_random_hex(claim->incarnation, sizeof claim->incarnation);
    origin->references++;

    json_t *quota = json_object_get(request->body, "quota");
    struct redis_command command = bus_script(origin->worker->bus, "claim");
    redis_add_text(&command, claim->id);
    redis_add_text(&command, claim->incarnation);
    redis_add_text(&command, origin->run);
    redis_add_json(&command, claim->options);
    redis_add_integer(&command, json_get_integer(quota, "live", INT32_MAX));
    redis_add_integer(&command, json_get_integer(quota, "kept", INT32_MAX));
    bus_call_json(origin->worker->bus, &command, on_claim_answered, claim);
}
