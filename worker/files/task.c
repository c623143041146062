#include "worker/files/task.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/aliases.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/launcher/launcher.h"
#include "worker/volume/beneath.h"
#include "worker/volume/record.h"
#include "worker/workspaces/workspaces.h"

int file_task_init(struct file_task *task, struct call *call, int (*run)(struct file_job *job))
{
    struct file_job *job = &task->job;
    task->call = call;
    task->run = run;
    job->reply = json_object();
    job->aliases = call->session ? sandbox_aliases(session_sandbox(call->session)) : ALIASES_ALL;
    const char *to = json_get_text(call->request, "to");
    if (path_parse(&job->path, json_get_text(call->request, "path"), job->aliases, &job->failure) != 0 ||
        (to && path_parse(&job->to, to, job->aliases, &job->failure) != 0))
        return job->failure.code;

    job->metadata = json_deep_copy(json_object_get(call->request, "attributes"));
    job->only_new = json_get_flag(call->request, "only_new", false);
    assert(call->session || call->workspace);
    job->read_only = call->workspace ? call->workspace->read_only : NULL;
    job->depth = (int)json_get_integer(call->request, "depth", 1);
    if (!call->session) {
        task->root = text_copy(call->workspace->path);
        if (job->path.root == PATH_IN_HOME && job->to.root == PATH_IN_HOME)
            return 0;
        failure_set(&job->failure, FAILURE_BAD_REQUEST, "/tmp is a session's, and no part of a workspace.");
        return failure_hint(&job->failure, "Give a relative path, or one beneath /home/user.");
    }

    struct sandbox *sandbox = session_sandbox(call->session);
    task->root = text_copy(job->path.root == PATH_IN_TMP ? sandbox_tmp(sandbox) : sandbox_home(sandbox));
    task->volume = sandbox_volume(sandbox);
    if (!task->root)
        return failure_set(&job->failure, FAILURE_UNAVAILABLE, "The session's /tmp is not ready yet.");
    return 0;
}

static bool has_changed_home(const struct file_task *task)
{
    return task->job.path.root == PATH_IN_HOME &&
           (task->run == job_move || task->run == job_make_folder || task->run == job_delete ||
            (task->run == job_write && task->job.last));
}

/* The volume's record too, or after a power cut nobody would know whose the files are. */
static void put_change_on_disk(struct file_task *task)
{
    struct file_job *job = &task->job;
    int rv = beneath_sync_way(job->root, job->path.relative);
    if (rv == 0 && task->run == job_move)
        rv = beneath_sync_way(job->root, job->to.relative);
    /* Deleting must work on a full disk, where the record may not. */
    if (rv == 0 && task->run != job_delete && task->volume)
        rv = volume_sync_record(task->volume);
    if (rv != 0)
        job_fail(job, &job->path, rv);
}

static void run_task(uv_work_t *work)
{
    struct file_task *task = CONTAINER_OF(work, struct file_task, work);
    struct file_job *job = &task->job;
    job->root = open(task->root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (job->root < 0) {
        failure_set(&job->failure, FAILURE_UNAVAILABLE, "The working folder cannot be opened: %s.",
                    strerror(errno));
        return;
    }
    if (task->run(job) == 0 && has_changed_home(task))
        put_change_on_disk(task);
    close(job->root);
}

void file_task_start(struct file_task *task, uv_loop_t *loop, uv_after_work_cb on_done)
{
    uv_queue_work(loop, &task->work, run_task, on_done);
}

void file_task_answer(struct file_task *task)
{
    struct file_job *job = &task->job;
    if (job->failure.code)
        call_refuse(task->call, &job->failure);
    else if (job->payload.size > 0)
        call_reply_payload(task->call, json_incref(job->reply), job->payload.data, job->payload.size);
    else
        call_reply(task->call, json_incref(job->reply));
    task->call = NULL;
}

void file_task_clear(struct file_task *task)
{
    json_decref(task->job.reply);
    json_decref(task->job.metadata);
    buffer_free(&task->job.payload);
    free(task->root);
}
