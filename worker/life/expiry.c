/* The two clocks that end a session that nobody closes: idleness, and a fixed lifetime. */
#include "worker/life/internal.h"

void life_touch(struct life *life, struct moment now)
{
    life->expiry.used_ms = now.ms;
}

void life_set_expiry(struct life *life, struct moment now, const json_t *fields)
{
    const char *action = json_get_text(fields, "on_expiry");
    double lifetime_s = json_get_number(fields, "lifetime_s", 0);
    if (action)
        life->expiry.action = text_equal(action, "close") ? ON_EXPIRY_CLOSE : ON_EXPIRY_PAUSE;
    if (lifetime_s > 0)
        life->expiry.at_unix_ms = now.unix_ms + (int64_t)(lifetime_s * 1000);
}

int64_t life_expires_at(const struct life *life)
{
    return life->expiry.at_unix_ms;
}

const char *life_on_expiry(const struct life *life)
{
    static const char *const names[] = {[ON_EXPIRY_CLOSE] = "close", [ON_EXPIRY_PAUSE] = "pause"};
    return names[life->expiry.action];
}

static int64_t idle_deadline(const struct life *life, const struct life_activity *activity)
{
    if (life->config.is_child || activity->in_use)
        return NEVER;
    /* A lifetime takes the place of the session's own idle timeout, but not of the operator's ceiling. */
    double idle_s = life->expiry.at_unix_ms ? life->config.max_idle_timeout_s : life->config.idle_timeout_s;
    return idle_s > 0 ? life->expiry.used_ms + (int64_t)(idle_s * 1000) : NEVER;
}

int64_t expiry_lifetime_deadline(const struct life *life, struct moment now)
{
    return life->expiry.at_unix_ms ? now.ms + life->expiry.at_unix_ms - now.unix_ms : NEVER;
}

/* Rather than pauses. */
static bool closes(const struct life *life, bool for_idleness)
{
    if (life->config.is_child)
        return true;
    if (life->expiry.action != ON_EXPIRY_DEFAULT)
        return life->expiry.action == ON_EXPIRY_CLOSE;
    return !for_idleness || life->config.closes_when_idle;
}

int64_t expiry_deadline(const struct life *life, struct moment now, const struct life_activity *activity)
{
    if (!life_is_awake(life) || life_is_departing(life))
        return NEVER;
    int64_t idle = idle_deadline(life, activity), lifetime = expiry_lifetime_deadline(life, now);
    /* A pause can fail, which leaves the session expired. It must not be tried again at once. */
    if (!closes(life, true) && idle < life->next_save_ms)
        idle = life->next_save_ms;
    if (!closes(life, false) && lifetime < life->next_save_ms)
        lifetime = life->next_save_ms;
    return idle < lifetime ? idle : lifetime;
}

void expiry_tick(struct life *life, struct moment now, const struct life_activity *activity)
{
    if (now.ms < expiry_deadline(life, now, activity))
        return;
    bool idle = now.ms < expiry_lifetime_deadline(life, now);
    const char *reason = idle ? "It was idle for longer than its idle_timeout_s." : "Its lifetime_s ran out.";
    if (closes(life, idle))
        life_close(life, reason);
    else if (idle)
        freezing_order(life, now, reason);
    else
        departure_order(life, DEPARTURE_PAUSE, reason, now.ms);
}
