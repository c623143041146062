/*
 * Requests. One script call finds or chooses the session's worker and hands the request over; the reply comes
 * on this gateway's channel. "Again", from the script or the worker, means that nothing has happened yet and
 * that the session is between owners, so the request is routed anew until its deadline.
 */
#include <assert.h>
#include <stdio.h>

#include "gateway/hub/delivery.h"
#include "gateway/hub/internal.h"
#include "gateway/hub/matching.h"
#include "gateway/hub/unowned.h"
#include "kernelgate/crypto.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/text.h"

/* Redis drops a subscriber that falls far behind, so only a few large payloads travel at once. */
enum {
    MAX_USER_BULK = 6
};
enum {
    MAX_USER_REQUESTS = 100000,
    /* Past this, a worker's inbox takes requests only from users who have few under way, up to twice as many.
     */
    MAX_INBOX = 100000,
    FEW_REQUESTS = 100
};

static struct metric requests_sent = {"kernelgate_hub_requests_total", "Requests sent towards workers."};

static void on_routed(void *context, const struct bus_routed *routed, const struct failure *refusal)
{
    struct hub_call *call = context;
    call->redis_call = NULL;
    if (refusal) {
        hub_call_finish(call, NULL, NULL, 0, refusal);
        return;
    }
    struct failure failure = {0};
    json_t *reply = NULL;
    switch (routed->outcome) {
    case BUS_ROUTED_SENT:
        snprintf(call->run, sizeof call->run, "%s", routed->run);
        retry_leave_queue(call);
        return;
    case BUS_ROUTED_AGAIN:
        retry_later(call);
        return;
    case BUS_ROUTED_CLOSED:
        reply = json_object();
        break;
    case BUS_ROUTED_UNOWNED:
        reply = unowned_reply(call->type, call->request, routed->session, &failure);
        break;
    case BUS_ROUTED_ANSWERED:
        reply = json_incref(routed->reply);
        break;
    case BUS_ROUTED_MISSING:
        fail_no_session(&failure, call->session);
        break;
    }
    hub_call_finish(call, reply, NULL, 0, reply ? NULL : &failure);
    json_decref(reply);
}

static json_t *create_options(json_t *request)
{
    static const char *const others[] = {"type", "id", "session", "by", "caller"};
    json_t *options = json_copy(request);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        json_object_del(options, others[i]);
    return options;
}

void route_send(struct hub_call *call)
{
    struct hub *hub = call->hub;
    assert(!call->redis_call && !call->finished);
    bool has_few = shares_held_by(&hub->requests, call->user) <= FEW_REQUESTS;
    json_t *options = call->type->creates ? create_options(call->request) : NULL;
    struct bus_route route = {.target = {call->user, call->session, call->allowed_incarnation},
                              .gateway = hub->id,
                              .number = call->number,
                              .type = call->type->name,
                              .request = call->request,
                              .payload = call->payload,
                              .payload_size = call->payload_size,
                              .delivery = call->delivery,
                              .timeout_ms = call->deadline_ms - uv_now(hub->loop),
                              .max_inbox = has_few || call->type->frees_room ? 2 * MAX_INBOX : MAX_INBOX,
                              .awaits_workers = heartbeats_expect_sessions(hub),
                              .options = options};
    call->awaits_retry = false;
    if (call->type->needs_embeddings)
        call->redis_call = bus_route_to_embeddings(hub->bus, &route, on_routed, call);
    else if (request_is_for_workspace(call->type, call->request))
        call->redis_call =
            bus_route_to_workspace(hub->bus, &route, call->type->on_workspace, on_routed, call);
    else
        call->redis_call = bus_route(hub->bus, &route, on_routed, call);
    json_decref(options);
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
    const char *workspace = json_get_text(request, "workspace");
    if (parent && workspace)
        return failure_set(
            failure, FAILURE_BAD_REQUEST,
            "A session with a `parent` works in its parent's folder, so it takes no `workspace`.");
    if (json_get_integer(request, "history", 0) > 0 && !json_get_flag(request, "recovery", true))
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "`history` keeps copies of the kernel, which `recovery: false` forbids.");

    bool is_for_workspace = request_is_for_workspace(type, request);
    if (!is_for_workspace && !type->needs_embeddings)
        fill_in_id(request, "session");
    const char *name = is_for_workspace ? workspace : json_get_text(request, "session");
    call->type = type;
    call->delivery = delivery_plan(type, caller->scopes, call->payload_size);
    call->delivery.is_direct |= is_for_workspace;
    if (!json_get_flag(request, "wake", true))
        call->delivery.if_paused = BUS_DESCRIBE;
    if (caller->cannot_resume && call->delivery.if_paused == BUS_WAKE)
        call->delivery.if_lost = BUS_WAKE;
    snprintf(call->user, sizeof call->user, "%s", caller->user);
    snprintf(call->session, sizeof call->session, "%s", name ? name : "");
    snprintf(call->allowed_incarnation, sizeof call->allowed_incarnation, "%s", caller_incarnation(caller));
    json_t *rights = caller_to_json(caller);
    json_object_set_new(rights, "scopes", json_integer(caller->scopes));
    json_object_set_new(request, "caller", rights);
    json_object_set_new(request, "by", caller_by_json(caller));
    if (type->makes_copy)
        json_object_set_new(request, "quota",
                            json_pack("{sI sI}", "live",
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
    metric_add(&requests_sent, NULL, 1);
    shares_add(&call->hub->requests, &call->open, call->user, 1);
    if (delivery_is_bulk(call->type, call->payload_size)) {
        call->bulk = BULK_WAITING;
        shares_add(&call->hub->bulk_waiting, &call->bulk_place, call->user, 1);
        move_bulk(call->hub);
    } else if (!retry_join_queue(call)) {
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
    return submit(call, caller, request);
}

static void fail_for_lost_worker(struct hub_call *call)
{
    struct failure failure;
    failure_set(&failure, FAILURE_UNAVAILABLE, "The %s lost its worker while this request was under way.",
                call->type->needs_embeddings                          ? "search"
                : request_is_for_workspace(call->type, call->request) ? "workspace"
                                                                      : "session");
    hub_call_finish(call, NULL, NULL, 0, &failure);
}

void route_on_reply(void *context, const struct bus_reply *reply)
{
    struct hub *hub = context;
    struct hub_call *call = table_get(&hub->calls, reply->number);
    struct failure failure;
    if (!call)
        programs_on_reply(hub, reply);
    if (!call || !call->type)
        return;
    switch (reply->kind) {
    case BUS_REPLY_WAIT:
        /* A message about the previous attempt can still arrive. Ignore it, or it would cancel the retry. */
        if (!call->awaits_retry) {
            hub_call_extend(call);
            route_end_bulk(call);
        }
        break;
    case BUS_REPLY_AGAIN:
        retry_later(call);
        break;
    case BUS_REPLY_UNKNOWN:
        fail_for_lost_worker(call);
        break;
    case BUS_REPLY_OK:
        if (call->type->creates &&
            matching_check_owned(call->type, call->request, reply->fields, &failure) != 0)
            hub_call_finish(call, NULL, NULL, 0, &failure);
        else
            hub_call_finish(call, reply->fields, reply->payload, reply->payload_size, NULL);
        break;
    case BUS_REPLY_REFUSED:
        failure_from_json(&failure, reply->fields);
        hub_call_finish(call, NULL, NULL, 0, &failure);
        break;
    case BUS_REPLY_TURN: /* Only programs have tickets. */
        break;
    }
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
