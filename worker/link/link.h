/*
 * The worker's end of one kernel. The link frames and validates the kernel's messages, reads its pipes in the
 * order written, finds the cause of a death and switches to the standby. It keeps no queue of cells and no
 * deadlines: one execution runs at a time, and the caller decides when.
 *
 * Queries follow the completion rule in deferred.h, and no other callback comes from inside a link_* call
 * either. Any link_* call, link_close included, may be made from a callback. What a callback is given is
 * borrowed.
 */
#ifndef KERNELGATE_LINK_H
#define KERNELGATE_LINK_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <uv.h>

#include "kernelgate/failure.h"
#include "kernelgate/requests.h"

enum {
    LINK_MAX_OUTPUT_BYTES = 32000000 /* Of one display or result. */
};

struct link;
struct link_point;
struct link_query;
struct sandbox;

enum link_stream {
    LINK_STDOUT,
    LINK_STDERR
};
enum link_status {
    LINK_OK,
    LINK_ERROR,
    LINK_INTERRUPTED
};

struct link_finish {
    enum link_status status;
    json_t *extra; /* Members to add to `done` (`user_expressions`), or NULL. */
    int64_t undo;  /* How many earlier cells it asked to have undone, with `%undo`. */
};

/* How a kernel has gone back to one of its points. */
struct link_return {
    json_t *undone;      /* The executions whose effects are gone, oldest first. */
    json_t *restored;    /* Those, undone earlier, whose effects are back. */
    char after[ID_SIZE]; /* The last execution that is part of its variables now, or "". */
    int64_t count;       /* That one's. */
    bool to_standby;
    bool rebuilding; /* It must first rebuild itself, and calls are queued until `rebuilt`. */
};

struct link_death {
    const char *cause; /* In words: the signal or exit code, and the Python line if it is known. */
    const char *trace; /* The Python stack at the time, or "". */
    bool rolled_back;  /* A point took over and the link can be used at once. If not, close the link. */
    struct link_return rollback;   /* All zeros otherwise. */
    const struct failure *failure; /* If it passed a limit or never started; otherwise NULL. */
};

/* `ready` may be NULL. A link that only makes queries needs just `died`. */
struct link_callbacks {
    /* The kernel has started. Calls made before this are queued. */
    void (*ready)(void *context);
    /* Valid UTF-8, which may hold NULs; at most 125 kB. */
    void (*stream)(void *context, enum link_stream stream, const char *text, size_t size);
    /*
     * An event of type display, result, clear, error or comm. `members` is validated JSON to splice into the
     * event: the members without the braces, such as `"data":{...},"metadata":{}`. It is never empty and
     * never names type, session, seq, time or execution.
     */
    void (*output)(void *context, const char *type, const char *members, size_t size);
    /*
     * Code waits for link_answer; threads can have several prompts open. `prompt` is checked: question, kind
     * (never approval), options?, free_text?, default?, timeout_s?, and for a tool its name and arguments.
     */
    void (*prompt)(void *context, int64_t token, json_t *prompt);
    /* Code stopped waiting, as after an interrupt. The token may be one that is no longer open. */
    void (*prompt_withdrawn)(void *context, int64_t token);
    /* Python handled the signal that followed link_interrupt, so it is not stuck in native code. */
    void (*interrupt_taken)(void *context);
    /* Comes after all of the cell's output. An interrupted cell has had its KeyboardInterrupt `error`. */
    void (*finished)(void *context, const struct link_finish *finish);
    /* Comes after the last output, in place of `finished`. Open prompts are void; queries have failed. */
    void (*died)(void *context, const struct link_death *death);
    /* A standby that was `rebuilding` is ready. `notice` is its word for the user. It may be NULL. */
    void (*rebuilt)(void *context, const char *notice);
    /* A new standby has the variables as they are after all that has finished. It may be NULL. */
    void (*standby_made)(void *context);
    /* link_rewind has done its work. */
    void (*rewound)(void *context, const struct link_return *way);
    /* Some points have gone before their time. `reason` is static, and follows "because". It may be NULL. */
    void (*points_lost)(void *context, const char *reason);
    /* A copy of the standby has begun to pickle that variable; or, with NULL, has done with them all. */
    void (*pickling)(void *context, const char *name);
};

/*
 * Starts the sandbox's kernel. `session` is borrowed, or NULL; a `create` request will do. Read from it:
 * tools, recovery (default true), history and rich_results (adds the MIME types that E2B's clients expect).
 * NULL on failure.
 */
struct link *link_open(uv_loop_t *loop, struct sandbox *sandbox, const json_t *session,
                       const struct link_callbacks *callbacks, void *context, struct failure *failure);
/* Kills the kernel and its points. It cancels the open queries, and nothing calls back afterwards. */
void link_close(struct link *link);
/* In `ready`, of a live copy's kernel: {name, reason} for what it lacks of its original's. Borrowed, or NULL.
 */
json_t *link_left_behind(const struct link *link);
/* In a query's callback: whether it failed because the kernel died, so that `died` follows. */
bool link_is_dying(const struct link *link);

/*
 * Runs a cell. `count` must not go down; a cell outside the history may repeat the last one. `request` is
 * borrowed; an `execute` request will do. Read: id, code, interactive, env, stdin, silent, store_history,
 * user_expressions, comm and client.
 */
void link_execute(struct link *link, int64_t count, const json_t *request);
/* `outcome` is as in the `answered` event. `value` is borrowed, or NULL; for a decline it may be the reason.
 * The kernel applies the prompt's `default` itself. */
void link_answer(struct link *link, int64_t token, const char *outcome, json_t *value);

/* Either `reply`, a JSON object from the untrusted kernel, or `failure` is NULL. */
typedef void link_query_callback(void *argument, json_t *reply, const struct failure *failure);
/*
 * Calls the kernel's handler of that name (see worker/kernel/registry.py) once no cell runs, with `fields`
 * (borrowed, or NULL) and a copy of `fd` (or -1). Built in: complete, inspect, variables, is_complete,
 * history, comm_info, kernel_info. Their replies are the fields of the protocol's `ok`.
 */
struct link_query *link_query(struct link *link, const char *name, const json_t *fields, int fd,
                              link_query_callback *callback, void *argument);
/* The kernel still runs the handler, and its reply is dropped. To stop the handler, use link_interrupt. */
void link_query_cancel(struct link_query *query);

/* Sends SIGINT to the kernel and to the processes that this cell started. Between cells, it fails a query. */
void link_interrupt(struct link *link);
/* Kills the live kernel but not the standby. `died` follows, with `cause` if that is not NULL. */
void link_kill(struct link *link, const char *cause);

/* Whether killing the kernel now would lose nothing but the running cell. */
bool link_has_current_standby(const struct link *link);

struct link_usage {
    int64_t cpu_ms;   /* With the children that the kernel waited for. */
    double memory_mb; /* The sandbox's peak. */
};

/* Of the running or latest cell. It can be asked in `finished` and in `died`. */
struct link_usage link_usage(struct link *link);

/*
 * Forks the standby, whether or not a cell runs, and gives a link to the copy; or NULL. The copy is sealed:
 * nothing that it does has any effect outside it. `fields` are borrowed, and reach worker/kernel/saver.py.
 *
 * After `ready` the copy answers one link_query, and exits. If it dies first, `died` comes and the query gets
 * no answer; link_interrupt kills it. A kernel has one copy at a time, which must be closed before it is.
 */
struct link *link_copy_standby(struct link *kernel, json_t *fields, const struct link_callbacks *callbacks,
                               void *context, struct failure *failure);
/* The same for any point. */
struct link *link_copy_point(struct link *kernel, const struct link_point *point, json_t *fields,
                             const struct link_callbacks *callbacks, void *context, struct failure *failure);
/* All its processor time, and its memory now. */
struct link_usage link_copy_usage(const struct link *copy);
/* Whether it is running, or waiting for a CPU. */
bool link_copy_is_runnable(const struct link *copy);

/* While paused, nothing is read and the kernel blocks once its pipes are full. A death is still reported. */
void link_pause_reading(struct link *link, bool paused);

#endif
