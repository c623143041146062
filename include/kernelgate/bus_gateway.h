/*
 * The gateway's side of the bus, for the hub: handing requests to workers, reading sessions' logs, and
 * listings. Calls follow bus.h. Arguments are borrowed until the function returns, and what a callback gets
 * is borrowed until it does.
 */
#ifndef KERNELGATE_BUS_GATEWAY_H
#define KERNELGATE_BUS_GATEWAY_H

#include <stddef.h>
#include <stdint.h>

#include "kernelgate/bus.h"
#include "kernelgate/events.h"
#include "kernelgate/requests.h"

/* What a worker says about a request. Each kind but the first ends the attempt. */
struct bus_reply {
    enum {
        BUS_REPLY_WAIT,    /* It is still at work on it. */
        BUS_REPLY_AGAIN,   /* It did nothing, and the session is leaving it: route the request anew. */
        BUS_REPLY_UNKNOWN, /* It lost the session, so the request may or may not have taken effect. */
        BUS_REPLY_OK,
        BUS_REPLY_REFUSED,
        BUS_REPLY_TURN, /* The worker `run` has taken the ticket of that number. */
    } kind;
    const char *number; /* As in the request's `struct bus_route`. */
    json_t *fields;     /* Those of `ok`, or of the failure. */
    const char *payload;
    size_t payload_size;
};

struct bus_gateway_handlers {
    void (*on_reply)(void *context, const struct bus_reply *reply);
    void (*on_down)(void *context);  /* Redis was there, and is away now. */
    void (*on_freed)(void *context); /* After bus_close, once every callback has been called. */
};

/* NULL if bus_open fails. `id` is unique in the cluster, and names this gateway in its requests. */
struct bus *bus_gateway_open(uv_loop_t *loop, const struct settings *settings, const char *id,
                             const struct bus_gateway_handlers *handlers, void *context,
                             struct failure *failure);

/* The session that a call is about. */
struct bus_target {
    const char *user;
    const char *session;
    const char *incarnation; /* Any other counts as missing. NULL or "" allows any. */
};

/* Requests */

/* What Redis is to do with a request whose session has no worker. */
enum bus_unowned_action {
    BUS_WAKE,            /* Give the session to a worker, and the request with it. */
    BUS_WAKE_FOR_PROMPT, /* That if it has an open prompt, or else BUS_DESCRIBE. */
    BUS_DESCRIBE,        /* Leave it as it is, and give its description. */
    BUS_END_PROCESSES,   /* The same, but if it is frozen its processes are to end. */
    BUS_CLOSE,
};

struct bus_delivery {
    bool is_direct;  /* Publish it to the worker rather than add it to the inbox. */
    bool is_urgent;  /* Do so even if Redis is out of memory. */
    bool takes_room; /* Refuse it if the user has used up quota.redis_mb. */
    enum bus_unowned_action if_paused, if_lost;
};

struct bus_route {
    struct bus_target target;
    const char *gateway, *number; /* Where the reply goes, and how it names the request. */
    const char *type;
    const json_t *request;
    const void *payload;
    size_t payload_size;
    struct bus_delivery delivery;
    uint64_t timeout_ms;   /* No worker takes it after this long. */
    int64_t max_inbox;     /* `rate_limited` if so many requests wait for the worker. */
    bool awaits_workers;   /* Workers may still bring back sessions that Redis lacks, so ask again. */
    const json_t *options; /* If set, a missing session is made with these, within the user's quota. */
};

struct bus_routed {
    enum {
        BUS_ROUTED_SENT,    /* A reply will follow, unless the worker dies. It may even have come already. */
        BUS_ROUTED_AGAIN,   /* It was not sent, because the session is between workers. */
        BUS_ROUTED_UNOWNED, /* After BUS_DESCRIBE. */
        BUS_ROUTED_CLOSED,  /* After BUS_CLOSE. */
        BUS_ROUTED_MISSING,
        BUS_ROUTED_ANSWERED, /* By Redis itself. */
    } outcome;
    const char *run; /* If sent: the worker's. */
    json_t *session; /* If unowned: as in bus_list_sessions. */
    json_t *reply;   /* If answered. */
};

/* Exactly one of `routed` and `failure` is set. */
typedef void bus_route_callback(void *context, const struct bus_routed *routed,
                                const struct failure *failure);
struct bus_call *bus_route(struct bus *bus, const struct bus_route *route, bus_route_callback *callback,
                           void *context);

/* The same for a worker that has an embedding model, with no session. It always travels directly. */
struct bus_call *bus_route_to_embeddings(struct bus *bus, const struct bus_route *route,
                                         bus_route_callback *callback, void *context);

/* The same for the workspace that `target.session` names. It always travels directly. */
struct bus_call *bus_route_to_workspace(struct bus *bus, const struct bus_route *route,
                                        enum request_on_workspace action, bus_route_callback *callback,
                                        void *context);

/* Programs */

/* Stands for a call in its environment's queue. A worker that takes it is announced by BUS_REPLY_TURN. */
struct bus_ticket {
    const char *environment, *user;
    const char *gateway, *number;
    size_t cases;
    int64_t arrival; /* Its place among the user's. */
};

/* An `arrival` for now, which is later than `last`. */
int64_t bus_next_arrival(const struct bus *bus, int64_t last);
/* {added}, or {} if it was there already. If no worker would take it: {lacks: "worker", "upgrade" or
 * "environment"}. */
struct bus_call *bus_add_ticket(struct bus *bus, const struct bus_ticket *ticket, bus_callback *callback,
                                void *context);
void bus_drop_ticket(struct bus *bus, const struct bus_ticket *ticket);
/*
 * Answers a turn, directly. The worker replies with its end of the stream or BUS_REPLY_AGAIN, and later says
 * BUS_REPLY_WAIT when the program starts. A NULL `request` says that the ticket's call has gone.
 */
void bus_send_program(struct bus *bus, const char *run, const char *gateway, const char *number,
                      const json_t *request);

/* Logs */

struct bus_log_entry {
    int64_t seq;
    enum event_type type;
    const char *execution; /* Or NULL. */
    const char *json;      /* Not NUL-terminated. NULL for a large event, which bus_read_part gives. */
    size_t size;
    int64_t first_part, last_part;
};

struct bus_log_page {
    enum {
        BUS_LOG_OPEN,
        BUS_LOG_CLOSED,
        BUS_LOG_MISSING
    } state;
    int64_t head; /* The log's last seq. */
    const struct bus_log_entry *entries;
    size_t count;
};

/* `page` is NULL if Redis failed. */
typedef void bus_page_callback(void *context, const struct bus_log_page *page);
/* The oldest events that are still kept after the seq `after`. The target must name its incarnation. */
struct bus_call *bus_read_page(struct bus *bus, struct bus_target target, int64_t after,
                               bus_page_callback *callback, void *context);
/* Up to `count` of them, without `state` and `head`. For large events, this costs Redis far less. */
struct bus_call *bus_read_entries(struct bus *bus, const char *incarnation, int64_t after, int count,
                                  bus_page_callback *callback, void *context);

/* `data` is NULL after a failure, and if the part is no longer kept. */
typedef void bus_part_callback(void *context, const char *data, size_t size, const struct failure *failure);
struct bus_call *bus_read_part(struct bus *bus, const char *incarnation, int64_t seq, int64_t part,
                               bus_part_callback *callback, void *context);

/* {session, incarnation, state, seq, worker, prompts}, or {missing}. */
struct bus_call *bus_attach(struct bus *bus, const char *user, const char *session, bus_callback *callback,
                            void *context);
/*
 * Call it after an outage, in which Redis may have lost events that a reader has had. Those up to `seq`,
 * whose JSON began with `start`, keep their numbers from here on. Gives {renumbered} if others have already
 * taken them.
 */
struct bus_call *bus_recheck_log(struct bus *bus, struct bus_target target, int64_t seq, const char *start,
                                 bus_callback *callback, void *context);

/* One item of a message about a log. */
struct bus_news {
    enum {
        BUS_NEWS_EVENT,
        BUS_NEWS_MORE, /* There are events up to `entry.seq` that were too large to publish. */
        BUS_NEWS_END,  /* The log has ended, at `entry.seq`. */
    } kind;
    struct bus_log_entry entry;
};

/* Listens to a log's new events, with one listener for each log. Pass each message to bus_news_each. */
void bus_subscribe_log(struct bus *bus, const char *incarnation, bus_message_callback *callback,
                       void *context);
void bus_unsubscribe_log(struct bus *bus, const char *incarnation);
void bus_news_each(const char *data, size_t size, void (*visit)(void *context, const struct bus_news *news),
                   void *context);

/* Listings. A target's `session` may be NULL or "" for all of the user's, except in bus_find_id. */

/* {sessions: [...], next?}, by name. Each has its `options`, `details` and `checkpoint` as they are stored.
 */
struct bus_call *bus_list_sessions(struct bus *bus, struct bus_target target, const char *after, int limit,
                                   bus_callback *callback, void *context);
/* {prompts: [the open `ask_user` events]}, in no order. */
struct bus_call *bus_list_prompts(struct bus *bus, struct bus_target target, bus_callback *callback,
                                  void *context);
/* {incarnation, seq, end?} of a remembered id; {missing} without the session; else `not_found`. */
struct bus_call *bus_find_id(struct bus *bus, struct bus_target target, const char *id,
                             bus_callback *callback, void *context);
/* {users: [{user, live_sessions, kept_sessions}], total}. */
struct bus_call *bus_list_users(struct bus *bus, int limit, bus_callback *callback, void *context);

/* Workers */

enum bus_worker_extra {
    BUS_EXTRA_NONE,
    BUS_EXTRA_INFO,
    BUS_EXTRA_METRICS
};

/* {workers: [{run, name, state, beat, timeout_ms, sessions, ..., extra}]}, in no order. */
struct bus_call *bus_list_workers(struct bus *bus, enum bus_worker_extra extra, bus_callback *callback,
                                  void *context);
/* {worker, sessions}, or `not_found`. */
struct bus_call *bus_drain_worker(struct bus *bus, const char *name, bus_callback *callback, void *context);
/* {worker, workspaces}, or `not_found` unless a worker of that name holds some and is away. */
struct bus_call *bus_forget_workspaces(struct bus *bus, const char *name, bus_callback *callback,
                                       void *context);
/*
 * Ends a worker's run, unless its heartbeat has moved on from `beat`. Its sessions become lost, and their
 * executions are audited. The result has `lost` if this call was the one that did so.
 */
struct bus_call *bus_declare_dead(struct bus *bus, const char *run, int64_t beat, bus_callback *callback,
                                  void *context);

/* These fail unless Redis takes any write, and a worker's heartbeat, which needs no free memory. */
struct bus_call *bus_probe_writes(struct bus *bus, bus_callback *callback, void *context);
struct bus_call *bus_probe_heartbeats(struct bus *bus, bus_callback *callback, void *context);

#endif
