/* Turns each request about a file or folder, except for its content, into one job for the pool. */
#include "worker/files/files.h"

#include <stdlib.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/files/task.h"
#include "worker/files/transfers.h"
#include "worker/files/watchers.h"
#include "worker/launcher/launcher.h"
#include "worker/volume/tree.h"
#include "worker/workspaces/workspaces.h"

static uv_loop_t *loop;

static void task_end(void *context)
{
    struct file_task *task = context;
    file_task_answer(task);
    file_task_clear(task);
    free(task);
}

static void recount_session(struct file_task *task)
{
    struct session *session = task->call->session;
    if (!session || !sandbox_recount_disk(session_sandbox(session), task_end, task))
        task_end(task);
}

static void measure_workspace(uv_work_t *work)
{
    struct file_task *task = CONTAINER_OF(work, struct file_task, work);
    task->job.budget.used_bytes = tree_measure(task->call->workspace->path);
}

static void on_workspace_measured(uv_work_t *work, int status)
{
    struct file_task *task = CONTAINER_OF(work, struct file_task, work);
    struct quota *quota = &task->call->workspace->quota;
    if (task->job.budget.used_bytes >= 0 && task->job.budget.used_bytes <= quota->limit_bytes)
        quota->overruns = 0;
    recount_session(task);
}

static void on_task_done(uv_work_t *work, int status)
{
    struct file_task *task = CONTAINER_OF(work, struct file_task, work);
    const struct workspace *workspace = task->call->workspace;
    if (task->run != job_stat && task->run != job_digest && task->run != job_list)
        watchers_note_change(task->call->session);
    /* After a deletion it is measured again, so that the very next cell finds the room that was made. */
    if (task->run != job_delete)
        task_end(task);
    else if (workspace && workspace->quota.overruns > 0)
        uv_queue_work(loop, work, measure_workspace, on_workspace_measured);
    else
        recount_session(task);
}

static void start_task(struct call *call, struct file_task *task, int (*run)(struct file_job *job))
{
    if (file_task_init(task, call, run) == 0)
        file_task_start(task, loop, on_task_done);
    else
        task_end(task);
}

static void handle_stat(struct call *call)
{
    struct file_task *task = memory_new(sizeof *task);
    bool checks_upload = json_object_get(call->request, "upload_size");
    if (checks_upload) {
        task->job.announced_bytes = json_get_integer(call->request, "upload_size", 0);
        task->job.budget = transfers_budget(call);
    }
    bool digests = json_get_flag(call->request, "digest", false);
    start_task(call, task, checks_upload ? job_check_upload : digests ? job_digest : job_stat);
}

static void handle_list(struct call *call)
{
    start_task(call, memory_new(sizeof(struct file_task)), job_list);
}

static void handle_delete(struct call *call)
{
    start_task(call, memory_new(sizeof(struct file_task)), job_delete);
}

static void handle_move(struct call *call)
{
    start_task(call, memory_new(sizeof(struct file_task)), job_move);
}

static void handle_make_folder(struct call *call)
{
    start_task(call, memory_new(sizeof(struct file_task)), job_make_folder);
}

static char *ask_to_delete(const struct call *call)
{
    return text_format("Delete %s", json_get_text(call->request, "path"));
}

static char *ask_to_move(const struct call *call)
{
    return text_format("Move %s to %s", json_get_text(call->request, "path"),
                       json_get_text(call->request, "to"));
}

static char *ask_to_make_folder(const struct call *call)
{
    return text_format("Make the folder %s", json_get_text(call->request, "path"));
}

static int start(uv_loop_t *worker_loop, const struct settings *settings, struct failure *failure)
{
    loop = worker_loop;
    return 0;
}

static const struct request_handler handlers[] = {
    {"file_stat", 0, handle_stat},
    {"file_list", 0, handle_list},
    {"file_delete", 0, handle_delete, ask_to_delete},
    {"file_move", 0, handle_move, ask_to_move},
    {"file_make_folder", 0, handle_make_folder, ask_to_make_folder},
    {0},
};

const struct worker_module files_module = {.handlers = handlers, .start = start};
