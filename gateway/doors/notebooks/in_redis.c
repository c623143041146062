/* A notebook that is one record: {format, summary, content, state?}. Its content is gzip, and never parsed.
 */
#include "gateway/doors/notebooks/job.h"
#include "kernelgate/gzip.h"
#include "kernelgate/json.h"
#include "kernelgate/text.h"

enum {
    FORMAT = 1,
    /* What is left of a record beside the summary. */
    ROOM_BYTES = RECORD_MAX_BYTES - 10000
};

/* Takes the parts of a whole record. If it cannot, it ends the job and returns false. */
static bool take_record(struct notebook_job *job, const json_t *record, const struct failure *failure)
{
    const json_t *value = json_object_get(record, "value");
    if (failure && failure->code == FAILURE_NOT_FOUND) {
        notebook_refuse_as_missing(job);
        return false;
    }
    if (failure) {
        notebook_end(job, failure);
        return false;
    }
    if (json_get_integer(value, "format", 0) != FORMAT) {
        notebook_refuse(job, FAILURE_CONFLICT, "This notebook was saved by a newer kernelgate.",
                        "Upgrade the gateway.");
        return false;
    }
    job->summary = json_incref(json_object_get(value, "summary"));
    job->packed = json_incref(json_object_get(value, "content"));
    job->state = json_incref(json_object_get(value, "state"));
    job->copy_record = json_get_integer(record, "version", 0);
    return true;
}

static void on_stored(void *context, json_t *result, const struct failure *failure)
{
    struct notebook_job *job = context;
    job->is_new = job->copy_record == RECORD_ABSENT;
    if (failure)
        notebook_fail_to_store(job, failure);
    else
        notebook_end(job, NULL);
}

static void store(struct notebook_job *job)
{
    summary_raise_version(job->summary);
    if (job->name)
        json_object_set_new(job->summary, "name", json_string(job->name));
    json_t *value = json_pack("{si sO sO sO*}", "format", FORMAT, "summary", job->summary, "content",
                              job->packed, "state", job->state);
    struct record_write write = {.if_version = job->copy_record,
                                 .max_records =
                                     settings_integer(job->gateway->settings, "notebook.max_per_user"),
                                 .summary = job->summary};
    records_put(job->gateway->bus, notebook_record(job, COPY_KIND), value, &write, on_stored, job);
    json_decref(value);
}

static void pack(struct notebook_job *job)
{
    size_t state_bytes = job->state ? json_text_size(job->state) : 0;
    struct buffer gzip = {.max_size = (ROOM_BYTES - state_bytes) / 4 * 3}, text = {0};
    if (state_bytes < ROOM_BYTES / 2 && gzip_append(&gzip, job->content.data, job->content.size) &&
        base64_append(&text, gzip.data, gzip.size)) {
        job->packed = json_stringn_nocheck(text.data, text.size);
    } else {
        failure_set(&job->failure, FAILURE_TOO_LARGE, "The notebook is over 12 MB when compressed.");
        failure_hint(&job->failure, "Clear its largest outputs, or ask the operator to set workspaces.dir.");
    }
    buffer_free(&gzip);
    buffer_free(&text);
}

void in_redis_save(struct notebook_job *job)
{
    if (json_get_integer(job->copy, "version", 0) != job->version) {
        notebook_refuse_as_changed(job);
        return;
    }
    job->summary = job->copy ? json_copy(job->copy) : json_pack("{ss ss}", "id", job->id, "name", "Untitled");
    if (job->session)
        json_object_set_new(job->summary, "session", json_string(job->session));
    json_object_set_new(job->summary, "size", json_integer((json_int_t)job->content.size));
    notebook_work(job, pack, store);
}

static void on_read_for_renaming(void *job, json_t *record, const struct failure *failure)
{
    if (take_record(job, record, failure))
        store(job);
}

void in_redis_rename(struct notebook_job *job)
{
    records_get(job->gateway->bus, notebook_record(job, COPY_KIND), on_read_for_renaming, job);
}

static void unpack(struct notebook_job *job)
{
    struct buffer gzip = {0};
    job->content.max_size = NOTEBOOK_MAX_BYTES;
    if (!base64_append_decoded(&gzip, json_string_value(job->packed), json_string_length(job->packed)) ||
        !gzip_append_decoded(&job->content, gzip.data, gzip.size)) {
        failure_set(&job->failure, FAILURE_CONFLICT, "The stored notebook is damaged.");
        failure_hint(&job->failure, "Restore Redis from a backup.");
    } else if (job->is_moving) {
        crypto_sha256_hex(job->content.data, job->content.size, job->sha256);
    }
    job->content.max_size = 0;
    buffer_free(&gzip);
}

static void on_unpacked(struct notebook_job *job)
{
    if (job->is_moving)
        in_workspace_create(job);
    else
        notebook_end(job, NULL);
}

static void on_read(void *job, json_t *record, const struct failure *failure)
{
    if (take_record(job, record, failure))
        notebook_work(job, unpack, on_unpacked);
}

void in_redis_load(struct notebook_job *job)
{
    job->is_unchanged = job->copy && json_get_integer(job->copy, "version", 0) == job->version;
    if (!job->is_unchanged) {
        records_get(job->gateway->bus, notebook_record(job, COPY_KIND), on_read, job);
        return;
    }
    job->summary = json_incref(job->copy);
    notebook_end(job, NULL);
}
