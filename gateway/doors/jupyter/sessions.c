/*
 * Each of Jupyter's sessions is a record {format, path, name, type, kernel}. Every request starts by loading
 * the user's records and kernels, and drops the records whose kernel has gone.
 */
#include <stdlib.h>

#include "gateway/doors/jupyter/jupyter.h"
#include "kernelgate/crypto.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/records.h"
#include "kernelgate/text.h"

#define KIND "jupyter-session"

enum {
    FORMAT = 1,
    MAX_SESSIONS = 10000
};

struct job {
    struct http_request *request;
    void (*loaded)(struct job *job);
    json_t *records; /* By id. */
    json_t *kernels; /* By id. */
    char id[ID_SIZE];
    json_t *record; /* The one with that id; borrowed from `records`. */
    char old_kernel[ID_SIZE];
    int status;
};

static void job_free(struct job *job)
{
    json_decref(job->records);
    json_decref(job->kernels);
    free(job);
}

static void job_reply(struct job *job, int status, json_t *body)
{
    http_reply_json(job->request, status, body);
    job_free(job);
}

static bool job_failed(struct job *job, const struct failure *failure)
{
    if (!failure)
        return false;
    http_fail(job->request, failure);
    job_free(job);
    return true;
}

static struct record_id record_id(const struct job *job, const char *id)
{
    return (struct record_id){KIND, job->request->caller->user, id};
}

static json_t *session_model(const struct job *job, const char *id)
{
    json_t *record = json_object_get(job->records, id);
    const char *path = json_get_text(record, "path"), *name = json_get_text(record, "name");
    const char *type = json_get_text(record, "type");
    return json_pack("{ss ss ss ss sO so*}", "id", id, "path", path, "name", name, "type", type, "kernel",
                     json_object_get(job->kernels, json_get_text(record, "kernel")), "notebook",
                     text_equal(type, "notebook") ? json_pack("{ss ss}", "path", path, "name", name) : NULL);
}

static void on_kernels(void *context, json_t *kernels, const struct failure *failure)
{
    struct job *job = context;
    if (job_failed(job, failure))
        return;
    job->kernels = json_incref(kernels);
    const char *id;
    json_t *record;
    void *next;
    json_object_foreach_safe(job->records, next, id, record)
    {
        if (json_object_get(kernels, json_get_text(record, "kernel")))
            continue;
        records_delete(job->request->gateway->bus, record_id(job, id), NULL, NULL);
        json_object_del(job->records, id);
    }
    id = http_param(job->request, "session");
    struct failure missing;
    if (id && !(job->record = json_object_get(job->records, id))) {
        failure_set(&missing, FAILURE_NOT_FOUND, "Session not found: %s", id);
        job_failed(job, &missing);
        return;
    }
    snprintf(job->id, sizeof(job->id), "%s", id ? id : "");
    job->loaded(job);
}

/* Records first: a kernel is older than its record, so one that is missing afterwards has really gone. */
static void on_records(void *context, json_t *page, const struct failure *failure)
{
    struct job *job = context;
    if (job_failed(job, failure))
        return;
    json_t *record;
    size_t index;
    json_array_foreach(json_object_get(page, "records"), index, record)
    {
        json_t *value = json_object_get(record, "value");
        if (json_get_integer(value, "format", 0) == FORMAT)
            json_object_set(job->records, json_get_text(record, "key"), value);
    }
    const char *next = json_get_text(page, "next");
    if (next)
        records_list(job->request->gateway->bus, KIND, job->request->caller->user, next, RECORDS_MAX_PAGE,
                     on_records, job);
    else
        jupyter_kernel_list(job->request, on_kernels, job);
}

static void load(struct http_request *request, void (*loaded)(struct job *job))
{
    struct failure failure;
    if (access_require(request->caller, SCOPE_EXECUTE | SCOPE_WATCH, NULL, &failure)) {
        http_fail(request, &failure);
        return;
    }
    struct job *job = memory_new(sizeof(*job));
    *job = (struct job){.request = request, .loaded = loaded, .records = json_object(), .status = 200};
    records_list(request->gateway->bus, KIND, request->caller->user, NULL, RECORDS_MAX_PAGE, on_records, job);
}

static void reply_list(struct job *job)
{
    json_t *list = json_array(), *record;
    const char *id;
    json_object_foreach(job->records, id, record)
    {
        json_array_append_new(list, session_model(job, id));
    }
    job_reply(job, 200, list);
}

static void reply_one(struct job *job)
{
    if (job->status == 201)
        http_set_header(job->request, "Location", "%s/api/sessions/%s", http_base_url(job->request), job->id);
    job_reply(job, job->status, session_model(job, job->id));
}

static void on_old_kernel_closed(void *job, json_t *result, const struct failure *failure)
{
    reply_one(job);
}

static void on_saved(void *context, json_t *result, const struct failure *failure)
{
    struct job *job = context;
    if (job_failed(job, failure))
        return;
    if (*job->old_kernel && !text_equal(job->old_kernel, json_get_text(job->record, "kernel")))
        jupyter_kernel_close(job->request, job->old_kernel, on_old_kernel_closed, job);
    else
        reply_one(job);
}

static void save_with_kernel(void *context, json_t *kernel, const struct failure *failure)
{
    struct job *job = context;
    if (job_failed(job, failure))
        return;
    json_object_set(job->kernels, json_get_text(kernel, "id"), kernel);
    json_object_set(job->record, "kernel", json_object_get(kernel, "id"));
    const struct record_write write = {.if_version = RECORD_ANY_VERSION, .max_records = MAX_SESSIONS};
    records_put(job->request->gateway->bus, record_id(job, job->id), job->record, &write, on_saved, job);
}

static void on_kernel_started(void *context, json_t *kernel, const struct failure *failure)
{
    struct job *job = context;
    const char *spec = json_get_text(json_object_get(job->request->json, "kernel"), "name");
    if (spec && failure && failure->code == FAILURE_NOT_FOUND)
        job_reply(job, 501,
                  json_pack("{ss ss+}", "message", failure->message, "short_message", spec, " not found"));
    else
        save_with_kernel(job, kernel, failure);
}

/* Applies the request's body to `job->record`, starting a kernel if it asks for one. */
static void change(struct job *job)
{
    json_t *body = job->request->json, *choice = json_object_get(body, "kernel");
    for (const char *const *name = CHOICES("path", "name", "type"); *name; name++)
        if (json_object_get(body, *name))
            json_object_set(job->record, *name, json_object_get(body, *name));
    const char *current = json_get_text(job->record, "kernel");
    const char *id = json_get_text(choice, "id"), *spec = json_get_text(choice, "name");
    snprintf(job->old_kernel, sizeof(job->old_kernel), "%s", current ? current : "");
    if (!id && !spec)
        id = current;

    json_t *kernel = id ? json_object_get(job->kernels, id) : NULL;
    struct failure failure;
    if (kernel) {
        save_with_kernel(job, kernel, NULL);
    } else if (id) {
        failure_set(&failure, FAILURE_BAD_REQUEST, "No such kernel: %s", id);
        job_failed(job, &failure);
    } else {
        jupyter_kernel_start(job->request, spec, NULL, NULL, on_kernel_started, job);
    }
}

static void create(struct job *job)
{
    job->status = 201;
    const char *id;
    json_t *record;
    json_object_foreach(job->records, id, record)
    {
        if (json_equal(json_object_get(record, "path"), json_object_get(job->request->json, "path"))) {
            snprintf(job->id, sizeof(job->id), "%s", id);
            reply_one(job);
            return;
        }
    }
    crypto_random_uuid(job->id);
    job->record = json_pack("{si ss}", "format", FORMAT, "name", "");
    json_object_set_new(job->records, job->id, job->record);
    change(job);
}

static void on_deleted(void *context, json_t *result, const struct failure *failure)
{
    struct job *job = context;
    if (job_failed(job, failure))
        return;
    records_delete(job->request->gateway->bus, record_id(job, job->id), NULL, NULL);
    http_reply(job->request, 204, NULL, NULL, 0);
    job_free(job);
}

static void end_with_kernel(struct job *job)
{
    jupyter_kernel_close(job->request, json_get_text(job->record, "kernel"), on_deleted, job);
}

void jupyter_get_sessions(struct http_request *request)
{
    load(request, reply_list);
}

void jupyter_post_session(struct http_request *request)
{
    load(request, create);
}

void jupyter_get_session(struct http_request *request)
{
    load(request, reply_one);
}

void jupyter_patch_session(struct http_request *request)
{
    load(request, change);
}

void jupyter_delete_session(struct http_request *request)
{
    load(request, end_with_kernel);
}
