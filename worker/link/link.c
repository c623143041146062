/*
 * Besides its pipes, a kernel has two sockets. Frames cross the control socket. The notice socket takes what
 * must be written from a signal handler: a byte when Python takes an interrupt, and faulthandler's report.
 *
 * A kernel that breaks the protocol is killed, and from then on it is handled like any other death.
 */
#include "worker/link/link.h"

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
#include "worker/launcher/launcher.h"
#include "worker/link/cause.h"
#include "worker/link/control.h"
#include "worker/link/frame.h"
#include "worker/link/pipes.h"

enum {
    INTERRUPT_TAKEN = 1,
    INTERRUPT_PROBE = SIGURG, /* See worker/kernel/interrupts.py. */
    MAX_REPORT_BYTES = 32768,
    MAX_LAST_READS = 64,
    MAX_IDLE_ROLLBACKS = 2, /* A background task that crashes would do so again in each copy. */
    PROBE_AGAIN_MS = 250,
    EXIT_WAIT_MS = 2000,
};

struct query {
    STAILQ_ENTRY(query) entry;
    link_query_callback *callback;
    void *argument;
};

STAILQ_HEAD(queries, query);

struct link {
    uv_timer_t exit_timer, probe_timer;
    struct link_callbacks callbacks;
    void *context;
    struct process *process;
    struct pipes *pipes;
    struct control control;
    struct watch *notices;
    struct buffer report;
    struct queries queries;
    char *kill_cause;

    int64_t serial; /* Of the latest execution sent. */
    int64_t count, finished_count;
    int64_t cpu_before_ms;
    struct link_usage usage;

    struct {
        int socket; /* Its control socket to be; closing it ends the standby. -1 for none. */
        int64_t count;
        bool current;
    } standby;
    int idle_rollbacks;
    bool running, paused, closed;
};

static void drop_standby(struct link *link)
{
    if (link->standby.socket < 0)
        return;
    close(link->standby.socket);
    link->standby.socket = -1;
    process_set_standby(link->process, 0);
}

static void end_cell(struct link *link)
{
    link_usage(link);
    if (link->running)
        process_end_cell(link->process);
    link->running = false;
    uv_timer_stop(&link->probe_timer);
    watch_set(link->notices, 0);
}

/* Each handler returns false for a message that makes no sense now. */
static bool handle_ready(struct link *link, json_t *message)
{
    if (link->callbacks.ready)
        link->callbacks.ready(link->context);
    link->callbacks.ready = NULL;
    return true;
}

static bool handle_finished(struct link *link, json_t *message)
{
    if (!link->running)
        return false;
    pipes_end_cell(link->pipes);
    if (link->closed)
        return true;
    end_cell(link);
    link->finished_count = link->count;
    link->standby.current = false;
    const char *status = json_get_text(message, "status");
    json_t *expressions = json_object_get(message, "user_expressions");
    struct link_finish finish = {
        .status = text_equal(status, "ok") ? LINK_OK
                                           : (text_equal(status, "error") ? LINK_ERROR : LINK_INTERRUPTED),
        .extra = expressions ? json_pack("{sO}", "user_expressions", expressions) : NULL,
    };
    link->callbacks.finished(link->context, &finish);
    json_decref(finish.extra);
    return true;
}

static bool handle_prompt(struct link *link, json_t *message)
{
    if (link->callbacks.prompt)
        link->callbacks.prompt(link->context, json_get_integer(message, "token", 0),
                               json_object_get(message, "prompt"));
    return true;
}

static bool handle_withdraw(struct link *link, json_t *message)
{
    if (link->callbacks.prompt_withdrawn)
        link->callbacks.prompt_withdrawn(link->context, json_get_integer(message, "token", 0));
    return true;
}

static struct query take_query(struct queries *queries)
{
    struct query *first = STAILQ_FIRST(queries), copy = *first;
    STAILQ_REMOVE_HEAD(queries, entry);
    free(first);
    return copy;
}

static bool handle_reply(struct link *link, json_t *message)
{
    if (STAILQ_EMPTY(&link->queries))
        return false;
    if (json_get_flag(message, "changed", false))
        drop_standby(link); /* No count describes what a rollback to it would undo. */
    struct query query = take_query(&link->queries);
    json_t *reply = json_object_get(message, "reply");
    struct failure failure;
    if (!reply)
        failure_from_json(&failure, json_object_get(message, "error"));
    query.callback(query.argument, reply, reply ? NULL : &failure);
    return true;
}

static bool handle_standby(struct link *link, json_t *message)
{
    int socket = control_take_socket(&link->control);
    if (socket < 0) /* We may be out of descriptors. The older standby is still what it was. */
        return true;
    drop_standby(link);
    link->standby.socket = socket;
    link->standby.count = link->finished_count;
    link->standby.current = true;
    process_set_standby(link->process, (int)json_get_integer(message, "pid", 0));
    return true;
}

static const struct {
    const char *type;
    bool (*handle)(struct link *link, json_t *message);
} handlers[] = {
    {"finished", handle_finished}, {"standby", handle_standby},   {"ready", handle_ready},
    {"prompt", handle_prompt},     {"withdraw", handle_withdraw}, {"reply", handle_reply},
};

static int dispatch(struct link *link, const struct frame *frame, struct failure *failure)
{
    if (!frame->message) {
        if (link->callbacks.output)
            link->callbacks.output(link->context, frame->type, frame->members, frame->members_size);
        return 0;
    }
    for (size_t i = 0; i < COUNT_OF(handlers); i++)
        if (text_equal(frame->type, handlers[i].type) && handlers[i].handle(link, frame->message))
            return 0;
    return failure_set(failure, FAILURE_BAD_REQUEST, "an unexpected `%s`", frame->type);
}

static void handle_input(struct link *link)
{
    /* Ours until the end, since a callback may close the link. */
    struct buffer input = link->control.input;
    link->control.input = (struct buffer){0};
    struct failure failure;
    struct frame frame;
    int failed = 0;
    while (!link->closed && !failed && !(failed = frame_parse(input.data, input.size, &frame, &failure)) &&
           frame.size) {
        failed = dispatch(link, &frame, &failure);
        json_decref(frame.message);
        buffer_consume(&input, frame.size);
    }
    if (link->closed || failed || !input.size)
        buffer_free(&input);
    else
        link->control.input = input;
    if (failed && !link->closed) {
        char *cause = text_format("Python was stopped because it sent the worker %s", failure.message);
        link_kill(link, cause);
        free(cause);
        control_close(&link->control);
    }
}

static void on_exit_overdue(uv_timer_t *timer)
{
    link_kill(CONTAINER_OF(timer, struct link, exit_timer),
              "Python was stopped because it closed its connection to the worker");
}

/* The pipes come first. Python writes to them again only once we have read the message that follows. */
static enum control_result receive(struct link *link)
{
    pipes_drain(link->pipes);
    if (link->closed)
        return CONTROL_ENDED;
    enum control_result result = control_read(&link->control);
    if (result == CONTROL_READ)
        handle_input(link);
    return result;
}

static void on_control(void *context, int events)
{
    struct link *link = context;
    if (events & UV_WRITABLE)
        control_flush(&link->control);
    if (events & UV_READABLE && receive(link) == CONTROL_ENDED && !link->closed) {
        control_close(&link->control);
        uv_timer_start(&link->exit_timer, on_exit_overdue, EXIT_WAIT_MS, 0);
    }
}

static void connect_control(struct link *link, int socket)
{
    control_open(&link->control, watch_open(link->exit_timer.loop, socket, on_control, link));
    control_set_reading(&link->control, !link->paused);
}

/* Returns whether an interrupt was taken, and keeps the rest as the report. */
static bool read_notices(struct link *link)
{
    char bytes[MAX_REPORT_BYTES];
    bool taken = false;
    ssize_t got = link->notices ? recv(link->notices->fd, bytes, sizeof(bytes), MSG_DONTWAIT) : 0;
    for (ssize_t i = 0; i < got; i++) {
        if (bytes[i] == INTERRUPT_TAKEN)
            taken = true;
        else
            buffer_append(&link->report, &bytes[i], 1);
    }
    if (got == 0 || taken)
        watch_set(link->notices, 0);
    return taken;
}

static void on_notice(void *context, int events)
{
    struct link *link = context;
    if (read_notices(link)) {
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

static bool promote_standby(struct link *link)
{
    int socket = link->standby.socket;
    if (socket < 0 || ++link->idle_rollbacks > MAX_IDLE_ROLLBACKS || !process_promote_standby(link->process))
        return false;
    link->standby.socket = -1;
    link->count = link->finished_count = link->standby.count;
    connect_control(link, socket);
    control_send(&link->control, json_pack("{ss}", "type", "promote"), -1);
    return link->control.watch != NULL;
}

static void report_death(struct link *link, const struct link_death *death)
{
    struct queries orphans = STAILQ_HEAD_INITIALIZER(orphans);
    STAILQ_CONCAT(&orphans, &link->queries);
    struct failure failure;
    failure_set(&failure, FAILURE_UNAVAILABLE, "%s", death->cause);
    while (!STAILQ_EMPTY(&orphans)) {
        struct query query = take_query(&orphans);
        if (!link->closed)
            query.callback(query.argument, NULL, &failure);
    }
    if (!link->closed)
        link->callbacks.died(link->context, death);
}

static void on_process_exit(void *context, const struct process_exit *exit)
{
    struct link *link = context;
    for (int i = 0; i < MAX_LAST_READS && receive(link) == CONTROL_READ && !link->closed; i++)
        ;
    if (!link->closed)
        pipes_end_cell(link->pipes);
    if (link->closed)
        return;
    uv_timer_stop(&link->exit_timer);
    control_close(&link->control);
    read_notices(link);
    end_cell(link);

    char *trace = cause_trace(link->report.size ? link->report.data : "");
    char *cause = exit->failure ? text_copy(exit->failure->message)
                  : link->kill_cause && exit->signal == SIGKILL
                      ? text_copy(link->kill_cause)
                      : cause_describe(exit->signal, exit->code, trace);
    buffer_free(&link->report);
    free(link->kill_cause);
    link->kill_cause = NULL;
    struct link_death death = {.cause = cause, .trace = trace, .failure = exit->failure};
    death.rolled_back = promote_standby(link);
    death.saved_count = death.rolled_back ? link->finished_count : 0;
    report_death(link, &death);
    free(cause);
    free(trace);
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

struct link *link_open(uv_loop_t *loop, struct sandbox *sandbox, const json_t *session,
                       const struct link_callbacks *callbacks, void *context, struct failure *failure)
{
    int notices[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, notices) != 0) {
        failure_set(failure, FAILURE_NO_CAPACITY, "the worker cannot make a socket: %s", strerror(errno));
        return NULL;
    }
    struct link *link = memory_new(sizeof(*link));
    struct process_pipes ends;
    if (!(link->process = sandbox_start_kernel(sandbox, &ends, on_process_exit, link, failure))) {
        close(notices[0]);
        close(notices[1]);
        free(link);
        return NULL;
    }
    link->callbacks = *callbacks;
    link->context = context;
    link->report.max_size = MAX_REPORT_BYTES;
    link->standby.socket = -1;
    STAILQ_INIT(&link->queries);
    uv_timer_init(loop, &link->exit_timer);
    uv_timer_init(loop, &link->probe_timer);
    link->pipes = pipes_open(loop, ends.output, ends.errors, on_stream, link);
    link->notices = watch_open(loop, notices[0], on_notice, link);
    connect_control(link, ends.control);
    control_send(&link->control, message_with("start", session, NAMES("tools", "recovery", "rich_results")),
                 notices[1]);
    return link;
}

static void on_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct link, exit_timer));
}

static void on_probe_timer_closed(uv_handle_t *handle)
{
    uv_close((uv_handle_t *)&CONTAINER_OF(handle, struct link, probe_timer)->exit_timer, on_closed);
}

void link_close(struct link *link)
{
    link->closed = true;
    process_close(link->process);
    if (link->standby.socket >= 0)
        close(link->standby.socket);
    pipes_close(link->pipes);
    control_close(&link->control);
    watch_close(link->notices);
    while (!STAILQ_EMPTY(&link->queries))
        take_query(&link->queries);
    buffer_free(&link->report);
    free(link->kill_cause);
    uv_timer_stop(&link->exit_timer);
    uv_close((uv_handle_t *)&link->probe_timer, on_probe_timer_closed);
}

void link_execute(struct link *link, int64_t count, const json_t *request)
{
    json_t *message = message_with("execute", request,
                                   NAMES("code", "interactive", "env", "stdin", "silent", "store_history",
                                         "user_expressions", "comm", "client"));
    json_object_set_new(message, "count", json_integer(count));
    json_object_set_new(message, "serial", json_integer(++link->serial));
    link->running = true;
    link->count = count;
    link->idle_rollbacks = 0;
    process_begin_cell(link->process);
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
                 json_pack("{sssIsssO*}", "type", "answer", "token", (json_int_t)token, "outcome", outcome,
                           "value", value),
                 -1);
}

void link_query(struct link *link, const char *name, const json_t *fields, int fd,
                link_query_callback *callback, void *argument)
{
    struct query *query = memory_new(sizeof(*query));
    *query = (struct query){.callback = callback, .argument = argument};
    STAILQ_INSERT_TAIL(&link->queries, query, entry);
    link->idle_rollbacks = 0;
    int copy = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
    control_send(&link->control,
                 json_pack("{sssssbsO*}", "type", "query", "name", name, "fd", copy >= 0, "fields", fields),
                 copy);
}

/* Python sleeps through a signal that lands just before a blocking call, until another signal ends that call.
 */
static void on_probe_due(uv_timer_t *timer)
{
    process_signal(CONTAINER_OF(timer, struct link, probe_timer)->process, INTERRUPT_PROBE);
}

void link_interrupt(struct link *link)
{
    if (!link->running) {
        if (!STAILQ_EMPTY(&link->queries))
            process_signal(link->process, SIGINT);
        return;
    }
    read_notices(link); /* What is there was for an earlier interrupt. */
    watch_set(link->notices, UV_READABLE);
    control_send(&link->control, json_pack("{sssI}", "type", "interrupt", "serial", (json_int_t)link->serial),
                 -1);
    process_signal(link->process, INTERRUPT_PROBE);
    process_signal_cell(link->process, SIGINT);
    uv_timer_start(&link->probe_timer, on_probe_due, PROBE_AGAIN_MS, PROBE_AGAIN_MS);
}

void link_kill(struct link *link, const char *cause)
{
    if (!link->kill_cause)
        link->kill_cause = text_copy(cause);
    process_signal_cell(link->process, SIGKILL);
}

bool link_has_current_standby(const struct link *link)
{
    return link->standby.socket >= 0 && link->standby.current && process_has_standby(link->process);
}

void link_pause_reading(struct link *link, bool paused)
{
    link->paused = paused;
    pipes_pause(link->pipes, paused);
    control_set_reading(&link->control, !paused);
}
