/* The routes for saved notebooks: who may use them, and what their arguments must be. */
#include "gateway/doors/door.h"

#include <string.h>

#include "gateway/doors/notebooks/notebook.h"
#include "kernelgate/json.h"
#include "kernelgate/records.h"

enum {
    NAME_MAX_BYTES = 800
};
#define VERSION_MAX (INT64_C(1) << 53)

static int check_access(const struct http_request *request, struct failure *failure)
{
    const char *id = http_param(request, "notebook");
    if (access_require(request->caller, request->route->scopes, NULL, failure) != 0)
        return failure->code;
    /* It could otherwise plant code for a person to run, with no approval asked. */
    if (request->caller->approval && strcmp(request->route->method, "GET") != 0)
        return failure_set(failure, FAILURE_FORBIDDEN,
                           "A token that needs approval cannot change notebooks.");
    if (id && !schema_is_id(id))
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "A notebook's id is 1 to 64 letters, digits, `_` or `-`.");
    return 0;
}

static int check_write(const struct http_request *request, int64_t *version, struct failure *failure)
{
    const char *name = http_query(request, "name");
    const char *session = http_query(request, "session");
    if (name && (name[0] == '\0' || strlen(name) > NAME_MAX_BYTES))
        return failure_set(failure, FAILURE_BAD_REQUEST, "`name` must have 1 to %d bytes.", NAME_MAX_BYTES);
    if (session && !schema_is_id(session))
        return failure_set(failure, FAILURE_BAD_REQUEST, "`session` is not the name of a session.");
    if (request->body.size == 0)
        return failure_set(failure, FAILURE_BAD_REQUEST, "The body is empty; it should be an .ipynb file.");
    return http_query_integer(request, "version", 0, VERSION_MAX, version, failure);
}

static void list_notebooks(struct http_request *request)
{
    struct failure failure;
    int64_t limit = RECORDS_MAX_PAGE;
    if (check_access(request, &failure) != 0 ||
        http_query_integer(request, "limit", 1, RECORDS_MAX_PAGE, &limit, &failure) != 0)
        http_fail(request, &failure);
    else
        notebook_list(request, http_query(request, "after"), (int)limit);
}

static void get_notebook(struct http_request *request)
{
    struct failure failure;
    int64_t version = 0;
    if (check_access(request, &failure) != 0 ||
        http_query_integer(request, "unless_version", 0, VERSION_MAX, &version, &failure) != 0)
        http_fail(request, &failure);
    else
        notebook_read(request, version);
}

static void put_notebook(struct http_request *request)
{
    struct failure failure;
    int64_t version = 0;
    if (check_access(request, &failure) != 0 || check_write(request, &version, &failure) != 0)
        http_fail(request, &failure);
    else
        notebook_write(request, version, http_query(request, "name"), http_query(request, "session"));
}

static void rename_notebook(struct http_request *request)
{
    struct failure failure;
    if (check_access(request, &failure) != 0)
        http_fail(request, &failure);
    else
        notebook_rename(request, json_get_text(request->json, "name"));
}

static void delete_notebook(struct http_request *request)
{
    struct failure failure;
    if (check_access(request, &failure) != 0)
        http_fail(request, &failure);
    else
        notebook_delete(request);
}

static const struct field summary_fields[] = {
    {"id", FIELD_ID, "Chosen by the client.", .required = true},
    {"name", FIELD_TEXT, "What people call it.", .required = true},
    {"session", FIELD_ID, "The session that its cells run in."},
    {"version", FIELD_INTEGER, "Rises with every change.", .required = true},
    {"updated_at", FIELD_INTEGER, "Unix milliseconds.", .required = true},
    {"size", FIELD_INTEGER, "Bytes, before compression.", .required = true},
    {0},
};

static const struct route routes[] = {
    {"GET", "/v1/notebooks", list_notebooks, .scopes = SCOPE_WATCH | SCOPE_EXECUTE,
     .doc = {"listNotebooks", "Lists your notebooks.",
             .query =
                 FIELDS({"after", FIELD_TEXT, "The `next` of the page before."},
                        {"limit", FIELD_INTEGER, "The most to list.", .min = 1, .max = RECORDS_MAX_PAGE}),
             .reply = FIELDS({"notebooks", FIELD_LIST, "In the order of their ids.", .required = true,
                              .item = ITEM(.type = FIELD_OBJECT, .fields = summary_fields)},
                             {"next", FIELD_TEXT, "Present if there are more."})}},
    {"GET", "/v1/notebooks/{notebook}", get_notebook, .scopes = SCOPE_WATCH | SCOPE_EXECUTE,
     .doc = {"getNotebook",
             "Gives a notebook as it was saved, with the headers Notebook-Version and Notebook-Name.",
             .query = FIELDS({"unless_version", FIELD_INTEGER, "Reply 204 if it is still at this version.",
                              .max = VERSION_MAX}),
             .other_status = 204, .media = CHOICES("application/x-ipynb+json")}},
    {"PUT", "/v1/notebooks/{notebook}", put_notebook, .scopes = SCOPE_EXECUTE,
     .max_body_bytes = NOTEBOOK_MAX_BYTES,
     .doc = {"saveNotebook",
             "Saves the body, an .ipynb file, unless someone else has saved since you read it.",
             .query = FIELDS({"version", FIELD_INTEGER,
                              "The version that this replaces; 0 or absent for a new notebook.",
                              .max = VERSION_MAX},
                             {"name", FIELD_TEXT, "A new name.", .min = 1, .max = NAME_MAX_BYTES},
                             {"session", FIELD_ID, "The session that its cells run in."}),
             .other_status = 201, .reply = summary_fields}},
    {"PATCH", "/v1/notebooks/{notebook}", rename_notebook, .scopes = SCOPE_EXECUTE, .body = BODY_JSON,
     .fields =
         FIELDS({"name", FIELD_TEXT, "The new name.", .required = true, .min = 1, .max = NAME_MAX_BYTES}),
     .doc = {"renameNotebook", "Renames a notebook.", .reply = summary_fields}},
    {"DELETE", "/v1/notebooks/{notebook}", delete_notebook, .scopes = SCOPE_EXECUTE,
     .doc = {"deleteNotebook", "Deletes a notebook. Its session stays.", .reply = NO_FIELDS}},
    {0},
};

const struct door notebooks_door = {.name = "notebooks", .routes = routes};
