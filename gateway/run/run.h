/*
 * Submits one execution or job, and follows it: collected into one result, event by event, or both.
 *
 * A run ends in exactly one `on_end`, unless it is cancelled first, and is freed after either. No function
 * here calls a handler before it returns. Any of them may be called from a handler other than `on_end`.
 */
#ifndef GATEWAY_RUN_RUN_H
#define GATEWAY_RUN_RUN_H

#include "gateway/auth/caller.h"
#include "gateway/gateway.h"
#include "gateway/hub/hub.h"
#include "kernelgate/events.h"

struct run;

/* One event of the execution, or a `gap` (whose seq is 0). All of it is borrowed. */
struct run_event {
    enum event_type type;
    int64_t seq;
    const char *data; /* The event as one line of JSON. */
    size_t size;
    struct hub_prepared prepared; /* By the handlers' `prepare`. */
};

struct run_handlers {
    /* Optional. The execution is queued: from here on, its code may run. `ok` is the borrowed reply. */
    void (*on_accepted)(void *arg, json_t *ok);
    /* Optional. Every event from `queued` on, in order, also when going back to an earlier execution. */
    void (*on_event)(void *arg, const struct run_event *event);
    /*
     * One of the two is set; both are borrowed. The result always has `session`, `execution` and `status`:
     *   - finished: the other fields of `done`;
     *   - "waiting": `prompt`, the whole open `ask_user` event (see `stop_at_prompt`);
     *   - "queued" or "running": `wait_ms` passed, or it was run_peek;
     *   - a dry run: "ok" or "error", `dry_run: true`, and the members of the reply, such as `problems`.
     * With `collect` it also has all output so far: `stdout`, `stderr`, `result` (a MIME bundle or null),
     * `displays` (MIME bundles, with updates applied), `exception` ({ename, evalue, traceback} or null),
     * `truncated_bytes`, and `incomplete: true` if some events were no longer kept. With `collect_outputs` it
     * has `outputs`: the `stream`, `display`, `result` and `error` events in order, with neighbouring text of
     * one stream joined and updates applied.
     */
    void (*on_end)(void *arg, json_t *result, const struct failure *failure);
    /* Optional, and not for a run that collects. A `done` may come unprepared. */
    hub_prepare *prepare;
};

struct run_options {
    /*
     * It is an `exec`, and its events are a job's. The result then has `job` in place of `execution`, the
     * fields of `job_done`, any `notice`, and `seq`: how far the log was read. It has no displays or values.
     */
    bool job;
    int64_t after; /* For a job: leave out the events up to this seq. */
    bool at_once;  /* End with what has happened so far. */
    bool collect;
    bool collect_outputs;
    bool apply_clears;   /* `outputs` keeps only what clear_output would have left on a notebook's page. */
    bool stop_at_prompt; /* End at a prompt that is open now; one that has been answered is passed over. */
    uint64_t wait_ms;    /* End after this long, leaving the execution to go on. 0 waits for ever. */
    /*
     * Borrowed fields of `create`, or NULL. The session is made first, and named at random if the request
     * names none. With `throw_away` it is closed when the run ends or is cancelled, unless it ended as
     * "waiting".
     */
    json_t *create;
    bool throw_away;
};

/*
 * `request` is borrowed, and holds the fields of `execute`; `type` and a missing `id` are filled in. Sending
 * an id again goes back to that execution. `handlers` must be static.
 */
struct run *run_start(struct gateway *gateway, const struct caller *caller, json_t *request,
                      const struct run_options *options, const struct run_handlers *handlers, void *arg);
/* Follows an earlier execution without its code. `not_found` if the session's log does not hold it. */
struct run *run_join(struct gateway *gateway, const struct caller *caller, const char *session,
                     const char *execution, const struct run_options *options,
                     const struct run_handlers *handlers, void *arg);
/* The same, but it ends with what has happened so far. */
struct run *run_peek(struct gateway *gateway, const struct caller *caller, const char *session,
                     const char *execution, const struct run_options *options,
                     const struct run_handlers *handlers, void *arg);

const char *run_execution(const struct run *run);

/* For a slow reader: the events wait in the session's log. */
void run_pause(struct run *run);
void run_resume(struct run *run);

/* Stops following; no handler is called again. The execution goes on, unless `interrupt` is set. */
void run_cancel(struct run *run, bool interrupt);

/* Applies gateway.execute_timeout_s, unless the request or its session has a time limit. */
void run_default_timeout(const struct gateway *gateway, json_t *request);

#endif
