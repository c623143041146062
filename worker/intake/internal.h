/* The inside of the intake. */
#ifndef WORKER_INTAKE_INTERNAL_H
#define WORKER_INTAKE_INTERNAL_H

#include <sys/queue.h>

#include "kernelgate/deferred.h"
#include "kernelgate/requests.h"
#include "kernelgate/shares.h"
#include "worker/intake/intake.h"

enum program_state {
    PROGRAM_PROMISED, /* Its ticket is taken, and its gateway has yet to send it. */
    PROGRAM_ARRIVING, /* Its body is on its way, or is being checked against the policy. */
    PROGRAM_READY,
    PROGRAM_STARTED,
    PROGRAM_ANSWERED, /* Its answer is on its way. */
};

/* One call, with all of its cases. */
struct program {
    struct intake *intake;
    TAILQ_ENTRY(program) link;
    enum program_state state;
    uint64_t since_ms; /* When it was promised, and then when it became ready. */
    char ticket[BUS_TICKET_SIZE], user[ID_SIZE];
    size_t cases, started_cases, ended_cases;

    json_t *request;   /* The gateway's: {id, by, cases, fallback_timeout_s}. */
    json_t *body;      /* The fields of `run`. */
    size_t case_bytes; /* About how much of that each case needs. */
    struct json_stream *stream;
    struct policy_check *check;
    LIST_HEAD(, running_case) running;
    json_t *results;
    size_t result_bytes;
};

struct intake {
    struct intake_parts parts;
    struct runner *runner;
    json_t *environments;
    TAILQ_HEAD(, program) programs; /* The one that has waited longest for a core comes first. */
    int count, unhashed_records;
    struct shares running;
    struct deferred review;
    size_t started_bytes; /* Since the last review. */
    uv_timer_t timer;     /* Runs while it has any call. */
    bool draining;
    uint64_t drain_ends_ms;

    struct bus_call *taking;
    json_t *early_tickets; /* Those whose gateways have been heard from while `taking`. */
    json_t *last_take;     /* What Redis said the last time. */
    bool must_look;
    char silent_gateway[BUS_TICKET_SIZE]; /* The start of its tickets, or "". */
};

/* intake.c */
/* In the next loop turn, takes more tickets if there is room, or reports that a drain is over. */
void intake_review_soon(struct intake *intake);
/* The same, after starting cases on the free cores at once. */
void intake_advance(struct intake *intake);

/* program.c */
struct program *program_new(struct intake *intake, const char *ticket, const char *user, size_t cases);
void program_accept(struct program *program, struct bus_request *request);
void program_start_case(struct program *program);
int program_count_cases_older_than(const struct program *program, uint64_t age_ms);
/* For one that has not started: its gateway queues it again. */
void program_hand_back(struct program *program);
void program_fail(struct program *program, const struct failure *failure);
void program_free(struct program *program);

/* limits.c */
/* Refuses a body that asks for more than the operator allows, and fills in what it leaves out. */
int program_apply_limits(struct program *program, struct failure *failure);
/* Keeps a case's result, unless the call's results would then be too large. */
int program_keep_result(struct program *program, size_t index, json_t *result, struct failure *failure);

/* records.c */
void record_case(const json_t *result);
/* `outcome` is NULL if every case has its result. */
void record_program(const struct program *program, const char *outcome, const struct failure *failure);

#endif
