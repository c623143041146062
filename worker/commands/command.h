/* One program in a sandbox, on pipes or on a terminal, and the streams and calls that wait on it. */
#ifndef WORKER_COMMANDS_COMMAND_H
#define WORKER_COMMANDS_COMMAND_H

#include "worker/module.h"

struct command;

/*
 * `spec` is {argv, env?, cwd?, stdin?} as in `command_start`; with `terminal: true` it also has `cols` and
 * `rows`. NULL on failure. A command keeps its session from being idle: on a terminal, only while it is read.
 */
struct command *command_start(uv_loop_t *loop, struct session *session, json_t *spec,
                              struct failure *failure);
/* Kills it if it still runs, and ends the streams and calls that wait. */
void command_close(struct command *command);

bool command_is_running(const struct command *command);
/* Whether it has ended, and its end was read or has long been there to read. */
bool command_is_spent(const struct command *command);
/* Borrowed. */
json_t *command_spec(const struct command *command);

/* Takes a command's output as it comes, so that the command waits for no reader. */
struct command_observer {
    void (*on_output)(void *context, int stream, const char *data, size_t size);
    /* The last call, after all output. `exit` is {code or signal, reason?, session_ended?}, and borrowed. */
    void (*on_end)(void *context, json_t *exit);
};

void command_observe(struct command *command, const struct command_observer *observer, void *context);
/* While its observer is full, the program waits. */
void command_set_observer_full(struct command *command, bool is_full);

/* Kills it and all that it started. Its exit gives `reason`, which may be NULL. */
void command_kill(struct command *command, const struct failure *reason);
/* Signals it and all that it started. */
void command_signal_tree(struct command *command, int signal);
/* Writes a copy to its standard input, and closes that. */
void command_give_input(struct command *command, const char *data, size_t size);
/* Adds to a terminal's output, as if its program had written it. */
void command_say(struct command *command, const char *text);
void command_resize(struct command *command, int cols, int rows);

/* Each of these ends the call, now or later. */
void command_read(struct command *command, struct call *call);
void command_input(struct command *command, struct call *call);
void command_signal(struct command *command, struct call *call);
/* For `terminal_attach`. Takes `fields`, which go in the reply. */
void command_attach(struct command *command, struct call *call, int64_t offset, json_t *fields);

#endif
