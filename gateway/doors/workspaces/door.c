/* /v1/workspaces. Their files are served by the files door. */
#include <string.h>

#include "gateway/doors/door.h"
#include "gateway/doors/replies.h"
#include "gateway/hub/hub.h"
#include "kernelgate/json.h"

static void handle_list(struct http_request *request)
{
    json_t *list = json_pack("{ss}", "type", "workspace_list");
    hub_request(request->gateway->hub, request->caller, list, door_reply, request);
    json_decref(list);
}

static void on_deleted(void *context, json_t *result, const struct failure *failure)
{
    struct http_request *request = context;
    if (!failure)
        hub_audit(request->gateway->hub, request->caller, "workspace_delete",
                  json_pack("{ss}", "workspace", http_param(request, "workspace")));
    door_reply(request, result, failure);
}

static void handle_delete(struct http_request *request)
{
    const char *name = http_param(request, "workspace");
    json_t *deletion =
        json_pack("{ss so}", "type", "workspace_delete", "workspace", json_from_bytes(name, strlen(name)));
    hub_request(request->gateway->hub, request->caller, deletion, on_deleted, request);
    json_decref(deletion);
}

static void handle_forget(struct http_request *request)
{
    hub_forget_workspaces(request->gateway->hub, http_param(request, "name"), door_reply, request);
}

static const struct field reach_fields[] = {
    {"path", FIELD_TEXT, "The folder, on the worker's host."},
    {"read_only", FIELD_LIST, "Paths in it that cannot be changed.", .item = ITEM(.type = FIELD_TEXT)},
    {"also_reads", FIELD_LIST, "The worker's sandbox.read_paths.", .item = ITEM(.type = FIELD_TEXT)},
    {"network", FIELD_FLAG, "Whether a session may ask for a network."},
    {"network_allow", FIELD_LIST, "The private addresses that it then reaches.",
     .item = ITEM(.type = FIELD_TEXT)},
    {"confined", FIELD_FLAG,
     "False if the worker has no sandbox, so that code reaches all that its user can."},
    {0},
};

static const struct field workspace_fields[] = {
    {"workspace", FIELD_ID, "Its name.", .required = true},
    {"sessions", FIELD_LIST, "The sessions that use it, paused and lost ones included.", .required = true,
     .item = ITEM(.type = FIELD_ID)},
    {"available", FIELD_FLAG, "Whether it can be used now.", .required = true},
    {"reason", FIELD_TEXT, "Why it cannot."},
    {"quota_mb", FIELD_INTEGER, "The most that it may hold, if it has a bound and is available."},
    {"folder", FIELD_FLAG, "True for the folder that was given to --folder."},
    {"reach", FIELD_OBJECT, "What code on that folder can reach.", .fields = reach_fields},
    {0},
};

static const struct field listing_fields[] = {
    {"workspaces", FIELD_LIST, "Sorted by name.", .required = true,
     .item = ITEM(.type = FIELD_OBJECT, .fields = workspace_fields)},
    {"unheard_workers", FIELD_LIST,
     "Workers whose workspaces are not listed, because they have been away since Redis lost its data.",
     .item = ITEM(.type = FIELD_TEXT)},
    {0},
};

static const struct route routes[] = {
    {"GET", "/v1/workspaces", handle_list,
     .doc = {"list_workspaces", "List the user's workspaces.", .reply = listing_fields}},
    {"DELETE", "/v1/workspaces/{workspace}", handle_delete,
     .doc = {"delete_workspace", "Delete a workspace that no session uses, with all of its files.",
             .reply = NO_FIELDS}},
    {"DELETE", "/v1/workers/{name}/workspaces", handle_forget, .scopes = SCOPE_ADMIN,
     .doc = {"forget_workspaces", "Stop waiting for the workspaces of a worker that is gone for good.",
             .reply = FIELDS({"worker", FIELD_TEXT, "Its name."},
                             {"workspaces", FIELD_INTEGER, "How many it was known to hold."})}},
    {0},
};

const struct door workspaces_door = {.name = "workspaces", .routes = routes};
