/* A transfer has one job in the pool at most. The first is run for its request, and the others for its
 * stream. */
#include "worker/files/transfers.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/files/task.h"
#include "worker/files/watchers.h"
#include "worker/launcher/launcher.h"
#include "worker/streams/accept.h"
#include "worker/streams/released_gateway.h"
#include "worker/workspaces/workspaces.h"

enum {
    TRANSFERS_MAX = 128,
    MEASUREMENT_LIFE_MS = 1000,
    SHOWN_BYTES = 100000, /* Of a write that needs approval. */
};

struct transfer {
    LIST_ENTRY(transfer) link;
    struct session *session;     /* NULL if it goes straight to a workspace. */
    struct workspace *workspace; /* Held, or NULL. */
    struct transfers *transfers; /* NULL once it has been dropped. */
    struct stream *stream;       /* NULL before the reply, and once it is closed. */
    struct file_task task;
    struct open_file file;
    bool is_upload;
    bool holds_session; /* Only once it outlasts its request, since each hold is recorded in Redis. */
    bool busy;          /* The pool owns the task, `file` and `writing`. */
    struct buffer arrived, writing;
    bool has_all; /* The upload's last byte has arrived. */
    int64_t reserved_bytes;
    uv_timer_t stall_timer;
    uv_work_t closing;
};

/* One for each session that has moved a file, and for each workspace that has done so with no session. */
struct transfers {
    LIST_HEAD(, transfer) list;
    int count;
    struct quota *quota; /* The workspace's, or else `own_quota`. */
    struct quota own_quota;
};

static uv_loop_t *loop;
static int64_t file_limit_bytes;
static uint64_t stall_timeout_ms;

static void end_all(void *context);

static struct transfers *transfers_of(const struct call *call)
{
    void **slot =
        call->session ? session_data(call->session, &transfers_module) : &call->workspace->transfers;
    if (*slot)
        return *slot;
    struct transfers *transfers = *slot = memory_new(sizeof *transfers);
    if (call->workspace) {
        call->workspace->end_transfers = end_all;
        transfers->quota = &call->workspace->quota;
    } else {
        json_t *limits = json_object_get(session_options(call->session), "limits");
        transfers->own_quota.limit_bytes = (int64_t)(json_get_number(limits, "disk_mb", 0) * 1e6);
        transfers->quota = &transfers->own_quota;
    }
    return transfers;
}

/* Measuring walks the whole folder, so a run of uploads shares one measurement and adds its own bytes. */
static struct disk_budget budget_of(const struct transfers *transfers)
{
    const struct quota *quota = transfers->quota;
    bool fresh = quota->measured_at_ms && uv_now(loop) - quota->measured_at_ms < MEASUREMENT_LIFE_MS;
    return (struct disk_budget){
        .limit_bytes = quota->limit_bytes,
        .is_workspace = quota != &transfers->own_quota,
        .file_limit_bytes = file_limit_bytes,
        .used_bytes = fresh ? quota->used_bytes : -1,
        .reserved_bytes = quota->reserved_bytes,
    };
}

struct disk_budget transfers_budget(const struct call *call)
{
    return budget_of(transfers_of(call));
}

static void account_before(struct transfer *upload, struct file_job *job)
{
    job->budget = budget_of(upload->transfers);
    job->budget.reserved_bytes -= upload->reserved_bytes;
    if (job->path.root == PATH_IN_HOME) {
        upload->reserved_bytes += (int64_t)job->size;
        upload->transfers->quota->reserved_bytes += (int64_t)job->size;
    }
}

static void account_after(struct transfer *upload, const struct file_job *job)
{
    struct quota *quota = upload->transfers->quota;
    if (job->budget.measured) {
        quota->used_bytes = job->budget.used_bytes;
        quota->measured_at_ms = uv_now(loop);
    }
    if (job->last && !job->failure.code)
        quota->used_bytes += upload->reserved_bytes;
}

static void close_file(uv_work_t *work)
{
    open_file_close(&CONTAINER_OF(work, struct transfer, closing)->file);
}

static void on_file_closed(uv_work_t *work, int status)
{
    free(CONTAINER_OF(work, struct transfer, closing));
}

static void on_timer_closed(uv_handle_t *handle)
{
    struct transfer *transfer = CONTAINER_OF(handle, struct transfer, stall_timer);
    file_task_clear(&transfer->task);
    buffer_free(&transfer->arrived);
    workspace_release(transfer->workspace);
    if (transfer->file.fd >= 0 || transfer->file.staged.fd >= 0)
        uv_queue_work(handle->loop, &transfer->closing, close_file, on_file_closed);
    else
        free(transfer);
}

/* Tells the gateway how the transfer ended. Unless the job says otherwise, it broke off. */
static void report_end(struct transfer *transfer)
{
    struct file_job *job = &transfer->task.job;
    if (!job->last && !job->failure.code)
        fail_broken_transfer(&job->failure);
    if (transfer->task.call)
        file_task_answer(&transfer->task);
    else if (transfer->stream && !job->failure.code)
        stream_end(transfer->stream, job->reply);
    stream_close(transfer->stream, job->failure.code ? &job->failure : NULL);
}

/* A busy one is dropped again when its job ends, since that job may yet complete it. */
static void transfer_drop(struct transfer *transfer)
{
    struct transfers *transfers = transfer->transfers;
    if (transfers) {
        LIST_REMOVE(transfer, link);
        transfers->count--;
        transfers->quota->reserved_bytes -= transfer->reserved_bytes;
        assert(transfers->count >= 0 && transfers->quota->reserved_bytes >= 0);
        transfer->transfers = NULL;
        if (transfer->holds_session)
            session_unhold(transfer->session);
    }
    if (transfer->busy)
        return;
    report_end(transfer);
    uv_close((uv_handle_t *)&transfer->stall_timer, on_timer_closed);
}

static void on_stalled(uv_timer_t *timer)
{
    transfer_drop(CONTAINER_OF(timer, struct transfer, stall_timer));
}

static void on_job_done(uv_work_t *work, int status);

/* Writes `data`, or reads up to `size` bytes. */
static void start_job(struct transfer *transfer, const char *data, size_t size)
{
    struct file_job *job = &transfer->task.job;
    if (transfer->is_upload && transfer->session &&
        sandbox_check_disk_stops(session_sandbox(transfer->session), &job->failure) != 0) {
        buffer_free(&transfer->writing);
        transfer_drop(transfer);
        return;
    }
    job->data = data;
    job->size = size;
    job->last = transfer->has_all;
    if (transfer->is_upload)
        account_before(transfer, job);
    transfer->busy = true;
    uv_timer_stop(&transfer->stall_timer);
    if (transfer->session)
        session_begin_work(transfer->session);
    file_task_start(&transfer->task, loop, on_job_done);
}

static void start_next_job(void *context)
{
    struct transfer *transfer = context;
    if (transfer->busy)
        return;
    if (!transfer->is_upload && stream_room(transfer->stream) > 0) {
        start_job(transfer, NULL, stream_room(transfer->stream));
    } else if (transfer->arrived.size > 0 || transfer->has_all) {
        transfer->writing = transfer->arrived;
        transfer->arrived = (struct buffer){0};
        stream_resume(transfer->stream);
        start_job(transfer, transfer->writing.data, transfer->writing.size);
    }
}

static void on_data(void *context, int tag, const char *data, size_t size)
{
    struct transfer *upload = context;
    buffer_append(&upload->arrived, data, size);
    stream_pause(upload->stream);
    start_next_job(upload);
}

static void on_end(void *context, json_t *result)
{
    struct transfer *upload = context;
    upload->has_all = true;
    start_next_job(upload);
}

static void on_closed(void *context, const struct failure *failure)
{
    struct transfer *transfer = context;
    transfer->stream = NULL;
    transfer_drop(transfer);
}

static void accept_stream(struct transfer *transfer)
{
    static const struct stream_handlers upload = {.on_data = on_data,
                                                  .on_end = on_end,
                                                  .on_closed = on_closed},
                                        download = {.on_room = start_next_job, .on_closed = on_closed};
    struct file_task *task = &transfer->task;
    transfer->holds_session = transfer->session != NULL;
    if (transfer->holds_session)
        session_hold(transfer->session);
    transfer->stream =
        call_accept_stream(task->call, json_copy(task->job.reply), task->job.payload.data,
                           task->job.payload.size, transfer->is_upload ? &upload : &download, transfer);
    task->call = NULL;
    if (!transfer->is_upload)
        stream_offer(transfer->stream, transfer->file.size - transfer->file.offset);
}

static void on_job_done(uv_work_t *work, int status)
{
    struct transfer *transfer = CONTAINER_OF(work, struct transfer, task.work);
    struct file_job *job = &transfer->task.job;
    transfer->busy = false;
    buffer_free(&transfer->writing);
    if (transfer->transfers && transfer->is_upload)
        account_after(transfer, job);
    if (transfer->is_upload && job->last)
        watchers_note_change(transfer->session);
    if (transfer->stream && job->payload.size > 0)
        stream_write(transfer->stream, 0, job->payload.data, job->payload.size);
    if (!transfer->transfers || job->last || job->failure.code) {
        transfer_drop(transfer);
    } else {
        if (transfer->task.call)
            accept_stream(transfer);
        buffer_free(&job->payload);
        uv_timer_start(&transfer->stall_timer, on_stalled, stall_timeout_ms, 0);
        start_next_job(transfer);
    }
    if (transfer->session)
        session_end_work(transfer->session);
}

static void open_transfer(struct call *call, bool is_upload)
{
    if (call->session && released_gateway_take(call))
        return;
    struct transfers *transfers = transfers_of(call);
    struct transfer *transfer = memory_new(sizeof *transfer);
    struct file_job *job = &transfer->task.job;
    transfer->session = call->session;
    transfer->workspace = call->workspace ? workspace_hold(call->workspace) : NULL;
    transfer->is_upload = is_upload;
    transfer->file.fd = transfer->file.staged.fd = -1;
    uv_timer_init(loop, &transfer->stall_timer);
    if (file_task_init(&transfer->task, call, is_upload ? job_write : job_read) == 0 &&
        transfers->count == TRANSFERS_MAX)
        failure_set(&job->failure, FAILURE_RATE_LIMITED, "The %s has %d transfers under way.",
                    call->session ? "session" : "workspace", TRANSFERS_MAX);
    if (job->failure.code) {
        transfer_drop(transfer);
        return;
    }
    transfer->transfers = transfers;
    LIST_INSERT_HEAD(&transfers->list, transfer, link);
    transfers->count++;
    transfer->has_all = is_upload && json_get_flag(call->request, "last", false);
    job->file = &transfer->file;
    job->announced_bytes = json_get_integer(call->request, "size", 0);
    job->executable = json_get_flag(call->request, "executable", false);
    const char *if_sha256 = json_get_text(call->request, "if_sha256");
    snprintf(job->if_sha256, sizeof job->if_sha256, "%s", if_sha256 ? if_sha256 : "");
    start_job(transfer, call->payload, is_upload ? call->payload_size : STREAM_WINDOW_BYTES);
}

static void handle_read(struct call *call)
{
    open_transfer(call, false);
}

static void handle_write(struct call *call)
{
    open_transfer(call, true);
}

static char *ask_to_write(const struct call *call)
{
    if (released_gateway_is_later_chunk(call))
        return NULL;
    return text_format("Write the %sfile %s",
                       json_get_flag(call->request, "executable", false) ? "executable " : "",
                       json_get_text(call->request, "path"));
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

static int start(uv_loop_t *worker_loop, const struct settings *settings, struct failure *failure)
{
    loop = worker_loop;
    file_limit_bytes = settings_integer(settings, "files.max_file_mb") * 1000000;
    stall_timeout_ms = (uint64_t)(settings_number(settings, "files.transfer_timeout_s") * 1000);
    char *notes = text_format("%s/worker/uploads", settings_text(settings, "state.dir"));
    int rv = staging_start(notes);
    if (rv != 0)
        rv = failure_set(failure, FAILURE_UNAVAILABLE, "cannot prepare %s: %s", notes, strerror(-rv));
    free(notes);
    return rv;
}

static void end_all(void *context)
{
    struct transfers *transfers = context;
    for (struct transfer *transfer = LIST_FIRST(&transfers->list), *next; transfer; transfer = next) {
        next = LIST_NEXT(transfer, link);
        transfer_drop(transfer);
    }
    free(transfers);
}

static void release(struct session *session)
{
    struct transfers *transfers = *session_data(session, &transfers_module);
    if (transfers)
        end_all(transfers);
}

static const struct request_handler handlers[] = {
    {"file_read", 0, handle_read},
    {"file_write", 0, handle_write, ask_to_write, show_content},
    {0},
};

const struct worker_module transfers_module = {.handlers = handlers, .start = start, .release = release};
