/* What a gateway asks Redis about sessions, users and workers, and the little that it does to workers. */
#include "common/bus/gateway/target.h"
#include "common/bus/internal.h"

static struct redis_command listing_script(const struct bus *bus, const char *name, struct bus_target target)
{
    struct redis_command command = bus_script(bus, name);
    redis_add_text(&command, target.user);
    redis_add_text(&command, target.session);
    redis_add_text(&command, target.incarnation);
    return command;
}

struct bus_call *bus_list_sessions(struct bus *bus, struct bus_target target, const char *after, int limit,
                                   bus_callback *callback, void *context)
{
    struct redis_command command = listing_script(bus, "sessions", target);
    redis_add_text(&command, after);
    redis_add_integer(&command, limit);
    return bus_call_json(bus, &command, callback, context);
}

struct bus_call *bus_list_prompts(struct bus *bus, struct bus_target target, bus_callback *callback,
                                  void *context)
{
    struct redis_command command = listing_script(bus, "prompts", target);
    return bus_call_json(bus, &command, callback, context);
}

struct bus_call *bus_find_id(struct bus *bus, struct bus_target target, const char *id,
                             bus_callback *callback, void *context)
{
    struct redis_command command = target_script(bus, "find", target);
    redis_add_text(&command, id);
    return bus_call_json(bus, &command, callback, context);
}

struct bus_call *bus_list_users(struct bus *bus, int limit, bus_callback *callback, void *context)
{
    struct redis_command command = bus_script(bus, "users");
    redis_add_integer(&command, limit);
    return bus_call_json(bus, &command, callback, context);
}

struct bus_call *bus_list_workers(struct bus *bus, enum bus_worker_extra extra, bus_callback *callback,
                                  void *context)
{
    static const char *const fields[] = {
        [BUS_EXTRA_NONE] = "", [BUS_EXTRA_INFO] = "info", [BUS_EXTRA_METRICS] = "metrics"};
    struct redis_command command = bus_script(bus, "workers");
    redis_add_text(&command, fields[extra]);
    return bus_call_json(bus, &command, callback, context);
}

struct bus_call *bus_drain_worker(struct bus *bus, const char *name, bus_callback *callback, void *context)
{
    struct redis_command command = bus_script(bus, "drain");
    redis_add_text(&command, name);
    return bus_call_json(bus, &command, callback, context);
}

struct bus_call *bus_declare_dead(struct bus *bus, const char *run, int64_t beat, bus_callback *callback,
                                  void *context)
{
    struct redis_command command = bus_script(bus, "bury");
    redis_add_text(&command, run);
    redis_add_integer(&command, beat);
    redis_add_integer(&command, bus_setting_ms(bus->settings, "bus.paused_ttl_s"));
    return bus_call_auditing_lost(bus, &command, callback, context);
}

struct bus_call *bus_probe_writes(struct bus *bus, bus_callback *callback, void *context)
{
    struct redis_command command = bus_script(bus, "writable");
    return bus_call_json(bus, &command, callback, context);
}

struct bus_call *bus_probe_heartbeats(struct bus *bus, bus_callback *callback, void *context)
{
    struct redis_command command = bus_script(bus, "can_beat");
    return bus_call_json(bus, &command, callback, context);
}
