/* Making, finding and freeing a session, and the step that moves it along. */
#include "worker/session/session.h"
#include "worker/session/keeping.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernelgate/clock.h"
#include "kernelgate/crypto.h"
#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/text.h"
#include "worker/files/changes.h"
#include "worker/link/link.h"
#include "worker/packages/packages.h"
#include "worker/session/limits.h"

enum {
    KEY_SIZE = 2 * ID_SIZE,
    PARENT_POLL_MS = 10,
    BACKGROUND_NOTE_MS = 1000,
};

static struct metric live_sessions = {"kernelgate_sessions", "Live sessions on this worker."};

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
    machine_end_lost_jobs(session->machine, session_now(session));
    machine_import_notices(session->machine, json_object_get(from->details, "notices"));
    machine_import_prompts(session->machine, session_now(session),
                           json_object_get(from->checkpoint, "prompts"));
    notifications_import(session, from->checkpoint);
}

static double random_fraction(void)
{
    char digits[5];
    crypto_random_hex(digits, sizeof digits);
    return (double)strtol(digits, NULL, 16) / 0x10000;
}

static void make_life(struct session *session, const struct bus_assignment *from)
{
    const struct settings *settings = session->worker->settings;
    bool was_lost = text_equal(from->from, "lost") || json_get_flag(from->details, "untold_loss", false);
    enum life_origin origin = session->is_new                  ? ORIGIN_NEW
                              : was_lost                       ? ORIGIN_LOST
                              : text_equal(from->from, "fork") ? ORIGIN_FORK
                                                               : ORIGIN_PAUSED;
    struct life_config config = {
        .session = session->name,
        .origin = origin,
        .from_archive = from->from_archive,
        .checkpoint = from->checkpoint,
        .has_last_files = own_folder_has_last_files(session, from, was_lost),
        .remembered = from->remembered,
        .backup_interval_s = settings_number(settings, "store.checkpoint_interval_s"),
        .backup_phase = random_fraction(),
        .kept_s = settings_number(settings, "bus.paused_ttl_s"),
        .has_workspace = json_get_text(session->options, "workspace") != NULL,
        .is_child = json_get_text(session->options, "parent") != NULL,
        .expiry = from->details ? from->details : from->options,
        .idle_timeout_s = json_get_number(session->options, "idle_timeout_s", 0),
        .max_idle_timeout_s = settings_number(settings, "limits.max_idle_timeout_s"),
        .freezes_when_idle = settings_flag(settings, "worker.freezes_idle"),
        .expired_at = from->expired_at,
        .closes_when_idle = text_equal(settings_text(settings, "limits.on_idle"), "close")};
    session->base = checkpoint_base_new(session->worker->checkpoints);
    session->life = life_new(&config, session_now(session));
}

/* A child takes its parent's surroundings, except those that it names itself. */
static json_t *settle_options(const struct session *session, json_t *given)
{
    static const char *const inherited[] = {"env", "network", "mounts", "limits", "environment"};
    const char *parent_name = json_get_text(given, "parent");
    const struct session *parent =
        parent_name ? session_find(session->worker, session->user, parent_name) : NULL;
    json_t *merged = json_copy(given);
    for (size_t i = 0; parent && i < COUNT_OF(inherited); i++)
        if (!json_object_get(merged, inherited[i]))
            json_object_set(merged, inherited[i], json_object_get(parent->options, inherited[i]));
    if (!json_object_get(merged, "history") && json_get_flag(merged, "recovery", true))
        json_object_set(merged, "history", json_object_get(merged, "fallback_history"));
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
    json_t *labels = json_object_get(from->details ? from->details : from->options, "labels");
    session->labels = labels ? json_copy(labels) : json_object();
    session->is_new = text_equal(from->from, "new");
    TAILQ_INIT(&session->calls.held);
    TAILQ_INIT(&session->calls.unapproved);
    history_init(session, from);
    own_folder_find(session, from);
    make_life(session, from);
    make_machine(session, from);
    setup_restore(session, from);

    double output_mb = json_get_number(json_object_get(session->options, "limits"), "output_mb", 0);
    session->output =
        (struct output){.sink = &events_sink, .context = session, .limit_bytes = (int64_t)(output_mb * 1e6)};
    bus_session_keep_bytes(bus, (size_t)session->output.limit_bytes);
    uv_timer_init(worker->loop, &session->timer);
    session->timer.data = session;

    worker->allocated_sessions++;
    session_list(session, bus);
    for (size_t i = 0; i < json_array_size(from->parcels); i++)
        recovery_add(session, json_array_get(from->parcels, i));
    return session;
}

void session_list(struct session *session, struct bus_session *bus)
{
    struct worker *worker = session->worker;
    char key[KEY_SIZE];
    session->bus = bus;
    table_put(&worker->sessions, make_key(key, session->user, session->name), session);
    metric_add(&live_sessions, NULL, 1);
    freezing_free_slots(worker);
    if (worker->draining)
        session_move(session, "Its worker is stopping.");
}

void session_unlist(struct session *session)
{
    char key[KEY_SIZE];
    /* A frozen one has left the list already, and another may have its name by now. */
    if (session_find(session->worker, session->user, session->name) != session)
        return;
    table_remove(&session->worker->sessions, make_key(key, session->user, session->name));
    metric_add(&live_sessions, NULL, -1);
}

void session_move(struct session *session, const char *reason)
{
    life_move(session->life, reason, session->worker->drain_ends_ms, session->worker->stopping);
    session_wake(session);
}

void session_describe(struct session *session)
{
    json_t *details = json_pack("{sO ss sO ss*}", "limits", json_object_get(session->options, "limits"),
                                "sandbox", launcher_tier(session->worker->launcher), "labels",
                                session->labels, "on_expiry", life_on_expiry(session->life));
    if (life_expires_at(session->life))
        json_object_set_new(details, "expires_at", json_integer(life_expires_at(session->life)));
    json_object_set(details, "environment", json_object_get(session->options, "environment"));
    if (history_length(session) > 0)
        json_object_set_new(details, "history", json_integer(history_length(session)));
    json_object_set_new(details, "unapproved", setup_to_record(session));
    json_object_set(details, "folder", session->folder.last);
    if (life_backup_error(session->life))
        json_object_set_new(details, "backup_error", failure_to_json(life_backup_error(session->life)));
    if (life_has_untold_loss(session->life))
        json_object_set_new(details, "untold_loss", json_true());
    json_object_set_new(details, "marks", marks_names(session));
    json_object_set_new(details, "notices", machine_export_notices(session->machine));
    json_object_set_new(details, "paused_ttl_s", json_real(keeping_ttl_s(session)));
    if (keeping_is_snapshot(session))
        json_object_set_new(details, "is_snapshot", json_true());
    if (session->works_in_background)
        json_object_set_new(details, "background", json_true());
    bus_session_describe(session->bus, details);
}

void session_touch(struct session *session)
{
    struct moment now = session_now(session);
    life_touch(session->life, now);
    backup_note_use(session->parent ? session->parent : session);
    if (session->parent) {
        life_touch(session->parent->life, now);
        session_wake(session->parent);
    }
}

bool session_has_busy_child(const struct session *session)
{
    for (struct session *child = LIST_FIRST(&session->children); child; child = LIST_NEXT(child, sibling))
        if (machine_open_executions(child->machine) > 0)
            return true;
    return false;
}

void session_wake_children(struct session *session)
{
    for (struct session *child = LIST_FIRST(&session->children); child; child = LIST_NEXT(child, sibling))
        session_wake(child);
}

void session_detach(struct session *session)
{
    /* What was decided for the cells may need the kernel, which is stopped next. */
    effects_run(session);
    session_unlist(session);
    forking_lose_copy(session);
    for (struct session *child; (child = LIST_FIRST(&session->children));) {
        life_close(child->life, "Its parent session has ended or paused.");
        lifecycle_run(child);
    }
    if (session->parent) {
        LIST_REMOVE(session, sibling);
        session_wake(session->parent);
        session->parent = NULL;
    }
}

void session_fenced(struct session *session)
{
    session->bus = NULL;
    life_fenced(session->life);
    lifecycle_run(session);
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
    notifications_end(session);
    history_free(session);
    recovery_free(session);
    own_folder_free(session);
    volume_release(session->volume);
    session_release_workspace(session);
    life_free(session->life);
    checkpoint_base_free(session->base);
    machine_free(session->machine);
    output_free(&session->output);
    excerpt_free(&session->cell.excerpt);
    json_decref(session->options);
    json_decref(session->labels);
    free(session);
    worker_session_freed(worker);
}

static void on_timer(uv_timer_t *timer)
{
    session_step(timer->data);
}

static void on_woken(struct deferred *waking)
{
    session_step(CONTAINER_OF(waking, struct session, waking));
}

void session_wake(struct session *session)
{
    if (session->stepping)
        session->step_again = true;
    else if (!uv_is_closing((uv_handle_t *)&session->timer))
        deferred_start(session->worker->loop, &session->waking, on_woken);
}

/* While the kernel's messages go unread, a cell that has ended would seem to be late, so no deadline holds.
 */
static int64_t cells_deadline(const struct session *session)
{
    return session->reading_paused ? NEVER : machine_deadline(session->machine);
}

/* The start of background work is recorded only so often, or each short command would cost two writes. */
static int64_t background_note_deadline(const struct session *session)
{
    if (!session->bus || session->works_in_background == (session->holds > 0))
        return NEVER;
    return session->works_in_background ? 0 : session->next_background_note_ms;
}

static void arm_timer(struct session *session)
{
    struct moment now = session_now(session);
    struct life_activity activity = lifecycle_activity(session);
    int64_t first = NEVER;
    const int64_t deadlines[] = {cells_deadline(session),
                                 query_deadline(session),
                                 background_note_deadline(session),
                                 life_deadline(session->life, now, &activity),
                                 session->output.flush_at_ms ? session->output.flush_at_ms : NEVER,
                                 opening_awaits_parent(session) ? now.ms + PARENT_POLL_MS : NEVER};
    for (size_t i = 0; i < COUNT_OF(deadlines); i++)
        first = deadlines[i] < first ? deadlines[i] : first;
    if (first == NEVER)
        uv_timer_stop(&session->timer);
    else
        uv_timer_start(&session->timer, on_timer, first > now.ms ? (uint64_t)(first - now.ms) : 1, 0);
}

static void tick(struct session *session)
{
    struct moment now = session_now(session);
    if (session->output.flush_at_ms && now.ms >= session->output.flush_at_ms)
        output_flush(&session->output);
    if (now.ms >= cells_deadline(session)) {
        kernel_note_activity(session);
        machine_tick(session->machine, now,
                     kernel_is_ready(session) && link_has_current_standby(session->link));
    }
    effects_run(session);
}

/* A transfer or a command leaves no event, so placement would take the session for an idle one. */
static void describe_background_work(struct session *session)
{
    int64_t now_ms = (int64_t)uv_now(session->worker->loop);
    if (now_ms < background_note_deadline(session))
        return;
    session->next_background_note_ms = now_ms + BACKGROUND_NOTE_MS;
    session->works_in_background = session->holds > 0;
    session_describe(session);
}

void session_step(struct session *session)
{
    static void (*const parts[])(struct session *) = {effects_run,
                                                      tick,
                                                      setup_step,
                                                      query_step,
                                                      rewind_step,
                                                      recovery_step,
                                                      census_step,
                                                      forking_step,
                                                      calls_step,
                                                      effects_run,
                                                      lifecycle_step,
                                                      effects_run,
                                                      describe_background_work};
    lifecycle_run(session);
    session->step_again = true;
    if (session->stepping)
        return;
    session->stepping = true;
    while (session->step_again) {
        session->step_again = false;
        for (size_t i = 0; i < COUNT_OF(parts) && !session_has_ended(session); i++)
            parts[i](session);
    }
    session->stepping = false;
    deferred_cancel(&session->waking);
    if (!session_has_ended(session))
        arm_timer(session);
    else if (session->calls.open == 0 && !uv_is_closing((uv_handle_t *)&session->timer))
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
              json_pack("{ss ss ss*}", "user", session->user, "session", session->name, "execution",
                        session->cell.id[0] ? session->cell.id : NULL),
              "%s", text);
}
