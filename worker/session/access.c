/* What modules may know of a session, and do to it. */
#include <assert.h>
#include <stdlib.h>

#include "worker/session/session.h"

void **session_data(struct session *session, const struct worker_module *module)
{
    for (size_t i = 0; worker_modules[i]; i++)
        if (worker_modules[i] == module)
            return &session->module_data[i];
    abort();
}

bool session_has_ended(const struct session *session)
{
    return life_state(session->life) == LIFE_ENDED;
}

json_t *session_options(const struct session *session)
{
    return session->options;
}

struct sandbox *session_sandbox(const struct session *session)
{
    return session->sandbox;
}

json_t *session_notices(const struct session *session)
{
    json_t *notices = machine_export_notices(session->machine), *texts = json_array();
    for (size_t i = 0; i < json_array_size(notices); i++)
        json_array_append(texts, json_object_get(json_array_get(notices, i), "text"));
    json_decref(notices);
    return texts;
}

void session_stop_work_of(struct session *session, const char *token_id)
{
    machine_stop_work_of(session->machine, session_now(session), token_id);
    session_wake(session);
}

void session_hold(struct session *session)
{
    session->holds++;
}

void session_unhold(struct session *session)
{
    assert(session->holds > 0);
    session->holds--;
    session_touch(session);
    session_wake(session);
}
