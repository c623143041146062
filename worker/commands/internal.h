/* What command.c, readers.c and input.c share. */
#ifndef WORKER_COMMANDS_INTERNAL_H
#define WORKER_COMMANDS_INTERNAL_H

#include <sys/queue.h>

#include "worker/commands/command.h"
#include "worker/streams/backlog.h"

/* The first two are also the tags of a reader's stream. */
enum {
    OUTPUT,
    ERRORS,
    INPUT,
    PIPE_COUNT
};

struct reader {
    LIST_ENTRY(reader) link;
    struct command *command;
    struct stream *stream;
    int64_t offset; /* Of the next byte to write. */
    bool has_end;
    bool is_typing_paused;
    struct buffer size; /* The start of a terminal's new size, whose rest has not come. */
};

struct command {
    struct session *session;
    json_t *spec;
    struct process *process; /* NULL once it has exited. */
    json_t *exit;
    uv_pipe_t pipes[PIPE_COUNT];
    bool open[PIPE_COUNT];
    uv_timer_t patience_timer, linger_timer;
    int handles;
    int writes;
    bool is_terminal, holds_session;
    bool input_ending, paused, ended, end_read;
    const struct command_observer *observer; /* NULL without one, and after the end. */
    void *observer_context;
    bool observer_is_full;
    struct backlog backlog;
    int64_t sent_offset; /* The furthest that any reader has come. */
    uint64_t reader_until_ms;
    LIST_HEAD(, reader) readers;
    int reader_count;
};

/* command.c */
uint64_t command_now_ms(const struct command *command);
void command_close_pipe(struct command *command, int which);
/* Stops or resumes reading its output, and holds or lets go of its session, as things now stand. */
void command_pace(struct command *command);

/* readers.c */
void readers_await(struct command *command);
void readers_add_output(struct command *command, int which, const char *data, size_t size);
void readers_feed(struct command *command);
/* Whether the program must wait for them. If not, this drops the output that is too old to keep. */
bool readers_hold_back(struct command *command);
void readers_close(struct command *command, const struct failure *failure);

/* input.c */
void input_on_typed(void *reader, int tag, const char *data, size_t size);

#endif
