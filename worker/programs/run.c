/*
 * One run: it takes a slot, is sent to the template once that is warm, and is watched until the keeper
 * reports that all its processes are gone. Then its folders are cleared, and its owner is told. Passing a
 * limit, failing and being cancelled all kill it, and then end the same way.
 */
#include "worker/programs/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/sandbox/spawn.h"
#include "worker/volume/tree.h"

enum {
    READ_BYTES = 65536,
    READS_PER_TURN = 16,
    START_PATIENCE_MS = 120000,
    STOP_PATIENCE_MS = 30000,
};

static void free_run(struct run *run)
{
    for (size_t i = 0; i < COUNT_OF(run->fds); i++)
        descriptor_close(&run->fds[i]);
    for (size_t i = 0; i < COUNT_OF(run->pipes); i++) {
        descriptor_close(&run->pipes[i].fd);
        buffer_free(&run->pipes[i].bytes);
    }
    json_decref(run->file_names);
    json_decref(run->fetch);
    affinity_free(&run->affinity);
    free(run->failure);
    free(run);
}

static void on_poll_closed(uv_handle_t *poll)
{
    struct run *run = poll->data;
    if (--run->open_polls == 0)
        free_run(run);
}

static void deliver(struct run *run)
{
    struct runner *runner = run->slot->runner;
    slot_release(run->slot);
    for (size_t i = 0; i < COUNT_OF(run->pipes); i++)
        uv_close((uv_handle_t *)&run->pipes[i].poll, on_poll_closed);
    if (!run->done) {
        if (runner->launcher)
            runner->core_freed(runner->context);
        return;
    }
    struct failure failure;
    json_t *result = result_make(run, &failure);
    run->done(run->context, result, result ? NULL : &failure);
    json_decref(result);
}

static void clear_folders(struct pool_job *job)
{
    struct run *run = CONTAINER_OF(job, struct run, job);
    const struct program_template *template = &run->slot->template;
    int64_t bytes = tree_measure(template->folder);
    run->cleared_bytes = bytes < 0 ? INT64_MAX : bytes;
    run->crowded_disk = shortage_of_disk(template->folder, run->cleared_bytes);
    tree_remove(template->home);
    tree_remove(template->tmp);
}

static void on_folders_cleared(struct pool_job *job)
{
    struct run *run = CONTAINER_OF(job, struct run, job);
    run->measuring_disk = false;
    run_pass_limit(run, watch_note(run, (struct holdings){.disk_bytes = run->cleared_bytes}));
    if (run->crowded_disk)
        shortage_end(run, "disk space");
    deliver(run);
}

void run_finish_if_over(struct run *run)
{
    if (run->stage != RUN_OVER || run->request || run->measuring_memory || run->measuring_disk)
        return;
    if (!run->slot->template.folder) {
        deliver(run);
        return;
    }
    run->measuring_disk = true;
    thread_pool_submit(run->slot->runner->disk_threads, &run->job, clear_folders, on_folders_cleared);
}

static void on_patience_ended(uv_timer_t *timer)
{
    slot_kill(timer->data);
}

static void stop(struct run *run)
{
    struct slot *slot = run->slot;
    if (run->stage != RUN_RUNNING)
        return;
    run->stage = RUN_STOPPING;
    bool asked = reports_send(slot->template.helper.reports, 'k', run->fds, 0);
    uv_timer_start(&slot->timer, on_patience_ended, asked || slot->retiring ? STOP_PATIENCE_MS : 0, 0);
}

void run_pass_limit(struct run *run, enum limit limit)
{
    if (limit == LIMIT_NONE || run->passed != LIMIT_NONE)
        return;
    run->passed = limit;
    stop(run);
}

void run_give_up(struct run *run, const struct failure *failure)
{
    if (!run->failure)
        run->failure = (struct failure *)memory_copy(failure, sizeof *failure);
    stop(run);
}

void runner_cancel(struct run *run)
{
    if (!run)
        return;
    run->done = NULL;
    stop(run);
}

/* False once there is no more to read for now. */
static bool read_output(struct run *run, struct output_pipe *pipe)
{
    char chunk[READ_BYTES];
    ssize_t size = read(pipe->fd, chunk, sizeof chunk);
    if (size <= 0) {
        if (size == 0)
            uv_poll_stop(&pipe->poll);
        return false;
    }
    int64_t room = run->limits.output_bytes - (int64_t)(run->pipes[0].bytes.size + run->pipes[1].bytes.size);
    buffer_append(&pipe->bytes, chunk, (size_t)MIN(size, room));
    if (size <= room)
        return size == sizeof chunk;
    uv_poll_stop(&pipe->poll);
    run_pass_limit(run, LIMIT_OUTPUT);
    return false;
}

static void on_output(uv_poll_t *poll, int status, int events)
{
    for (int i = 0; i < READS_PER_TURN; i++)
        if (!read_output(poll->data, CONTAINER_OF(poll, struct output_pipe, poll)))
            return;
}

static void end(struct run *run)
{
    run->stage = RUN_OVER;
    run->ended_ms = uv_now(run->slot->runner->loop);
    uv_timer_stop(&run->slot->timer);
    for (size_t i = 0; i < COUNT_OF(run->pipes); i++) {
        while (read_output(run, &run->pipes[i]))
            continue;
        uv_poll_stop(&run->pipes[i].poll);
    }
    run_finish_if_over(run);
}

/* Bounded, so that a change of unit cannot overflow. */
static void read_numbers(const char *text, int64_t *numbers, size_t count)
{
    char *at = strchr(text, ' ');
    for (size_t i = 0; i < count; i++) {
        int64_t number = strtoll(at, &at, 10);
        numbers[i] = MAX(MIN(number, INT64_MAX / 1024), INT32_MIN);
    }
}

static void on_ended(struct run *run, const char *text)
{
    enum {
        STATUS,
        CPU_US,
        PEAK_KIB,
        LEFT,
        DISK,
        SHARED,
        COUNT
    };
    int64_t said[COUNT];
    read_numbers(text, said, COUNT);
    run->stage = RUN_OVER;
    run->status = (int)said[STATUS];
    run->cpu_ms = MAX((said[CPU_US] + 500) / 1000, run->clock.cpu_ms);
    /* No look can have seen a process above its peak, so the verdict does not hang on when it was looked at.
     */
    int64_t peak_bytes = said[PEAK_KIB] * 1024;
    run_pass_limit(
        run, watch_note(run, (struct holdings){MAX(peak_bytes, said[SHARED]), said[DISK], said[LEFT] + 1}));
    shortage_check_end(run);
    end(run);
}

static void on_file_refused(struct run *run, const char *text)
{
    enum {
        ERROR,
        INDEX,
        COUNT
    };
    int64_t said[COUNT];
    read_numbers(text, said, COUNT);
    int error = (int)said[ERROR];
    bool is_bad_path = error == EEXIST || error == ENOTDIR || error == EISDIR || error == ENAMETOOLONG;
    bool is_too_large = error == EFBIG || (error == ENOSPC && !run->slot->template.folder);
    struct failure failure;
    failure_set(&failure,
                is_bad_path    ? FAILURE_BAD_REQUEST
                : is_too_large ? FAILURE_TOO_LARGE
                               : FAILURE_UNAVAILABLE,
                "the file \"%.200s\" could not be written: %s",
                json_string_value(json_array_get(run->file_names, (size_t)said[INDEX])), strerror(error));
    run_give_up(run, &failure);
}

void run_on_report(struct run *run, const char *text)
{
    struct failure failure;
    if (run->stage == RUN_OVER)
        return;
    if (text_starts_with(text, "ended ")) {
        on_ended(run, text);
    } else if (text_starts_with(text, "refused ")) {
        on_file_refused(run, text);
    } else if (text_starts_with(text, "failed ")) {
        failure_set(&failure, FAILURE_UNAVAILABLE, "the program's sandbox %s", text);
        failure_hint(&failure, "Try again. `kernelgate doctor` on the worker's host tests the sandbox.");
        run_give_up(run, &failure);
    }
}

void run_on_template_lost(struct run *run, const char *reason)
{
    if (run->stage == RUN_OVER)
        return;
    struct failure failure;
    if (run->stage == RUN_AWAITS_TEMPLATE)
        failure_set(&failure, FAILURE_UNAVAILABLE, "Python could not start a program: %s", reason);
    else
        failure_set(&failure, FAILURE_UNAVAILABLE, "the program's sandbox was lost");
    run->stage = RUN_OVER;
    run_give_up(run, &failure);
    end(run);
}

void run_on_template_warm(struct run *run)
{
    struct slot *slot = run->slot;
    if (run->request)
        return;
    if (!run->done || run->failure) {
        end(run);
        return;
    }
    shortage_note_start(run);
    int count = run->fds[RUN_FETCHED] >= 0 ? RUN_DESCRIPTORS : RUN_FETCHED;
    if (!reports_send(slot->template.helper.reports, '.', run->fds, count)) {
        slot_kill(slot);
        return;
    }
    for (int i = 0; i < RUN_FETCHED; i++)
        descriptor_close(&run->fds[i]);
    run->stage = RUN_RUNNING;
    watch_start(run);
}

static void pack(struct pool_job *job)
{
    struct run *run = CONTAINER_OF(job, struct run, job);
    task_pack(run, run->request, run->index, &run->packing_failure);
}

static void on_packed(struct pool_job *job)
{
    struct run *run = CONTAINER_OF(job, struct run, job);
    json_decref(run->request);
    run->request = NULL;
    if (run->packing_failure.code != 0)
        run_give_up(run, &run->packing_failure);
    if (run->stage == RUN_OVER)
        run_finish_if_over(run);
    else if (run->slot->pid != 0)
        run_on_template_warm(run);
}

static int open_pipes(struct run *run, struct failure *failure)
{
    for (size_t i = 0; i < COUNT_OF(run->pipes); i++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) != 0)
            return failure_set(failure, FAILURE_UNAVAILABLE, "the worker could not open a pipe: %s",
                               strerror(errno));
        run->pipes[i].fd = ends[0];
        run->fds[RUN_OUTPUT + i] = ends[1];
    }
    return 0;
}

static struct limits read_limits(const struct settings *settings, const json_t *request)
{
    double timeout_s = json_get_number(request, "timeout_s", 0);
    double memory_mb =
        json_get_number(request, "memory_mb", (double)settings_integer(settings, "limits.memory_mb"));
    return (struct limits){.timeout_ms = timeout_s > 0 ? MAX((int64_t)(timeout_s * 1000), 1) : 0,
                           .memory_bytes = (int64_t)(memory_mb * MB),
                           .disk_bytes = settings_integer(settings, "limits.disk_mb") * MB,
                           .output_bytes = (int64_t)(settings_number(settings, "limits.output_mb") * MB),
                           .processes = settings_integer(settings, "limits.processes")};
}

struct run *runner_run(struct runner *runner, const json_t *request, size_t index, run_callback *done,
                       void *context, struct failure *failure)
{
    const char *environment = json_get_text(request, "environment");
    struct slot *slot = slot_find(runner, environment ? environment : DEFAULT_ENVIRONMENT,
                                  task_wants_numpy(request), failure);
    if (!slot)
        return NULL;
    struct run *run = memory_new(sizeof *run);
    *run = (struct run){.slot = slot,
                        .done = done,
                        .context = context,
                        .limits = read_limits(runner->settings, request),
                        .fds = {-1, -1, -1, -1, -1},
                        .pipes = {{.fd = -1}, {.fd = -1}}};
    slot_take(slot, run);
    bool is_large = task_is_large(request, index);
    if ((!is_large && task_pack(run, request, index, failure) != 0) || open_pipes(run, failure) != 0) {
        slot_release(slot);
        free_run(run);
        return NULL;
    }
    for (size_t i = 0; i < COUNT_OF(run->pipes); i++, run->open_polls++) {
        uv_poll_init(runner->loop, &run->pipes[i].poll, run->pipes[i].fd);
        run->pipes[i].poll.data = run;
        uv_poll_start(&run->pipes[i].poll, UV_READABLE, on_output);
    }
    uv_timer_start(&slot->timer, on_patience_ended, START_PATIENCE_MS, 0);
    if (is_large) {
        run->request = json_copy((json_t *)request);
        run->index = index;
        thread_pool_submit(runner->disk_threads, &run->job, pack, on_packed);
    } else if (slot->pid != 0) {
        run_on_template_warm(run);
    }
    return run;
}
