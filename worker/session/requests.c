/* The requests that every session takes. */
#include "kernelgate/json.h"
#include "worker/packages/packages.h"
#include "worker/policy/policy.h"
#include "worker/session/session.h"

typedef json_t *rule(struct machine *machine, struct moment now, json_t *request, struct failure *failure);

static void apply(struct call *call, rule *decide)
{
    struct failure failure;
    json_t *reply = decide(call->session->machine, session_now(call->session), call->request, &failure);
    if (reply)
        call_reply(call, reply);
    else
        call_refuse(call, &failure);
}

static void handle_create(struct call *call)
{
    struct session *session = call->session;
    call_reply(call, json_pack("{ss sb ss ss sO ss ss sO* so*}", "session", session->name, "created",
                               session->is_new, "incarnation", session->bus->incarnation, "worker",
                               bus_worker_name(session->worker->bus), "limits",
                               json_object_get(session->options, "limits"), "sandbox",
                               launcher_tier(session->worker->launcher), "environment",
                               request_environment(session->options), "workspace",
                               json_object_get(session->options, "workspace"), "history",
                               history_length(session) ? json_integer(history_length(session)) : NULL));
    session->is_new = false;
}

static void handle_close(struct call *call)
{
    life_close(call->session->life, "The session was closed.");
    lifecycle_run(call->session);
    call_reply(call, NULL);
}

void handle_restart(struct call *call)
{
    call_block(call);
    life_restart(call->session->life, session_now(call->session));
}

static void handle_pause(struct call *call)
{
    struct session *session = call->session;
    struct failure failure;
    if (session->parent) {
        failure_set(&failure, FAILURE_CONFLICT,
                    "This session shares the folder of '%s', so it cannot pause alone.",
                    session->parent->name);
        call_refuse(call, &failure);
    } else if (session_has_busy_child(session)) {
        failure_set(&failure, FAILURE_CONFLICT,
                    "A cell is running in a session that shares this one's folder.");
        call_refuse(call, &failure);
    } else {
        call_block(call);
        life_pause(session->life, json_get_flag(call->request, "variables", true));
    }
}

static void handle_give_way(struct call *call)
{
    struct session *session = call->session->parent ? call->session->parent : call->session;
    double timeout_s = settings_number(session->worker->settings, "worker.give_way_timeout_s");
    life_give_way(session->life, session_now(session).ms + (int64_t)(timeout_s * 1000));
    session_wake(session);
    call_reply(call, NULL);
}

void handle_resume(struct call *call)
{
    struct session *session = call->session;
    if (json_object_get(call->request, "lifetime_s") || json_object_get(call->request, "on_expiry")) {
        life_set_expiry(session->life, session_now(session), call->request);
        session_describe(session);
    }
    call_reply(call, life_describe_resume(session->life));
}

static void handle_configure(struct call *call)
{
    struct session *session = call->session;
    json_t *labels = json_copy(session->labels);
    json_object_update(labels, json_object_get(call->request, "labels"));
    if (json_object_size(labels) > MAX_LABELS) {
        struct failure failure;
        failure_set(&failure, FAILURE_TOO_LARGE, "A session can have at most %d labels.", MAX_LABELS);
        json_decref(labels);
        call_refuse(call, &failure);
        return;
    }
    json_decref(session->labels);
    session->labels = labels;
    life_set_expiry(session->life, session_now(session), call->request);
    session_describe(session);
    json_int_t expires_at = life_expires_at(session->life);
    call_reply(call, expires_at ? json_pack("{sI}", "expires_at", expires_at) : NULL);
}

static int check_dependencies(const struct call *call, struct failure *failure)
{
    const json_t *dependencies = json_object_get(call->request, "dependencies");
    return json_array_size(dependencies) > 0
               ? packages_check(call->session->worker->settings, dependencies, failure)
               : 0;
}

static void reply_dry_run(struct call *call, json_t *report)
{
    struct failure failure;
    json_t *reply = json_deep_copy(report);
    if (check_dependencies(call, &failure) != 0)
        json_array_append_new(
            json_object_get(reply, "problems"),
            json_pack("{sn ss ss}", "line", "message", failure.message, "rule", "packages"));
    json_object_set_new(reply, "dry_run", json_true());
    call_reply(call, reply);
}

static void on_policy_checked(void *argument, json_t *report, const struct failure *refusal)
{
    struct call *call = argument;
    struct session *session = call->session;
    session->calls.policy_check = NULL;
    if (report && json_get_flag(call->request, "dry_run", false)) {
        reply_dry_run(call, report);
    } else if (refusal) {
        record_refusal(session, call->request, refusal);
        call_refuse(call, refusal);
    } else {
        apply(call, machine_execute);
    }
    session_step(session);
}

void handle_execute(struct call *call)
{
    struct session *session = call->session;
    json_t *request = call->request;
    bool dry_run = json_get_flag(request, "dry_run", false);
    bool repeated = !dry_run && machine_knows_id(session->machine, json_get_text(request, "id"));
    struct failure failure;
    if (json_get_flag(json_object_get(request, "caller"), "delegated", false))
        json_object_set_new(request, "interactive", json_false());
    if (!dry_run && !repeated && check_dependencies(call, &failure) != 0) {
        record_refusal(session, request, &failure);
        call_refuse(call, &failure);
    } else if (!repeated && policy_applies(session->worker->policy, request)) {
        call_block(call);
        session->calls.policy_check = policy_check(
            session->worker->policy, request_environment(session->options), request, on_policy_checked, call);
    } else {
        apply(call, machine_execute);
    }
}

static void handle_interrupt(struct call *call)
{
    apply(call, machine_interrupt);
}

static void handle_ask_user(struct call *call)
{
    apply(call, machine_ask_user);
}

static void handle_answer(struct call *call)
{
    apply(call, machine_answer);
}

const struct request_handler session_handlers[] = {
    {"create", 0, handle_create},
    {"close", NEEDS_NO_TURN, handle_close},
    {"restart", 0, handle_restart},
    {"configure", 0, handle_configure},
    {"execute", NEEDS_KERNEL, handle_execute},
    {"interrupt", 0, handle_interrupt},
    {"ask_user", 0, handle_ask_user},
    {"answer", NEEDS_NO_TURN, handle_answer},
    {"complete", NEEDS_KERNEL | NEEDS_IDLE, handle_query, query_question, query_details},
    {"inspect", NEEDS_KERNEL | NEEDS_IDLE, handle_query, query_question, query_details},
    {"variables", NEEDS_KERNEL | NEEDS_IDLE, handle_query},
    {"table", NEEDS_KERNEL | NEEDS_IDLE, handle_query},
    {"widgets", NEEDS_KERNEL | NEEDS_IDLE, handle_query},
    {"is_complete", NEEDS_KERNEL | NEEDS_IDLE, handle_query},
    {"history", NEEDS_KERNEL | NEEDS_IDLE, handle_query},
    {"comm_info", NEEDS_KERNEL | NEEDS_IDLE, handle_query},
    {"kernel_info", NEEDS_KERNEL | NEEDS_IDLE, handle_query},
    {"mark", NEEDS_KERNEL | NEEDS_IDLE, handle_mark},
    {"unmark", 0, handle_unmark},
    {"rewind", NEEDS_KERNEL | NEEDS_IDLE, handle_rewind, rewind_question},
    {"points", 0, handle_points},
    {"pause", NEEDS_IDLE, handle_pause},
    {"give_way", NEEDS_NO_TURN, handle_give_way},
    {"resume", NEEDS_KERNEL, handle_resume},
    {"fork", NEEDS_KERNEL | NEEDS_IDLE, handle_fork},
    {NULL},
};
