/* A session's birth and end, and the step that moves it along. */
#include "worker/session/session.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernelgate/clock.h"
#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/text.h"
#include "worker/checkpoint/checkpoint.h"
#include "worker/files/changes.h"
#include "worker/link/link.h"
#include "worker/packages/packages.h"
#include "worker/session/limits.h"

enum {
    KEY_SIZE = 2 * ID_SIZE,
    PARENT_POLL_MS = 10,
};

static struct metric live_sessions = {"kernelgate_sessions", "Live sessions on this worker."};
static struct metric departures = {"kernelgate_sessions_left_total", "Sessions that left this worker.",
                                   "how"};

static const char *make_key(char key[KEY_SIZE], const char *user, const char *name)
{
    snprintf(key, KEY_SIZE, "%s/%s", user, name);
    return key;
}

struct session *session_find(const struct worker *worker, const char *user, const char *name)
{
    char key[KEY_SIZE];
    return table_get(&worker->sessions, make_key(key, user, name));
}

struct moment session_now(const struct session *session)
{
    return (struct moment){(int64_t)uv_now(session->worker->loop), clock_unix_ms()};
}

static void make_machine(struct session *session, const struct bus_assignment *from)
{
    const struct settings *settings = session->worker->settings;
    session->machine = machine_new(&(struct machine_config){
        .session = session->name,
        .incarnation = session->bus->incarnation,
        .seq = session->bus->seq,
        .approval = json_get_flag(session->options, "approval", false),
        .timeout_s = json_get_number(json_object_get(session->options, "limits"), "timeout_s", 0),
        .max_timeout_s = settings_number(settings, "limits.max_timeout_s"),
        .grace_ms = (int64_t)(settings_number(settings, "worker.interrupt_grace_s") * 1000),
    });
    machine_remember(session->machine, from->remembered);
    machine_import_prompts(session->machine, session_now(session),
                           json_object_get(from->checkpoint, "prompts"));
}

/* A child takes its parent's surroundings, except those that it names itself. */
static json_t *settle_options(const struct session *session, json_t *given)
{
    static const char *const inherited[] = {"env", "network", "mounts", "limits"};
    const char *parent_name = json_get_text(given, "parent");
    const struct session *parent =
        parent_name ? session_find(session->worker, session->user, parent_name) : NULL;
    json_t *merged = json_copy(given);
    for (size_t i = 0; parent && i < COUNT_OF(inherited); i++)
        if (!json_object_get(merged, inherited[i]))
            json_object_set(merged, inherited[i], json_object_get(parent->options, inherited[i]));
    json_t *options = limits_apply(session->worker->settings, merged);
    json_decref(merged);
    return options;
}

struct session *session_new(struct worker *worker, struct bus_session *bus, const struct bus_assignment *from)
{
    struct session *session = memory_new(sizeof *session);
    session->worker = worker;
    session->bus = bus;
    bus->data = session;
    snprintf(session->user, sizeof session->user, "%s", bus->user);
    snprintf(session->name, sizeof session->name, "%s", bus->name);
    session->options = settle_options(session, from->options);
    const json_t *latest = from->details ? from->details : from->options;
    json_t *labels = json_object_get(latest, "labels");
    session->labels = labels ? json_copy(labels) : json_object();
    session->checkpoint = json_incref(from->checkpoint);
    session->is_new = text_equal(from->from, "new");
    session->was_lost = text_equal(from->from, "lost");
    session->kernel_deadline_ms = session->wind_down_ms = NEVER;
    session->active_ms = session_now(session).ms;
    session->expires_at = json_get_integer(from->details, "expires_at", 0);
    expiry_configure(session, latest);
    TAILQ_INIT(&session->held);
    TAILQ_INIT(&session->unapproved);
    make_machine(session, from);
    setup_restore(session, from);

    double output_mb = json_get_number(json_object_get(session->options, "limits"), "output_mb", 0);
    session->output =
        (struct output){.sink = &events_sink, .context = session, .limit_bytes = (int64_t)(output_mb * 1e6)};
    bus_session_keep_bytes(bus, (size_t)session->output.limit_bytes);
    uv_timer_init(worker->loop, &session->timer);
    session->timer.data = session;

    char key[KEY_SIZE];
    table_put(&worker->sessions, make_key(key, session->user, session->name), session);
    worker->allocated_sessions++;
    metric_add(&live_sessions, NULL, 1);
    if (worker->draining)
        saving_depart(session, DEPARTURE_MOVE, "Its worker is stopping.", worker->drain_ends_ms);
    return session;
}

void session_describe(struct session *session)
{
    json_t *details =
        json_pack("{sOsssOss*}", "limits", json_object_get(session->options, "limits"), "sandbox",
                  launcher_tier(session->worker->launcher), "labels", session->labels, "on_expiry",
                  session->on_expiry[0] ? session->on_expiry : NULL);
    if (session->expires_at)
        json_object_set_new(details, "expires_at", json_integer(session->expires_at));
    json_object_set_new(details, "unapproved", setup_to_record(session));
    bus_session_describe(session->bus, details);
}

void session_release_modules(struct session *session)
{
    for (size_t i = 0; worker_modules[i]; i++) {
        if (worker_modules[i]->release && session->sandbox)
            worker_modules[i]->release(session);
        session->module_data[i] = NULL;
    }
}

/* Stops all that is under way, and says the last that the session has to say. */
static void wind_up(struct session *session, const char *reason)
{
    char key[KEY_SIZE];
    effects_run(session);
    session->state = SESSION_GONE;
    table_remove(&session->worker->sessions, make_key(key, session->user, session->name));
    metric_add(&live_sessions, NULL, -1);
    while (!LIST_EMPTY(&session->children))
        session_leave(LIST_FIRST(&session->children), BUS_RELEASE_CLOSED,
                      "Its parent session has ended or paused.");
    if (session->parent) {
        LIST_REMOVE(session, sibling);
        session_wake(session->parent);
        session->parent = NULL;
    }
    fork_cancel(session);
    saving_cancel(session);
    effects_cancel(session);
    output_flush(&session->output);
    kernel_stop(session);
    machine_abort(session->machine, session_now(session), reason);
    session_release_modules(session);
    session_wake(session);
}

void session_leave(struct session *session, enum bus_release how, const char *reason)
{
    static const char *const states[] = {[BUS_RELEASE_CLOSED] = "closed",
                                         [BUS_RELEASE_PAUSED] = "paused",
                                         [BUS_RELEASE_MOVED] = "paused",
                                         [BUS_RELEASE_LOST] = "lost"};
    wind_up(session, reason);
    if (how != BUS_RELEASE_MOVED)
        machine_cancel_prompts(session->machine, session_now(session));
    events_status(session, states[how], reason, NULL);

    struct failure failure;
    failure_set(&failure, how == BUS_RELEASE_CLOSED ? FAILURE_NOT_FOUND : FAILURE_CONFLICT,
                "The session '%s' is %s. %s", session->name, states[how], reason);
    calls_dismiss(session, how == BUS_RELEASE_PAUSED || how == BUS_RELEASE_MOVED ? NULL : &failure);
    if (how == BUS_RELEASE_CLOSED && session->checkpoint)
        checkpoint_delete(session->worker->checkpoints, session->checkpoint);
    const char *word = how == BUS_RELEASE_MOVED ? "moved" : states[how];
    metric_add(&departures, word, 1);
    session_log(session, how == BUS_RELEASE_LOST ? LOG_LEVEL_ERROR : LOG_LEVEL_INFO, "session %s. %s", word,
                reason);
    bus_session_release(session->bus, how);
    session->bus = NULL;
}

void session_fenced(struct session *session)
{
    static const char reason[] = "Its worker was taken for dead.";
    struct failure failure;
    failure_set(&failure, FAILURE_UNAVAILABLE, "The session '%s' was lost. %s", session->name, reason);
    session->bus = NULL;
    wind_up(session, reason);
    effects_run(session);
    calls_dismiss(session, &failure);
    metric_add(&departures, "fenced", 1);
    session_log(session, LOG_LEVEL_WARNING, "session fenced. %s", reason);
}

static void on_closed(uv_handle_t *timer)
{
    struct session *session = timer->data;
    struct worker *worker = session->worker;
    if (session->sandbox) {
        changes_free(session->changes);
        packages_close(session->packages);
        sandbox_destroy(session->sandbox);
    }
    if (session->plain_sandbox)
        sandbox_destroy(session->plain_sandbox);
    volume_release(session->volume);
    machine_free(session->machine);
    output_free(&session->output);
    excerpt_free(&session->excerpt);
    json_decref(session->options);
    json_decref(session->labels);
    json_decref(session->checkpoint);
    json_decref(session->resumed);
    free(session);
    worker_session_freed(worker);
}

static void on_timer(uv_timer_t *timer)
{
    session_step(timer->data);
}

void session_wake(struct session *session)
{
    if (session->stepping)
        session->step_again = true;
    else if (!uv_is_closing((uv_handle_t *)&session->timer))
        uv_timer_start(&session->timer, on_timer, 0, 0);
}

/* While the kernel is not being read, it cannot be seen to finish or to take a signal: do not judge it. */
static int64_t rules_deadline(const struct session *session)
{
    return session->reading_paused ? NEVER : machine_deadline(session->machine);
}

static void arm_timer(struct session *session)
{
    int64_t first = NEVER, now_ms = (int64_t)uv_now(session->worker->loop);
    const int64_t deadlines[] = {rules_deadline(session),
                                 session->kernel_deadline_ms,
                                 saving_deadline(session),
                                 expiry_deadline(session),
                                 session->output.flush_at_ms ? session->output.flush_at_ms : NEVER,
                                 opening_awaits_parent(session) ? now_ms + PARENT_POLL_MS : NEVER};
    for (size_t i = 0; i < COUNT_OF(deadlines); i++)
        first = deadlines[i] < first ? deadlines[i] : first;
    if (first == NEVER)
        uv_timer_stop(&session->timer);
    else
        uv_timer_start(&session->timer, on_timer, first > now_ms ? (uint64_t)(first - now_ms) : 1, 0);
}

static void tick(struct session *session)
{
    struct moment now = session_now(session);
    if (session->output.flush_at_ms && now.ms >= session->output.flush_at_ms)
        output_flush(&session->output);
    if (now.ms >= rules_deadline(session)) {
        kernel_note_activity(session);
        machine_tick(session->machine, now, session->kernel_ready && link_has_current_standby(session->link));
    }
    effects_run(session);
}

void session_step(struct session *session)
{
    static void (*const parts[])(struct session *) = {effects_run, tick,        setup_step,
                                                      kernel_step, calls_step,  effects_run,
                                                      expiry_step, saving_step, effects_run};
    session->step_again = true;
    if (session->stepping)
        return;
    session->stepping = true;
    while (session->step_again) {
        session->step_again = false;
        for (size_t i = 0; i < COUNT_OF(parts) && session->state != SESSION_GONE; i++)
            parts[i](session);
    }
    session->stepping = false;
    if (session->state != SESSION_GONE)
        arm_timer(session);
    else if (session->open_calls == 0 && !uv_is_closing((uv_handle_t *)&session->timer))
        uv_close((uv_handle_t *)&session->timer, on_closed);
}

void session_log(const struct session *session, int level, const char *format, ...)
{
    char text[1400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    log_write(level,
              json_pack("{ssssss*}", "user", session->user, "session", session->name, "execution",
                        session->execution[0] ? session->execution : NULL),
              "%s", text);
}
