/* A session's kernel: starting and replacing it, and passing on what it says. */
#include "kernelgate/log.h"
#include "kernelgate/metrics.h"
#include "worker/launcher/launcher.h"
#include "worker/link/link.h"
#include "worker/session/session.h"

enum {
    KERNEL_START_TIMEOUT_MS = 120000
};

static struct metric deaths = {"kernelgate_kernel_deaths_total", "Kernels that died or were killed.",
                               "variables"};

void kernel_offer(struct session *session)
{
    machine_set_available(session->machine, session_now(session),
                          session->kernel_ready && !session->plain_sandbox);
}

static void started(struct session *session, const struct failure *failure)
{
    if (failure)
        kernel_stop(session);
    if (session->state == SESSION_OPENING) {
        opening_kernel_started(session, failure);
        return;
    }
    bool restarting = session->restarting;
    session->restarting = false;
    events_status(session, "ready", failure ? failure->message : NULL, NULL);
    if (!failure) {
        kernel_offer(session);
        if (restarting)
            call_reply(&session->current->call, NULL);
        return;
    }
    /* The files are still worth having, so the session stays, and its next cell tries again. */
    session_log(session, LOG_LEVEL_ERROR, "%s", failure->message);
    machine_abort(session->machine, session_now(session), failure->message);
    if (restarting)
        call_refuse(&session->current->call, failure);
    calls_refuse_held(session, failure);
}

static void on_ready(void *context)
{
    struct session *session = context;
    if (session->kernel_ready)
        return;
    session->kernel_ready = true;
    session->kernel_deadline_ms = NEVER;
    started(session, NULL);
    session_step(session);
}

static void on_stream(void *context, enum link_stream stream, const char *text, size_t size)
{
    events_stream(context, (int)stream, text, size);
}

static void on_output(void *context, const char *type, const char *members, size_t size)
{
    events_output(context, type, members, size);
}

void kernel_note_activity(struct session *session)
{
    machine_note_activity(session->machine, session_now(session),
                          session->link ? link_usage(session->link).cpu_ms : 0,
                          session->link && sandbox_kernel_is_sleeping(session->sandbox));
}

static void on_prompt(void *context, int64_t token, json_t *prompt)
{
    struct session *session = context;
    output_flush(&session->output);
    kernel_note_activity(session);
    machine_kernel_asked(session->machine, session_now(session), token, prompt);
    session_step(session);
}

static void on_prompt_withdrawn(void *context, int64_t token)
{
    struct session *session = context;
    machine_kernel_withdrew(session->machine, session_now(session), token);
    session_step(session);
}

static void on_interrupt_taken(void *context)
{
    struct session *session = context;
    machine_interrupt_taken(session->machine);
}

static void note_usage(struct session *session)
{
    struct link_usage usage = link_usage(session->link);
    session->measurement.cpu_ms = usage.cpu_ms;
    session->measurement.memory_mb = usage.memory_mb;
}

static void on_finished(void *context, const struct link_finish *finish)
{
    static const char *const statuses[] = {
        [LINK_OK] = "ok", [LINK_ERROR] = "error", [LINK_INTERRUPTED] = "interrupted"};
    struct session *session = context;
    note_usage(session);
    machine_cell_ended(session->machine, session_now(session), statuses[finish->status], finish->extra);
    session_step(session);
}

static void on_died(void *context, const struct link_death *death)
{
    struct session *session = context;
    const char *cause = death->failure ? death->failure->message : death->cause;
    metric_add(&deaths, death->rolled_back ? "rolled_back" : "lost", 1);
    session_log(session, LOG_LEVEL_WARNING, "kernel died: %s", cause);
    if (!session->kernel_ready) {
        struct failure failure;
        failure_set(&failure, death->failure ? death->failure->code : FAILURE_CONFLICT,
                    "The session's Python could not start. %s", cause);
        started(session, &failure);
    } else if (session->state == SESSION_OPENING) {
        opening_settle_for_files(session, cause);
    } else {
        if (machine_running(session->machine))
            note_usage(session);
        output_flush(&session->output);
        machine_kernel_died(session->machine, session_now(session),
                            &(struct kernel_death){death->cause, death->trace, death->failure,
                                                   death->rolled_back, death->undone_count});
        if (!death->rolled_back)
            saving_kernel_lost(session);
    }
    session_step(session);
}

static int open_link(struct session *session, struct failure *failure)
{
    static const struct link_callbacks callbacks = {.ready = on_ready,
                                                    .stream = on_stream,
                                                    .output = on_output,
                                                    .prompt = on_prompt,
                                                    .prompt_withdrawn = on_prompt_withdrawn,
                                                    .interrupt_taken = on_interrupt_taken,
                                                    .finished = on_finished,
                                                    .died = on_died};
    session->wants_kernel = false;
    struct sandbox *sandbox = setup_kernel_sandbox(session, failure);
    if (!sandbox)
        return failure->code;
    json_t *options =
        session->plain_sandbox ? json_pack("{sb}", "recovery", false) : json_incref(session->options);
    session->link = link_open(session->worker->loop, sandbox, options, &callbacks, session, failure);
    json_decref(options);
    if (!session->link)
        return failure->code;
    session->kernel_deadline_ms = session_now(session).ms + KERNEL_START_TIMEOUT_MS;
    return 0;
}

void kernel_launch(struct session *session)
{
    struct failure failure;
    if (open_link(session, &failure) != 0)
        started(session, &failure);
}

void kernel_renew(struct session *session, const char *flag, const char *reason)
{
    json_t *fields = json_pack("{sb}", flag, true);
    machine_set_count(session->machine, 0);
    events_status(session, "starting", reason, fields);
    json_decref(fields);
    kernel_launch(session);
}

void kernel_stop(struct session *session)
{
    query_abandon(session);
    if (session->link)
        link_close(session->link);
    session->link = NULL;
    session->kernel_ready = session->reading_paused = false;
    session->kernel_deadline_ms = NEVER;
}

void kernel_step(struct session *session)
{
    if (session->wants_kernel && session->state == SESSION_READY && !machine_running(session->machine))
        kernel_renew(session, "fresh", "The kernel died, and a new one starts with no variables.");
    if (session_now(session).ms < session->kernel_deadline_ms)
        return;
    if (session->query) {
        query_overdue(session);
        return;
    }
    struct failure failure;
    failure_set(&failure, FAILURE_NO_CAPACITY, "The session's Python did not start within %d s.",
                KERNEL_START_TIMEOUT_MS / 1000);
    started(session, &failure);
}
