/* The worker's end of the queue of programs. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/bus/worker/worker.h"

struct bus_call *bus_take_tickets(struct bus_worker *worker, const struct bus_appetite *appetite,
                                  bus_callback *callback, void *context)
{
    if (!worker->registered || worker->closing)
        return NULL;
    struct redis_command command = bus_script(worker->bus, "take_tickets");
    redis_add_text(&command, worker->run);
    redis_add_integer(&command, appetite->idle_cores);
    redis_add_integer(&command, appetite->tickets);
    redis_add_integer(&command, appetite->allowance);
    redis_add_json(&command, appetite->environments);
    redis_add_json(&command, appetite->waiting);
    return bus_call_json(worker->bus, &command, callback, context);
}

void bus_tell_started(struct bus_worker *worker, const char *ticket)
{
    char gateway[RUN_ID_SIZE];
    size_t size = strcspn(ticket, " ");
    snprintf(gateway, sizeof gateway, "%.*s", (int)size, ticket);
    reply_send_word(worker, gateway, strtoll(ticket + size, NULL, 10), "wait");
}

void programs_take_request(struct bus_worker *worker, const struct bus_frame *envelope)
{
    char ticket[BUS_TICKET_SIZE];
    snprintf(ticket, sizeof ticket, "%.16s %.20s", envelope->words[ENVELOPE_GATEWAY],
             envelope->words[ENVELOPE_NUMBER]);
    if (envelope->json_size == 0) {
        if (!worker->closing)
            worker->handlers.on_program(worker->context, ticket, NULL);
        return;
    }
    struct open_request *request = request_new(worker, NULL, envelope, true);
    if (request && worker->closing)
        bus_request_forward(&request->public);
    else if (request)
        worker->handlers.on_program(worker->context, ticket, &request->public);
}
