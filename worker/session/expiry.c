/* The two clocks that end a session that nobody closes: idleness, and a fixed lifetime. */
#include <stdio.h>

#include "kernelgate/json.h"
#include "kernelgate/text.h"
#include "worker/session/session.h"

void session_touch(struct session *session)
{
    session->active_ms = (int64_t)uv_now(session->worker->loop);
    if (session->parent) {
        session->parent->active_ms = session->active_ms;
        session_wake(session->parent);
    }
}

void expiry_configure(struct session *session, const json_t *fields)
{
    int64_t now = session_now(session).unix_ms;
    double lifetime_s = json_get_number(fields, "lifetime_s", 0);
    if (json_get_text(fields, "on_expiry"))
        snprintf(session->on_expiry, sizeof session->on_expiry, "%s", json_get_text(fields, "on_expiry"));
    if (lifetime_s > 0)
        session->expires_at = now + (int64_t)(lifetime_s * 1000);
    else if (session->state == SESSION_ASSIGNED && session->expires_at <= now)
        session->expires_at = 0; /* It ran out while the session was paused, and someone wants it again. */
}

static bool is_in_use(const struct session *session)
{
    for (struct session *child = LIST_FIRST(&session->children); child; child = LIST_NEXT(child, sibling))
        if (is_in_use(child))
            return true;
    return session->open_calls > 0 || session->holds > 0 || machine_open_executions(session->machine) > 0 ||
           machine_open_prompts(session->machine) > 0;
}

static int64_t idle_deadline(const struct session *session)
{
    if (session->parent || is_in_use(session))
        return NEVER;
    /* A lifetime takes the place of the session's own idle timeout, but not of the operator's ceiling. */
    double idle_s = session->expires_at
                        ? settings_number(session->worker->settings, "limits.max_idle_timeout_s")
                        : json_get_number(session->options, "idle_timeout_s", 0);
    return idle_s > 0 ? session->active_ms + (int64_t)(idle_s * 1000) : NEVER;
}

static int64_t lifetime_deadline(const struct session *session)
{
    struct moment now = session_now(session);
    return session->expires_at ? now.ms + session->expires_at - now.unix_ms : NEVER;
}

/* The alternative is to pause, which can fail and must then not be tried again at once. */
static bool closes(const struct session *session, bool idle)
{
    const char *usual = idle ? settings_text(session->worker->settings, "limits.on_idle") : "close";
    return session->parent || text_equal(session->on_expiry[0] ? session->on_expiry : usual, "close");
}

int64_t expiry_deadline(const struct session *session)
{
    if (session->state != SESSION_READY || session->departure != DEPARTURE_NONE)
        return NEVER;
    int64_t idle = idle_deadline(session), lifetime = lifetime_deadline(session);
    if (!closes(session, true) && idle < session->retry_ms)
        idle = session->retry_ms;
    if (!closes(session, false) && lifetime < session->retry_ms)
        lifetime = session->retry_ms;
    return idle < lifetime ? idle : lifetime;
}

void expiry_step(struct session *session)
{
    int64_t now_ms = session_now(session).ms;
    if (now_ms < expiry_deadline(session))
        return;
    bool idle = now_ms < lifetime_deadline(session);
    const char *reason = idle ? "It was idle for longer than its idle_timeout_s." : "Its lifetime_s ran out.";
    if (closes(session, idle))
        session_leave(session, BUS_RELEASE_CLOSED, reason);
    else
        saving_depart(session, DEPARTURE_PAUSE, reason, now_ms);
}
