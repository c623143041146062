/* What a session keeps of the jobs that worker/commands runs: their ids, events and records in the audit. */
#include "kernelgate/json.h"
#include "worker/session/session.h"

bool session_knows_id(const struct session *session, const char *id)
{
    return machine_knows_id(session->machine, id);
}

bool session_knows_job(const struct session *session, const char *id)
{
    return machine_knows_job(session->machine, id);
}

bool call_admit_job(struct call *call, double *timeout_s)
{
    const struct machine *machine = call->session->machine;
    struct failure failure;
    json_t *repeat = NULL;
    if (machine_knows_id(machine, json_get_text(call->request, "id")))
        repeat = machine_repeat_job(machine, call->request, &failure);
    else if (machine_job_timeout(machine, call->request, timeout_s, &failure) == 0)
        return true;
    if (repeat) {
        json_object_set(repeat, "job", json_object_get(call->request, "id"));
        call_reply(call, repeat);
    } else {
        call_refuse(call, &failure);
    }
    return false;
}

void call_begin_job(struct call *call, json_t *fields)
{
    struct session *session = call->session;
    json_int_t seq = machine_job_started(session->machine, session_now(session), call->request, fields);
    record_job(session, call->request, "started");
    call_reply(call, json_pack("{sO sI}", "job", json_object_get(call->request, "id"), "seq", seq));
}

void session_log_job(struct session *session, enum event_type type, json_t *fields)
{
    machine_emit(session->machine, session_now(session), type, fields);
    effects_run(session);
}

void session_end_job(struct session *session, const json_t *request, json_t *fields)
{
    if (session->bus)
        record_job(session, request, json_get_text(fields, "status"));
    machine_job_ended(session->machine, session_now(session), fields);
    effects_run(session);
}

bool session_log_is_congested(const struct session *session)
{
    return session->bus && bus_session_congested(session->bus);
}
