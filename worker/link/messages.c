/* What a kernel sends on its control socket. */
#include <stdlib.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/offload.h"
#include "kernelgate/text.h"
#include "worker/link/frame.h"
#include "worker/link/internal.h"

enum {
    EXIT_WAIT_MS = 2000
};

/* Each handler returns false for a message that makes no sense now. */
static bool handle_ready(struct link *link, json_t *message)
{
    link->left_behind = json_object_get(message, "left_behind");
    if (link->callbacks.ready)
        link->callbacks.ready(link->context);
    link->callbacks.ready = NULL;
    link->left_behind = NULL;
    return true;
}

static bool handle_rebuilt(struct link *link, json_t *message)
{
    const char *notice = json_get_text(message, "notice");
    if (!link->rebuilding || !notice)
        return false;
    link->rebuilding = false;
    points_stop_awaiting_twin(link);
    if (link->closed)
        return true;
    timeline_advance(&link->timeline, &(struct timeline_step){0}); /* It may lack some variables. */
    copy_end_saver(link);
    if (link->callbacks.rebuilt)
        link->callbacks.rebuilt(link->context, notice);
    return true;
}

static bool handle_finished(struct link *link, json_t *message)
{
    if (!link->running)
        return false;
    pipes_end_cell(link->pipes);
    if (!link->closed)
        points_stop_awaiting_twin(link);
    if (link->closed)
        return true;
    link_end_cell(link);
    link->step.is_cell &= !json_object_get(message, "undo"); /* Even if it fails, it is nothing to undo. */
    points_end_cell(link);
    const char *status = json_get_text(message, "status");
    json_t *expressions = json_object_get(message, "user_expressions");
    struct link_finish finish = {
        .status = text_equal(status, "ok") ? LINK_OK
                                           : (text_equal(status, "error") ? LINK_ERROR : LINK_INTERRUPTED),
        .extra = expressions ? json_pack("{sO}", "user_expressions", expressions) : NULL,
        .undo = json_get_integer(message, "undo", 0),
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

bool messages_handle_reply(struct link *link, json_t *message)
{
    if (STAILQ_EMPTY(&link->queries))
        return false;
    copy_end_saver(link);
    points_stop_awaiting_twin(link);
    if (link->closed)
        return true;
    /* The query changed variables. A rollback would undo that, and `undone` can list only executions. */
    if (json_get_flag(message, "changed", false) && !link->original)
        points_note_change(link);
    json_t *reply = json_object_get(message, "reply");
    struct failure failure;
    if (!reply)
        failure_from_json(&failure, json_object_get(message, "error"));
    link_end_first_query(&link->queries, reply, reply ? NULL : &failure);
    return true;
}

static const struct {
    const char *type;
    bool (*handle)(struct link *link, json_t *message);
    bool of_copy;
} handlers[] = {
    {"finished", handle_finished},
    {"standby", points_handle_standby},
    {"ready", handle_ready},
    {"rebuilt", handle_rebuilt},
    {"saver", copy_handle_saver},
    {"prompt", handle_prompt},
    {"withdraw", handle_withdraw},
    {"reply", messages_handle_reply},
    {"copy", copy_handle_name, true},
    {"pickling", copy_handle_pickling, true},
    {"reply", copy_handle_reply, true},
};

static int dispatch(struct link *link, const struct frame *frame, struct failure *failure)
{
    if (!frame->message) {
        if (link->callbacks.output)
            link->callbacks.output(link->context, frame->type, frame->members, frame->members_size);
        return 0;
    }
    for (size_t i = 0; i < COUNT_OF(handlers); i++)
        if (text_equal(frame->type, handlers[i].type) && handlers[i].of_copy == (link->original != NULL) &&
            handlers[i].handle(link, frame->message))
            return 0;
    return failure_set(failure, FAILURE_BAD_REQUEST, "an unexpected `%s`", frame->type);
}

/* The input is taken out of the link: a callback may close the link, which would free it under us. */
struct parsing {
    struct offload offload;
    struct link *link; /* NULL if it has closed meanwhile. */
    struct buffer input;
    struct frame frame; /* The first in `input`. */
    int failed;
    struct failure failure;
};

static void parse_first(struct offload *offload)
{
    struct parsing *parsing = CONTAINER_OF(offload, struct parsing, offload);
    parsing->failed =
        frame_parse(parsing->input.data, parsing->input.size, &parsing->frame, &parsing->failure);
}

/* Returns whether another frame may follow. */
static bool handle_first(struct parsing *parsing)
{
    if (parsing->failed || !parsing->frame.size)
        return false;
    parsing->failed = dispatch(parsing->link, &parsing->frame, &parsing->failure);
    json_decref(parsing->frame.message);
    buffer_consume(&parsing->input, parsing->frame.size);
    return !parsing->failed && !parsing->link->closed;
}

static void end_parsing(struct parsing *parsing)
{
    struct link *link = parsing->link;
    if (link->closed || parsing->failed || !parsing->input.size)
        buffer_free(&parsing->input);
    else
        link->control.input = parsing->input;
    if (parsing->failed && !link->closed) {
        char *cause =
            text_format("Python was stopped because it sent the worker %s", parsing->failure.message);
        link_kill(link, cause);
        free(cause);
        control_close(&link->control);
    }
    free(parsing);
}

/* Handles frames until the input runs out, or until a large one has gone to the pool. */
static void handle_frames(struct parsing *parsing)
{
    struct link *link = parsing->link;
    do {
        size_t size = frame_whole_size(parsing->input.data, parsing->input.size);
        if (size >= OFFLOAD_BYTES) {
            link->parsing = parsing;
            messages_update_reading(link);
            offload_run(link->exit_timer.loop, &parsing->offload, size);
            return;
        }
        parse_first(&parsing->offload);
    } while (handle_first(parsing));
    end_parsing(parsing);
}

static void on_large_parsed(struct offload *offload)
{
    struct parsing *parsing = CONTAINER_OF(offload, struct parsing, offload);
    struct link *link = parsing->link;
    if (!link) {
        json_decref(parsing->frame.message);
        buffer_free(&parsing->input);
        free(parsing);
        return;
    }
    link->parsing = NULL;
    messages_update_reading(link);
    if (handle_first(parsing))
        handle_frames(parsing);
    else
        end_parsing(parsing);
    if (link->last_words)
        death_continue(link);
}

static void handle_input(struct link *link)
{
    struct parsing *parsing = memory_new(sizeof *parsing);
    *parsing = (struct parsing){{parse_first, on_large_parsed}, link, link->control.input};
    link->control.input = (struct buffer){0};
    handle_frames(parsing);
}

void messages_abandon(struct link *link)
{
    if (link->parsing)
        link->parsing->link = NULL;
}

void messages_update_reading(struct link *link)
{
    bool waits = link->paused || link->parsing;
    if (link->pipes)
        pipes_pause(link->pipes, waits);
    control_set_reading(&link->control, !waits);
}

static void on_exit_overdue(uv_timer_t *timer)
{
    link_kill(CONTAINER_OF(timer, struct link, exit_timer),
              "Python was stopped because it closed its connection to the worker");
}

/*
 * Reads the pipes before the socket, so that output and messages keep the order in which they were written.
 * After it sends a message, Python does not write to the pipes again until we have read that message.
 */
enum control_result messages_receive(struct link *link)
{
    if (link->parsing)
        return CONTROL_EMPTY;
    if (link->pipes)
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
    if (events & UV_READABLE && messages_receive(link) == CONTROL_ENDED && !link->closed) {
        control_close(&link->control);
        if (link->original)
            copy_end(link);
        else
            uv_timer_start(&link->exit_timer, on_exit_overdue, EXIT_WAIT_MS, 0);
    }
}

void messages_connect(struct link *link, int socket)
{
    control_open(&link->control, polled_fd_open(link->exit_timer.loop, socket, on_control, link));
    control_set_reading(&link->control, !link->paused);
}
