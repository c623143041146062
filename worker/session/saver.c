#include "worker/session/saver.h"

#include <stdlib.h>
#include <sys/param.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/link/link.h"
#include "worker/session/session.h"

enum {
    MAX_COPIES = 100,
    COPY_TIMEOUT_MS = 30000,
    STILL_PERCENT = 1, /* Code that uses less of a CPU than this is waiting, not computing. */
    MB_PER_TIMEOUT = 100,
    HURRY_FACTOR =
        5, /* Variables that hang come in families, so those after the first get less time to wait. */
};

struct saver {
    struct session *session;
    const struct link_point *point;
    struct saver_events events;
    void *context;
    uv_timer_t timer;
    json_t *left_out; /* Names and reasons. */
    char *suspect;    /* The variable at which the last copy died, or NULL. */
    int copies;
    bool met_hang;

    struct link *copy;
    struct checkpoint_job *job;
    char *variable; /* The one that is being pickled, or NULL. */
    /* As the copy's processor time stood at the first look at this variable and at the latest; or -1. */
    int64_t first_cpu_ms, last_cpu_ms;
    int64_t still_ms;
};

static int64_t timeout_ms(const struct saver *saver)
{
    return (int64_t)(settings_number(saver->session->worker->settings, "store.variable_timeout_s") * 1000);
}

static int64_t look_every_ms(const struct saver *saver)
{
    return timeout_ms(saver) / HURRY_FACTOR;
}

static void drop_copy(struct saver *saver)
{
    uv_timer_stop(&saver->timer);
    checkpoint_cancel(saver->job);
    if (saver->copy)
        link_close(saver->copy);
    free(saver->variable);
    saver->job = NULL;
    saver->copy = NULL;
    saver->variable = NULL;
}

static void on_closed(uv_handle_t *timer)
{
    struct saver *saver = timer->data;
    json_decref(saver->left_out);
    free(saver->suspect);
    free(saver);
}

void saver_cancel(struct saver *saver)
{
    drop_copy(saver);
    uv_close((uv_handle_t *)&saver->timer, on_closed);
}

static void finish(struct saver *saver, json_t *description, const struct failure *failure)
{
    saver_cancel(saver);
    saver->events.done(saver->context, description, failure);
}

static void give_up(struct saver *saver, const char *why)
{
    struct failure failure;
    failure_set(&failure, FAILURE_CONFLICT, "%s", why);
    finish(saver, NULL, &failure);
}

static int make_copy(struct saver *saver, struct failure *failure);

/* With a `reason`, it leaves out the variable that was being pickled. */
static void try_again(struct saver *saver, const char *reason)
{
    if (reason)
        json_object_set_new(saver->left_out, saver->variable, json_string(reason));
    drop_copy(saver);
    struct failure failure;
    if (saver->copies == MAX_COPIES)
        give_up(saver, "Too many of the variables hang or crash when they are pickled.");
    else if (make_copy(saver, &failure) != 0)
        finish(saver, NULL, &failure);
}

/* Time that the copy spends waiting for a CPU does not count, since on a busy host that can be long. */
static void look_at_copy(uv_timer_t *timer)
{
    struct saver *saver = timer->data;
    if (!saver->variable)
        return;
    struct link_usage usage = link_copy_usage(saver->copy);
    if (saver->first_cpu_ms < 0) {
        saver->first_cpu_ms = saver->last_cpu_ms = usage.cpu_ms;
        return;
    }
    bool is_still = (usage.cpu_ms - saver->last_cpu_ms) * 100 < look_every_ms(saver) * STILL_PERCENT;
    if (!is_still)
        saver->still_ms = 0;
    else if (!link_copy_is_runnable(saver->copy))
        saver->still_ms += look_every_ms(saver);
    saver->last_cpu_ms = usage.cpu_ms;
    double allowed_cpu_ms = (double)timeout_ms(saver) * MAX(1, usage.memory_mb / MB_PER_TIMEOUT);
    if (saver->still_ms >= look_every_ms(saver) * (saver->met_hang ? 1 : HURRY_FACTOR) ||
        (double)(usage.cpu_ms - saver->first_cpu_ms) > allowed_cpu_ms) {
        saver->met_hang = true;
        try_again(saver, "Its pickling code did not finish within store.variable_timeout_s.");
    }
}

static void on_saved(void *context, json_t *description, const struct failure *failure)
{
    struct saver *saver = context;
    saver->job = NULL;
    finish(saver, description, failure);
}

static void on_ready(void *context)
{
    struct saver *saver = context;
    saver->job = saver->events.save ? saver->events.save(saver->context, saver->copy, on_saved, saver)
                                    : save_own(saver->session, saver->copy, NULL, on_saved, saver);
    uv_timer_start(&saver->timer, look_at_copy, look_every_ms(saver), look_every_ms(saver));
}

static void on_pickling(void *context, const char *name)
{
    struct saver *saver = context;
    free(saver->variable);
    saver->variable = text_copy(name);
    saver->first_cpu_ms = -1;
    saver->still_ms = 0;
}

/* The copy also dies when it must give way, or along with a cell, so one death proves nothing. */
static void on_died(void *context, const struct link_death *death)
{
    struct saver *saver = context;
    const char *place = saver->variable ? saver->variable : "";
    bool again = text_equal(saver->suspect, place);
    free(saver->suspect);
    saver->suspect = again ? NULL : text_copy(place);
    if (again && !saver->variable)
        give_up(saver, "The process that saves them died, or had to give way for lack of memory.");
    else
        try_again(saver, again ? "Pickling it crashed Python, or took too much memory." : NULL);
}

static void on_copy_late(uv_timer_t *timer)
{
    give_up(timer->data, "The kernel's standby does not answer.");
}

static int make_copy(struct saver *saver, struct failure *failure)
{
    static const struct link_callbacks callbacks = {
        .ready = on_ready, .pickling = on_pickling, .died = on_died};
    json_t *fields = json_pack("{sO}", "left_out", saver->left_out);
    struct link *kernel = saver->session->link;
    saver->copy = saver->point ? link_copy_point(kernel, saver->point, fields, &callbacks, saver, failure)
                               : link_copy_standby(kernel, fields, &callbacks, saver, failure);
    json_decref(fields);
    if (!saver->copy)
        return failure->code;
    saver->copies++;
    uv_timer_start(&saver->timer, on_copy_late, COPY_TIMEOUT_MS, 0);
    if (saver->events.copied)
        saver->events.copied(saver->context);
    return 0;
}

struct saver *saver_start(struct session *session, const struct link_point *point,
                          const struct saver_events *events, void *context, struct failure *failure)
{
    struct saver *saver = memory_new(sizeof *saver);
    *saver = (struct saver){
        .session = session, .point = point, .events = *events, .context = context, .left_out = json_object()};
    uv_timer_init(session->worker->loop, &saver->timer);
    saver->timer.data = saver;
    if (make_copy(saver, failure) == 0)
        return saver;
    saver_cancel(saver);
    return NULL;
}
