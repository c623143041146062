/* Carries out what the rules for cells and prompts have decided. */
#include <stdio.h>

#include "kernelgate/json.h"
#include "kernelgate/text.h"
#include "worker/files/changes.h"
#include "worker/link/link.h"
#include "worker/packages/packages.h"
#include "worker/session/session.h"
#include "worker/workspaces/workspaces.h"

static void on_progress(void *context, const char *text, size_t size)
{
    /* Not stdout, which stays the cell's own. */
    events_stream(context, LINK_STDERR, text, size);
}

static void end_install(struct session *session, const struct failure *failure)
{
    record_install(session, json_object_get(session->installing, "request"),
                   json_object_get(session->installing, "requirements"), failure);
    json_decref(session->installing);
    session->installing = NULL;
}

static void on_installed(void *context, const struct failure *failure)
{
    struct session *session = context;
    end_install(session, failure);
    if (life_state(session->life) == LIFE_OPENING)
        life_installed(session->life, session_now(session), failure);
    else
        machine_installed(session->machine, session_now(session), failure);
    session_step(session);
}

int install_begin(struct session *session, json_t *request, json_t *requirements, struct failure *failure)
{
    static const struct packages_events events = {on_progress, on_installed};
    session->installing = json_pack("{sO* sO}", "request", request, "requirements", requirements);
    if (packages_install(session->packages, requirements, &events, session, failure) == 0)
        return 0;
    end_install(session, failure);
    return failure->code;
}

static void cancel_install(struct session *session)
{
    if (!session->installing)
        return;
    struct failure failure;
    failure_set(&failure, FAILURE_CONFLICT, "It was interrupted.");
    packages_cancel(session->packages);
    end_install(session, &failure);
}

static void report_measurement(struct session *session, const struct failure *limit)
{
    output_reset(&session->output);
    session->cell.measurement.limit = limit;
    machine_measured(session->machine, session_now(session), &session->cell.measurement);
    json_decref(session->cell.measurement.files);
    session->cell.measurement = (struct measurement){0};
}

static void on_checked(void *context, const struct failure *passed)
{
    struct session *session = context;
    bool wanted = session->cell.check == CHECK_UNDER_WAY;
    session->cell.check = CHECK_NONE;
    if (wanted)
        report_measurement(session, passed);
    session_step(session);
}

/* A quick cell can pass a limit, or fail at the hard stop behind one, before the watchdog has looked. */
static void take_changes(struct session *session, json_t *paths)
{
    session->cell.measurement.files = paths;
    session->cell.measurement.files_truncated = changes_were_cut(session->changes);
    bool in_doubt =
        session->cell.failed || json_array_size(paths) > 0 || sandbox_is_suspect(session->sandbox);
    if (in_doubt && session->cell.check == CHECK_NONE) {
        session->cell.check = CHECK_UNDER_WAY;
        sandbox_check(session->sandbox, json_array_size(paths) > 0, on_checked, session);
    } else {
        report_measurement(session, NULL);
    }
}

static void on_changes(void *context, json_t *paths)
{
    take_changes(context, json_incref(paths));
    session_step(context);
}

static void measure(struct session *session, const char *status)
{
    session->cell.failed = text_equal(status, "error");
    json_t *paths = changes_collect(session->changes, on_changes, session);
    if (paths)
        take_changes(session, paths);
}

void effects_cancel(struct session *session)
{
    cancel_install(session);
    changes_free(session->changes);
    session->changes = NULL;
    if (session->cell.check == CHECK_UNDER_WAY)
        session->cell.check = CHECK_ABANDONED;
    json_decref(session->cell.measurement.files);
    session->cell.measurement = (struct measurement){0};
}

/* Each cell waits for the scan, and a person's own folder may well be too large for any bound. */
static int entries_to_scan(const struct workspace *workspace)
{
    return !workspace ? 0 : workspace->is_given_folder ? 2000 : 20000;
}

static void begin_cell(struct session *session, const json_t *request)
{
    output_reset(&session->output);
    snprintf(session->cell.id, sizeof session->cell.id, "%s", json_get_text(request, "id"));
    if (!session->changes)
        session->changes = changes_new(session->worker->loop, volume_home(session->volume),
                                       entries_to_scan(session->workspace));
    changes_begin(session->changes);
}

static void write_event(struct session *session, const struct effect *effect)
{
    enum event_type type = event_type_of(effect->event);
    bool done = type == EVENT_DONE, answered = type == EVENT_ANSWERED;
    if (done)
        history_describe(session, effect->event);
    events_append(session, effect->event,
                  done || answered || type == EVENT_JOB_DONE ? effect->end : effect->digest);
    notifications_note_event(session, type, effect->event);
    /* Whoever fenced the session has already recorded what was open as lost. */
    if (done && session->bus)
        record_execution(session, effect->subject, effect->event, effect->digest);
    if (answered && session->bus)
        record_answer(session, effect->subject, effect->event);
    if (done || answered)
        session_touch(session);
    if (done && text_equal(json_get_text(effect->event, "execution"), session->cell.id)) {
        session->cell.id[0] = '\0';
        excerpt_free(&session->cell.excerpt);
    }
}

static void carry_out(struct session *session, const struct effect *effect)
{
    struct failure failure;
    switch (effect->type) {
    case EFFECT_EVENT:
        write_event(session, effect);
        break;
    case EFFECT_BEGIN:
        begin_cell(session, effect->subject);
        break;
    case EFFECT_INSTALL:
        if (install_begin(session, effect->subject, effect->value, &failure) != 0)
            machine_installed(session->machine, session_now(session), &failure);
        break;
    case EFFECT_CANCEL_INSTALL:
        cancel_install(session);
        break;
    case EFFECT_RUN:
        if (sandbox_check_overruns(session->sandbox, &failure) == 0)
            link_execute(session->link, effect->number, effect->subject);
        else
            machine_cell_refused(session->machine, session_now(session), &failure);
        break;
    case EFFECT_INTERRUPT:
        link_interrupt(session->link);
        break;
    case EFFECT_KILL:
        link_kill(session->link, NULL);
        break;
    case EFFECT_ANSWER:
        if (kernel_is_ready(session))
            link_answer(session->link, effect->number, effect->text, effect->value);
        break;
    case EFFECT_DECISION:
        calls_decide(session, effect->number, effect->text);
        break;
    case EFFECT_MEASURE:
        measure(session, effect->text);
        break;
    case EFFECT_KEEP_NOTICES:
        if (session->bus)
            session_describe(session);
        break;
    }
}

void effects_run(struct session *session)
{
    struct effect effect;
    while (machine_take_effect(session->machine, &effect)) {
        carry_out(session, &effect);
        effect_clear(&effect);
    }
}
