/* What reaches the worker from sandboxes: lines from pip and the model's client, and keepers' packets. */
#include <assert.h>
#include <limits.h>
#include <uv.h>

#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/text.h"

static struct buffer lines_read;

static json_t *note_line(const char *text, size_t size, struct failure *failure)
{
    buffer_append(&lines_read, text, size);
    buffer_append_text(&lines_read, "\n");
    return json_parse(text, size, failure);
}

/* No loop runs, and there is no pipe to reply on. */
#define uv_poll_stop(poll) (void)(poll)
#define uv_timer_start(timer, callback, ...) (void)(callback)
#define sandbox_pip_folder no_folder
#define json_parse note_line
#undef log_warning
#define log_warning(...)

/* NOLINTBEGIN(bugprone-suspicious-include): their parsers are static, and some of their names are the same.
 */
#include "worker/programs/run.c"
#define MB LAUNCHER_MB
#define READ_BYTES PIP_READ_BYTES
#include "worker/packages/pip_server.c"
#define on_ended on_keeper_ended
#define on_closed on_process_closed
#include "worker/launcher/process.c"
#undef on_closed
#undef READ_BYTES
#define READ_BYTES MODEL_READ_BYTES
#define MAX_UNSENT_BYTES MODEL_MAX_UNSENT_BYTES
#include "worker/model/client.c"
#undef MB
/* NOLINTEND(bugprone-suspicious-include) */

#include "tests/fuzz/choice.h"

const char *no_folder(const struct sandbox *sandbox)
{
    return "/dev/null";
}

static bool holds(const struct buffer *buffer, const char *start, const char *end)
{
    return buffer->size == (size_t)(end - start) &&
           (!buffer->data || memcmp(buffer->data, start, end - start) == 0);
}

static const char *after_last_line(const char *start, const char *end)
{
    const char *last = memrchr(start, '\n', end - start);
    return last ? last + 1 : start;
}

/* The first byte is the size of each read. A read takes its last whole line, and keeps only what follows. */
static void check_pip_lines(const char *text, size_t size)
{
    static int ends[2];
    assert(ends[1] || pipe(ends) == 0);
    struct pip_server server = {.poll.data = &server, .fd = ends[0], .request.max_size = MAX_REQUEST_BYTES};
    const char *start = text + 1, *end = text + MIN(size, MAX_REQUEST_BYTES / 2);
    for (const char *at = start, *next; at < end; at = next) {
        next = at + MIN(end - at, (unsigned char)text[0] + 1);
        assert(write(ends[1], at, next - at) == next - at);
        on_request_readable(&server.poll, 0, UV_READABLE);
        const char *rest = after_last_line(start, next);
        assert(holds(&lines_read, rest > at ? after_last_line(start, rest - 1) : rest, rest));
        assert(holds(&server.request, rest, next));
        buffer_free(&lines_read);
    }
    buffer_free(&server.request);
}

static void on_model_message(void *count, json_t *message)
{
    assert(json_get_text(message, "type"));
    ++*(size_t *)count;
}

static void on_model_failure(void *count, const struct failure *failure)
{
    ++*(size_t *)count;
}

/* However it is cut, each whole line is read once, and gives one message or one failure. */
static void check_model_lines(const char *text, size_t size)
{
    static const struct model_client_events events = {.on_message = on_model_message,
                                                      .on_failure = on_model_failure};
    size_t told = 0, lines = 0;
    struct model_client client = {.pipe.data = &client,
                                  .process = &(struct process){0},
                                  .events = &events,
                                  .context = &told,
                                  .unread.max_size = MAX_LINE_BYTES};
    const char *start = text + (size > 0), *end = text + size;
    for (const char *at = start, *next; at < end; at = next) {
        uv_buf_t space;
        next = at + MIN(end - at, (unsigned char)text[0] + 1);
        on_allocate((uv_handle_t *)&client.pipe, 0, &space);
        memcpy(space.base, at, next - at);
        on_read((uv_stream_t *)&client.pipe, next - at, &space);
    }
    for (const char *at = start; at < end; at++)
        lines += *at == '\n';
    const char *rest = after_last_line(start, end);
    assert(told == lines && holds(&lines_read, start, rest) && holds(&client.unread, rest, end));
    buffer_free(&client.unread);
    buffer_free(&lines_read);
}

static void on_process_exited(void *count, const struct process_exit *exit)
{
    ++*(int *)count;
}

/* An exit is told once, and only that of the process itself. Any other packet is kept as why it failed. */
static void check_keeper(const char *text, size_t size)
{
    int exits = 0;
    struct process process = {.sandbox = &(struct sandbox){0},
                              .stage = PROCESS_KEPT,
                              .pid = INT_MAX,
                              .inner_pid = 7,
                              .owned = true,
                              .exited = on_process_exited,
                              .context = &exits};
    process.pidfd = process.memory_fd = -1;
    process.far_reports = process.far_control = process.far_output = process.far_errors = -1;
    on_packet(&process, text, INT_MAX);
    on_packet(&process, text, INT_MAX);
    bool is_exit = text_starts_with(text, "exit ");
    assert(exits == (is_exit && strtoll(text + strlen("exit"), NULL, 10) == 7) &&
           !process.failure == is_exit);
    on_packet(&process, "exit 7 0", INT_MAX);
    assert(exits == 1 && !process.failure);
}

/* Only `ended` ends a run, and one that has passed no limit is within them. */
static void check_slot(const char *text, size_t size)
{
    static uv_loop_t loop;
    struct slot slot = {.runner = &(struct runner){.loop = &loop}};
    struct run run = {.slot = &slot,
                      .stage = RUN_STOPPING,
                      .measuring_disk = true,
                      .pipes = {{.fd = -1}, {.fd = -1}},
                      .file_names = json_pack("[s]", "name"),
                      .limits = {.processes = 8, .memory_bytes = MB, .disk_bytes = MB}};
    run_on_report(&run, text);
    assert((run.stage == RUN_OVER) == text_starts_with(text, "ended ") && run.cpu_ms >= 0);
    assert(run.passed != LIMIT_NONE || run.peak_memory_bytes <= MB);
    assert(!!run.failure == (text_starts_with(text, "refused ") || text_starts_with(text, "failed ")));
    free(run.failure);
    json_decref(run.file_names);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    static fuzz_check *const checks[] = {check_pip_lines, check_model_lines, check_keeper, check_slot};
    return check_chosen(checks, COUNT_OF(checks), data, size);
}
