/*
 * Questions to an idle kernel, such as `complete`. They can run the user's code, as a __repr__ does, so one
 * that takes too long is refused and interrupted, and a kernel that still does not answer is killed.
 */
#include <assert.h>
#include <ctype.h>
#include <stdlib.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/link/link.h"
#include "worker/session/session.h"

struct kernel_query {
    query_done *done; /* NULL once it has been failed as overdue. */
    int64_t deadline_ms;
};

static void set_deadline(struct session *session)
{
    double timeout_s = settings_number(session->worker->settings, "worker.query_timeout_s");
    session->query->deadline_ms = session_now(session).ms + (int64_t)(timeout_s * 1000);
}

static void end_query(struct session *session, json_t *reply, const struct failure *failure)
{
    query_done *done = session->query->done;
    free(session->query);
    session->query = NULL;
    if (done)
        done(session, reply, failure);
}

static void on_reply(void *argument, json_t *reply, const struct failure *failure)
{
    struct session *session = argument;
    end_query(session, reply, failure);
    /* Do not step yet: if the query failed because the kernel died, the link reports that death next. */
    session_wake(session);
}

void query_ask(struct session *session, const char *name, const json_t *fields, query_done *done)
{
    assert(!session->query);
    session->query = memory_new(sizeof *session->query);
    session->query->done = done;
    set_deadline(session);
    link_query(session->link, name, fields, -1, on_reply, session);
}

static void answer_call(struct session *session, json_t *reply, const struct failure *failure)
{
    struct call *call = session->queried;
    session->queried = NULL;
    if (failure) {
        call_refuse(call, failure);
        return;
    }
    json_t *fields = json_copy(reply);
    json_object_del(fields, "type");
    json_object_del(fields, "id");
    /* A reply and the log travel apart, so the client must be told which comm events this state includes. */
    if (text_equal(json_get_text(call->request, "type"), "widgets"))
        json_object_set_new(fields, "seq", json_integer(machine_last_seq(session->machine)));
    call_reply(call, fields);
}

void handle_query(struct call *call)
{
    call->session->queried = call;
    json_t *fields = json_copy(call->request);
    static const char *const private[] = {"type", "id", "session", "by", "caller"};
    for (size_t i = 0; i < COUNT_OF(private); i++)
        json_object_del(fields, private[i]);
    query_ask(call->session, json_get_text(call->request, "type"), fields, answer_call);
    json_decref(fields);
}

static bool is_one_name(const json_t *code)
{
    for (size_t i = 0; i < json_string_length(code); i++)
        if (!isalnum((unsigned char)json_string_value(code)[i]) && json_string_value(code)[i] != '_')
            return false;
    return true;
}

/* To complete or explain more than a name, IPython reads properties, looks up items and imports modules. */
char *query_question(const struct call *call)
{
    const json_t *code = json_object_get(call->request, "code");
    if (!json_get_flag(json_object_get(call->request, "caller"), "approval", false) || is_one_name(code))
        return NULL;
    return text_copy("Look up help or completions, which can run parts of this code?");
}

json_t *query_details(const struct call *call)
{
    return json_pack("[{ss sO}]", "title", "The code", "text", json_object_get(call->request, "code"));
}

int64_t query_deadline(const struct session *session)
{
    return session->query ? session->query->deadline_ms : NEVER;
}

void query_step(struct session *session)
{
    if (!session->query || session_now(session).ms < session->query->deadline_ms)
        return;
    if (!session->query->done) {
        session->query->deadline_ms = NEVER;
        link_kill(session->link, "It did not answer a request for completions, help or variables.");
        return;
    }
    struct failure failure;
    failure_set(&failure, FAILURE_CONFLICT, "The kernel did not answer within %g s (worker.query_timeout_s).",
                settings_number(session->worker->settings, "worker.query_timeout_s"));
    failure_hint(&failure, "An object's __repr__ or __dir__, or a busy thread, may be holding it up.");
    query_done *done = session->query->done;
    session->query->done = NULL;
    set_deadline(session);
    link_interrupt(session->link);
    done(session, NULL, &failure);
}

void query_abandon(struct session *session)
{
    struct failure failure;
    failure_set(&failure, FAILURE_CONFLICT, "The kernel was stopped before it answered.");
    if (session->query)
        end_query(session, NULL, &failure);
}
