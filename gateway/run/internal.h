/* What start.c and run.c share. */
#ifndef GATEWAY_RUN_INTERNAL_H
#define GATEWAY_RUN_INTERNAL_H

#include "gateway/hub/hub.h"
#include "gateway/run/collector.h"
#include "gateway/run/run.h"
#include "kernelgate/deferred.h"

struct run {
    struct gateway *gateway;
    struct caller caller;
    struct run_options options;
    const struct run_handlers *handlers;
    void *arg;
    char session[ID_SIZE], execution[ID_SIZE];

    json_t *request; /* Until it is submitted. */
    struct hub_call *call;
    struct hub_follower *follower;
    struct collector *collector;
    json_t *known_done; /* Its `done`, if the hub told of it before the log got there. */
    json_t *notice;     /* From a job's `job_started`, or NULL. */
    int64_t cursor;
    uv_timer_t timer; /* Closing it frees the run in a later turn, so never during a handler. */
    struct deferred refusal;
    struct failure *refused;

    bool dry_run;
    bool submitted;    /* By this run, so that its code may be running. */
    bool owns_session; /* A throw-away session exists, or may. */
    bool started, caught_up, paused;
    bool out_of_time;
    bool ended;
};

struct run *run_new(struct gateway *gateway, const struct caller *caller, const struct run_options *options,
                    const struct run_handlers *handlers, void *arg);
/* `found` has the `seq` of the execution's `queued`. `done` is its last event, or NULL if that is not known.
 */
void run_follow(struct run *run, const json_t *found, json_t *done);

/* `fields` is borrowed, and may be NULL. */
json_t *run_make_result(const struct run *run, const char *status, json_t *fields);
/* These two end the run and call `on_end`. The first takes `result`. */
void run_succeed(struct run *run, json_t *result);
void run_fail(struct run *run, const struct failure *failure);

#endif
