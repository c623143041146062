/* Requests, from their arrival to their reply: their order, what each needs first, and approval. */
#include <assert.h>
#include <stdlib.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/text.h"
#include "worker/policy/policy.h"
#include "worker/session/session.h"
#include "worker/workspaces/workspaces.h"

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
    if (!session) {
        open->call.workspace->open_calls--;
        workspace_release(open->call.workspace);
        free(open);
        return;
    }
    if (session->calls.blocking == open)
        session->calls.blocking = NULL;
    assert(session->calls.open > 0 && session->calls.in_modules >= open->at_work);
    session->calls.open--;
    session->calls.in_modules -= open->at_work;
    session_touch(session);
    session_wake(session);
    free(open);
}

void session_begin_work(struct session *session)
{
    session->calls.open++;
    session->calls.in_modules++;
}

void session_end_work(struct session *session)
{
    assert(session->calls.open > 0 && session->calls.in_modules > 0);
    session->calls.open--;
    session->calls.in_modules--;
    session_touch(session);
    session_wake(session);
}

const char *call_user(const struct call *call)
{
    return call->session ? call->session->user : call->workspace->user;
}

struct stream_carrier *call_streams(const struct call *call)
{
    return bus_worker_streams(CONTAINER_OF(call, struct open_call, call)->worker->bus);
}

void call_reply(struct call *call, json_t *fields)
{
    if (call->session)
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
    assert(!call->session->calls.blocking);
    call->session->calls.blocking = opened(call);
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
    session->calls.held_bytes += weigh(&open->call);
    if (in_front)
        TAILQ_INSERT_HEAD(&session->calls.held, open, order);
    else
        TAILQ_INSERT_TAIL(&session->calls.held, open, order);
}

static struct call *unhold(struct session *session, struct open_call *open)
{
    session->calls.held_bytes -= weigh(&open->call);
    TAILQ_REMOVE(&session->calls.held, open, order);
    return &open->call;
}

struct open_call *call_open(struct worker *worker, struct bus_request *request)
{
    struct open_call *open = memory_new(sizeof *open);
    open->call = (struct call){
        .request = request->body, .payload = request->payload, .payload_size = request->payload_size};
    open->worker = worker;
    open->bus_request = request;
    find_handler(open, request->type);
    return open;
}

static int check_access(const struct call *call, struct failure *failure)
{
    int refused = call_check_workspace_access(call, failure);
    return refused != 0 ? refused : call_check_relatives(call, failure);
}

void calls_receive(struct session *session, struct bus_request *request)
{
    struct open_call *open = call_open(session->worker, request);
    open->call.session = session;
    session->calls.open++;

    struct failure failure;
    if (!open->handler) {
        failure_set(&failure, FAILURE_BAD_REQUEST, "This worker does not know the request '%s'.",
                    request->type);
        call_refuse(&open->call, &failure);
    } else if (open->handler->needs & NEEDS_NO_TURN) {
        if (check_access(&open->call, &failure) == 0)
            open->handler->handle(&open->call);
        else
            call_refuse(&open->call, &failure);
    } else if (session->calls.open > MAX_HELD_CALLS || session->calls.held_bytes > MAX_HELD_BYTES) {
        failure_set(&failure, FAILURE_RATE_LIMITED, "Too many requests are waiting for this session.");
        call_refuse(&open->call, &failure);
    } else {
        if (open->handler->handle == handle_resume)
            life_resume_requested(session->life, session_now(session));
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
    open->approval_number = ++session->calls.approvals_asked;
    struct approval approval = {
        .request = call->request,
        .headline = question,
        .details = open->handler->approval_details ? open->handler->approval_details(call) : NULL,
        .starts_process = starts_process,
        .timeout_s = settings_number(session->worker->settings, "limits.approval_timeout_s"),
        .number = open->approval_number};
    if (machine_ask_approval(session->machine, session_now(session), &approval, &failure) == 0)
        TAILQ_INSERT_TAIL(&session->calls.unapproved, open, order);
    else
        call_refuse(call, &failure);
    json_decref(approval.details);
    free(question);
    return true;
}

void calls_decide(struct session *session, int64_t number, const char *decision)
{
    struct open_call *open = TAILQ_FIRST(&session->calls.unapproved);
    while (open->approval_number != number)
        open = TAILQ_NEXT(open, order);
    TAILQ_REMOVE(&session->calls.unapproved, open, order);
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

static bool starts_job(const struct open_call *open)
{
    return text_equal(open->handler->name, "exec");
}

static void on_command_checked(void *context, json_t *report, const struct failure *refusal)
{
    struct open_call *open = context;
    struct session *session = open->call.session;
    session->calls.policy_check = NULL;
    if (refusal) {
        if (starts_job(open))
            record_job(session, open->call.request, "refused");
        else
            call_audit(
                &open->call, "command",
                json_pack("{ss ss}", "outcome", "refused", "refusal", failure_code_name(refusal->code)));
        call_refuse(&open->call, refusal);
    } else {
        open->passed_policy = true;
        session->calls.blocking = NULL;
        hold(session, open, true);
    }
    session_step(session);
}

/* True if the call now waits for the check. */
static bool check_command(struct session *session, struct open_call *open)
{
    struct policy *policy = session->worker->policy;
    if (!(open->handler->needs & NEEDS_POLICY) || open->passed_policy ||
        !policy_applies(policy, open->call.request))
        return false;
    call_block(&open->call);
    session->calls.policy_check = policy_check(policy, request_environment(session->options),
                                               open->call.request, on_command_checked, open);
    return true;
}

/* A read-only session is never saved, so it must not run code or change files. */
static bool is_barred(const struct session *session, const struct request_handler *handler)
{
    return life_load_error(session->life) && ((handler->needs & NEEDS_KERNEL) || handler->approval_question);
}

static void begin(struct session *session, struct call *call)
{
    struct open_call *open = opened(call);
    unsigned needs = open->handler->needs;
    struct failure failure;
    call->workspace = session->workspace;
    if (check_access(call, &failure) != 0) {
        call_refuse(call, &failure);
    } else if (is_barred(session, open->handler)) {
        call_refuse(call, life_load_error(session->life));
    } else if ((needs & NEEDS_IDLE) && machine_open_executions(session->machine) > 0) {
        failure_set(&failure, FAILURE_CONFLICT,
                    "'%s' needs an idle session, and a cell is running or waiting.", open->handler->name);
        failure_hint(&failure, "Wait for the cell's `done`, or interrupt it.");
        call_refuse(call, &failure);
    } else if (!check_command(session, open) && !seek_approval(session, open)) {
        open->at_work = open->by_module;
        session->calls.in_modules += open->at_work;
        open->handler->handle(call);
    }
}

/*
 * Whether the call is left for the next worker. An `execute` or `exec` that repeats an id is not: it starts
 * nothing, and its sender may need the reply to go on.
 */
static bool waits_for_move(const struct session *session, const struct open_call *open)
{
    if (life_is_departing(session->life) && is_barred(session, open->handler))
        return true;
    const struct session *mover = session->parent ? session->parent : session;
    bool starts_work = open->handler->handle == handle_execute || starts_job(open);
    return starts_work && life_holds_back_cells(mover->life) &&
           !machine_knows_id(session->machine, json_get_text(open->call.request, "id"));
}

bool call_may_execute(const struct call *call)
{
    return (json_get_integer(json_object_get(call->request, "caller"), "scopes", 0) & SCOPE_EXECUTE) != 0;
}

static void refuse_to_start_kernel(struct call *call)
{
    struct failure failure;
    failure_set(&failure, FAILURE_CONFLICT, "The session has no kernel, and this token cannot start one.");
    call_refuse(call, &failure);
}

static void open_session(struct session *session)
{
    struct open_call *first = TAILQ_FIRST(&session->calls.held);
    bool for_restart = first->handler->handle == handle_restart;
    if (for_restart)
        call_block(unhold(session, first));
    life_open(session->life, for_restart);
    lifecycle_run(session);
}

/* Has a kernel started for the call, unless one is on its way. */
static void ask_for_kernel(struct session *session, struct open_call *open)
{
    if (life_kernel(session->life) != KERNEL_NONE)
        return;
    if (call_may_execute(&open->call))
        life_need_kernel(session->life, session_now(session));
    else
        refuse_to_start_kernel(unhold(session, open));
    lifecycle_run(session);
}

void calls_step(struct session *session)
{
    if (life_state(session->life) == LIFE_ASSIGNED && !TAILQ_EMPTY(&session->calls.held) &&
        !opening_awaits_parent(session) && !session_awaits_workspace(session))
        open_session(session);
    if (session->parent && life_is_giving_up_folder(session->parent->life))
        return;
    while (life_takes_requests(session->life) && !session->calls.blocking && !session->query &&
           !recovery_holds_requests(session)) {
        struct open_call *open = TAILQ_FIRST(&session->calls.held);
        while (open && waits_for_move(session, open))
            open = TAILQ_NEXT(open, order);
        if (!open)
            return;
        if ((open->handler->needs & NEEDS_KERNEL) && !kernel_is_ready(session) &&
            !life_load_error(session->life)) {
            ask_for_kernel(session, open);
            return;
        }
        begin(session, unhold(session, open));
        lifecycle_run(session);
        effects_run(session);
    }
}

void calls_refuse_held(struct session *session, const struct failure *failure)
{
    for (struct open_call *open = TAILQ_FIRST(&session->calls.held), *next; open; open = next) {
        next = TAILQ_NEXT(open, order);
        call_refuse(unhold(session, open), failure);
    }
}

void calls_dismiss(struct session *session, const struct failure *failure)
{
    if (session->calls.policy_check)
        policy_cancel(session->calls.policy_check);
    session->calls.policy_check = NULL;
    if (failure) {
        if (session->calls.blocking)
            call_refuse(&session->calls.blocking->call, failure);
        calls_refuse_held(session, failure);
        return;
    }
    for (struct open_call *open = TAILQ_FIRST(&session->calls.held), *next; open; open = next) {
        next = TAILQ_NEXT(open, order);
        unhold(session, open);
        bus_request_forward(open->bus_request);
        end_call(open, "forwarded");
    }
}
