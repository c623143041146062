/* A session's kernel: starting and stopping it, and passing on what it says. */
#include "kernelgate/log.h"
#include "kernelgate/metrics.h"
#include "worker/launcher/launcher.h"
#include "worker/link/link.h"
#include "worker/session/session.h"

static struct metric deaths = {"kernelgate_kernel_deaths_total", "Kernels that died or were killed.",
                               "variables"};

bool kernel_is_ready(const struct session *session)
{
    return life_kernel(session->life) == KERNEL_READY;
}

static void on_ready(void *context)
{
    struct session *session = context;
    if (kernel_is_ready(session))
        return;
    forking_note_kernel(session);
    life_kernel_started(session->life, session_now(session), NULL);
    session_step(session);
}

static void on_rebuilt(void *context, const char *notice)
{
    struct session *session = context;
    machine_add_notice(session->machine, NOTICE_OF_KERNEL, notice);
    life_kernel_rebuilt(session->life, session_now(session));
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
    session->cell.measurement.cpu_ms = usage.cpu_ms;
    session->cell.measurement.memory_mb = usage.memory_mb;
}

static void on_finished(void *context, const struct link_finish *finish)
{
    static const char *const statuses[] = {
        [LINK_OK] = "ok", [LINK_ERROR] = "error", [LINK_INTERRUPTED] = "interrupted"};
    struct session *session = context;
    note_usage(session);
    backup_note_cell(session);
    if (finish->undo > 0 && machine_running(session->machine))
        rewind_for_cell(session, finish->undo);
    else
        machine_cell_ended(session->machine, session_now(session), statuses[finish->status], finish->extra);
    session_step(session);
}

static void on_rewound(void *context, const struct link_return *way)
{
    struct session *session = context;
    backup_note_rewind(session, way->after, way->count);
    if (way->rebuilding) {
        machine_set_available(session->machine, session_now(session), false);
        life_kernel_rebuilding(session->life, session_now(session));
    }
    rewind_note_return(session, way);
    session_step(session);
}

static void on_points_lost(void *context, const char *reason)
{
    history_note_loss(context, reason);
}

static void on_standby_made(void *context)
{
    backup_note_standby(context);
}

static void on_died(void *context, const struct link_death *death)
{
    struct session *session = context;
    const struct link_return *way = &death->rollback;
    const char *cause = death->failure ? death->failure->message : death->cause;
    metric_add(&deaths, death->rolled_back ? "rolled_back" : "lost", 1);
    session_log(session, LOG_LEVEL_WARNING, "kernel died: %s", cause);
    rewind_note_death(session);
    if (!kernel_is_ready(session) && way->rebuilding)
        return; /* A rebuild has failed, and the standby from before it will say so. */
    if (!kernel_is_ready(session)) {
        struct failure failure;
        failure_set(&failure, death->failure ? death->failure->code : FAILURE_CONFLICT,
                    "The session's Python could not start. %s", cause);
        life_kernel_started(session->life, session_now(session), &failure);
    } else if (life_state(session->life) == LIFE_OPENING || life_has_stopped_processes(session->life)) {
        life_kernel_died(session->life, session_now(session), cause);
    } else {
        if (machine_running(session->machine))
            note_usage(session);
        output_flush(&session->output);
        machine_kernel_died(session->machine, session_now(session),
                            &(struct kernel_death){death->cause, death->trace, death->failure,
                                                   death->rolled_back, way->undone, way->rebuilding});
        if (way->to_standby)
            backup_note_rollback(session);
        else if (death->rolled_back)
            backup_note_rewind(session, way->after, way->count);
        else
            life_kernel_died(session->life, session_now(session), cause);
        if (way->rebuilding)
            life_kernel_rebuilding(session->life, session_now(session));
    }
    session_step(session);
}

static int open_link(struct session *session, struct failure *failure)
{
    static const struct link_callbacks callbacks = {.ready = on_ready,
                                                    .rebuilt = on_rebuilt,
                                                    .stream = on_stream,
                                                    .output = on_output,
                                                    .prompt = on_prompt,
                                                    .prompt_withdrawn = on_prompt_withdrawn,
                                                    .interrupt_taken = on_interrupt_taken,
                                                    .finished = on_finished,
                                                    .standby_made = on_standby_made,
                                                    .rewound = on_rewound,
                                                    .points_lost = on_points_lost,
                                                    .died = on_died};
    struct sandbox *sandbox = setup_kernel_sandbox(session, failure);
    if (!sandbox)
        return failure->code;
    json_t *options =
        session->plain_sandbox ? json_pack("{sb}", "recovery", false) : json_incref(session->options);
    session->link = link_open(session->worker->loop, sandbox, options, &callbacks, session, failure);
    json_decref(options);
    return session->link ? 0 : failure->code;
}

void kernel_start(struct session *session)
{
    struct failure failure;
    backup_note_new_kernel(session);
    history_begin_kernel(session);
    forking_prepare_kernel(session);
    if (open_link(session, &failure) != 0)
        life_kernel_started(session->life, session_now(session), &failure);
}

void kernel_stop(struct session *session)
{
    forking_lose_kernel(session);
    query_abandon(session);
    history_end_kernel(session);
    census_end(session, NULL);
    if (session->link)
        link_close(session->link);
    session->link = NULL;
    session->reading_paused = false;
}
