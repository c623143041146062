#include "kernelgate/records.h"

#include <sys/param.h>

#include "common/bus/calls.h"
#include "kernelgate/text.h"

static struct redis_command record_script(struct bus *bus, const char *script, struct record_id id)
{
    struct redis_command command = bus_script(bus, script);
    redis_add_text(&command, id.kind);
    redis_add_text(&command, id.owner);
    redis_add_text(&command, id.key);
    return command;
}

struct bus_call *records_get(struct bus *bus, struct record_id id, bus_callback *callback, void *context)
{
    struct redis_command command = record_script(bus, "record_get", id);
    return bus_call_json(bus, &command, callback, context);
}

struct bus_call *records_put(struct bus *bus, struct record_id id, const json_t *value,
                             const struct record_write *write, bus_callback *callback, void *context)
{
    struct redis_command command =
        record_script(bus, write && write->urgent ? "record_put_urgent" : "record_put", id);
    redis_add_text(&command, write && write->payer ? write->payer : id.owner);
    redis_add_json(&command, value ? value : json_null());
    redis_add_json(&command, write ? write->summary : NULL);
    redis_add_integer(&command, write ? write->if_version : RECORD_ANY_VERSION);
    redis_add_integer(&command, write ? write->ttl_ms : 0);
    redis_add_integer(&command, write ? write->max_records : 0);
    redis_add_integer(&command, RECORD_MAX_BYTES);
    return bus_call_json(bus, &command, callback, context);
}

struct bus_call *records_delete(struct bus *bus, struct record_id id, bus_callback *callback, void *context)
{
    struct redis_command command = record_script(bus, "record_delete", id);
    return bus_call_json(bus, &command, callback, context);
}

struct bus_call *records_count(struct bus *bus, struct record_id id, int64_t amount, int64_t ttl_ms,
                               bus_callback *callback, void *context)
{
    struct redis_command command = record_script(bus, "record_count", id);
    redis_add_text(&command, id.owner);
    redis_add_integer(&command, amount);
    redis_add_integer(&command, ttl_ms);
    return bus_call_json(bus, &command, callback, context);
}

struct bus_call *records_list(struct bus *bus, const char *kind, const char *owner, const char *after,
                              int limit, bus_callback *callback, void *context)
{
    struct redis_command command = bus_script(bus, "record_list");
    redis_add_text(&command, kind);
    redis_add_text(&command, owner);
    redis_add_owned(&command, after ? text_format("(%s", after) : text_copy("-"));
    redis_add_integer(&command, MAX(1, MIN(limit, RECORDS_MAX_PAGE)));
    return bus_call_json(bus, &command, callback, context);
}
