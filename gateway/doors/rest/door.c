/* REST for sessions. Each row of the request table becomes POST /v1/sessions/{session}/TYPE. */
#include "gateway/doors/door.h"

#include <stdlib.h>

#include "gateway/doors/replies.h"
#include "gateway/doors/rest/rest.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

extern const struct door rest_door;

/* A route made from the request table, which owns its pattern and fields. */
struct made_route {
    struct route route;
    struct made_route *next;
};

static const struct field *const ID_FIELD =
    FIELDS({"id", FIELD_ID, "The request's id. Without one, an id is made up."});
static const char *const *const STREAM_MEDIA = CHOICES(JSON_LINES, SSE_MEDIA);

#define USER_FIELD                                                                                           \
    {                                                                                                        \
        "user", FIELD_TEXT, "Whose; by default the caller's. Another user's need the scope `admin`."         \
    }

static const struct route routes[] = {
    {"GET", "/v1/sessions", rest_list_sessions,
     .doc = {"list_sessions", "List a user's sessions, by name.",
             .query = FIELDS(USER_FIELD, PAGE_QUERY_FIELDS),
             .reply = FIELDS({"sessions", FIELD_LIST, "One page.", .required = true,
                              .item = ITEM(.type = FIELD_OBJECT, .fields = rest_session_fields)},
                             PAGE_NEXT_FIELD)}},
    {"GET", "/v1/sessions/{session}", rest_get_session,
     .doc = {"get_session", "Describe a session.", .query = FIELDS(USER_FIELD),
             .reply = rest_session_fields}},
    {"DELETE", "/v1/sessions/{session}", rest_delete_session,
     .doc = {"delete_session", "End a session, and delete its variables and files.",
             .query = FIELDS(USER_FIELD), .reply = NO_FIELDS}},
    {"GET", "/v1/sessions/{session}/executions/{execution}", rest_get_execution,
     .doc = {"get_execution", "Read an execution's result so far, without waiting.",
             .reply = rest_result_fields}},
    {"GET", "/v1/sessions/{session}/jobs", rest_list_jobs,
     .doc = {"list_jobs", "List a session's running and latest jobs.",
             .reply = FIELDS({"jobs", FIELD_LIST, "As for the request `jobs`.", .required = true,
                              .item = ITEM(.type = FIELD_OBJECT)})}},
    {"GET", "/v1/sessions/{session}/jobs/{job}", rest_get_job,
     .doc = {"get_job", "Read a job's result so far.",
             .query = FIELDS(
                 {"after", FIELD_INTEGER, "The `seq` of an earlier reply: leave out the output that it had.",
                  .max = 0x1p53},
                 {"wait_s", FIELD_INTEGER, "Wait up to this long for its end.", .max = MAX_JOB_WAIT_S}),
             .reply = rest_job_fields}},
    {"GET", "/v1/sessions/{session}/events", rest_follow_events, .scopes = SCOPE_WATCH,
     .doc = {"follow_events", "Follow a session's events. Last-Event-ID takes the place of `after`.",
             .query = FIELDS({"after", FIELD_INTEGER,
                              "Replay the events after this seq; 0 replays all that is kept.", .max = 0x1p53},
                             {"incarnation", FIELD_TEXT, "Refuse if the session is not this incarnation."}),
             .media = CHOICES(SSE_MEDIA)}},
    {"GET", "/v1/prompts", rest_list_prompts,
     .scopes = SCOPE_WATCH | SCOPE_ANSWER | SCOPE_APPROVE | SCOPE_EXECUTE,
     .doc = {"list_prompts", "List the caller's open prompts across sessions, oldest first.",
             .reply = FIELDS({"prompts", FIELD_LIST, "Their ask_user events.", .required = true,
                              .item = ITEM(.type = FIELD_OBJECT)},
                             {"more", FIELD_INTEGER, "How many were left out for their size."})}},
    {0},
};

/* The fields of all the lists, each name once, without `omitted`. */
static struct field *join_fields(const struct field *const *lists, const char *omitted)
{
    struct field *joined = memory_new(sizeof *joined);
    size_t count = 0;
    for (; *lists; lists++) {
        for (const struct field *field = *lists; field->name; field++) {
            if (text_equal(field->name, omitted) || schema_find(joined, field->name))
                continue;
            joined = memory_resize(joined, (count + 2) * sizeof *joined);
            joined[count++] = *field;
            joined[count] = (struct field){0};
        }
    }
    return joined;
}

static struct route *add_post(struct gateway *gateway, void **state, char *pattern, struct field *fields,
                              http_handler handle)
{
    struct made_route *made = memory_new(sizeof *made);
    made->route = (struct route){"POST", pattern, handle, BODY_JSON, .fields = fields};
    made->next = *state;
    *state = made;
    door_add_route(gateway, &rest_door, &made->route);
    return &made->route;
}

static struct route *add_request_route(struct gateway *gateway, void **state, const struct request_type *type)
{
    char *pattern =
        type->creates ? text_copy("/v1/sessions") : text_format("/v1/sessions/{session}/%s", type->name);
    struct field *fields =
        join_fields((const struct field *[]){ID_FIELD, type->fields, NULL}, type->creates ? NULL : "session");
    struct route *route = add_post(gateway, state, pattern, fields, rest_forward);
    route->data = type;
    route->scopes = type->scopes;
    route->frees_room = type->frees_room;
    route->doc = (struct route_doc){type->name, type->description, .reply = type->reply};
    return route;
}

/* Some requests are more than forwarded, and have another reply than on a socket. */
static void use_own_handler(struct route *route, const struct request_type *type)
{
    const struct {
        const char *name;
        http_handler handle;
        struct route_doc doc;
    } own[] = {
        {"create", rest_create_session, {.reply = rest_session_fields, .status = 201, .other_status = 200}},
        {"execute", rest_execute, {.reply = rest_result_fields, .media = STREAM_MEDIA}},
        {"exec", rest_exec, {.reply = rest_job_fields, .media = STREAM_MEDIA}},
        {"ask_user", rest_ask_user, {.reply = rest_answered_fields}},
    };
    for (size_t i = 0; i < COUNT_OF(own); i++) {
        if (request_type_find(own[i].name) != type)
            continue;
        route->handle = own[i].handle;
        route->doc = own[i].doc;
        route->doc.name = type->name;
        route->doc.summary = type->description;
    }
}

static int open_door(struct gateway *gateway, void **state, struct failure *failure)
{
    for (const struct request_type *type = request_types; type->name; type++) {
        if (!type->socket_only && !type->internal)
            use_own_handler(add_request_route(gateway, state, type), type);
    }
    const struct field *lists[] = {ID_FIELD, request_type_find("execute")->fields,
                                   request_type_find("create")->fields, NULL};
    struct route *once =
        add_post(gateway, state, text_copy("/v1/execute"), join_fields(lists, "session"), rest_execute_once);
    once->scopes = SCOPE_EXECUTE;
    once->doc = (struct route_doc){"execute_once", "Run code in a throw-away session.",
                                   .reply = rest_result_fields, .media = STREAM_MEDIA};
    return 0;
}

static void free_door(void *state)
{
    for (struct made_route *made = state, *next; made; made = next) {
        next = made->next;
        free((char *)made->route.pattern);
        free((struct field *)made->route.fields);
        free(made);
    }
}

const struct door rest_door = {.name = "rest", .routes = routes, .open = open_door, .free = free_door};
