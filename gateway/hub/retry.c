/*
 * Routing a request again while its session is between workers. The session's requests wait in one queue and
 * only the oldest is tried, so that none overtakes another. Direct requests keep no order, and join no queue.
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

struct retry_queue {
    char session_id[SESSION_ID_SIZE];
    TAILQ_HEAD(, hub_call) calls;
};

static void route_again(struct hub_call *call)
{
    hub_call_await_deadline(call);
    if (uv_now(call->hub->loop) < call->deadline_ms)
        route_send(call);
}

static void on_retry_due(uv_timer_t *timer)
{
    route_again(timer->data);
}

static void on_first_in_queue(struct deferred *next_turn)
{
    route_again(CONTAINER_OF(next_turn, struct hub_call, next_turn));
}

static bool join(struct hub_call *call, bool may_start)
{
    char session_id[SESSION_ID_SIZE];
    snprintf(session_id, sizeof session_id, "%s:%s", call->user, call->session);
    struct retry_queue *queue = table_get(&call->hub->retry_queues, session_id);
    if (call->delivery.is_direct || (!queue && !may_start))
        return false;
    if (!queue) {
        queue = memory_new(sizeof *queue);
        snprintf(queue->session_id, sizeof queue->session_id, "%s", session_id);
        TAILQ_INIT(&queue->calls);
        table_put(&call->hub->retry_queues, session_id, queue);
    }
    TAILQ_INSERT_TAIL(&queue->calls, call, retry_link);
    call->retry_queue = queue;
    return true;
}

bool retry_join_queue(struct hub_call *call)
{
    return join(call, false);
}

void retry_later(struct hub_call *call)
{
    /* The worker's "again" can come before Redis's "sent" for the same attempt, which is then out of date. */
    bus_cancel(call->redis_call);
    call->redis_call = NULL;
    call->run[0] = '\0';
    call->awaits_retry = true;
    if (!call->retry_queue)
        join(call, true);
    if (call->retry_queue && TAILQ_FIRST(&call->retry_queue->calls) != call)
        return;
    deferred_cancel(&call->next_turn);
    uv_timer_start(&call->timer, on_retry_due, MIN(MAX_RETRY_MS, FIRST_RETRY_MS << MIN(call->retries, 8)), 0);
    call->retries++;
}

void retry_leave_queue(struct hub_call *call)
{
    struct retry_queue *queue = call->retry_queue;
    if (!queue)
        return;
    bool was_first = TAILQ_FIRST(&queue->calls) == call;
    TAILQ_REMOVE(&queue->calls, call, retry_link);
    call->retry_queue = NULL;
    if (TAILQ_EMPTY(&queue->calls))
        free(table_remove(&call->hub->retry_queues, queue->session_id));
    else if (was_first)
        deferred_start(call->hub->loop, &TAILQ_FIRST(&queue->calls)->next_turn, on_first_in_queue);
}
