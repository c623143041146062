/* Sending requests towards workers, and hearing their replies. */
#include <assert.h>
#include <stdlib.h>

#include "common/bus/frames.h"
#include "common/bus/gateway/target.h"
#include "common/bus/internal.h"
#include "kernelgate/crypto.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

struct bus_gateway {
    struct bus_gateway_handlers handlers;
    void *context;
};

/* The words that scripts/route.lua takes and gives. */
static const char *const action_names[] = {[BUS_WAKE] = "wake",
                                           [BUS_WAKE_FOR_PROMPT] = "wake_for_prompt",
                                           [BUS_DESCRIBE] = "describe",
                                           [BUS_END_PROCESSES] = "end_processes",
                                           [BUS_CLOSE] = "close"};
static const char *const outcome_names[] = {
    [BUS_ROUTED_SENT] = "sent",     [BUS_ROUTED_AGAIN] = "again",     [BUS_ROUTED_UNOWNED] = "unowned",
    [BUS_ROUTED_CLOSED] = "closed", [BUS_ROUTED_MISSING] = "missing", [BUS_ROUTED_ANSWERED] = "answered"};

static void on_reply_message(void *context, const char *data, size_t size)
{
    struct bus_gateway *gateway = context;
    struct bus_frame frame;
    if (!bus_frame_parse(data, size, REPLY_WORDS, &frame))
        return;
    const char *word = frame.words[REPLY_KIND];
    struct bus_reply reply = {.number = frame.words[REPLY_NUMBER],
                              .fields = json_load_stored(frame.json, frame.json_size),
                              .payload = frame.rest,
                              .payload_size = frame.rest_size};
    if (text_equal(word, "wait"))
        reply.kind = BUS_REPLY_WAIT;
    else if (text_equal(word, "again"))
        reply.kind = BUS_REPLY_AGAIN;
    else if (text_equal(word, "turn"))
        reply.kind = BUS_REPLY_TURN;
    else if (!reply.fields)
        reply.kind = BUS_REPLY_UNKNOWN;
    else
        reply.kind = text_equal(word, "ok") ? BUS_REPLY_OK : BUS_REPLY_REFUSED;
    gateway->handlers.on_reply(gateway->context, &reply);
    json_decref(reply.fields);
}

static void on_down(void *context)
{
    struct bus_gateway *gateway = context;
    gateway->handlers.on_down(gateway->context);
}

static void on_freed(void *context)
{
    struct bus_gateway *gateway = context;
    gateway->handlers.on_freed(gateway->context);
    free(gateway);
}

struct bus *bus_gateway_open(uv_loop_t *loop, const struct settings *settings, const char *id,
                             const struct bus_gateway_handlers *handlers, void *context,
                             struct failure *failure)
{
    struct bus *bus = bus_open(loop, settings, failure);
    if (!bus)
        return NULL;
    struct bus_gateway *gateway = memory_new(sizeof *gateway);
    *gateway = (struct bus_gateway){*handlers, context};
    bus_observe(bus, (struct bus_observer){.on_down = on_down, .on_freed = on_freed, .context = gateway});
    bus_subscribe(bus, "replies", id, on_reply_message, gateway);
    return bus;
}

struct redis_command target_script(const struct bus *bus, const char *name, struct bus_target target)
{
    struct redis_command command = bus_script(bus, name);
    redis_add_owned(&command, text_format("%s:%s", target.user, target.session));
    redis_add_text(&command, target.incarnation);
    return command;
}

static void decode_routed(struct bus *bus, redisReply *reply, bus_any_callback *callback, void *context)
{
    struct failure failure;
    json_t *result = bus_reply_json(reply, &failure);
    struct bus_routed routed = {.run = json_get_text(result, "run"),
                                .session = json_object_get(result, "session"),
                                .reply = json_object_get(result, "reply")};
    while (result && !text_equal(outcome_names[routed.outcome], json_get_text(result, "route"))) {
        routed.outcome++;
        assert(routed.outcome < COUNT_OF(outcome_names));
    }
    ((bus_route_callback *)callback)(context, result ? &routed : NULL, result ? NULL : &failure);
    json_decref(result);
}

/* What the script needs to make the session: its incarnation, its options and its parent's id. */
static void add_new_session(struct redis_command *command, const struct bus_route *route)
{
    char incarnation[BUS_INCARNATION_SIZE] = "";
    const char *parent = json_get_text(route->options, "parent");
    if (route->options)
        crypto_random_hex(incarnation, sizeof incarnation);
    redis_add_owned(command, text_copy(incarnation));
    redis_add_json(command, route->options);
    redis_add_owned(command, parent ? text_format("%s:%s", route->target.user, parent) : NULL);
}

struct bus_call *bus_route(struct bus *bus, const struct bus_route *route, bus_route_callback *callback,
                           void *context)
{
    const struct bus_delivery *delivery = &route->delivery;
    struct redis_command command =
        target_script(bus, delivery->is_urgent ? "route_urgent" : "route", route->target);
    redis_add_text(&command, route->type);
    redis_add_text(&command, route->gateway);
    redis_add_text(&command, route->number);
    redis_add_integer(&command, bus_time_ms(bus) + (int64_t)route->timeout_ms);
    redis_add_json(&command, route->request);
    redis_add_text(&command, delivery->is_direct ? "1" : "0");
    redis_add_bytes(&command, route->payload, route->payload_size);
    redis_add_integer(&command, route->max_inbox);
    redis_add_text(&command, delivery->takes_room ? "1" : "0");
    redis_add_integer(&command, settings_integer(bus->settings, "quota.live_sessions"));
    redis_add_integer(&command, settings_integer(bus->settings, "quota.kept_sessions"));
    redis_add_text(&command, route->awaits_workers ? "1" : "0");
    redis_add_text(&command, action_names[delivery->if_paused]);
    redis_add_text(&command, action_names[delivery->if_lost]);
    add_new_session(&command, route);
    return bus_call_decoded(bus, &command, decode_routed, (bus_any_callback *)callback, context);
}

static struct redis_command start_sessionless(struct bus *bus, const char *script,
                                              const struct bus_route *route)
{
    struct redis_command command = bus_script(bus, script);
    redis_add_owned(&command, text_format("%s:%s", route->target.user, route->target.session));
    redis_add_text(&command, route->type);
    redis_add_text(&command, route->gateway);
    redis_add_text(&command, route->number);
    redis_add_integer(&command, bus_time_ms(bus) + (int64_t)route->timeout_ms);
    redis_add_json(&command, route->request);
    redis_add_bytes(&command, route->payload, route->payload_size);
    return command;
}

struct bus_call *bus_route_to_workspace(struct bus *bus, const struct bus_route *route,
                                        enum request_on_workspace action, bus_route_callback *callback,
                                        void *context)
{
    static const char *const names[] = {[WORKSPACE_USE] = "use",
                                        [WORKSPACE_MAKE] = "make",
                                        [WORKSPACE_DELETE] = "delete",
                                        [WORKSPACE_LIST] = "list"};
    struct redis_command command = start_sessionless(bus, "route_workspace", route);
    redis_add_text(&command, names[action]);
    redis_add_text(&command, route->awaits_workers ? "1" : "0");
    return bus_call_decoded(bus, &command, decode_routed, (bus_any_callback *)callback, context);
}

struct bus_call *bus_route_to_embeddings(struct bus *bus, const struct bus_route *route,
                                         bus_route_callback *callback, void *context)
{
    struct redis_command command = start_sessionless(bus, "route_embeddings", route);
    redis_add_text(&command, route->awaits_workers ? "1" : "0");
    return bus_call_decoded(bus, &command, decode_routed, (bus_any_callback *)callback, context);
}

struct bus_call *bus_forget_workspaces(struct bus *bus, const char *name, bus_callback *callback,
                                       void *context)
{
    struct redis_command command = bus_script(bus, "forget_workspaces");
    redis_add_text(&command, name);
    return bus_call_json(bus, &command, callback, context);
}
