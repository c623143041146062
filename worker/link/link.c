/* Opens and closes a link, and passes on what the worker asks of the kernel. */
#include "worker/link/link.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/link/internal.h"

enum {
    INTERRUPT_TAKEN = 1,
    INTERRUPT_PROBE = SIGURG, /* See worker/kernel/interrupts.py. */
    MAX_REPORT_BYTES = 32768,
    PROBE_AGAIN_MS = 250,
};

void link_end_cell(struct link *link)
{
    link_usage(link);
    if (link->running)
        process_end_cell(link->process);
    link->running = false;
    uv_timer_stop(&link->probe_timer);
    polled_fd_await(link->notices, 0);
}

void link_end_first_query(struct link_queries *queries, json_t *reply, const struct failure *failure)
{
    assert(!STAILQ_EMPTY(queries));
    struct link_query *first = STAILQ_FIRST(queries), query = *first;
    STAILQ_REMOVE_HEAD(queries, entry);
    free(first);
    if (query.callback)
        query.callback(query.argument, reply, failure);
}

bool link_read_notices(struct link *link)
{
    char bytes[MAX_REPORT_BYTES];
    bool taken = false;
    ssize_t got = link->notices ? recv(link->notices->fd, bytes, sizeof(bytes), MSG_DONTWAIT) : 0;
    for (ssize_t i = 0; i < got; i++) {
        if (bytes[i] == INTERRUPT_TAKEN)
            taken = true;
        else
            buffer_append(&link->crash_report, &bytes[i], 1);
    }
    if (got == 0 || taken)
        polled_fd_await(link->notices, 0);
    return taken;
}

static void on_notice(void *context, int events)
{
    struct link *link = context;
    if (link_read_notices(link)) {
        uv_timer_stop(&link->probe_timer);
        link->callbacks.interrupt_taken(link->context);
    }
}

static void on_stream(void *context, enum link_stream stream, const char *text, size_t size)
{
    struct link *link = context;
    if (link->callbacks.stream)
        link->callbacks.stream(link->context, stream, text, size);
}

static json_t *message_with(const char *type, const json_t *source, const char *const *names)
{
    json_t *message = json_pack("{ss}", "type", type);
    for (; *names; names++) {
        json_t *value = json_object_get(source, *names);
        if (value)
            json_object_set(message, *names, value);
    }
    return message;
}

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

struct link *link_new(uv_loop_t *loop, const struct link_callbacks *callbacks, void *context)
{
    struct link *link = memory_new(sizeof(*link));
    link->callbacks = *callbacks;
    link->context = context;
    link->crash_report.max_size = MAX_REPORT_BYTES;
    STAILQ_INIT(&link->queries);
    uv_timer_init(loop, &link->exit_timer);
    uv_timer_init(loop, &link->probe_timer);
    return link;
}

static void on_probe_timer_closed(uv_handle_t *handle);

struct link *link_open(uv_loop_t *loop, struct sandbox *sandbox, const json_t *session,
                       const struct link_callbacks *callbacks, void *context, struct failure *failure)
{
    int notices[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, notices) != 0) {
        failure_set(failure, FAILURE_NO_CAPACITY, "the worker cannot make a socket: %s", strerror(errno));
        return NULL;
    }
    struct link *link = link_new(loop, callbacks, context);
    struct process_pipes ends;
    if (!(link->process = sandbox_start_kernel(sandbox, &ends, death_on_exit, link, failure))) {
        close(notices[0]);
        close(notices[1]);
        uv_close((uv_handle_t *)&link->probe_timer, on_probe_timer_closed);
        return NULL;
    }
    link->recovers = json_get_flag(session, "recovery", true);
    timeline_init(&link->timeline, json_get_integer(session, "history", 0));
    process_watch_points(link->process, points_on_trouble);
    link->pipes = pipes_open(loop, ends.output, ends.errors, on_stream, link);
    link->notices = polled_fd_open(loop, notices[0], on_notice, link);
    messages_connect(link, ends.control);
    control_send(&link->control,
                 message_with("start", session, NAMES("tools", "recovery", "history", "rich_results")),
                 notices[1]);
    return link;
}

static void on_closed(uv_handle_t *handle)
{
    struct link *link = CONTAINER_OF(handle, struct link, exit_timer);
    for (struct link_query *query = STAILQ_FIRST(&link->queries), *next; query; query = next) {
        next = STAILQ_NEXT(query, entry);
        free(query);
    }
    free(link);
}

static void on_probe_timer_closed(uv_handle_t *handle)
{
    uv_close((uv_handle_t *)&CONTAINER_OF(handle, struct link, probe_timer)->exit_timer, on_closed);
}

void link_close(struct link *link)
{
    assert(!link->closed && !link->has_copy);
    link->closed = true;
    if (link->original) {
        copy_close(link);
    } else {
        process_close(link->process);
        pipes_close(link->pipes);
        timeline_free(&link->timeline);
    }
    messages_abandon(link);
    free(link->last_words);
    link->last_words = NULL;
    control_close(&link->control);
    polled_fd_close(link->notices);
    buffer_free(&link->crash_report);
    free(link->kill_cause);
    uv_timer_stop(&link->exit_timer);
    uv_close((uv_handle_t *)&link->probe_timer, on_probe_timer_closed);
}

json_t *link_left_behind(const struct link *link)
{
    return link->left_behind;
}

void link_execute(struct link *link, int64_t count, const json_t *request)
{
    assert(!link->closed && !link->running);
    json_t *message = message_with("execute", request,
                                   NAMES("code", "interactive", "env", "stdin", "silent", "store_history",
                                         "user_expressions", "comm", "client"));
    json_object_set_new(message, "count", json_integer(count));
    json_object_set_new(message, "serial", json_integer(++link->serial));
    link->running = true;
    link->idle_rollbacks = 0;
    process_begin_cell(link->process);
    points_begin_cell(link, count, request);
    control_send(&link->control, message, -1);
    link->cpu_before_ms = process_cpu_ms(link->process);
}

struct link_usage link_usage(struct link *link)
{
    if (link->running) {
        struct process_usage now = process_usage(link->process);
        link->usage.cpu_ms = now.cpu_ms > link->cpu_before_ms ? now.cpu_ms - link->cpu_before_ms : 0;
        link->usage.memory_mb = (double)now.memory_bytes / 1e6;
    }
    return link->usage;
}

void link_answer(struct link *link, int64_t token, const char *outcome, json_t *value)
{
    control_send(&link->control,
                 json_pack("{ss sI ss sO*}", "type", "answer", "token", (json_int_t)token, "outcome", outcome,
                           "value", value),
                 -1);
}

struct link_query *link_query(struct link *link, const char *name, const json_t *fields, int fd,
                              link_query_callback *callback, void *argument)
{
    assert(!link->closed && callback);
    struct link_query *query = memory_new(sizeof(*query));
    *query = (struct link_query){.callback = callback, .argument = argument};
    STAILQ_INSERT_TAIL(&link->queries, query, entry);
    link->idle_rollbacks = 0;
    int copy = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
    control_send(
        &link->control,
        json_pack("{ss ss sb sO*}", "type", "query", "name", name, "fd", copy >= 0, "fields", fields), copy);
    return query;
}

void link_query_cancel(struct link_query *query)
{
    if (!query)
        return;
    assert(query->callback);
    query->callback = NULL;
}

/*
 * If a signal lands just before Python enters a blocking call, Python does not run its handler until that
 * call ends. So the probe is sent again until the kernel says that it has taken the interrupt.
 */
static void on_probe_due(uv_timer_t *timer)
{
    process_signal(CONTAINER_OF(timer, struct link, probe_timer)->process, INTERRUPT_PROBE);
}

void link_interrupt(struct link *link)
{
    if (link->original) {
        copy_end(link);
        return;
    }
    if (!link->running) {
        if (!STAILQ_EMPTY(&link->queries))
            process_signal(link->process, SIGINT);
        return;
    }
    link_read_notices(link); /* Discard an earlier interrupt's notice, or it would count for this one. */
    polled_fd_await(link->notices, UV_READABLE);
    control_send(&link->control,
                 json_pack("{ss sI}", "type", "interrupt", "serial", (json_int_t)link->serial), -1);
    process_signal(link->process, INTERRUPT_PROBE);
    process_signal_cell(link->process, SIGINT);
    uv_timer_start(&link->probe_timer, on_probe_due, PROBE_AGAIN_MS, PROBE_AGAIN_MS);
}

void link_kill(struct link *link, const char *cause)
{
    if (link->original) {
        copy_end(link);
        return;
    }
    link->was_killed = true;
    if (!link->kill_cause)
        link->kill_cause = text_copy(cause);
    process_signal_cell(link->process, SIGKILL);
}

bool link_has_current_standby(const struct link *link)
{
    const struct link_point *standby = link->timeline.standby;
    return standby == link->timeline.present && process_has_point(link->process, standby->pid);
}

void link_pause_reading(struct link *link, bool paused)
{
    link->paused = paused;
    messages_update_reading(link);
}
