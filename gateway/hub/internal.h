/* The inside of the hub. */
#ifndef GATEWAY_HUB_INTERNAL_H
#define GATEWAY_HUB_INTERNAL_H

#include <sys/queue.h>

#include "gateway/auth/caller.h"
#include "gateway/hub/hub.h"
#include "kernelgate/bus_gateway.h"
#include "kernelgate/deferred.h"
#include "kernelgate/shares.h"
#include "kernelgate/stream_carrier.h"
#include "kernelgate/table.h"

enum {
    HUB_ID_SIZE = 17,
    SESSION_ID_SIZE = 2 * ID_SIZE
};

struct hub_call {
    struct hub *hub;
    uv_timer_t timer; /* For its deadline, or its next retry. The call is freed once this has closed. */
    struct bus_call *redis_call; /* Or NULL. */
    char number[24];
    bus_callback *callback;
    hub_payload_callback *payload_callback;
    void *context;
    bool finished;
    struct failure *refusal;   /* Why the call was refused before anything was sent. */
    struct deferred next_turn; /* Reports the refusal, or routes it once it leads its retry queue. */

    /* For a listing: turns what Redis gave into the result, or gives a failure. */
    int (*shape)(struct hub_call *call, json_t *result, struct failure *failure);

    /* For a request. */
    char user[ID_SIZE];
    char session[ID_SIZE];
    char allowed_incarnation[INCARNATION_SIZE]; /* The caller's, or "" for any. */
    const struct request_type *type;
    struct bus_delivery delivery;
    json_t *request;
    char *payload;
    size_t payload_size;
    char run[HUB_ID_SIZE]; /* Of the worker that it was sent to. */
    uint64_t deadline_ms;
    int retries;
    bool awaits_retry;
    struct retry_queue *retry_queue; /* NULL unless it must be routed again, or is behind one that must. */
    TAILQ_ENTRY(hub_call) retry_link;
    struct holding open;       /* In the hub's `requests`. */
    struct holding bulk_place; /* In its `bulk_waiting` or `bulk_moving`. */
    enum {
        BULK_NONE,
        BULK_WAITING,
        BULK_MOVING
    } bulk;
};

/* What the hub knows from its regular looks at the workers' heartbeats. */
struct heartbeats {
    uv_timer_t timer;
    struct table workers; /* By run. */
    uint64_t interval_ms, asked_at_ms, answered_at_ms;
    uint64_t awaited_until_ms; /* After an outage, how long workers have to bring their sessions back. */
    bool awaits_redis, ask_again, has_ready_worker;
    struct failure write_failure; /* Why Redis takes no writes, if it does not. */
    bool refuses_beats;           /* Redis refuses heartbeats too, so a silent worker may be alive. */
};

/* The calls to run programs. */
struct programs {
    uv_timer_t timer;
    TAILQ_HEAD(program_list, hub_program) all; /* Oldest first. */
    struct table by_number;
    struct shares open, open_bytes;
    int64_t last_arrival;
};

struct hub {
    uv_loop_t *loop;
    const struct settings *settings;
    struct bus *bus;
    char id[HUB_ID_SIZE];
    int references; /* The bus, the two timers, and each call, program and follower. */
    bool closing;

    uint64_t request_timeout_ms;
    uint64_t call_count;
    struct table calls;
    struct table retry_queues;
    struct shares requests, bulk_waiting, bulk_moving;

    struct stream_carrier *streams;

    struct table feeds;
    LIST_HEAD(, hub_follower) followers;

    struct heartbeats heartbeats;
    struct programs programs;
};

/* hub.c */
void hub_release(struct hub *hub);
/* A call that fails as `unavailable` unless it is finished within the request timeout. */
struct hub_call *hub_call_new(struct hub *hub, bus_callback *callback, void *context);
/* Moves the deadline to a whole timeout from now. */
void hub_call_extend(struct hub_call *call);
/* Sets the timer back to the deadline, after a retry has borrowed it. */
void hub_call_await_deadline(struct hub_call *call);
void hub_call_finish(struct hub_call *call, json_t *result, const char *payload, size_t size,
                     const struct failure *failure);
/* Fails the call in the next loop turn, and gives it back. */
struct hub_call *hub_call_refuse(struct hub_call *call, const struct failure *failure);
int fail_no_session(struct failure *failure, const char *session);

/* route.c */
void route_on_reply(void *context, const struct bus_reply *reply);
void route_send(struct hub_call *call);
void route_end_bulk(struct hub_call *call);
/* Fails the requests that were sent to a worker that is gone. */
void route_abandon(struct hub *hub, const char *run);

/* retry.c */
/* Routes the call again after a while. The session's later requests wait behind it, to keep their order. */
void retry_later(struct hub_call *call);
/* True if the call now waits behind an earlier one. */
bool retry_join_queue(struct hub_call *call);
/* For a call that has been sent on, or has finished. */
void retry_leave_queue(struct hub_call *call);

/* streams.c */
/* Closes the worker's end of a stream, if the reply names one, for an owner that has gone. */
void streams_close_unwanted(struct hub *hub, json_t *reply);

/* programs.c */
void programs_start(struct hub *hub);
void programs_stop(struct hub *hub);
/* For a reply that is to no other call. */
void programs_on_reply(struct hub *hub, const struct bus_reply *reply);
void programs_note_worker_gone(struct hub *hub, const char *run);
void programs_note_outage(struct hub *hub);

/* listings.c */
/* Turns a session as Redis describes it into its entry in a listing. */
void listing_shape_session(json_t *session);

/* notify_check.c */
void notify_check_workers(struct hub *hub);

/* heartbeats.c */
void heartbeats_start(struct hub *hub);
void heartbeats_stop(struct hub *hub);
void heartbeats_note_outage(struct hub *hub);
/* Whether a session that Redis lacks may yet be registered again by its worker. */
bool heartbeats_expect_sessions(const struct hub *hub);

/* follow.c */
/* Has followers try again what an outage made them put off. */
void follow_retry_all(struct hub *hub);
/* Has each follower check, before it goes on, that the log still is the one that it has been reading. */
void follow_recheck_all(struct hub *hub);
void follow_end_all(struct hub *hub);

#endif
