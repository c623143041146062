/* The requests of a session that is between owners. Only the oldest is tried, so that none overtakes another.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "gateway/hub/internal.h"
#include "kernelgate/memory.h"

enum {
    FIRST_RETRY_MS = 2,
    MAX_RETRY_MS = 100
};

struct detour {
    char session_id[SESSION_ID_SIZE];
    TAILQ_HEAD(, hub_call) calls;
};

static void on_retry_due(uv_timer_t *timer)
{
    struct hub_call *call = timer->data;
    hub_call_await_deadline(call);
    if (uv_now(timer->loop) < call->deadline_ms)
        route_send(call);
}

static bool join(struct hub_call *call, bool may_start)
{
    char session_id[SESSION_ID_SIZE];
    snprintf(session_id, sizeof session_id, "%s:%s", call->user, call->session);
    struct detour *detour = table_get(&call->hub->detours, session_id);
    if (call->is_direct || (!detour && !may_start))
        return false;
    if (!detour) {
        detour = memory_new(sizeof *detour);
        snprintf(detour->session_id, sizeof detour->session_id, "%s", session_id);
        TAILQ_INIT(&detour->calls);
        table_put(&call->hub->detours, session_id, detour);
    }
    TAILQ_INSERT_TAIL(&detour->calls, call, detour_link);
    call->detour = detour;
    return true;
}

bool detour_join(struct hub_call *call)
{
    return join(call, false);
}

void detour_enter(struct hub_call *call)
{
    call->run[0] = '\0';
    call->awaits_retry = true;
    if (!call->detour)
        join(call, true);
    if (call->detour && TAILQ_FIRST(&call->detour->calls) != call)
        return;
    uv_timer_start(&call->timer, on_retry_due, MIN(MAX_RETRY_MS, FIRST_RETRY_MS << MIN(call->retries, 8)), 0);
    call->retries++;
}

void detour_leave(struct hub_call *call)
{
    struct detour *detour = call->detour;
    if (!detour)
        return;
    bool was_first = TAILQ_FIRST(&detour->calls) == call;
    TAILQ_REMOVE(&detour->calls, call, detour_link);
    call->detour = NULL;
    if (TAILQ_EMPTY(&detour->calls))
        free(table_remove(&call->hub->detours, detour->session_id));
    else if (was_first)
        uv_timer_start(&TAILQ_FIRST(&detour->calls)->timer, on_retry_due, 0, 0);
}
