/* The inside of a follower, shared by follow.c and reading.c. */
#ifndef GATEWAY_HUB_FOLLOWER_H
#define GATEWAY_HUB_FOLLOWER_H

#include "gateway/hub/internal.h"

/* Enough of an event's JSON to hold its time. After an outage, bus_recheck_log compares it with the log. */
enum {
    EVENT_START_BYTES = 160
};

struct large_event;

struct preparation {
    hub_prepare *prepare; /* NULL once it has run. */
    struct hub_prepared prepared;
};

struct feed {
    struct hub *hub;
    char incarnation[INCARNATION_SIZE];
    TAILQ_HEAD(, hub_follower) followers;
    int references; /* One for each follower, and one during a delivery. */
    int64_t head;   /* The highest seq heard of. */
    bool subscribed;
};

struct hub_follower {
    struct hub *hub;
    struct feed *feed;
    LIST_ENTRY(hub_follower) hub_link;
    TAILQ_ENTRY(hub_follower) feed_link;
    int references; /* One until it is gone, one for a call to Redis, and one while its handlers run. */
    struct hub_follow_handlers handlers;
    void *context;
    char user[ID_SIZE], session[ID_SIZE];
    char *incarnation;
    char allowed_incarnation[INCARNATION_SIZE]; /* The caller's, or "" for any. */
    uv_timer_t *start_timer;                    /* Bounds the wait to be attached. */
    struct failure *refusal; /* Found by hub_follow. `refusing` reports it in the next loop turn. */
    struct deferred refusing;

    int64_t cursor, head_when_asked;
    char last_start[EVENT_START_BYTES + 1]; /* Of the last event delivered. */
    size_t last_size;                       /* Likewise. */
    bool must_recheck;                      /* Set by an outage, in which Redis may have lost events. */
    struct large_event *large;              /* The next event, while its parts are read. */
    json_t *attached;                       /* For on_caught_up; NULL once that has been called. */
    bool must_read;                         /* Read the log even if the feed knows of no later event. */
    bool postponed;                         /* A read failed: wait for news, or for follow_retry_all. */
    bool awaits_redis, was_missing, paused, gone;
};

/* follow.c */
void follower_release(struct hub_follower *follower);
/* The caller holds a reference. */
void follower_end(struct hub_follower *follower, const struct failure *failure);
bool follower_is_taking(const struct hub_follower *follower);
void follower_report_if_caught_up(struct hub_follower *follower);
/* Takes what `event.preparation` holds, if there is one. */
void follower_deliver(struct hub_follower *follower, struct hub_event event);
void preparation_free(struct preparation *preparation);
void follower_deliver_entry(struct hub_follower *follower, const struct bus_log_entry *entry);
/* Makes the follower's next call to Redis, if it needs one. */
void follower_advance(struct hub_follower *follower);

/* reading.c */
void reading_ask(struct hub_follower *follower);
void reading_drop_large(struct hub_follower *follower);

#endif
