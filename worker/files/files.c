/* Turns `file_*` requests into jobs for the pool, and keeps each session's open transfers between chunks. */
#include "worker/files/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/requests.h"
#include "kernelgate/text.h"
#include "worker/files/job.h"
#include "worker/launcher/launcher.h"

enum {
    TRANSFERS_MAX = 128,
    MEASUREMENT_LIFE_MS = 1000,
    SHOWN_BYTES = 100000, /* Of a write that needs approval. */
};

struct open_transfer {
    LIST_ENTRY(open_transfer) link;
    struct files *files; /* NULL once it has been dropped. */
    char id[ID_SIZE];
    bool upload;
    bool busy; /* A job in the pool owns `file`. */
    struct open_file file;
    int64_t reserved_bytes;
    uv_timer_t timer;
    uv_fs_t closing;
};

/* One for each session that has used its files. */
struct files {
    struct session *session;
    LIST_HEAD(, open_transfer) transfers;
    int transfer_count;
    int64_t used_bytes, reserved_bytes;
    uint64_t measured_at_ms; /* 0 for never. */
};

struct task {
    uv_work_t work;
    struct call *call;
    struct open_transfer *transfer; /* Or NULL. */
    char *root;
    int (*run)(struct file_job *job);
    struct file_job job;
};

static uv_loop_t *loop;
static int64_t file_limit_bytes;
static uint64_t transfer_timeout_ms;

static struct files *files_of(struct session *session)
{
    void **slot = session_data(session, &files_module);
    if (!*slot) {
        struct files *files = memory_new(sizeof *files);
        files->session = session;
        *slot = files;
    }
    return *slot;
}

static void on_file_closed(uv_fs_t *request)
{
    uv_fs_req_cleanup(request);
    free(CONTAINER_OF(request, struct open_transfer, closing));
}

/* Closing an abandoned upload frees its blocks, which can take a while. */
static void on_timer_closed(uv_handle_t *handle)
{
    struct open_transfer *transfer = CONTAINER_OF(handle, struct open_transfer, timer);
    if (transfer->file.fd >= 0)
        uv_fs_close(handle->loop, &transfer->closing, transfer->file.fd, on_file_closed);
    else
        free(transfer);
}

/* A busy one is dropped again when its job ends, and freed then. */
static void transfer_drop(struct open_transfer *transfer)
{
    struct files *files = transfer->files;
    if (files) {
        LIST_REMOVE(transfer, link);
        files->transfer_count--;
        files->reserved_bytes -= transfer->reserved_bytes;
        transfer->files = NULL;
        session_unhold(files->session);
    }
    if (!transfer->busy)
        uv_close((uv_handle_t *)&transfer->timer, on_timer_closed);
}

static void on_transfer_stalled(uv_timer_t *timer)
{
    transfer_drop(CONTAINER_OF(timer, struct open_transfer, timer));
}

static struct open_transfer *transfer_find(struct files *files, const char *id)
{
    struct open_transfer *transfer;
    LIST_FOREACH(transfer, &files->transfers, link)
    if (text_equal(transfer->id, id))
        return transfer;
    return NULL;
}

/* The transfer that a chunk continues or opens, made busy. */
static struct open_transfer *transfer_take(struct call *call, bool upload, struct failure *failure)
{
    struct files *files = files_of(call->session);
    const char *id = json_get_text(call->request, "transfer");
    int64_t offset = json_get_integer(call->request, "offset", 0);
    struct open_transfer *transfer = transfer_find(files, id);
    if (transfer ? transfer->busy || transfer->upload != upload || transfer->file.offset != offset
                 : offset != 0) {
        failure_set(failure, FAILURE_CONFLICT,
                    "The transfer broke off: it stood still, or the session moved.");
        failure_hint(failure, "Start it again; no file was changed.");
        return NULL;
    }
    if (!transfer && files->transfer_count == TRANSFERS_MAX) {
        failure_set(failure, FAILURE_RATE_LIMITED, "The session has %d transfers under way.", TRANSFERS_MAX);
        return NULL;
    }
    if (!transfer) {
        transfer = memory_new(sizeof *transfer);
        *transfer = (struct open_transfer){.files = files, .upload = upload, .file.fd = -1};
        snprintf(transfer->id, sizeof transfer->id, "%s", id);
        uv_timer_init(loop, &transfer->timer);
        LIST_INSERT_HEAD(&files->transfers, transfer, link);
        files->transfer_count++;
        session_hold(call->session);
    }
    uv_timer_stop(&transfer->timer);
    transfer->busy = true;
    return transfer;
}

/* Measuring walks the whole folder, so a run of uploads shares one measurement and adds its own bytes. */
static struct disk_budget budget_of(const struct files *files)
{
    json_t *limits = json_object_get(session_options(files->session), "limits");
    bool fresh = files->measured_at_ms && uv_now(loop) - files->measured_at_ms < MEASUREMENT_LIFE_MS;
    return (struct disk_budget){
        .limit_bytes = (int64_t)(json_get_number(limits, "disk_mb", 0) * 1e6),
        .file_limit_bytes = file_limit_bytes,
        .used_bytes = fresh ? files->used_bytes : -1,
        .reserved_bytes = files->reserved_bytes,
    };
}

static void account_before(struct open_transfer *upload, struct file_job *job)
{
    struct files *files = upload->files;
    job->budget = budget_of(files);
    job->budget.reserved_bytes -= upload->reserved_bytes;
    if (job->path.root == PATH_IN_HOME) {
        upload->reserved_bytes += (int64_t)job->chunk_size;
        files->reserved_bytes += (int64_t)job->chunk_size;
    }
}

static void account_after(struct open_transfer *upload, const struct file_job *job)
{
    struct files *files = upload->files;
    if (job->budget.measured) {
        files->used_bytes = job->budget.used_bytes;
        files->measured_at_ms = uv_now(loop);
    }
    if (job->last && !job->failure.code)
        files->used_bytes += upload->reserved_bytes;
}

static void run_task(uv_work_t *work)
{
    struct task *task = CONTAINER_OF(work, struct task, work);
    struct file_job *job = &task->job;
    job->root = open(task->root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (job->root < 0) {
        failure_set(&job->failure, FAILURE_UNAVAILABLE, "The session's folder cannot be opened: %s.",
                    strerror(errno));
        return;
    }
    task->run(job);
    close(job->root);
}

static void task_end(void *context)
{
    struct task *task = context;
    struct file_job *job = &task->job;
    if (job->failure.code)
        call_refuse(task->call, &job->failure);
    else if (job->payload.size > 0)
        call_reply_payload(task->call, json_incref(job->reply), job->payload.data, job->payload.size);
    else
        call_reply(task->call, json_incref(job->reply));
    json_decref(job->reply);
    buffer_free(&job->payload);
    free(task->root);
    free(task);
}

static void on_task_done(uv_work_t *work, int status)
{
    struct task *task = CONTAINER_OF(work, struct task, work);
    struct open_transfer *transfer = task->transfer;
    if (transfer) {
        transfer->busy = false;
        if (transfer->files && transfer->upload)
            account_after(transfer, &task->job);
        if (!transfer->files || task->job.last || task->job.failure.code)
            transfer_drop(transfer);
        else
            uv_timer_start(&transfer->timer, on_transfer_stalled, transfer_timeout_ms, 0);
    }
    /* So that the very next cell finds the room that was made. */
    if (task->run != job_delete ||
        !sandbox_recount_disk(session_sandbox(task->call->session), task_end, task))
        task_end(task);
}

static int task_prepare(struct task *task)
{
    struct call *call = task->call;
    struct file_job *job = &task->job;
    const char *to = json_get_text(call->request, "to");
    if (path_parse(&job->path, json_get_text(call->request, "path"), &job->failure) != 0 ||
        (to && path_parse(&job->to, to, &job->failure) != 0))
        return job->failure.code;

    struct sandbox *sandbox = session_sandbox(call->session);
    task->root = text_copy(job->path.root == PATH_IN_TMP ? sandbox_tmp(sandbox) : sandbox_home(sandbox));
    if (!task->root)
        return failure_set(&job->failure, FAILURE_UNAVAILABLE, "The session's /tmp is not ready yet.");
    job->depth = (int)json_get_integer(call->request, "depth", 1);
    if (json_object_get(call->request, "upload_size")) {
        task->run = job_check_upload;
        job->announced_bytes = json_get_integer(call->request, "upload_size", 0);
        job->budget = budget_of(files_of(call->session));
    }
    if (task->run != job_read && task->run != job_write)
        return 0;

    if (task->run == job_write && sandbox_check_disk_stops(sandbox, &job->failure) != 0)
        return job->failure.code;
    task->transfer = transfer_take(call, task->run == job_write, &job->failure);
    if (!task->transfer)
        return job->failure.code;
    job->file = &task->transfer->file;
    if (task->transfer->upload) {
        job->chunk = call->payload;
        job->chunk_size = call->payload_size;
        job->announced_bytes = json_get_integer(call->request, "size", 0);
        job->last = json_get_flag(call->request, "last", false);
        job->only_new = json_get_flag(call->request, "only_new", false);
        account_before(task->transfer, job);
    }
    return 0;
}

static void handle_job(struct call *call)
{
    static const struct {
        const char *type;
        int (*run)(struct file_job *job);
    } jobs[] = {
        {"file_stat", job_stat},     {"file_list", job_list}, {"file_read", job_read},
        {"file_write", job_write},   {"file_move", job_move}, {"file_make_folder", job_make_folder},
        {"file_delete", job_delete},
    };
    struct task *task = memory_new(sizeof *task);
    task->call = call;
    task->job.reply = json_object();
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        if (text_equal(jobs[i].type, json_get_text(call->request, "type")))
            task->run = jobs[i].run;
    }
    if (task_prepare(task) == 0)
        uv_queue_work(loop, &task->work, run_task, on_task_done);
    else
        task_end(task);
}

static void handle_abort(struct call *call)
{
    struct files *files = *session_data(call->session, &files_module);
    struct open_transfer *transfer =
        files ? transfer_find(files, json_get_text(call->request, "transfer")) : NULL;
    if (transfer)
        transfer_drop(transfer);
    call_reply(call, NULL);
}

static char *ask_to_write(const struct call *call)
{
    if (json_get_integer(call->request, "offset", 0) > 0)
        return NULL;
    return text_format("Write the file %s", json_get_text(call->request, "path"));
}

static char *title_content(const struct call *call, size_t shown)
{
    bool whole = json_get_flag(call->request, "last", false);
    long long size = whole ? (long long)call->payload_size : json_get_integer(call->request, "size", -1);
    const char *remark = utf8_is_valid(call->payload, shown) ? "" : ", which is not all text";
    if (whole && shown == call->payload_size)
        return text_format("Its content (%lld bytes)%s", size, remark);
    if (size >= 0)
        return text_format("Only the first %zu of its %lld bytes%s", shown, size, remark);
    return text_format("Only the first %zu bytes of a file of unknown size%s", shown, remark);
}

static json_t *show_content(const struct call *call)
{
    size_t shown =
        call->payload_size > SHOWN_BYTES ? utf8_whole_length(call->payload, SHOWN_BYTES) : call->payload_size;
    char *title = title_content(call, shown);
    json_t *details = json_pack("[{ss so}]", "title", title, "text", json_from_bytes(call->payload, shown));
    free(title);
    return details;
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
    file_limit_bytes = settings_integer(settings, "files.max_file_mb") * 1000000;
    transfer_timeout_ms = (uint64_t)(settings_number(settings, "files.transfer_timeout_s") * 1000);
    return 0;
}

static void release(struct session *session)
{
    struct files *files = *session_data(session, &files_module);
    if (!files)
        return;
    for (struct open_transfer *transfer = LIST_FIRST(&files->transfers), *next; transfer; transfer = next) {
        next = LIST_NEXT(transfer, link);
        transfer_drop(transfer);
    }
    free(files);
}

static const struct request_handler handlers[] = {
    {"file_stat", 0, handle_job},
    {"file_list", 0, handle_job},
    {"file_read", 0, handle_job},
    {"file_write", 0, handle_job, ask_to_write, show_content},
    {"file_delete", 0, handle_job, ask_to_delete},
    {"file_move", 0, handle_job, ask_to_move},
    {"file_make_folder", 0, handle_job, ask_to_make_folder},
    {"file_abort", 0, handle_abort},
    {0},
};

const struct worker_module files_module = {.handlers = handlers, .start = start, .release = release};
