/*
 * All that doors see of the cluster: requests to sessions, their event logs, and listings.
 *
 * Each call calls back exactly once unless it is cancelled, and never before it has returned. Its handle is
 * dead once the callback begins. A callback may be NULL. Callers and other arguments are copied. Another
 * user's session is `not_found`.
 */
#ifndef KERNELGATE_HUB_H
#define KERNELGATE_HUB_H

#include <stddef.h>
#include <stdint.h>

#include "kernelgate/buffer.h"
#include "kernelgate/bus.h"
#include "kernelgate/events.h"

struct caller;
struct hub;
struct hub_call;
struct hub_follower;
struct stream;
struct stream_handlers;

/* NULL if Redis cannot be used; the failure is bus_check's. */
struct hub *hub_open(uv_loop_t *loop, const struct settings *settings, struct failure *failure);
/* Fails what still waits and ends every follower, then frees the hub as the loop runs on. */
void hub_close(struct hub *hub);
/* For records.h and journal.h. */
struct bus *hub_bus(struct hub *hub);

/* Records in the audit that the caller has done `action`. Takes `details`, an object. */
void hub_audit(struct hub *hub, const struct caller *caller, const char *action, json_t *details);

/* The callback will not be called. What was asked may still happen. NULL is allowed. */
void hub_cancel(struct hub_call *call);

/*
 * Checks a request (request_check, then access_check) and has it carried out. It borrows `request`, and makes
 * up an `id`, and a `session` for `create`, if there is none. The result holds the fields of `ok`, without
 * `type` and `id`. A session's requests arrive in the order in which they were made, except `answer` and
 * those with a payload. `create` is placed within the user's quota (quota.def) and does not attach; for
 * `attach` use hub_follow.
 */
struct hub_call *hub_request(struct hub *hub, const struct caller *caller, json_t *request,
                             bus_callback *callback, void *context);

/* `payload` is borrowed, and empty if the reply has none. */
typedef void hub_payload_callback(void *context, json_t *result, const char *payload, size_t size,
                                  const struct failure *failure);
/* The same with up to BUS_MAX_PAYLOAD_BYTES each way, which Redis never stores. Every `answer` travels like
 * this. */
struct hub_call *hub_request_payload(struct hub *hub, const struct caller *caller, json_t *request,
                                     const void *payload, size_t size, hub_payload_callback *callback,
                                     void *context);

/*
 * Makes a request that opens a stream (kernelgate/stream.h), which is checked, routed and approved like any
 * other. The `first` bytes, at most STREAM_WINDOW_BYTES, are copied and go with it, so that an approval can
 * show them. The stream can be used at once, but has no room until after on_opened. A refusal comes as
 * on_closed.
 */
struct stream *hub_open_stream(struct hub *hub, const struct caller *caller, json_t *request,
                               const void *first, size_t size, const struct stream_handlers *handlers,
                               void *context);

/* What a follower's `prepare` made of an event. `on_event` may change both, and then the hub frees them. */
struct hub_prepared {
    json_t *value;
    struct buffer text;
};

/* Borrowed for the callback. A gap is an EVENT_GAP, whose `seq` is the last one missing. */
struct hub_event {
    int64_t seq;
    enum event_type type;
    const char *execution; /* Or NULL. */
    const char *json;      /* As clients get it. Not NUL-terminated. */
    size_t size;
    struct preparation *preparation; /* For hub_prepared. */
};

/* Does the work that grows with an event's size. For a large event it runs on another thread. */
typedef void hub_prepare(const struct hub_event *event, struct hub_prepared *prepared);
/* The usual one: `value` is the whole event. */
hub_prepare hub_parse_event;

/* During `on_event`. A small event is prepared only now, so one that is ignored costs nothing. */
struct hub_prepared *hub_prepared(const struct hub_event *event);

/* Any of these may pause, resume or unfollow. Only on_event is required. */
struct hub_follow_handlers {
    void (*on_event)(void *context, const struct hub_event *event);
    /* Once, after the replay: {session, incarnation, state, seq, worker, prompts}. Live events follow. */
    void (*on_caught_up)(void *context, json_t *attached);
    /* The follower is gone. `failure` is NULL after the session's last event, `status` closed. Once caught
     * up, a follower outlasts any outage of Redis that leaves it the same log. */
    void (*on_end)(void *context, const struct failure *failure);
    hub_prepare *prepare;
};

enum {
    HUB_FROM_NOW = -1
};

/*
 * Delivers the events after the seq `after`, in order and once each. `incarnation` may be NULL. The caller
 * needs the scope `watch` or `execute`; a door that serves `attach` checks for `watch` itself. With
 * HUB_FROM_NOW, it misses no event of a request that is made after this call.
 */
struct hub_follower *hub_follow(struct hub *hub, const struct caller *caller, const char *session,
                                int64_t after, const char *incarnation,
                                const struct hub_follow_handlers *handlers, void *context);
/* For a slow reader: nothing is delivered or held while paused, and afterwards it is served from the log. */
void hub_follower_pause(struct hub_follower *follower);
void hub_follower_resume(struct hub_follower *follower);
/* No handler is called from here on. NULL is allowed. */
void hub_unfollow(struct hub_follower *follower);

/*
 * Listings need any scope, and show a token that is tied to a session only that one. A session reads as
 * {session, incarnation, state, seq, worker (null if it has none), created_at, active_at, expires_at?,
 * running (how many executions are open), waiting (how many prompts), options (of its `create`, without
 * `env`), labels} and the worker's details, such as `limits` and `sandbox`.
 */
struct hub_call *hub_get_session(struct hub *hub, const struct caller *caller, const char *session,
                                 bus_callback *callback, void *context);
/* {sessions: [...], next?} by name, after the name `after` (NULL: from the first); `limit` is at most 1,000.
 */
struct hub_call *hub_list_sessions(struct hub *hub, const struct caller *caller, const char *after, int limit,
                                   bus_callback *callback, void *context);
/* {prompts: [the open `ask_user` events], more?} across the caller's sessions, oldest first. */
struct hub_call *hub_list_prompts(struct hub *hub, const struct caller *caller, bus_callback *callback,
                                  void *context);
/* {incarnation, seq (of its `queued` or `ask_user`), end? (its `done` or `answered`)} for one of the
 * session's last 10,000 ids, in any state of the session; else `not_found`. */
struct hub_call *hub_find_execution(struct hub *hub, const struct caller *caller, const char *session,
                                    const char *id, bus_callback *callback, void *context);

/* These five check no caller: the door must ask for `admin`. */

/* {users: [{user, live_sessions, kept_sessions}], total}: the `limit` users with the most live sessions. */
struct hub_call *hub_list_users(struct hub *hub, int limit, bus_callback *callback, void *context);
/* {workers: [{name, state ("ready", "draining" or "silent"), sessions, max_sessions, free_memory_mb,
 * started_at, heartbeat_at, and its info}]}. */
struct hub_call *hub_list_workers(struct hub *hub, bus_callback *callback, void *context);
/* {environments: [{environment, python?, image, workers (that take sessions in it)}]}, the default first. */
struct hub_call *hub_list_environments(struct hub *hub, const struct caller *caller, bus_callback *callback,
                                       void *context);
/* {WORKER: its latest metrics_snapshot, ...}; add "" and pass it to metrics_render. */
struct hub_call *hub_worker_metrics(struct hub *hub, bus_callback *callback, void *context);
/* {worker, sessions}, or `not_found`. */
struct hub_call *hub_drain_worker(struct hub *hub, const char *name, bus_callback *callback, void *context);
/* {worker, workspaces}, or `not_found` unless that worker holds some and is away. */
struct hub_call *hub_forget_workspaces(struct hub *hub, const char *name, bus_callback *callback,
                                       void *context);

/* For /readyz: 0 when Redis takes writes and a worker takes sessions, or else `unavailable` with the reason.
 */
int hub_check_ready(const struct hub *hub, struct failure *failure);

#endif
