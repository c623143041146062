#include "kernelgate/bus_folders.h"

#include "common/bus/worker/worker.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

json_t *bus_session_identity(const struct bus_session *public)
{
    const struct owned_session *session = CONTAINER_OF(public, struct owned_session, public);
    return json_pack("{ss ss ss sI ss sI sI sO sO*}", "user", public->user, "session", public->name,
                     "incarnation", public->incarnation, "epoch", (json_int_t)session->epoch, "run",
                     session->run, "seq", (json_int_t) public->seq, "created_at",
                     (json_int_t)session->created_at, "options", session->options, "details",
                     session->details);
}

int64_t bus_session_epoch(const struct bus_session *session)
{
    return CONTAINER_OF(session, struct owned_session, public)->epoch;
}

void bus_session_await_release(struct bus_session *public, void (*on_settled)(void *context, bool confirmed),
                               void *context)
{
    struct owned_session *session = CONTAINER_OF(public, struct owned_session, public);
    session->on_settled = on_settled;
    session->settled_context = context;
}

static void add_whole_record(struct redis_command *command, const struct bus_offer *offer)
{
    redis_add_integer(command, json_get_integer(offer->identity, "created_at", 0));
    redis_add_integer(command, json_get_integer(offer->identity, "seq", 0));
    redis_add_json(command, json_object_get(offer->identity, "options"));
    redis_add_json(command, json_object_get(offer->identity, "details"));
    /* Its prompts were cancelled when the session was lost. */
    json_t *checkpoint = offer->is_stored ? json_copy(offer->checkpoint) : NULL;
    json_object_del(checkpoint, "prompts");
    json_object_set_new(checkpoint, "recorded_late", json_true());
    redis_add_json(command, checkpoint);
    json_decref(checkpoint);
}

bool bus_offer_folder(struct bus_worker *worker, const struct bus_offer *offer, bus_callback *callback,
                      void *context)
{
    if (!worker->registered || worker->closing)
        return false;
    const json_t *identity = offer->identity;
    struct redis_command command = bus_script(worker->bus, "offer_folder");
    redis_add_text(&command, worker->run);
    redis_add_owned(
        &command, text_format("%s:%s", json_get_text(identity, "user"), json_get_text(identity, "session")));
    redis_add_text(&command, json_get_text(identity, "incarnation"));
    redis_add_text(&command, offer->folder);
    redis_add_integer(&command, json_get_integer(identity, "epoch", 0));
    redis_add_integer(
        &command, json_get_integer(json_object_get(json_object_get(identity, "details"), "folder"), "at", 0));
    redis_add_text(&command, json_get_text(identity, "run"));
    redis_add_text(&command, json_get_text(offer->checkpoint, "id"));
    redis_add_integer(&command, offer->was_recorded);
    redis_add_integer(&command, offer->is_unfit);
    redis_add_json(&command, offer->parcel);
    redis_add_integer(&command, bus_setting_ms(worker->settings, "bus.paused_ttl_s"));
    if (offer->is_whole)
        add_whole_record(&command, offer);
    bus_call_auditing_lost(worker->bus, &command, callback, context);
    return true;
}
