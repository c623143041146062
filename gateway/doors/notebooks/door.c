/* The routes for saved notebooks: who may use them, and what their arguments must be. */
#include "gateway/doors/door.h"

#include <stdlib.h>
#include <string.h>

#include "gateway/doors/notebooks/job.h"
#include "gateway/doors/notebooks/moving.h"
#include "gateway/doors/notebooks/recorder.h"
#include "gateway/doors/notebooks/reply.h"
#include "gateway/doors/replies.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/records.h"
#include "kernelgate/text.h"

enum {
    NAME_MAX_BYTES = 800,
    PATH_MAX_BYTES = 3500
};
#define VERSION_MAX (INT64_C(1) << 53)

struct shared {
    struct mover *mover;
    struct recorder *recorder;
};

static int check_access(const struct http_request *request, struct failure *failure)
{
    const char *id = http_param(request, "notebook");
    if (access_require(request->caller, request->route->scopes, NULL, failure) != 0)
        return failure->code;
    /* It could otherwise plant code for a person to run, with no approval asked. */
    if (request->caller->approval && !(request->route->scopes & SCOPE_WATCH))
        return failure_set(failure, FAILURE_FORBIDDEN,
                           "A token that needs approval cannot change notebooks.");
    if (id && !schema_is_id(id))
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "A notebook's id is 1 to 64 letters, digits, `_` or `-`.");
    return 0;
}

static int check_write(const struct http_request *request, int64_t *version, struct failure *failure)
{
    const char *name = http_query(request, "name"), *session = http_query(request, "session");
    const char *workspace = http_query(request, "workspace"), *folder = http_query(request, "folder");
    if (name && (name[0] == '\0' || strlen(name) > NAME_MAX_BYTES))
        return failure_set(failure, FAILURE_BAD_REQUEST, "`name` must have 1 to %d bytes.", NAME_MAX_BYTES);
    if (session && !schema_is_id(session))
        return failure_set(failure, FAILURE_BAD_REQUEST, "`session` is not the name of a session.");
    if (workspace && !schema_is_id(workspace))
        return failure_set(failure, FAILURE_BAD_REQUEST, "`workspace` is not the name of a workspace.");
    if (folder && (*folder == '/' || *folder == '~' || strlen(folder) > PATH_MAX_BYTES))
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "`folder` must be a relative path of at most %d bytes.", PATH_MAX_BYTES);
    if (folder && !workspace && !gateway_keeps_notebook_files(request->gateway))
        return failure_set(failure, FAILURE_BAD_REQUEST, "`folder` needs a `workspace`.");
    return http_query_integer(request, "version", 0, VERSION_MAX, version, failure);
}

/* Moves the body into the job. */
static int take_body(struct http_request *request, struct notebook_job *job, struct failure *failure)
{
    struct buffer *body = &request->body;
    bool with_state = false;
    if (http_query_flag(request, "with_state", &with_state, failure) != 0)
        return failure->code;
    const char *end = with_state && body->size > 0 ? memchr(body->data, '\n', body->size) : NULL;
    if (with_state && (!end || end - body->data > NOTEBOOK_STATE_MAX_BYTES))
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "The state must be a first line of at most %d bytes.", NOTEBOOK_STATE_MAX_BYTES);
    if (with_state) {
        job->state = json_from_bytes(body->data, end - body->data);
        buffer_consume(body, end + 1 - body->data);
    }
    if (body->size == 0)
        return failure_set(failure, FAILURE_BAD_REQUEST, "The body is empty; it should be an .ipynb file.");
    if (body->size > NOTEBOOK_MAX_BYTES)
        return failure_set(failure, FAILURE_TOO_LARGE, "A notebook may have %d MB.",
                           NOTEBOOK_MAX_BYTES / 1000000);
    job->content = *body;
    *body = (struct buffer){0};
    return 0;
}

static void move_if_in_redis(const struct http_request *request, const json_t *summary)
{
    const struct shared *shared = request->shared_state;
    if (summary && !json_object_get(summary, "path"))
        mover_add(shared->mover, request->caller->user);
}

static void on_done(struct notebook_job *job, const struct failure *failure)
{
    if (failure)
        http_fail(job->context, failure);
    else
        http_reply_json(job->context, job->is_new ? 201 : 200,
                        job->summary ? json_incref(job->summary) : json_object());
}

static void on_changed(struct notebook_job *job, const struct failure *failure)
{
    const struct http_request *request = job->context;
    const struct shared *shared = request->shared_state;
    if (!failure) {
        recorder_note_save(shared->recorder, job);
        move_if_in_redis(request, job->summary);
    }
    on_done(job, failure);
}

static void on_loaded(struct notebook_job *job, const struct failure *failure)
{
    bool with_state = false;
    http_query_flag(job->context, "with_state", &with_state, &(struct failure){0});
    move_if_in_redis(job->context, job->summary);
    if (failure)
        http_fail(job->context, failure);
    else
        reply_with_notebook(job->context, job, with_state);
}

/* NULL if the request has been refused. */
static struct notebook_job *begin(struct http_request *request, notebook_done *done)
{
    struct failure failure;
    if (check_access(request, &failure) == 0)
        return notebook_job_new(request->gateway, request->caller, http_param(request, "notebook"), done,
                                request);
    http_fail(request, &failure);
    return NULL;
}

static void on_listed(void *request, json_t *page, const struct failure *failure)
{
    const json_t *notebooks = json_object_get(page, "notebooks");
    for (size_t i = 0; i < json_array_size(notebooks); i++)
        move_if_in_redis(request, json_array_get(notebooks, i));
    door_reply(request, page, failure);
}

static void list_notebooks(struct http_request *request)
{
    struct failure failure;
    int64_t limit = RECORDS_MAX_PAGE;
    if (check_access(request, &failure) != 0 ||
        http_query_integer(request, "limit", 1, RECORDS_MAX_PAGE, &limit, &failure) != 0)
        http_fail(request, &failure);
    else
        notebook_list(request->gateway, request->caller->user, http_query(request, "after"), (int)limit,
                      on_listed, request);
}

static void open_path(struct http_request *request)
{
    struct notebook_job *job = begin(request, on_done);
    if (!job)
        return;
    const char *workspace = json_get_text(request->json, "workspace");
    job->workspace = text_copy(workspace ? workspace : NOTEBOOK_WORKSPACE);
    job->path = text_copy(json_get_text(request->json, "path"));
    notebook_open_path(job);
}

static void get_notebook(struct http_request *request)
{
    struct notebook_job *job = begin(request, on_loaded);
    struct failure failure;
    if (!job)
        return;
    if (http_query_integer(request, "unless_version", 0, VERSION_MAX, &job->version, &failure) != 0 ||
        http_query_flag(request, "with_state", &(bool){false}, &failure) != 0)
        notebook_end(job, &failure);
    else
        notebook_load(job);
}

static void put_notebook(struct http_request *request)
{
    struct notebook_job *job = begin(request, on_changed);
    struct failure failure;
    if (!job)
        return;
    job->name = text_copy(http_query(request, "name"));
    job->session = text_copy(http_query(request, "session"));
    job->workspace = text_copy(http_query(request, "workspace"));
    job->folder = text_copy(http_query(request, "folder"));
    if (check_write(request, &job->version, &failure) != 0 || take_body(request, job, &failure) != 0)
        notebook_end(job, &failure);
    else
        notebook_save(job);
}

static void change_notebook(struct http_request *request)
{
    struct notebook_job *job = begin(request, on_done);
    if (!job)
        return;
    job->name = text_copy(json_get_text(request->json, "name"));
    job->path = text_copy(json_get_text(request->json, "path"));
    if (job->path)
        notebook_rebind(job);
    else if (job->name)
        notebook_rename(job);
    else
        notebook_refuse(job, FAILURE_BAD_REQUEST, "`name` or `path` is required.",
                        "Give the notebook's new name.");
}

static void delete_notebook(struct http_request *request)
{
    struct notebook_job *job = begin(request, on_changed);
    if (job)
        notebook_delete(job);
}

static int open_door(struct gateway *gateway, void **state, struct failure *failure)
{
    struct shared *shared = *state = memory_new(sizeof *shared);
    *shared = (struct shared){mover_new(gateway), recorder_new(gateway)};
    return 0;
}

static void stop_door(void *state)
{
    struct shared *shared = state;
    mover_stop(shared->mover);
    recorder_stop(shared->recorder);
}

static void free_door(void *state)
{
    struct shared *shared = state;
    mover_free(shared->mover);
    recorder_free(shared->recorder);
    free(shared);
}

#define STATE_FIELD                                                                                          \
    {                                                                                                        \
        "with_state", FIELD_FLAG, "The body starts with one more line, which is kept outside the file."      \
    }

static const struct field summary_fields[] = {
    {"id", FIELD_ID, "Chosen by the client.", .required = true},
    {"name", FIELD_TEXT, "What people call it.", .required = true},
    {"session", FIELD_ID, "The session that its cells run in."},
    {"version", FIELD_INTEGER, "Rises with every change.", .required = true},
    {"updated_at", FIELD_INTEGER, "Unix milliseconds.", .required = true},
    {"size", FIELD_INTEGER, "Bytes, before compression.", .required = true},
    {"workspace", FIELD_ID, "The workspace that has its file, if it is one."},
    {"path", FIELD_TEXT, "Of its file there."},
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
    {"POST", "/v1/notebooks", open_path, .scopes = SCOPE_WATCH | SCOPE_EXECUTE, .body = BODY_JSON,
     .fields = FIELDS(
         {"path", FIELD_TEXT, "Of an .ipynb file.", .required = true, .min = 1, .max = PATH_MAX_BYTES},
         {"workspace", FIELD_ID, "The workspace that has it.", .default_json = "\"" NOTEBOOK_WORKSPACE "\""}),
     .doc = {"openNotebook", "Finds the notebook of a workspace's file, and gives it an id if it has none.",
             .reply = summary_fields}},
    {"GET", "/v1/notebooks/{notebook}", get_notebook, .scopes = SCOPE_WATCH | SCOPE_EXECUTE,
     .doc = {"getNotebook",
             "Gives a notebook as it was saved, with the headers Notebook-Version and Notebook-Name.",
             .query = FIELDS({"unless_version", FIELD_INTEGER, "Reply 204 if it is still at this version.",
                              .max = VERSION_MAX},
                             STATE_FIELD),
             .other_status = 204, .media = CHOICES("application/x-ipynb+json")}},
    {"PUT", "/v1/notebooks/{notebook}", put_notebook, .scopes = SCOPE_EXECUTE,
     .max_body_bytes = NOTEBOOK_MAX_BYTES + NOTEBOOK_STATE_MAX_BYTES,
     .doc = {"saveNotebook",
             "Saves the body, an .ipynb file, unless someone else has saved since you read it.",
             .query = FIELDS(
                 {"version", FIELD_INTEGER, "The version that this replaces; 0 or absent for a new notebook.",
                  .max = VERSION_MAX},
                 {"name", FIELD_TEXT, "A new name.", .min = 1, .max = NAME_MAX_BYTES},
                 {"session", FIELD_ID, "The session that its cells run in."},
                 {"workspace", FIELD_ID, "The workspace for a new notebook's file."},
                 {"folder", FIELD_TEXT, "The folder for a new notebook's file.", .max = PATH_MAX_BYTES},
                 STATE_FIELD),
             .other_status = 201, .reply = summary_fields}},
    {"PATCH", "/v1/notebooks/{notebook}", change_notebook, .scopes = SCOPE_EXECUTE, .body = BODY_JSON,
     .fields =
         FIELDS({"name", FIELD_TEXT, "The new name. Its file is renamed too, unless `path` is given.",
                 .min = 1, .max = NAME_MAX_BYTES},
                {"path", FIELD_TEXT, "Where its file has been moved to.", .min = 1, .max = PATH_MAX_BYTES}),
     .doc = {"renameNotebook", "Renames a notebook.", .reply = summary_fields}},
    {"DELETE", "/v1/notebooks/{notebook}", delete_notebook, .scopes = SCOPE_EXECUTE,
     .doc = {"deleteNotebook", "Deletes a notebook, with its file. Its session stays.", .reply = NO_FIELDS}},
    {0},
};

const struct door notebooks_door = {
    .name = "notebooks", .routes = routes, .open = open_door, .stop = stop_door, .free = free_door};
