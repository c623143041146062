/* POST /v1/run. */
#include "gateway/doors/door.h"

#include <stdlib.h>

#include "gateway/doors/replies.h"
#include "gateway/hub/programs.h"
#include "kernelgate/memory.h"

extern const struct door programs_door;

static void on_gone(void *context)
{
    struct http_request *request = context;
    hub_cancel_program(request->data);
    http_abort(request);
}

static void handle_run(struct http_request *request)
{
    static const struct hub_program_handlers handlers = {.on_done = door_reply};
    request->data =
        hub_run_program(request->gateway->hub, request->caller, request->json, 0, &handlers, request);
    /* The call may wait for long, and the hub has kept what it needs. */
    buffer_free(&request->body);
    json_object_clear(request->json);
    http_on_gone(request, on_gone, request);
}

static int open_door(struct gateway *gateway, void **state, struct failure *failure)
{
    const struct request_type *type = request_type_find("run");
    struct route *route = *state = memory_new(sizeof *route);
    *route = (struct route){"POST",
                            "/v1/run",
                            handle_run,
                            BODY_JSON,
                            .fields = type->fields,
                            .scopes = type->scopes,
                            .doc = {"run_program", type->description, .reply = type->reply}};
    door_add_route(gateway, &programs_door, route);
    return 0;
}

const struct door programs_door = {
    .name = "programs", .routes = (const struct route[]){{0}}, .open = open_door, .free = free};
