/*
 * A notebook that is a file. The file is the truth: whenever its content is not the one that the binding
 * knows, someone else has changed it, and the version rises.
 *
 * A save first notes itself in the binding as `pending`, then has the worker replace the file if that still
 * has the known content, and then updates the binding. So a load that comes in between, or after a gateway's
 * death, still finds the state that belongs to the file.
 */
#include <stdlib.h>

#include "gateway/doors/notebooks/job.h"
#include "gateway/doors/notebooks/names.h"
#include "gateway/transfer/transfer.h"
#include "kernelgate/json.h"
#include "kernelgate/text.h"

enum {
    MAX_TRIES = 20
};

static int64_t binding_version(const struct notebook_job *job)
{
    return json_get_integer(binding_summary(job), "version", 0);
}

static bool binding_knows(const struct notebook_job *job, const char *sha256)
{
    return text_equal(json_get_text(job->binding, "sha256"), sha256);
}

static void set_state(struct notebook_job *job, json_t *state)
{
    if (state)
        json_object_set(job->binding, "state", state);
    else
        json_object_del(job->binding, "state");
}

static void note_content(struct notebook_job *job)
{
    json_object_set_new(job->binding, "sha256", json_string(job->sha256));
    json_object_set_new(binding_summary(job), "size", json_integer((json_int_t)job->content.size));
    json_object_del(job->binding, "missing");
}

static void succeed(struct notebook_job *job)
{
    json_decref(job->summary);
    job->summary = json_incref(binding_summary(job));
    notebook_end(job, NULL);
}

static bool lost_race(struct notebook_job *job, const struct failure *failure)
{
    return failure && (failure->code == FAILURE_CONFLICT || failure->code == FAILURE_NOT_FOUND) &&
           ++job->tries < MAX_TRIES;
}

static void finish_loading(struct notebook_job *job)
{
    job->state = json_incref(json_object_get(job->binding, "state"));
    succeed(job);
}

static void on_change_noted(void *context, json_t *result, const struct failure *failure)
{
    struct notebook_job *job = context;
    if (lost_race(job, failure)) {
        buffer_free(&job->content);
        notebook_load(job);
    } else if (failure) {
        notebook_end(job, failure);
    } else {
        finish_loading(job);
    }
}

static void note_any_change(struct notebook_job *job)
{
    const json_t *pending = json_object_get(job->binding, "pending");
    if (binding_knows(job, job->sha256) && !json_object_get(job->binding, "missing")) {
        finish_loading(job);
        return;
    }
    if (text_equal(json_get_text(pending, "sha256"), job->sha256)) {
        set_state(job, json_object_get(pending, "state"));
        json_object_del(job->binding, "pending");
    }
    if (!binding_knows(job, job->sha256))
        summary_raise_version(binding_summary(job));
    note_content(job);
    binding_store(job, on_change_noted);
}

static void on_absence_noted(void *context, json_t *result, const struct failure *failure)
{
    struct notebook_job *job = context;
    if (lost_race(job, failure)) {
        notebook_load(job);
        return;
    }
    failure_set(&job->failure, FAILURE_NOT_FOUND,
                "The notebook's file, %s, is no longer in the workspace `%s`.", binding_target(job).path,
                binding_target(job).workspace);
    notebook_end(job, &job->failure);
}

static void fail_to_read(struct notebook_job *job, const struct failure *failure)
{
    if (failure->code != FAILURE_NOT_FOUND) {
        notebook_end(job, failure);
    } else if (json_object_get(job->binding, "missing")) {
        on_absence_noted(job, NULL, NULL);
    } else {
        json_object_set_new(job->binding, "missing", json_true());
        binding_store(job, on_absence_noted);
    }
}

static void digest_content(struct notebook_job *job)
{
    crypto_sha256_hex(job->content.data, job->content.size, job->sha256);
}

static void on_read(void *context, json_t *entry, const char *data, size_t size,
                    const struct failure *failure)
{
    struct notebook_job *job = context;
    if (failure) {
        fail_to_read(job, failure);
        return;
    }
    buffer_append(&job->content, data, size);
    notebook_work(job, digest_content, note_any_change);
}

static void read_file(struct notebook_job *job)
{
    struct transfer_target target = binding_target(job);
    transfer_read(&target, NOTEBOOK_MAX_BYTES, on_read, job);
}

static void on_compared(void *context, json_t *ok, const struct failure *failure)
{
    struct notebook_job *job = context;
    job->is_unchanged = binding_knows(job, json_get_text(ok, "sha256"));
    if (failure)
        fail_to_read(job, failure);
    else if (job->is_unchanged)
        succeed(job);
    else
        read_file(job);
}

void in_workspace_load(struct notebook_job *job)
{
    struct transfer_target target = binding_target(job);
    if (job->version == binding_version(job) && !json_object_get(job->binding, "missing"))
        transfer_digest(&target, on_compared, job);
    else
        read_file(job);
}

static void commit(struct notebook_job *job);

/* A load may have seen the new file first. Any other change means that a later save has overtaken this one.
 */
static void commit_again(struct notebook_job *job)
{
    if (job->binding && (binding_version(job) == job->version || binding_knows(job, job->sha256)))
        commit(job);
    else
        notebook_refuse_as_changed(job);
}

static void on_committed(void *context, json_t *result, const struct failure *failure)
{
    struct notebook_job *job = context;
    if (lost_race(job, failure))
        notebook_locate(job, commit_again);
    else if (failure)
        notebook_fail_to_store(job, failure);
    else if (job->name && !text_equal(job->name, json_get_text(binding_summary(job), "name")))
        in_workspace_rename(job);
    else if (job->folder)
        binding_claim_path(job, succeed);
    else
        succeed(job);
}

static void commit(struct notebook_job *job)
{
    if (job->is_moving)
        json_object_set_new(job->binding, "moved_version", json_integer(job->version));
    else if (binding_version(job) == job->version)
        summary_raise_version(binding_summary(job));
    if (job->session)
        json_object_set_new(binding_summary(job), "session", json_string(job->session));
    set_state(job, job->state);
    note_content(job);
    json_object_del(job->binding, "pending");
    binding_store(job, on_committed);
}

/* Saving has never needed a worker. Such a notebook is moved later, like any other in Redis. */
static void fail_to_create(struct notebook_job *job, const struct failure *failure)
{
    bool is_passing = failure->code == FAILURE_CONFLICT || failure_retryable(failure->code);
    if (job->may_use_redis && is_passing && !job->gateway->stopping) {
        job->version = 0;
        job->failure.code = FAILURE_NONE;
        in_redis_save(job);
    } else {
        notebook_end(job, failure);
    }
}

static void on_unused_binding_deleted(void *context, json_t *record, const struct failure *failure)
{
    struct notebook_job *job = context;
    fail_to_create(job, &job->failure);
}

static void on_written(void *context, json_t *ok, const struct failure *failure)
{
    struct notebook_job *job = context;
    /* An `unavailable` write may have happened all the same, and then its binding is needed. */
    if (failure && job->folder && failure->code != FAILURE_UNAVAILABLE) {
        job->failure = *failure;
        records_delete(job->gateway->bus, notebook_record(job, BINDING_KIND), on_unused_binding_deleted, job);
    } else if (failure) {
        notebook_end(job, failure);
    } else if (json_object_get(ok, "entry")) {
        commit(job);
    } else if (job->folder && ++job->tries < MAX_TRIES) {
        in_workspace_create(job); /* Another new notebook has just taken the name. */
    } else {
        notebook_refuse_as_changed(job);
    }
}

static void on_pending_noted(void *context, json_t *result, const struct failure *failure)
{
    struct notebook_job *job = context;
    if (failure) {
        notebook_fail_to_store(job, failure);
        return;
    }
    job->binding_record = json_get_integer(result, "version", 0);
    struct transfer_target target = binding_target(job);
    const char *replaced = job->is_new ? NULL : json_get_text(job->binding, "sha256");
    transfer_replace(&target, replaced, job->content.data, job->content.size, on_written, job);
}

static void write_file(struct notebook_job *job)
{
    job->version = binding_version(job);
    json_object_set_new(job->binding, "pending",
                        json_pack("{ss sO*}", "sha256", job->sha256, "state", job->state));
    binding_store(job, on_pending_noted);
}

static void on_compared_for_saving(void *context, json_t *ok, const struct failure *failure)
{
    struct notebook_job *job = context;
    if (failure && failure->code != FAILURE_NOT_FOUND)
        notebook_end(job, failure);
    else if (binding_knows(job, json_get_text(ok, "sha256")))
        commit(job);
    else
        notebook_refuse_as_changed(job);
}

void in_workspace_save(struct notebook_job *job)
{
    struct transfer_target target = binding_target(job);
    /* From here on, only a job that chooses its file's name has a folder. */
    free(job->folder);
    job->folder = NULL;
    /* With version 0, it brings back a file that is gone. */
    job->is_new = job->version == 0;
    if (!job->is_new && (job->version != binding_version(job) || !json_object_get(job->binding, "sha256")))
        notebook_refuse_as_changed(job);
    else if (!job->is_new && binding_knows(job, job->sha256))
        transfer_digest(&target, on_compared_for_saving, job);
    else
        write_file(job);
}

/* The first file makes its folder, and its workspace too. */
static void on_listed_for_creating(void *context, json_t *listing, const struct failure *failure)
{
    struct notebook_job *job = context;
    if (failure && failure->code != FAILURE_NOT_FOUND) {
        fail_to_create(job, failure);
        return;
    }
    json_t *summary = job->is_moving ? json_copy(job->summary)
                                     : json_pack("{ss ss si si si}", "id", job->id, "name",
                                                 job->name ? job->name : "Untitled", "version", 0,
                                                 "updated_at", 0, "size", 0);
    const char *folder = listing ? json_get_text(json_object_get(listing, "entry"), "path") : job->folder;
    char *path =
        path_for_name(folder, json_get_text(summary, "name"), json_object_get(listing, "entries"), NULL);
    json_decref(job->binding);
    job->binding = binding_new(summary, job->workspace, path);
    json_object_set_new(job->binding, "missing", json_true());
    job->is_new = true;
    write_file(job);
    free(path);
}

void in_workspace_create(struct notebook_job *job)
{
    if (!job->folder)
        job->folder = text_copy("");
    struct transfer_target target = {job->gateway->hub, &job->caller, .workspace = job->workspace,
                                     .path = job->folder};
    transfer_list(&target, 1, on_listed_for_creating, job);
}

static void store_path(struct notebook_job *job);

static void on_path_stored(void *context, json_t *result, const struct failure *failure)
{
    struct notebook_job *job = context;
    if (lost_race(job, failure))
        notebook_locate(job, store_path);
    else if (failure)
        notebook_fail_to_store(job, failure);
    else
        binding_claim_path(job, succeed);
}

static void store_path(struct notebook_job *job)
{
    if (!job->binding) {
        notebook_refuse_as_missing(job);
        return;
    }
    json_object_set_new(binding_summary(job), "name", json_string(job->name));
    json_object_set_new(binding_summary(job), "path", json_string(job->path));
    json_object_del(job->binding, "missing");
    summary_raise_version(binding_summary(job));
    binding_store(job, on_path_stored);
}

static void on_found_at_new_path(void *context, json_t *ok, const struct failure *failure)
{
    struct notebook_job *job = context;
    const json_t *entry = json_object_get(ok, "entry");
    if (failure) {
        notebook_end(job, failure);
    } else if (!text_equal(json_get_text(entry, "type"), "file")) {
        notebook_refuse(job, FAILURE_BAD_REQUEST, "That path is not a file's.",
                        "Move the notebook's file there first.");
    } else {
        free(job->path);
        job->path = text_copy(json_get_text(entry, "path"));
        if (!job->name)
            job->name = name_of_file(job->path);
        store_path(job);
    }
}

void in_workspace_rebind(struct notebook_job *job)
{
    struct transfer_target target = binding_target(job);
    target.path = job->path;
    transfer_stat(&target, on_found_at_new_path, job);
}

static void on_listed_for_renaming(void *context, json_t *listing, const struct failure *failure)
{
    struct notebook_job *job = context;
    if (failure) {
        notebook_end(job, failure);
        return;
    }
    struct transfer_target target = binding_target(job);
    job->path = path_for_name(json_get_text(json_object_get(listing, "entry"), "path"), job->name,
                              json_object_get(listing, "entries"), target.path);
    if (text_equal(job->path, target.path))
        store_path(job);
    else
        transfer_move(&target, job->path, false, on_found_at_new_path, job);
}

void in_workspace_rename(struct notebook_job *job)
{
    struct transfer_target target = binding_target(job);
    char *folder = folder_of_file(target.path);
    target.path = folder;
    transfer_list(&target, 1, on_listed_for_renaming, job);
    free(folder);
}
