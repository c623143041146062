/*
 * A binding gives a file its id and version, and keeps the page's state out of the file. Its value is
 *
 *   summary        as listings show it, with `workspace` and `path`
 *   sha256         of the content that has the summary's version
 *   state          that came with the last save
 *   pending        {sha256, state} of a save whose file is being written
 *   moved_version  the version that the copy in Redis had when it became this file
 *   missing        true if the file was not there at the last look
 */
#include <stdlib.h>
#include <string.h>

#include "gateway/doors/notebooks/job.h"
#include "gateway/doors/notebooks/names.h"
#include "gateway/transfer/transfer.h"
#include "kernelgate/json.h"
#include "kernelgate/text.h"

enum {
    ID_DIGITS = 12,
    MAX_TRIES = 20
};
/* Long enough for a branch that has the file to be checked out again. */
#define MISSING_TTL_MS (INT64_C(90) * 86400 * 1000)

json_t *binding_new(json_t *summary, const char *workspace, const char *path)
{
    json_object_set_new(summary, "workspace", json_string(workspace));
    json_object_set_new(summary, "path", json_string(path));
    return json_pack("{so}", "summary", summary);
}

json_t *binding_summary(const struct notebook_job *job)
{
    return json_object_get(job->binding, "summary");
}

struct transfer_target binding_target(const struct notebook_job *job)
{
    return (struct transfer_target){job->gateway->hub, &job->caller,
                                    .workspace = json_get_text(binding_summary(job), "workspace"),
                                    .path = json_get_text(binding_summary(job), "path")};
}

void binding_store(struct notebook_job *job, bus_callback *callback)
{
    bool is_missing = json_get_flag(job->binding, "missing", false);
    json_t *listed = json_copy(binding_summary(job));
    json_object_set(listed, "moved_version", json_object_get(job->binding, "moved_version"));
    json_object_set(listed, "missing", json_object_get(job->binding, "missing"));
    struct record_write write = {
        .if_version = job->binding_record,
        .ttl_ms = is_missing && !job->copy ? MISSING_TTL_MS : 0,
        .max_records = job->copy ? 0 : settings_integer(job->gateway->settings, "notebook.max_per_user"),
        .summary = listed};
    records_put(job->gateway->bus, notebook_record(job, BINDING_KIND), job->binding, &write, callback, job);
    json_decref(listed);
}

static bool is_at(const json_t *summary, const char *workspace, const char *path)
{
    return text_equal(json_get_text(summary, "workspace"), workspace) &&
           text_equal(json_get_text(summary, "path"), path);
}

/* Such a one would show this notebook's file as its own, and deleting it would delete that. */
static void forget_others(void *context, json_t *page, const struct failure *failure)
{
    struct notebook_job *job = context;
    struct transfer_target own = binding_target(job);
    const json_t *records = json_object_get(page, "records");
    for (size_t i = 0; i < json_array_size(records); i++) {
        const json_t *listed = json_object_get(json_array_get(records, i), "value");
        const char *id = json_get_text(json_array_get(records, i), "key");
        /* One with no version is being made, and is about to choose another name. */
        if (is_at(listed, own.workspace, own.path) && !text_equal(id, job->id) &&
            json_get_integer(listed, "version", 0) > 0)
            records_delete(job->gateway->bus, (struct record_id){BINDING_KIND, job->caller.user, id}, NULL,
                           NULL);
    }
    if (json_get_text(page, "next"))
        records_list(job->gateway->bus, BINDING_KIND, job->caller.user, json_get_text(page, "next"),
                     RECORDS_MAX_PAGE, forget_others, job);
    else
        job->next(job);
}

void binding_claim_path(struct notebook_job *job, notebook_step *next)
{
    job->next = next;
    records_list(job->gateway->bus, BINDING_KIND, job->caller.user, NULL, RECORDS_MAX_PAGE, forget_others,
                 job);
}

static void find_binding(struct notebook_job *job);

static void on_binding_made(void *context, json_t *result, const struct failure *failure)
{
    struct notebook_job *job = context;
    if (!failure) {
        job->summary = json_incref(binding_summary(job));
        notebook_end(job, NULL);
    } else if (failure->code == FAILURE_CONFLICT && ++job->tries < MAX_TRIES) {
        /* Another tab has just made it, or the id stayed with a file that was moved away from this path. */
        find_binding(job);
    } else {
        notebook_fail_to_store(job, failure);
    }
}

/* The id comes from the path, so that two tabs which open one file at once agree on it. */
static void make_binding(struct notebook_job *job)
{
    char *place = text_format("%d:%s/%s", job->tries, job->workspace, job->path),
         *name = name_of_file(job->path);
    char digest[SHA256_HEX_SIZE];
    crypto_sha256_hex(place, strlen(place), digest);
    snprintf(job->id, sizeof job->id, "%.*s", ID_DIGITS, digest);
    json_t *summary =
        json_pack("{ss ss sI}", "id", job->id, "name", name, "size", (json_int_t)job->file_bytes);
    summary_raise_version(summary);
    json_decref(job->binding);
    job->binding = binding_new(summary, job->workspace, job->path);
    binding_store(job, on_binding_made);
    free(place);
    free(name);
}

static void on_bindings_listed(void *context, json_t *page, const struct failure *failure)
{
    struct notebook_job *job = context;
    if (failure) {
        notebook_end(job, failure);
        return;
    }
    const json_t *records = json_object_get(page, "records");
    for (size_t i = 0; i < json_array_size(records); i++) {
        json_t *listed = json_object_get(json_array_get(records, i), "value");
        if (is_at(listed, job->workspace, job->path)) {
            json_object_del(listed, "moved_version");
            json_object_del(listed, "missing");
            job->summary = json_incref(listed);
            notebook_end(job, NULL);
            return;
        }
    }
    if (json_get_text(page, "next"))
        records_list(job->gateway->bus, BINDING_KIND, job->caller.user, json_get_text(page, "next"),
                     RECORDS_MAX_PAGE, on_bindings_listed, job);
    else
        make_binding(job);
}

static void find_binding(struct notebook_job *job)
{
    records_list(job->gateway->bus, BINDING_KIND, job->caller.user, NULL, RECORDS_MAX_PAGE,
                 on_bindings_listed, job);
}

static void on_path_described(void *context, json_t *ok, const struct failure *failure)
{
    struct notebook_job *job = context;
    const json_t *entry = json_object_get(ok, "entry");
    /* A save would otherwise put a file in the place of a symbolic link. */
    if (json_object_get(entry, "leads_to"))
        entry = json_object_get(entry, "leads_to");
    if (failure) {
        notebook_end(job, failure);
    } else if (!text_equal(json_get_text(entry, "type"), "file")) {
        failure_set(&job->failure, FAILURE_BAD_REQUEST, "%s is not a file in the workspace.", job->path);
        notebook_end(job, &job->failure);
    } else {
        free(job->path);
        job->path = text_copy(json_get_text(entry, "path"));
        job->file_bytes = json_get_integer(entry, "size", 0);
        find_binding(job);
    }
}

void notebook_open_path(struct notebook_job *job)
{
    struct transfer_target target = {job->gateway->hub, &job->caller, .workspace = job->workspace,
                                     .path = job->path};
    transfer_stat(&target, on_path_described, job);
}
