/* The gateway's end of the queue of programs. */

#include "common/bus/calls.h"
#include "kernelgate/bus_gateway.h"
#include "kernelgate/json.h"
#include "kernelgate/text.h"

static struct redis_command ticket_script(const struct bus *bus, const char *name,
                                          const struct bus_ticket *ticket)
{
    struct redis_command command = bus_script(bus, name);
    redis_add_text(&command, ticket->environment);
    redis_add_text(&command, ticket->user);
    redis_add_owned(&command, text_format("%s %s %zu", ticket->gateway, ticket->number, ticket->cases));
    return command;
}

int64_t bus_next_arrival(const struct bus *bus, int64_t last)
{
    int64_t now_us = bus_time_ms(bus) * 1000;
    return now_us > last ? now_us : last + 1;
}

struct bus_call *bus_add_ticket(struct bus *bus, const struct bus_ticket *ticket, bus_callback *callback,
                                void *context)
{
    struct redis_command command = ticket_script(bus, "add_ticket", ticket);
    redis_add_integer(&command, ticket->arrival);
    return bus_call_json(bus, &command, callback, context);
}

void bus_drop_ticket(struct bus *bus, const struct bus_ticket *ticket)
{
    struct redis_command command = ticket_script(bus, "drop_ticket", ticket);
    bus_call(bus, &command, NULL, NULL);
}

void bus_send_program(struct bus *bus, const char *run, const char *gateway, const char *number,
                      const json_t *request)
{
    struct buffer json = {0}, envelope = {0};
    json_append(&json, request);
    buffer_printf(&envelope, "run . program %s %s 0 %zu\n", gateway, number, json.size);
    buffer_append(&envelope, json.data, json.size);
    bus_publish(bus, "direct", run, envelope.data, envelope.size);
    buffer_free(&json);
    buffer_free(&envelope);
}
