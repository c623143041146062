/*
 * A record's value is {format, summary, content}, and its summary is what listings show.
 *
 * A notebook's version is the time of its last change, raised if need be to pass the one before. Unlike the
 * record's own version, it does not start again when a notebook is deleted and saved anew, so a tab that was
 * open all along cannot mistake the new notebook for the one that it knows.
 */
#include "gateway/doors/notebooks/notebook.h"

#include <stdlib.h>
#include <string.h>

#include "gateway/doors/guard.h"
#include "gateway/doors/notebooks/ipynb.h"
#include "kernelgate/clock.h"
#include "kernelgate/gzip.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/records.h"
#include "kernelgate/text.h"

#define KIND "notebook"

enum {
    FORMAT = 1,
    /* What fits in a record as base64, with room for the summary. */
    MAX_GZIP_BYTES = (RECORD_MAX_BYTES - 10000) / 4 * 3
};

struct job {
    struct http_request *request;
    const char *id;         /* The request's. */
    const char *name;       /* The request's. */
    const char *session;    /* The request's, or NULL. */
    int64_t version;        /* The one that the client knows. */
    int64_t record_version; /* RECORD_ABSENT for a new notebook. */
    json_t *summary;
    json_t *content; /* Base64 of the gzip. */
    void (*on_found)(struct job *job);

    /* The pool's thread has the job to itself while `work` runs. */
    uv_work_t work;
    bool takes_gzip;
    bool unpacked;
    struct failure malformed;
    struct buffer body;
};

static struct job *job_new(struct http_request *request)
{
    struct job *job = memory_new(sizeof *job);
    *job = (struct job){.request = request, .id = http_param(request, "notebook"), .work.data = job};
    return job;
}

static void job_free(struct job *job)
{
    json_decref(job->summary);
    json_decref(job->content);
    buffer_free(&job->body);
    free(job);
}

static void job_fail(struct job *job, const struct failure *failure)
{
    if (failure->code == FAILURE_NOT_FOUND)
        http_refuse(job->request, FAILURE_NOT_FOUND, "You have no notebook `%s`.", job->id);
    else
        http_fail(job->request, failure);
    job_free(job);
}

static void job_refuse(struct job *job, enum failure_code code, const char *message, const char *hint)
{
    struct failure failure;
    failure_set(&failure, code, "%s", message);
    failure_hint(&failure, "%s", hint);
    job_fail(job, &failure);
}

static void refuse_as_changed(struct job *job)
{
    job_refuse(job, FAILURE_CONFLICT, "The notebook has changed since that version.",
               "Read it again, merge your changes in, and save with the version that you read.");
}

static struct record_id record_of(const struct job *job)
{
    return (struct record_id){KIND, job->request->caller->user, job->id};
}

static void on_first_listed(void *context, json_t *page, const struct failure *failure)
{
    struct job *job = context;
    if (failure) {
        job_fail(job, failure);
        return;
    }
    const json_t *record = json_array_get(json_object_get(page, "records"), 0);
    if (text_equal(json_get_text(record, "key"), job->id)) {
        job->summary = json_incref(json_object_get(record, "value"));
        job->record_version = json_get_integer(record, "version", 0);
    }
    job->on_found(job);
}

/* Gets the summary without the content, by listing one record from just before the id: no id holds a `~`. */
static void find(struct job *job, void (*on_found)(struct job *job))
{
    char *before = text_format("%s~", job->id);
    before[strlen(job->id) - 1]--;
    job->on_found = on_found;
    records_list(job->request->gateway->bus, KIND, job->request->caller->user, before, 1, on_first_listed,
                 job);
    free(before);
}

/* Takes the summary and content of a whole record. If it cannot, it ends the job and returns false. */
static bool take_record(struct job *job, const json_t *record, const struct failure *failure)
{
    const json_t *value = json_object_get(record, "value");
    if (failure) {
        job_fail(job, failure);
        return false;
    }
    if (json_get_integer(value, "format", 0) != FORMAT) {
        job_refuse(job, FAILURE_CONFLICT, "This notebook was saved by a newer kernelgate.",
                   "Upgrade the gateway.");
        return false;
    }
    json_decref(job->summary);
    job->summary = json_incref(json_object_get(value, "summary"));
    job->content = json_incref(json_object_get(value, "content"));
    job->record_version = json_get_integer(record, "version", 0);
    return true;
}

static void on_stored(void *context, json_t *result, const struct failure *failure)
{
    struct job *job = context;
    if (!failure) {
        http_reply_json(job->request, job->record_version == RECORD_ABSENT ? 201 : 200,
                        json_incref(job->summary));
        job_free(job);
    } else if (failure->code == FAILURE_CONFLICT || failure->code == FAILURE_NOT_FOUND) {
        refuse_as_changed(job);
    } else if (failure->code == FAILURE_TOO_LARGE) {
        job_refuse(job, FAILURE_TOO_LARGE, "You have as many notebooks as notebook.max_per_user allows.",
                   "Delete some, or ask the operator to raise the limit.");
    } else {
        job_fail(job, failure);
    }
}

static void store(struct job *job)
{
    struct gateway *gateway = job->request->gateway;
    int64_t now_ms = clock_unix_ms();
    int64_t last = json_get_integer(job->summary, "version", 0);
    json_object_set_new(job->summary, "version", json_integer(now_ms > last ? now_ms : last + 1));
    json_object_set_new(job->summary, "updated_at", json_integer(now_ms));
    if (job->name)
        json_object_set_new(job->summary, "name", json_string(job->name));

    json_t *value =
        json_pack("{si sO sO}", "format", FORMAT, "summary", job->summary, "content", job->content);
    struct record_write write = {.if_version = job->record_version,
                                 .max_records = settings_integer(gateway->settings, "notebook.max_per_user"),
                                 .summary = job->summary};
    records_put(gateway->bus, record_of(job), value, &write, on_stored, job);
    json_decref(value);
}

static void pack(uv_work_t *work)
{
    struct job *job = work->data;
    if (ipynb_check(job->request->body.data, job->request->body.size, &job->malformed) != 0)
        return;
    struct buffer gzip = {.max_size = MAX_GZIP_BYTES};
    if (gzip_append(&gzip, job->request->body.data, job->request->body.size) &&
        base64_append(&job->body, gzip.data, gzip.size))
        job->content = json_stringn_nocheck(job->body.data, job->body.size);
    buffer_free(&gzip);
    buffer_free(&job->body);
}

static void on_packed(uv_work_t *work, int status)
{
    struct job *job = work->data;
    /* A stopping gateway may have closed the bus meanwhile. */
    if (job->request->gateway->stopping)
        job_refuse(job, FAILURE_UNAVAILABLE, "The gateway is stopping.", "Save it again.");
    else if (job->malformed.code != FAILURE_NONE)
        job_fail(job, &job->malformed);
    else if (!job->content)
        job_refuse(job, FAILURE_TOO_LARGE, "The notebook is over 12 MB when compressed.",
                   "Clear its largest outputs.");
    else
        store(job);
}

static void write_if_current(struct job *job)
{
    if (json_get_integer(job->summary, "version", 0) != job->version) {
        refuse_as_changed(job);
        return;
    }
    if (!job->summary)
        job->summary = json_pack("{ss ss}", "id", job->id, "name", "Untitled");
    if (job->session)
        json_object_set_new(job->summary, "session", json_string(job->session));
    json_object_set_new(job->summary, "size", json_integer((json_int_t)job->request->body.size));
    uv_queue_work(job->request->gateway->loop, &job->work, pack, on_packed);
}

void notebook_write(struct http_request *request, int64_t version, const char *name, const char *session)
{
    struct job *job = job_new(request);
    job->version = version;
    job->name = name;
    job->session = session;
    find(job, write_if_current);
}

static void on_read_for_renaming(void *job, json_t *record, const struct failure *failure)
{
    if (take_record(job, record, failure))
        store(job);
}

void notebook_rename(struct http_request *request, const char *name)
{
    struct job *job = job_new(request);
    job->name = name;
    records_get(request->gateway->bus, record_of(job), on_read_for_renaming, job);
}

static void unpack(uv_work_t *work)
{
    struct job *job = work->data;
    struct buffer gzip = {0};
    job->body.max_size = NOTEBOOK_MAX_BYTES;
    job->unpacked =
        base64_append_decoded(job->takes_gzip ? &job->body : &gzip, json_string_value(job->content),
                              json_string_length(job->content)) &&
        (job->takes_gzip || gzip_append_decoded(&job->body, gzip.data, gzip.size));
    buffer_free(&gzip);
}

static void set_name_header(struct http_request *request, const char *name)
{
    struct buffer encoded = {0};
    text_append_url_encoded(&encoded, name);
    http_set_header(request, "Notebook-Name", "%s", encoded.size > 0 ? encoded.data : "");
    buffer_free(&encoded);
}

static void on_unpacked(uv_work_t *work, int status)
{
    struct job *job = work->data;
    struct http_request *request = job->request;
    if (!job->unpacked) {
        job_refuse(job, FAILURE_CONFLICT, "The stored notebook is damaged.", "Restore Redis from a backup.");
        return;
    }
    set_name_header(request, json_get_text(job->summary, "name"));
    http_set_header(request, "Notebook-Version", "%lld",
                    (long long)json_get_integer(job->summary, "version", 0));
    http_set_header(request, "Content-Security-Policy", "sandbox");
    if (job->takes_gzip)
        http_set_header(request, "Content-Encoding", "gzip");
    http_reply(request, 200, "application/x-ipynb+json", job->body.data, job->body.size);
    job_free(job);
}

static void on_read(void *context, json_t *record, const struct failure *failure)
{
    struct job *job = context;
    if (!take_record(job, record, failure))
        return;
    job->takes_gzip = http_header_lists(job->request, "accept-encoding", "gzip");
    uv_queue_work(job->request->gateway->loop, &job->work, unpack, on_unpacked);
}

static void read_if_changed(struct job *job)
{
    if (!job->summary || json_get_integer(job->summary, "version", 0) != job->version) {
        records_get(job->request->gateway->bus, record_of(job), on_read, job);
        return;
    }
    http_reply(job->request, 204, NULL, NULL, 0);
    job_free(job);
}

void notebook_read(struct http_request *request, int64_t unless_version)
{
    struct job *job = job_new(request);
    job->version = unless_version;
    if (unless_version == 0)
        read_if_changed(job);
    else
        find(job, read_if_changed);
}

static void on_deleted(void *context, json_t *record, const struct failure *failure)
{
    struct job *job = context;
    if (failure) {
        job_fail(job, failure);
        return;
    }
    http_reply_json(job->request, 200, json_object());
    job_free(job);
}

void notebook_delete(struct http_request *request)
{
    struct job *job = job_new(request);
    records_delete(request->gateway->bus, record_of(job), on_deleted, job);
}

static void on_listed(void *request, json_t *page, const struct failure *failure)
{
    if (failure) {
        http_fail(request, failure);
        return;
    }
    const json_t *records = json_object_get(page, "records");
    json_t *notebooks = json_array();
    for (size_t i = 0; i < json_array_size(records); i++)
        json_array_append(notebooks, json_object_get(json_array_get(records, i), "value"));
    http_reply_json(request, 200,
                    json_pack("{so sO*}", "notebooks", notebooks, "next", json_object_get(page, "next")));
}

void notebook_list(struct http_request *request, const char *after, int limit)
{
    records_list(request->gateway->bus, KIND, request->caller->user, after, limit, on_listed, request);
}
