#include "gateway/doors/notebooks/job.h"

#include <stdlib.h>

#include "kernelgate/clock.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"

struct notebook_job *notebook_job_new(struct gateway *gateway, const struct caller *caller, const char *id,
                                      notebook_done *done, void *context)
{
    struct notebook_job *job = memory_new(sizeof *job);
    *job = (struct notebook_job){.gateway = gateway, .caller = *caller, .done = done, .context = context};
    snprintf(job->id, sizeof job->id, "%s", id ? id : "");
    return job;
}

void notebook_end(struct notebook_job *job, const struct failure *failure)
{
    job->done(job, failure);
    free(job->name);
    free(job->session);
    free(job->workspace);
    free(job->folder);
    free(job->path);
    buffer_free(&job->content);
    json_decref(job->state);
    json_decref(job->summary);
    json_decref(job->binding);
    json_decref(job->copy);
    json_decref(job->packed);
    json_decref(job->results);
    free(job);
}

void notebook_refuse(struct notebook_job *job, enum failure_code code, const char *message, const char *hint)
{
    failure_set(&job->failure, code, "%s", message);
    failure_hint(&job->failure, "%s", hint);
    notebook_end(job, &job->failure);
}

void notebook_refuse_as_changed(struct notebook_job *job)
{
    notebook_refuse(job, FAILURE_CONFLICT, "The notebook has changed since that version.",
                    "Read it again, merge your changes in, and save with the version that you read.");
}

void notebook_refuse_as_missing(struct notebook_job *job)
{
    failure_set(&job->failure, FAILURE_NOT_FOUND, "You have no notebook `%s`.", job->id);
    notebook_end(job, &job->failure);
}

void notebook_fail_to_store(struct notebook_job *job, const struct failure *failure)
{
    if (failure->code == FAILURE_CONFLICT || failure->code == FAILURE_NOT_FOUND)
        notebook_refuse_as_changed(job);
    else if (failure->code == FAILURE_TOO_LARGE)
        notebook_refuse(job, FAILURE_TOO_LARGE, "You have as many notebooks as notebook.max_per_user allows.",
                        "Delete some, or ask the operator to raise the limit.");
    else
        notebook_end(job, failure);
}

static void run_in_pool(uv_work_t *work)
{
    struct notebook_job *job = CONTAINER_OF(work, struct notebook_job, work);
    job->in_pool(job);
}

static void on_worked(uv_work_t *work, int status)
{
    struct notebook_job *job = CONTAINER_OF(work, struct notebook_job, work);
    /* A stopping gateway may have closed the bus meanwhile. */
    if (job->gateway->stopping)
        notebook_refuse(job, FAILURE_UNAVAILABLE, "The gateway is stopping.", "Try again.");
    else if (job->failure.code != FAILURE_NONE)
        notebook_end(job, &job->failure);
    else
        job->next(job);
}

void notebook_work(struct notebook_job *job, notebook_step *in_pool, notebook_step *next)
{
    job->in_pool = in_pool;
    job->next = next;
    uv_queue_work(job->gateway->loop, &job->work, run_in_pool, on_worked);
}

struct record_id notebook_record(const struct notebook_job *job, const char *kind)
{
    return (struct record_id){kind, job->caller.user, job->id};
}

/*
 * A version is the time of the last change, raised if need be to pass the one before. Unlike a record's own
 * version, it does not start again when a notebook is deleted and saved anew, so a tab that was open all
 * along cannot mistake the new notebook for the one that it knows.
 */
void summary_raise_version(json_t *summary)
{
    int64_t now_ms = clock_unix_ms(), last = json_get_integer(summary, "version", 0);
    json_object_set_new(summary, "version", json_integer(now_ms > last ? now_ms : last + 1));
    json_object_set_new(summary, "updated_at", json_integer(now_ms));
}
