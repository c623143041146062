/* Finds out where a notebook is kept, and passes each job on to there. */
#include <stdlib.h>
#include <string.h>

#include "gateway/doors/notebooks/ipynb.h"
#include "gateway/doors/notebooks/job.h"
#include "gateway/transfer/transfer.h"
#include "kernelgate/json.h"
#include "kernelgate/text.h"

/* A gateway of release 0.1 knows only the copy. If one has saved it since the move, it has to move again. */
bool binding_is_current(const json_t *binding, const json_t *copy)
{
    return binding &&
           (!copy || json_get_integer(binding, "moved_version", 0) == json_get_integer(copy, "version", 0));
}

static bool is_file(const struct notebook_job *job)
{
    return binding_is_current(job->binding, job->copy);
}

static void on_copy_listed(void *context, json_t *page, const struct failure *failure)
{
    struct notebook_job *job = context;
    if (failure) {
        notebook_end(job, failure);
        return;
    }
    const json_t *record = json_array_get(json_object_get(page, "records"), 0);
    if (!text_equal(json_get_text(record, "key"), job->id))
        record = NULL;
    json_decref(job->copy);
    job->copy = json_incref(json_object_get(record, "value"));
    job->copy_record = json_get_integer(record, "version", RECORD_ABSENT);
    job->next(job);
}

static void on_binding_read(void *context, json_t *record, const struct failure *failure)
{
    struct notebook_job *job = context;
    if (failure && failure->code != FAILURE_NOT_FOUND) {
        notebook_end(job, failure);
        return;
    }
    json_decref(job->binding);
    job->binding = json_incref(json_object_get(record, "value"));
    job->binding_record = json_get_integer(record, "version", RECORD_ABSENT);
    /* Listing one record from just before the id gives its summary without its content. No id holds a `~`. */
    char *before = text_format("%s~", job->id);
    before[strlen(job->id) - 1]--;
    records_list(job->gateway->bus, COPY_KIND, job->caller.user, before, 1, on_copy_listed, job);
    free(before);
}

void notebook_locate(struct notebook_job *job, notebook_step *next)
{
    job->next = next;
    records_get(job->gateway->bus, notebook_record(job, BINDING_KIND), on_binding_read, job);
}

static void load(struct notebook_job *job)
{
    if (is_file(job))
        in_workspace_load(job);
    else
        in_redis_load(job);
}

void notebook_load(struct notebook_job *job)
{
    notebook_locate(job, load);
}

static void save(struct notebook_job *job)
{
    job->may_use_redis = !job->workspace && !job->folder;
    if (!job->workspace && gateway_keeps_notebook_files(job->gateway))
        job->workspace = text_copy(NOTEBOOK_WORKSPACE);
    if (is_file(job))
        in_workspace_save(job);
    else if (!job->copy && job->workspace && job->version == 0)
        in_workspace_create(job);
    else
        in_redis_save(job);
}

static void check_content(struct notebook_job *job)
{
    if (ipynb_check(job->content.data, job->content.size, &job->failure) == 0)
        crypto_sha256_hex(job->content.data, job->content.size, job->sha256);
}

static void locate_for_saving(struct notebook_job *job)
{
    notebook_locate(job, save);
}

void notebook_save(struct notebook_job *job)
{
    notebook_work(job, check_content, locate_for_saving);
}

static void give_name(struct notebook_job *job)
{
    if (is_file(job))
        in_workspace_rename(job);
    else
        in_redis_rename(job);
}

void notebook_rename(struct notebook_job *job)
{
    notebook_locate(job, give_name);
}

static void rebind(struct notebook_job *job)
{
    if (is_file(job))
        in_workspace_rebind(job);
    else if (job->copy)
        notebook_refuse(job, FAILURE_CONFLICT, "This notebook is not a file, so it has no path.",
                        "Give it a `name`.");
    else
        notebook_refuse_as_missing(job);
}

void notebook_rebind(struct notebook_job *job)
{
    notebook_locate(job, rebind);
}

static bool ends_on(struct notebook_job *job, const struct failure *failure)
{
    if (!failure || failure->code == FAILURE_NOT_FOUND)
        return false;
    notebook_end(job, failure);
    return true;
}

static void on_binding_deleted(void *job, json_t *record, const struct failure *failure)
{
    if (!ends_on(job, failure))
        notebook_end(job, NULL);
}

static void on_copy_deleted(void *context, json_t *record, const struct failure *failure)
{
    struct notebook_job *job = context;
    if (!ends_on(job, failure))
        records_delete(job->gateway->bus, notebook_record(job, BINDING_KIND), on_binding_deleted, job);
}

static void on_file_deleted(void *context, json_t *ok, const struct failure *failure)
{
    struct notebook_job *job = context;
    if (!ends_on(job, failure))
        records_delete(job->gateway->bus, notebook_record(job, COPY_KIND), on_copy_deleted, job);
}

/* Deleting takes a whole folder too, and one may have taken the file's name. */
static void on_file_described(void *context, json_t *ok, const struct failure *failure)
{
    struct notebook_job *job = context;
    struct transfer_target target = binding_target(job);
    if (text_equal(json_get_text(json_object_get(ok, "entry"), "type"), "file"))
        transfer_delete(&target, on_file_deleted, job);
    else
        on_file_deleted(job, NULL, failure);
}

/* The binding goes last: without it, the copy would be taken for a notebook that has yet to move. */
static void delete_all(struct notebook_job *job)
{
    if (is_file(job)) {
        struct transfer_target target = binding_target(job);
        transfer_stat(&target, on_file_described, job);
    } else if (job->copy) {
        on_file_deleted(job, NULL, NULL);
    } else {
        notebook_refuse_as_missing(job);
    }
}

void notebook_delete(struct notebook_job *job)
{
    notebook_locate(job, delete_all);
}
