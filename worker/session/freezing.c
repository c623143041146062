/* The frozen sessions of a worker: setting them aside, waking them, and ending them when room is wanted. */
#include "kernelgate/log.h"
#include "kernelgate/metrics.h"
#include "worker/launcher/freezer.h"
#include "worker/link/link.h"
#include "worker/session/session.h"

enum {
    ROOM_CHECK_MS = 200,
    FREEING_MS = 1000, /* For what ended sessions held to show as free, before more are ended. */
};

static struct metric frozen_sessions = {"kernelgate_frozen_sessions",
                                        "Paused sessions whose processes this worker keeps."};
static struct metric frozen_ends = {"kernelgate_frozen_sessions_left_total",
                                    "Frozen sessions that woke, or whose processes were ended.", "how"};

/* While its setup awaits approval, nothing runs in a session's own sandbox. */
static struct sandbox *busy_sandbox(const struct session *session)
{
    return session->plain_sandbox ? session->plain_sandbox : session->sandbox;
}

static void on_report(void *context, bool stopped)
{
    struct session *session = context;
    if (!life_has_stopped_processes(session->life))
        return;
    life_processes_stopped(session->life, stopped);
    session_step(session);
}

void freezing_stop_processes(struct session *session)
{
    sandbox_freeze(busy_sandbox(session), on_report, session);
}

void freezing_continue_processes(struct session *session)
{
    sandbox_thaw(busy_sandbox(session));
    session_wake_children(session);
}

static void end_processes(struct session *session, const char *reason)
{
    life_end_frozen(session->life, reason);
    lifecycle_run(session);
}

static void on_room_check(uv_timer_t *timer)
{
    struct worker *worker = timer->data;
    struct room wanted = launcher_wanted_room(worker->launcher);
    while (worker->frozen_count > 0 && (wanted.memory_bytes > 0 || wanted.disk_bytes > 0)) {
        struct session *oldest = TAILQ_FIRST(&worker->frozen);
        struct room held = sandbox_frozen_room(busy_sandbox(oldest));
        const char *reason =
            wanted.memory_bytes > 0 ? "The worker is short of memory." : "The worker is short of disk.";
        wanted.memory_bytes -= held.memory_bytes;
        wanted.disk_bytes -= held.disk_bytes;
        uv_timer_start(timer, on_room_check, FREEING_MS, ROOM_CHECK_MS);
        end_processes(oldest, reason);
    }
}

void freezing_free_slots(struct worker *worker)
{
    size_t slots = (size_t)settings_integer(worker->settings, "worker.max_sessions");
    while (worker->frozen_count > 0 && table_size(&worker->sessions) + worker->frozen_count > slots)
        end_processes(TAILQ_FIRST(&worker->frozen), "Its slot is wanted.");
}

void freezing_release(struct session *session)
{
    struct worker *worker = session->worker;
    /* What its threads last wrote waits in the pipes, since there is no log to write it to. */
    link_pause_reading(session->link, true);
    session->reading_paused = true;
    output_flush(&session->output);
    effects_run(session);
    own_folder_leave(session, ENDING_PAUSED, LOG_LEVEL_INFO, "session paused, and its processes frozen");
    session_unlist(session);
    session->frozen = bus_session_freeze(session->bus);
    session->bus = NULL;

    TAILQ_INSERT_TAIL(&worker->frozen, session, frozen_order);
    metric_set(&frozen_sessions, NULL, (double)++worker->frozen_count);
    worker->room_check.data = worker;
    if (worker->frozen_count == 1)
        uv_timer_start(&worker->room_check, on_room_check, ROOM_CHECK_MS, ROOM_CHECK_MS);
    if (session->parent)
        session_wake(session->parent);
}

static void leave_frozen(struct session *session, const char *how)
{
    struct worker *worker = session->worker;
    session->frozen = NULL;
    TAILQ_REMOVE(&worker->frozen, session, frozen_order);
    metric_set(&frozen_sessions, NULL, (double)--worker->frozen_count);
    metric_add(&frozen_ends, how, 1);
    if (worker->frozen_count == 0)
        uv_timer_stop(&worker->room_check);
}

void freezing_forget(struct session *session, const char *reason)
{
    session_log(session, LOG_LEVEL_INFO, "frozen processes ended. %s", reason);
    if (session->frozen)
        bus_frozen_end(session->frozen);
    leave_frozen(session, "ended");
}

void freezing_unwanted(struct session *session)
{
    session->frozen = NULL;
    end_processes(session, "It was paused, closed or resumed elsewhere.");
}

void freezing_thaw(struct session *session, struct bus_session *bus)
{
    leave_frozen(session, "thawed");
    session_list(session, bus);
    machine_continue_log(session->machine, bus->seq);
    life_thaw(session->life, session_now(session));
    /* Only a gateway of an earlier version wakes a child alone. What it wrote would be in no checkpoint. */
    if (session->parent && life_state(session->parent->life) == LIFE_FROZEN)
        life_close(session->life, "Its parent session has paused.");
    lifecycle_run(session);
}
