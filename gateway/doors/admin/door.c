/* The operator's routes: the audit, the users and the workers. */
#include "gateway/doors/door.h"

#include "gateway/doors/replies.h"
#include "gateway/hub/hub.h"
#include "kernelgate/journal.h"
#include "kernelgate/text.h"

static void handle_audit(struct http_request *request)
{
    const char *order = http_query(request, "order");
    if (order && !text_equal(order, "oldest") && !text_equal(order, "newest")) {
        http_refuse(request, FAILURE_BAD_REQUEST, "`order` must be newest or oldest.");
        return;
    }
    struct journal_page page = {.after = http_query(request, "after"),
                                .newest_first = !text_equal(order, "oldest")};
    page.limit = door_page_limit(request);
    if (page.limit > 0)
        journal_read_audit(request->gateway->bus, page, door_reply, request);
}

static void handle_workers(struct http_request *request)
{
    hub_list_workers(request->gateway->hub, door_reply, request);
}

static void handle_users(struct http_request *request)
{
    int limit = door_page_limit(request);
    if (limit > 0)
        hub_list_users(request->gateway->hub, limit, door_reply, request);
}

static void on_draining(void *context, json_t *result, const struct failure *failure)
{
    struct http_request *request = context;
    if (!failure)
        hub_audit(request->gateway->hub, request->caller, "drain",
                  json_pack("{ss}", "worker", http_param(request, "name")));
    door_reply(request, result, failure);
}

static void handle_drain(struct http_request *request)
{
    hub_drain_worker(request->gateway->hub, http_param(request, "name"), on_draining, request);
}

static const struct route routes[] = {
    {"GET", "/v1/audit", handle_audit, .scopes = SCOPE_ADMIN,
     .doc = {"read_audit", "Read the audit.",
             .query = FIELDS({"order", FIELD_TEXT, "Which records come first.",
                              .choices = CHOICES("newest", "oldest"), .default_json = "\"newest\""},
                             PAGE_QUERY_FIELDS),
             .reply = FIELDS({"records", FIELD_LIST, "Each has id, time, action, user and token_id.",
                              .required = true, .item = ITEM(.type = FIELD_OBJECT)},
                             PAGE_NEXT_FIELD)}},
    {"GET", "/v1/users", handle_users, .scopes = SCOPE_ADMIN,
     .doc = {"list_users", "List the users who have the most live sessions.",
             .query = FIELDS({"limit", FIELD_INTEGER, "The most to give.", .min = 1, .max = PAGE_MAX,
                              .default_json = "100"}),
             .reply = FIELDS({"users", FIELD_LIST, "Each has user, live_sessions and kept_sessions.",
                              .required = true, .item = ITEM(.type = FIELD_OBJECT)},
                             {"total", FIELD_INTEGER, "How many users have sessions.", .required = true})}},
    {"GET", "/v1/workers", handle_workers, .scopes = SCOPE_ADMIN,
     .doc = {"list_workers", "List the workers.",
             .reply = FIELDS({"workers", FIELD_LIST,
                              "Each has name, state, sessions, max_sessions and free_memory_mb.",
                              .required = true, .item = ITEM(.type = FIELD_OBJECT)})}},
    {"POST", "/v1/workers/{name}/drain", handle_drain, .scopes = SCOPE_ADMIN,
     .doc = {"drain_worker", "Have a worker take no more sessions, and move those that it has.",
             .reply = FIELDS({"worker", FIELD_TEXT, "Its name."},
                             {"sessions", FIELD_INTEGER, "How many it holds."})}},
    {0},
};

const struct door admin_door = {.name = "admin", .routes = routes};
