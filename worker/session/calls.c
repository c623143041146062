/* Requests, from their arrival to their reply: their order, what each needs first, and approval. */
#include <stdlib.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/text.h"
#include "worker/policy/policy.h"
#include "worker/session/session.h"

enum {
    MAX_HELD_CALLS = 2000,
    MAX_HELD_BYTES = 128000000,
};

static struct metric requests_seen = {"kernelgate_worker_requests_total",
                                      "Requests that reached this worker.", "outcome"};

static struct open_call *opened(struct call *call)
{
    return CONTAINER_OF(call, struct open_call, call);
}

static void end_call(struct open_call *open, const char *outcome)
{
    struct session *session = open->call.session;
    metric_add(&requests_seen, outcome, 1);
    if (session->current == open)
        session->current = NULL;
    session->open_calls--;
    session->working -= open->at_work;
    session_touch(session);
    session_wake(session);
    free(open);
}

void call_reply(struct call *call, json_t *fields)
{
    effects_run(call->session);
    bus_reply(opened(call)->bus_request, fields);
    end_call(opened(call), "ok");
}

void call_reply_payload(struct call *call, json_t *fields, const void *payload, size_t size)
{
    bus_reply_payload(opened(call)->bus_request, fields, payload, size);
    end_call(opened(call), "ok");
}

void call_refuse(struct call *call, const struct failure *failure)
{
    bus_refuse(opened(call)->bus_request, failure);
    end_call(opened(call), "refused");
}

void call_block(struct call *call)
{
    call->session->current = opened(call);
}

static const struct request_handler *find_among(const struct request_handler *handlers, const char *type)
{
    for (; handlers && handlers->name; handlers++)
        if (text_equal(handlers->name, type))
            return handlers;
    return NULL;
}

static void find_handler(struct open_call *open, const char *type)
{
    open->handler = find_among(session_handlers, type);
    open->by_module = !open->handler;
    for (size_t i = 0; worker_modules[i] && !open->handler; i++)
        open->handler = find_among(worker_modules[i]->handlers, type);
}

static size_t weigh(const struct call *call)
{
    return call->payload_size + json_string_length(json_object_get(call->request, "code")) +
           json_string_length(json_object_get(call->request, "stdin"));
}

static void hold(struct session *session, struct open_call *open, bool in_front)
{
    session->held_bytes += weigh(&open->call);
    if (in_front)
        TAILQ_INSERT_HEAD(&session->held, open, order);
    else
        TAILQ_INSERT_TAIL(&session->held, open, order);
}

static struct call *unhold(struct session *session, struct open_call *open)
{
    session->held_bytes -= weigh(&open->call);
    TAILQ_REMOVE(&session->held, open, order);
    return &open->call;
}

void calls_receive(struct session *session, struct bus_request *request)
{
    struct open_call *open = memory_new(sizeof *open);
    open->call = (struct call){session, request->body, request->payload, request->payload_size};
    open->bus_request = request;
    find_handler(open, request->type);
    session->open_calls++;

    struct failure failure;
    if (!open->handler) {
        failure_set(&failure, FAILURE_BAD_REQUEST, "This worker does not know the request '%s'.",
                    request->type);
        call_refuse(&open->call, &failure);
    } else if (open->handler->needs & NEEDS_NO_TURN) {
        open->handler->handle(&open->call);
    } else if (session->open_calls > MAX_HELD_CALLS || session->held_bytes > MAX_HELD_BYTES) {
        failure_set(&failure, FAILURE_RATE_LIMITED, "Too many requests are waiting for this session.");
        call_refuse(&open->call, &failure);
    } else {
        /* It is placed anew, since another worker may be able to load what this one could not. */
        if (session->mishap.code && text_equal(request->type, "resume"))
            saving_depart(session, DEPARTURE_PAUSE, "Its checkpoint is to be tried again.",
                          session_now(session).ms);
        hold(session, open, false);
    }
    session_step(session);
}

/* True if the call now waits for a person, or has been refused. */
static bool seek_approval(struct session *session, struct open_call *open)
{
    struct call *call = &open->call;
    bool starts_process = open->handler->needs & NEEDS_SETUP;
    bool needed = machine_needs_approval(session->machine, call->request) ||
                  (starts_process && machine_withheld_setup(session->machine));
    if (open->approved || !open->handler->approval_question || !needed)
        return false;
    char *question = open->handler->approval_question(call);
    if (!question)
        return false;
    struct failure failure;
    open->approval_number = ++session->approvals_asked;
    struct approval approval = {
        .request = call->request,
        .headline = question,
        .details = open->handler->approval_details ? open->handler->approval_details(call) : NULL,
        .starts_process = starts_process,
        .timeout_s = settings_number(session->worker->settings, "limits.approval_timeout_s"),
        .number = open->approval_number};
    if (machine_ask_approval(session->machine, session_now(session), &approval, &failure) == 0)
        TAILQ_INSERT_TAIL(&session->unapproved, open, order);
    else
        call_refuse(call, &failure);
    json_decref(approval.details);
    free(question);
    return true;
}

void calls_decide(struct session *session, int64_t number, const char *decision)
{
    struct open_call *open = TAILQ_FIRST(&session->unapproved);
    while (open->approval_number != number)
        open = TAILQ_NEXT(open, order);
    TAILQ_REMOVE(&session->unapproved, open, order);
    open->approved = text_equal(decision, "approved");
    if (open->approved) {
        hold(session, open, true);
        session_wake(session);
        return;
    }
    struct failure failure;
    failure_set(&failure, FAILURE_FORBIDDEN, "%s, so nothing was changed.",
                text_equal(decision, "denied") ? "The request was not approved"
                                               : "Nobody approved the request in time");
    failure_hint(&failure, "Someone with the scope 'approve' must answer its prompt.");
    call_refuse(&open->call, &failure);
}

/* It would run code or change files, and a session that keeps its old checkpoint could save neither. */
static bool is_barred(const struct session *session, const struct request_handler *handler)
{
    return session->mishap.code && ((handler->needs & NEEDS_KERNEL) || handler->approval_question);
}

static void begin(struct session *session, struct call *call)
{
    struct open_call *open = opened(call);
    unsigned needs = open->handler->needs;
    struct failure failure;
    if (is_barred(session, open->handler)) {
        call_refuse(call, &session->mishap);
    } else if ((needs & NEEDS_IDLE) && machine_open_executions(session->machine) > 0) {
        failure_set(&failure, FAILURE_CONFLICT,
                    "'%s' needs an idle session, and a cell is running or waiting.", open->handler->name);
        failure_hint(&failure, "Wait for the cell's `done`, or interrupt it.");
        call_refuse(call, &failure);
    } else if (!seek_approval(session, open)) {
        open->at_work = open->by_module;
        session->working += open->at_work;
        open->handler->handle(call);
    }
}

/*
 * New cells wait for the next worker while a session moves, or a busy one would never come to rest. A
 * repeated id is no new cell, and its sender may need the reply to go on.
 */
static bool waits_for_move(const struct session *session, const struct open_call *open)
{
    if (session->departure != DEPARTURE_NONE && is_barred(session, open->handler))
        return true;
    const struct session *mover = session->parent ? session->parent : session;
    return mover->departure != DEPARTURE_NONE && (mover->failed_saves == 0 || mover->worker->stopping) &&
           text_equal(open->handler->name, "execute") &&
           !machine_knows_id(session->machine, json_get_text(open->call.request, "id"));
}

static bool may_execute(const struct call *call)
{
    return (json_get_integer(json_object_get(call->request, "caller"), "scopes", 0) & SCOPE_EXECUTE) != 0;
}

static void refuse_to_start_kernel(struct call *call)
{
    struct failure failure;
    failure_set(&failure, FAILURE_CONFLICT, "The session has no kernel, and this token cannot start one.");
    call_refuse(call, &failure);
}

void calls_step(struct session *session)
{
    if (session->state == SESSION_ASSIGNED && !session->original && !TAILQ_EMPTY(&session->held) &&
        !opening_awaits_parent(session))
        opening_begin(session);
    while (session->state == SESSION_READY && !session->current && !session->query) {
        struct open_call *open = TAILQ_FIRST(&session->held);
        while (open && waits_for_move(session, open))
            open = TAILQ_NEXT(open, order);
        if (!open)
            return;
        if ((open->handler->needs & NEEDS_KERNEL) && !session->kernel_ready && !session->mishap.code) {
            bool has_none = !session->link && !session->wants_kernel;
            if (has_none && !may_execute(&open->call))
                refuse_to_start_kernel(unhold(session, open));
            else if (has_none)
                kernel_renew(session, "fresh", "A new kernel starts with no variables.");
            return;
        }
        begin(session, unhold(session, open));
        effects_run(session);
    }
}

void calls_refuse_held(struct session *session, const struct failure *failure)
{
    for (struct open_call *open = TAILQ_FIRST(&session->held), *next; open; open = next) {
        next = TAILQ_NEXT(open, order);
        call_refuse(unhold(session, open), failure);
    }
}

void calls_dismiss(struct session *session, const struct failure *failure)
{
    if (session->policy_check)
        policy_cancel(session->policy_check);
    session->policy_check = NULL;
    if (failure) {
        if (session->current)
            call_refuse(&session->current->call, failure);
        calls_refuse_held(session, failure);
        return;
    }
    for (struct open_call *open = TAILQ_FIRST(&session->held), *next; open; open = next) {
        next = TAILQ_NEXT(open, order);
        unhold(session, open);
        bus_request_forward(open->bus_request);
        end_call(open, "forwarded");
    }
}
