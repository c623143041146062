/*
 * Requests. One script call finds or chooses the session's worker and hands the request over; the reply comes
 * on this gateway's channel. "Again", from the script or the worker, means that nothing has happened yet and
 * that the session is between owners, so the request is routed anew until its deadline.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/bus/frames.h"
#include "gateway/hub/internal.h"
#include "gateway/hub/unowned.h"
#include "kernelgate/crypto.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/text.h"

/* Redis drops a subscriber that falls far behind, so only a few large payloads travel at once. */
enum {
    MAX_USER_BULK = 6,
    BULK_BYTES = 64 << 10
};
enum {
    MAX_USER_REQUESTS = 100000,
    /* Past this, a worker's inbox takes requests only from users who have few under way, up to twice as many.
     */
    MAX_INBOX = 100000,
    FEW_REQUESTS = 100
};

static struct metric routed = {"kernelgate_hub_requests_total", "Requests sent towards workers."};

static void follow_route(struct hub_call *call, json_t *result)
{
    const char *outcome = json_get_text(result, "route");
    struct failure failure;
    json_t *reply = NULL;
    if (text_equal(outcome, "sent")) {
        snprintf(call->run, sizeof call->run, "%s", json_get_text(result, "run"));
        detour_leave(call);
        return;
    }
    if (text_equal(outcome, "again")) {
        detour_enter(call);
        return;
    }
    if (text_equal(outcome, "closed"))
        reply = json_object();
    else if (text_equal(outcome, "unowned"))
        reply = unowned_reply(call->request, json_object_get(result, "session"), &failure);
    else
        fail_no_session(&failure, call->session);
    hub_call_finish(call, reply, NULL, 0, reply ? NULL : &failure);
    json_decref(reply);
}

static void on_routed(void *context, json_t *result, const struct failure *failure)
{
    struct hub_call *call = context;
    if (failure)
        hub_call_finish(call, NULL, NULL, 0, failure);
    else if (!call->finished && !call->awaits_retry)
        follow_route(call, result);
    hub_call_release(call);
}

static void add_placement(struct hub_call *call, struct redis_command *command)
{
    bool creates = text_equal(call->type, "create");
    char incarnation[INCARNATION_SIZE] = "";
    json_t *options = creates ? create_options(call->request) : NULL;
    if (creates)
        crypto_random_hex(incarnation, sizeof incarnation);
    redis_add_owned(command, text_copy(incarnation));
    redis_add_json(command, options);
    if (json_get_text(options, "parent"))
        add_session_id(command, call->user, json_get_text(options, "parent"));
    else
        redis_add_text(command, "");
    json_decref(options);
}

void route_send(struct hub_call *call)
{
    struct hub *hub = call->hub;
    /* Reading, answering and freeing room all work when Redis is out of memory. */
    bool is_urgent =
        call->frees_room || call->is_direct || (request_type_find(call->type)->scopes & SCOPE_WATCH);
    struct redis_command command = bus_script(hub->bus, is_urgent ? "route_urgent" : "route");
    add_session_id(&command, call->user, call->session);
    redis_add_text(&command, call->allowed_incarnation);
    redis_add_text(&command, call->type);
    redis_add_text(&command, hub->id);
    redis_add_text(&command, call->number);
    redis_add_integer(&command, bus_time_ms(hub->bus) + (int64_t)(call->deadline_ms - uv_now(hub->loop)));
    redis_add_json(&command, call->request);
    redis_add_text(&command, call->is_direct ? "1" : "0");
    redis_add_bytes(&command, call->payload, call->payload_size);
    bool has_few = shares_held_by(&hub->requests, call->user) <= FEW_REQUESTS;
    redis_add_integer(&command, has_few || call->frees_room ? 2 * MAX_INBOX : MAX_INBOX);
    redis_add_integer(&command, settings_integer(hub->settings, "quota.live_sessions"));
    redis_add_integer(&command, settings_integer(hub->settings, "quota.kept_sessions"));
    redis_add_text(&command, watch_is_recovering(hub) ? "1" : "0");
    redis_add_text(&command, call->may_wake ? "1" : "0");
    add_placement(call, &command);
    call->awaits_retry = false;
    call->references++;
    bus_query(hub->bus, &command, on_routed, call);
}

static bool may_move_bulk(const char *user, void *hub)
{
    return shares_have_room(&((struct hub *)hub)->bulk_moving, user, 1, MAX_USER_BULK);
}

static void move_bulk(struct hub *hub)
{
    struct holding *next;
    while (!hub->closing && (next = shares_next_turn(&hub->bulk_waiting, may_move_bulk, hub))) {
        struct hub_call *call = CONTAINER_OF(next, struct hub_call, bulk_place);
        holding_remove(&call->bulk_place);
        shares_add(&hub->bulk_moving, &call->bulk_place, call->user, 1);
        call->bulk = BULK_MOVING;
        hub_call_extend(call);
        route_send(call);
    }
}

void route_end_bulk(struct hub_call *call)
{
    bool was_moving = call->bulk == BULK_MOVING;
    holding_remove(&call->bulk_place);
    call->bulk = BULK_NONE;
    if (was_moving)
        move_bulk(call->hub);
}

static void fill_in_id(json_t *request, const char *member)
{
    json_t *given = json_object_get(request, member);
    if (given && !json_is_null(given))
        return;
    char id[25];
    crypto_random_hex(id, sizeof id);
    json_object_set_new(request, member, json_string(id));
}

static int prepare(struct hub_call *call, const struct caller *caller, json_t *given, struct failure *failure)
{
    const struct settings *settings = call->hub->settings;
    json_t *request = call->request = json_copy(given);
    fill_in_id(request, "id");
    const struct request_type *type = request_check(request, failure);
    if (!type || access_check(caller, type, request, failure) != 0)
        return failure->code;
    if (type->socket_only)
        return failure_set(failure, FAILURE_BAD_REQUEST, "`%s` works only on a WebSocket.", type->name);
    if (call->payload_size > BUS_MAX_PAYLOAD_BYTES)
        return failure_set(failure, FAILURE_TOO_LARGE, "A payload holds at most %d bytes.",
                           BUS_MAX_PAYLOAD_BYTES);
    size_t limit = MAX_USER_REQUESTS + (type->frees_room ? FEW_REQUESTS : 0);
    if (!shares_have_room(&call->hub->requests, caller->user, 1, limit))
        return failure_set(failure, FAILURE_RATE_LIMITED,
                           "You have too many requests under way at this gateway.");
    const char *parent = json_get_text(request, "parent");
    if (parent && access_require(caller, 0, parent, failure) != 0)
        return failure->code;

    fill_in_id(request, "session");
    call->type = type->name;
    call->frees_room = type->frees_room;
    call->may_wake = (caller->scopes & SCOPE_EXECUTE) != 0;
    call->is_direct =
        call->is_direct || text_equal(type->name, "answer") || text_equal(type->name, "file_abort");
    snprintf(call->user, sizeof call->user, "%s", caller->user);
    snprintf(call->session, sizeof call->session, "%s", json_get_text(request, "session"));
    snprintf(call->allowed_incarnation, sizeof call->allowed_incarnation, "%s", caller_incarnation(caller));
    json_t *rights = caller_to_json(caller);
    json_object_set_new(rights, "scopes", json_integer(caller->scopes));
    json_object_set_new(request, "caller", rights);
    json_object_set_new(request, "by", caller_by_json(caller));
    if (text_equal(type->name, "fork"))
        json_object_set_new(request, "quota",
                            json_pack("{sIsI}", "live",
                                      (json_int_t)settings_integer(settings, "quota.live_sessions"), "kept",
                                      (json_int_t)settings_integer(settings, "quota.kept_sessions")));
    return 0;
}

static struct hub_call *submit(struct hub_call *call, const struct caller *caller, json_t *request)
{
    struct failure failure;
    if (call->hub->closing)
        failure_set(&failure, FAILURE_UNAVAILABLE, "The gateway is stopping.");
    if (call->hub->closing || prepare(call, caller, request, &failure) != 0)
        return hub_call_refuse(call, &failure);
    metric_add(&routed, NULL, 1);
    shares_add(&call->hub->requests, &call->open, call->user, 1);
    if (call->payload_size > BULK_BYTES || text_equal(call->type, "file_read")) {
        call->bulk = BULK_WAITING;
        shares_add(&call->hub->bulk_waiting, &call->bulk_place, call->user, 1);
        move_bulk(call->hub);
    } else if (!detour_join(call)) {
        route_send(call);
    }
    return call;
}

struct hub_call *hub_request(struct hub *hub, const struct caller *caller, json_t *request,
                             bus_callback *callback, void *context)
{
    return submit(hub_call_new(hub, callback, context), caller, request);
}

struct hub_call *hub_request_payload(struct hub *hub, const struct caller *caller, json_t *request,
                                     const void *payload, size_t size, hub_payload_callback *callback,
                                     void *context)
{
    struct hub_call *call = hub_call_new(hub, NULL, context);
    call->payload_callback = callback;
    call->payload = size > 0 ? memory_copy(payload, size) : NULL;
    call->payload_size = size;
    call->is_direct = size > 0;
    return submit(call, caller, request);
}

static void fail_for_lost_worker(struct hub_call *call)
{
    struct failure failure;
    failure_set(&failure, FAILURE_UNAVAILABLE,
                "The session lost its worker while this request was under way.");
    hub_call_finish(call, NULL, NULL, 0, &failure);
}

void route_on_reply(void *context, const char *data, size_t size)
{
    struct hub *hub = context;
    struct bus_frame reply;
    struct hub_call *call = bus_frame_parse(data, size, REPLY_WORDS, &reply)
                                ? table_get(&hub->calls, reply.words[REPLY_NUMBER])
                                : NULL;
    if (!call || !call->type)
        return;
    const char *kind = reply.words[REPLY_KIND];
    if (call->awaits_retry && text_equal(kind, "wait"))
        return;
    json_t *fields = json_load_stored(reply.json, reply.json_size);
    if (text_equal(kind, "wait")) {
        hub_call_extend(call);
        route_end_bulk(call);
    } else if (text_equal(kind, "again")) {
        detour_enter(call);
    } else if (!fields) {
        fail_for_lost_worker(call);
    } else if (text_equal(kind, "ok")) {
        hub_call_finish(call, fields, reply.rest, reply.rest_size, NULL);
    } else {
        struct failure failure;
        failure_from_json(&failure, fields);
        hub_call_finish(call, NULL, NULL, 0, &failure);
    }
    json_decref(fields);
}

static void abandon_if_sent_to(void *value, void *run)
{
    struct hub_call *call = value;
    if (text_equal(call->run, run))
        fail_for_lost_worker(call);
}

void route_abandon(struct hub *hub, const char *run)
{
    table_each(&hub->calls, abandon_if_sent_to, (void *)run);
}
