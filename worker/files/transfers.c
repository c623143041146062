/* A transfer has one job in the pool at most. The first is run for its request, and the others for its
 * stream. */
#include "worker/files/transfers.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/files/task.h"
#include "worker/launcher/launcher.h"
#include "worker/streams/accept.h"
#include "worker/streams/released_gateway.h"

enum {
    TRANSFERS_MAX = 128,
    MEASUREMENT_LIFE_MS = 1000,
    SHOWN_BYTES = 100000, /* Of a write that needs approval. */
};

struct transfer {
    LIST_ENTRY(transfer) link;
    struct session *session;
    struct transfers *transfers; /* NULL once it has been dropped. */
    struct stream *stream;       /* NULL before the reply, and once it is closed. */
    struct file_task task;
    struct open_file file;
    bool is_upload;
    bool busy; /* The pool owns the task, `file` and `writing`. */
    struct buffer arrived, writing;
    bool has_all; /* The upload's last byte has arrived. */
    int64_t reserved_bytes;
    uv_timer_t stall_timer;
    uv_fs_t closing;
};

/* One for each session that has moved a file. */
struct transfers {
    LIST_HEAD(, transfer) list;
    int count;
    int64_t used_bytes, reserved_bytes;
    uint64_t measured_at_ms; /* 0 for never. */
};

static uv_loop_t *loop;
static int64_t file_limit_bytes;
static uint64_t stall_timeout_ms;

static struct transfers *transfers_of(struct session *session)
{
    void **slot = session_data(session, &transfers_module);
    if (!*slot)
        *slot = memory_new(sizeof(struct transfers));
    return *slot;
}

/* Measuring walks the whole folder, so a run of uploads shares one measurement and adds its own bytes. */
struct disk_budget transfers_budget(struct session *session)
{
    const struct transfers *transfers = transfers_of(session);
    json_t *limits = json_object_get(session_options(session), "limits");
    bool fresh = transfers->measured_at_ms && uv_now(loop) - transfers->measured_at_ms < MEASUREMENT_LIFE_MS;
    return (struct disk_budget){
        .limit_bytes = (int64_t)(json_get_number(limits, "disk_mb", 0) * 1e6),
        .file_limit_bytes = file_limit_bytes,
        .used_bytes = fresh ? transfers->used_bytes : -1,
        .reserved_bytes = transfers->reserved_bytes,
    };
}

static void account_before(struct transfer *upload, struct file_job *job)
{
    job->budget = transfers_budget(upload->session);
    job->budget.reserved_bytes -= upload->reserved_bytes;
    if (job->path.root == PATH_IN_HOME) {
        upload->reserved_bytes += (int64_t)job->size;
        upload->transfers->reserved_bytes += (int64_t)job->size;
    }
}

static void account_after(struct transfer *upload, const struct file_job *job)
{
    struct transfers *transfers = upload->transfers;
    if (job->budget.measured) {
        transfers->used_bytes = job->budget.used_bytes;
        transfers->measured_at_ms = uv_now(loop);
    }
    if (job->last && !job->failure.code)
        transfers->used_bytes += upload->reserved_bytes;
}

static void on_file_closed(uv_fs_t *request)
{
    uv_fs_req_cleanup(request);
    free(CONTAINER_OF(request, struct transfer, closing));
}

/* Closing an abandoned upload frees its blocks, which can take a while. */
static void on_timer_closed(uv_handle_t *handle)
{
    struct transfer *transfer = CONTAINER_OF(handle, struct transfer, stall_timer);
    file_task_clear(&transfer->task);
    buffer_free(&transfer->arrived);
    if (transfer->file.fd >= 0)
        uv_fs_close(handle->loop, &transfer->closing, transfer->file.fd, on_file_closed);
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
        transfers->reserved_bytes -= transfer->reserved_bytes;
        assert(transfers->count >= 0 && transfers->reserved_bytes >= 0);
        transfer->transfers = NULL;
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
    if (transfer->is_upload &&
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
    session_end_work(transfer->session);
}

static void open_transfer(struct call *call, bool is_upload)
{
    if (released_gateway_take(call))
        return;
    struct transfers *transfers = transfers_of(call->session);
    struct transfer *transfer = memory_new(sizeof *transfer);
    struct file_job *job = &transfer->task.job;
    transfer->session = call->session;
    transfer->is_upload = is_upload;
    transfer->file.fd = -1;
    uv_timer_init(loop, &transfer->stall_timer);
    if (file_task_init(&transfer->task, call, is_upload ? job_write : job_read) == 0 &&
        transfers->count == TRANSFERS_MAX)
        failure_set(&job->failure, FAILURE_RATE_LIMITED, "The session has %d transfers under way.",
                    TRANSFERS_MAX);
    if (job->failure.code) {
        transfer_drop(transfer);
        return;
    }
    transfer->transfers = transfers;
    LIST_INSERT_HEAD(&transfers->list, transfer, link);
    transfers->count++;
    session_hold(call->session);
    transfer->has_all = is_upload && json_get_flag(call->request, "last", false);
    job->file = &transfer->file;
    job->announced_bytes = json_get_integer(call->request, "size", 0);
    job->only_new = json_get_flag(call->request, "only_new", false);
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

static int start(uv_loop_t *worker_loop, const struct settings *settings, struct failure *failure)
{
    loop = worker_loop;
    file_limit_bytes = settings_integer(settings, "files.max_file_mb") * 1000000;
    stall_timeout_ms = (uint64_t)(settings_number(settings, "files.transfer_timeout_s") * 1000);
    return 0;
}

static void release(struct session *session)
{
    struct transfers *transfers = *session_data(session, &transfers_module);
    if (!transfers)
        return;
    for (struct transfer *transfer = LIST_FIRST(&transfers->list), *next; transfer; transfer = next) {
        next = LIST_NEXT(transfer, link);
        transfer_drop(transfer);
    }
    free(transfers);
}

static const struct request_handler handlers[] = {
    {"file_read", 0, handle_read},
    {"file_write", 0, handle_write, ask_to_write, show_content},
    {0},
};

const struct worker_module transfers_module = {.handlers = handlers, .start = start, .release = release};
