/*
 * A command's output waits in a backlog until it is written to a reader's stream. When that is full the
 * program is held back, which slows it down to its fastest reader. Without a reader, the oldest output is
 * dropped instead.
 */
#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "worker/commands/internal.h"
#include "worker/streams/accept.h"

enum {
    BACKLOG_BYTES = 256 * 1024,
    READERS_MAX = 16,
    READER_PATIENCE_MS = 60000, /* Readers that take nothing for so long no longer hold the program up. */
};

void readers_await(struct command *command)
{
    command->reader_until_ms = command_now_ms(command) + READER_PATIENCE_MS;
}

static void fail_dropped(struct failure *failure)
{
    failure_set(failure, FAILURE_CONFLICT,
                "Some of the command's output was dropped, as it was not read in time.");
}

static void reader_close(struct reader *reader, const struct failure *failure)
{
    stream_close(reader->stream, failure);
    LIST_REMOVE(reader, link);
    assert(reader->command->reader_count > 0);
    reader->command->reader_count--;
    buffer_free(&reader->size);
    free(reader);
}

static void feed(struct reader *reader)
{
    struct command *command = reader->command;
    const struct backlog *backlog = &command->backlog;
    if (reader->offset < backlog->start) {
        struct failure failure;
        fail_dropped(&failure);
        reader_close(reader, &failure);
        return;
    }
    stream_offer(reader->stream, backlog->end - reader->offset);
    for (size_t room; (room = stream_room(reader->stream)) > 0;) {
        int which;
        const char *data;
        size_t size = backlog_peek(backlog, reader->offset, &which, &data);
        stream_write(reader->stream, which, data, MIN(size, room));
        reader->offset += (int64_t)MIN(size, room);
        readers_await(command);
    }
    command->sent_offset = MAX(command->sent_offset, reader->offset);
    if (command->ended && reader->offset == backlog->end && !reader->has_end) {
        reader->has_end = true;
        stream_end(reader->stream, command->exit);
    }
}

void readers_feed(struct command *command)
{
    for (struct reader *reader = LIST_FIRST(&command->readers), *next; reader; reader = next) {
        next = LIST_NEXT(reader, link);
        feed(reader);
    }
}

void readers_add_output(struct command *command, int which, const char *data, size_t size)
{
    if (command->reader_count > 0 && command->sent_offset == command->backlog.end)
        readers_await(command);
    backlog_append(&command->backlog, which, data, size);
    readers_feed(command);
}

bool readers_hold_back(struct command *command)
{
    int64_t oldest = command->backlog.end - BACKLOG_BYTES;
    bool has_reader = command_now_ms(command) < command->reader_until_ms;
    if (has_reader && command->sent_offset < oldest)
        return true;
    /* A window more is kept for a reader that is a little behind the fastest, or whose stream broke off. */
    backlog_trim(&command->backlog, has_reader ? oldest - STREAM_WINDOW_BYTES : oldest);
    return false;
}

void readers_close(struct command *command, const struct failure *failure)
{
    for (struct reader *reader = LIST_FIRST(&command->readers), *next; reader; reader = next) {
        next = LIST_NEXT(reader, link);
        reader_close(reader, failure);
    }
}

static void on_reader_room(void *context)
{
    struct command *command = ((struct reader *)context)->command;
    feed(context);
    command_pace(command);
}

/* After a failure the command goes on waiting for a while, since that reader may come back. */
static void on_reader_closed(void *context, const struct failure *failure)
{
    struct reader *reader = context;
    struct command *command = reader->command;
    command->end_read |= reader->has_end && !failure;
    reader->stream = NULL;
    reader_close(reader, NULL);
    if (!failure && command->reader_count == 0)
        command->reader_until_ms = 0;
    command_pace(command);
}

/* Takes `fields`. */
static void add_reader(struct command *command, struct call *call, int64_t offset, json_t *fields,
                       const struct stream_handlers *handlers)
{
    struct failure failure = {0};
    if (command->reader_count == READERS_MAX)
        failure_set(&failure, FAILURE_RATE_LIMITED, "The %s has %d readers already.",
                    command->is_terminal ? "terminal" : "command", READERS_MAX);
    else if (offset < command->backlog.start || offset > command->backlog.end)
        fail_dropped(&failure);
    if (failure.code) {
        json_decref(fields);
        call_refuse(call, &failure);
        return;
    }
    struct reader *reader = memory_new(sizeof *reader);
    *reader = (struct reader){.command = command, .offset = offset};
    LIST_INSERT_HEAD(&command->readers, reader, link);
    command->reader_count++;
    readers_await(command);
    json_object_set_new(fields, "next", json_integer(offset));
    json_object_set_new(fields, "terminal", json_boolean(command->is_terminal));
    reader->stream = call_accept_stream(call, fields, NULL, 0, handlers, reader);
    on_reader_room(reader);
}

void command_read(struct command *command, struct call *call)
{
    static const struct stream_handlers handlers = {.on_room = on_reader_room, .on_closed = on_reader_closed};
    add_reader(command, call, json_get_integer(call->request, "offset", command->backlog.end), json_object(),
               &handlers);
}

void command_attach(struct command *command, struct call *call, int64_t offset, json_t *fields)
{
    static const struct stream_handlers handlers = {
        .on_data = input_on_typed, .on_room = on_reader_room, .on_closed = on_reader_closed};
    const struct backlog *backlog = &command->backlog;
    if (offset < backlog->start || offset > backlog->end)
        offset = MAX(backlog->start, backlog->end - BACKLOG_BYTES);
    add_reader(command, call, offset, fields, &handlers);
}
