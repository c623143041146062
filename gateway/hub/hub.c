/* The hub's life, and that of a call. */
#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "gateway/hub/internal.h"
#include "kernelgate/crypto.h"
#include "kernelgate/journal.h"
#include "kernelgate/memory.h"

void hub_release(struct hub *hub)
{
    assert(hub->references > 0);
    if (--hub->references > 0)
        return;
    assert(table_size(&hub->calls) == 0 && table_size(&hub->retry_queues) == 0 &&
           LIST_EMPTY(&hub->followers));
    table_free(&hub->calls);
    table_free(&hub->retry_queues);
    table_free(&hub->feeds);
    table_free(&hub->programs.by_number);
    table_free(&hub->heartbeats.workers);
    free(hub);
}

static void on_bus_freed(void *context)
{
    hub_release(context);
}

static void on_bus_down(void *context)
{
    struct hub *hub = context;
    heartbeats_note_outage(hub);
    follow_recheck_all(hub);
    programs_note_outage(hub);
    stream_carrier_on_down(hub->streams);
}

struct hub *hub_open(uv_loop_t *loop, const struct settings *settings, struct failure *failure)
{
    static const struct bus_gateway_handlers handlers = {route_on_reply, on_bus_down, on_bus_freed};
    struct hub *hub = memory_new(sizeof *hub);
    *hub = (struct hub){.loop = loop,
                        .settings = settings,
                        .references = 1,
                        .request_timeout_ms = (uint64_t)bus_setting_ms(settings, "bus.request_timeout_s")};
    crypto_random_hex(hub->id, sizeof hub->id);
    hub->bus = bus_gateway_open(loop, settings, hub->id, &handlers, hub, failure);
    if (!hub->bus) {
        free(hub);
        return NULL;
    }
    hub->streams = stream_carrier_open(loop, hub->bus, settings);
    heartbeats_start(hub);
    programs_start(hub);
    return hub;
}

static void fail_for_closing(void *call, void *context)
{
    struct failure failure;
    failure_set(&failure, FAILURE_UNAVAILABLE, "The gateway is stopping.");
    hub_call_finish(call, NULL, NULL, 0, &failure);
}

void hub_close(struct hub *hub)
{
    hub->closing = true;
    table_each(&hub->calls, fail_for_closing, NULL);
    programs_stop(hub);
    stream_carrier_close(hub->streams);
    follow_end_all(hub);
    heartbeats_stop(hub);
    bus_close(hub->bus);
}

struct bus *hub_bus(struct hub *hub)
{
    return hub->bus;
}

void hub_audit(struct hub *hub, const struct caller *caller, const char *action, json_t *details)
{
    json_t *entry = caller_by_json(caller);
    json_object_set_new(entry, "action", json_string(action));
    json_object_update_new(entry, details);
    json_object_set_new(entry, "outcome", json_string("ok"));
    journal_audit(hub->bus, entry);
}

static void on_timer_closed(uv_handle_t *timer)
{
    struct hub_call *call = timer->data;
    hub_release(call->hub);
    json_decref(call->request);
    free(call->payload);
    free(call->refusal);
    free(call);
}

static void on_deadline(uv_timer_t *timer)
{
    struct hub_call *call = timer->data;
    struct failure failure;
    failure_set(&failure, FAILURE_UNAVAILABLE, "%s did not answer within %g s.",
                call->run[0] ? "The session's worker" : "Redis, or the session's worker,",
                (double)call->hub->request_timeout_ms / 1000);
    hub_call_finish(call, NULL, NULL, 0, &failure);
}

void hub_call_extend(struct hub_call *call)
{
    call->deadline_ms = uv_now(call->hub->loop) + call->hub->request_timeout_ms;
    uv_timer_start(&call->timer, on_deadline, call->hub->request_timeout_ms, 0);
}

void hub_call_await_deadline(struct hub_call *call)
{
    uint64_t now_ms = uv_now(call->hub->loop);
    uv_timer_start(&call->timer, on_deadline, call->deadline_ms > now_ms ? call->deadline_ms - now_ms : 0, 0);
}

struct hub_call *hub_call_new(struct hub *hub, bus_callback *callback, void *context)
{
    struct hub_call *call = memory_new(sizeof *call);
    *call = (struct hub_call){.hub = hub, .callback = callback, .context = context};
    snprintf(call->number, sizeof call->number, "%" PRIu64, ++hub->call_count);
    hub->references++;
    table_put(&hub->calls, call->number, call);
    uv_timer_init(hub->loop, &call->timer);
    call->timer.data = call;
    hub_call_extend(call);
    return call;
}

void hub_call_finish(struct hub_call *call, json_t *result, const char *payload, size_t size,
                     const struct failure *failure)
{
    assert(!call->finished);
    call->finished = true;
    bus_cancel(call->redis_call);
    deferred_cancel(&call->next_turn);
    table_remove(&call->hub->calls, call->number);
    uv_close((uv_handle_t *)&call->timer, on_timer_closed);
    holding_remove(&call->open);
    route_end_bulk(call);
    retry_leave_queue(call);
    if (call->payload_callback)
        call->payload_callback(call->context, result, payload ? payload : "", size, failure);
    else if (call->callback)
        call->callback(call->context, result, failure);
}

static void on_refusal_due(struct deferred *next_turn)
{
    struct hub_call *call = CONTAINER_OF(next_turn, struct hub_call, next_turn);
    hub_call_finish(call, NULL, NULL, 0, call->refusal);
}

struct hub_call *hub_call_refuse(struct hub_call *call, const struct failure *failure)
{
    call->refusal = (struct failure *)memory_copy(failure, sizeof *failure);
    uv_timer_stop(&call->timer);
    deferred_start(call->hub->loop, &call->next_turn, on_refusal_due);
    return call;
}

/*
 * A request that has been accepted is still routed, retries included: doors cancel when their client leaves,
 * and what it asked for should still happen. Only bulk that has not had its turn is dropped.
 */
void hub_cancel(struct hub_call *call)
{
    if (!call)
        return;
    call->callback = NULL;
    call->payload_callback = NULL;
    if (call->bulk == BULK_WAITING)
        hub_call_finish(call, NULL, NULL, 0, NULL);
}

int fail_no_session(struct failure *failure, const char *session)
{
    if (schema_is_id(session))
        failure_set(failure, FAILURE_NOT_FOUND, "There is no session `%s`.", session);
    else
        failure_set(failure, FAILURE_NOT_FOUND, "There is no session of that name.");
    return failure_hint(failure,
                        "It may have been closed or have expired: create one, or list your sessions.");
}
