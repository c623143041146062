/* /v1/environments. */
#include "gateway/doors/door.h"
#include "gateway/doors/replies.h"
#include "gateway/hub/hub.h"

static void handle_list(struct http_request *request)
{
    hub_list_environments(request->gateway->hub, request->caller, door_reply, request);
}

static const struct field environment_fields[] = {
    {"environment", FIELD_ID, "Its name.", .required = true},
    {"python", FIELD_TEXT, "The version of its Python, once a worker has offered it."},
    {"image", FIELD_FLAG, "Whether it has system programs of its own, in place of the host's.",
     .required = true},
    {"workers", FIELD_INTEGER, "How many workers take sessions in it now.", .required = true},
    {0},
};

static const struct route routes[] = {
    {"GET", "/v1/environments", handle_list,
     .doc = {"list_environments", "List the environments that sessions and programs can run in.",
             .reply =
                 FIELDS({"environments", FIELD_LIST, "The default first, then by name.", .required = true,
                         .item = ITEM(.type = FIELD_OBJECT, .fields = environment_fields)})}},
    {0},
};

const struct door environments_door = {.name = "environments", .routes = routes};
