/*
 * Following logs. A session's followers share one subscription, the feed. A follower takes a published event
 * only if it is the very next one; in every other case (it is new, paused or behind, the event was too large
 * to publish, or the connection was made anew) it reads from the log at its cursor. So nothing is ever queued
 * for it here.
 */
#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "gateway/hub/follower.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

static void feed_release(struct feed *feed)
{
    if (--feed->references > 0)
        return;
    if (!feed->hub->closing)
        bus_unsubscribe_log(feed->hub->bus, feed->incarnation);
    table_remove(&feed->hub->feeds, feed->incarnation);
    free(feed);
}

void follower_release(struct hub_follower *follower)
{
    assert(follower->references > 0);
    if (--follower->references > 0)
        return;
    assert(follower->gone && !follower->awaits_redis);
    if (follower->feed) {
        TAILQ_REMOVE(&follower->feed->followers, follower, feed_link);
        feed_release(follower->feed);
    }
    LIST_REMOVE(follower, hub_link);
    hub_release(follower->hub);
    reading_drop_large(follower);
    json_decref(follower->attached);
    free(follower->incarnation);
    free(follower->refusal);
    free(follower);
}

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

static void cancel_start(struct hub_follower *follower)
{
    deferred_cancel(&follower->refusing);
    if (follower->start_timer)
        uv_close((uv_handle_t *)follower->start_timer, free_handle);
    follower->start_timer = NULL;
}

void hub_unfollow(struct hub_follower *follower)
{
    if (!follower || follower->gone)
        return;
    follower->gone = true;
    cancel_start(follower);
    follower_release(follower);
}

void follower_end(struct hub_follower *follower, const struct failure *failure)
{
    if (follower->gone)
        return;
    follower->gone = true;
    follower->references--;
    assert(follower->references > 0);
    cancel_start(follower);
    if (follower->handlers.on_end)
        follower->handlers.on_end(follower->context, failure);
}

bool follower_is_taking(const struct hub_follower *follower)
{
    return !follower->gone && !follower->paused;
}

void follower_report_if_caught_up(struct hub_follower *follower)
{
    json_t *attached = follower->attached;
    if (!attached || !follower_is_taking(follower) || follower->cursor < json_get_integer(attached, "seq", 0))
        return;
    follower->attached = NULL;
    if (follower->handlers.on_caught_up)
        follower->handlers.on_caught_up(follower->context, attached);
    json_decref(attached);
}

void hub_parse_event(const struct hub_event *event, struct hub_prepared *prepared)
{
    prepared->value = json_load_stored(event->json, event->size);
}

struct hub_prepared *hub_prepared(const struct hub_event *event)
{
    struct preparation *preparation = event->preparation;
    if (preparation->prepare)
        preparation->prepare(event, &preparation->prepared);
    preparation->prepare = NULL;
    return &preparation->prepared;
}

void preparation_free(struct preparation *preparation)
{
    json_decref(preparation->prepared.value);
    buffer_free(&preparation->prepared.text);
    *preparation = (struct preparation){0};
}

void follower_deliver(struct hub_follower *follower, struct hub_event event)
{
    assert(event.seq > follower->cursor);
    size_t start_size = MIN(event.size, EVENT_START_BYTES);
    memcpy(follower->last_start, event.json, start_size);
    follower->last_start[start_size] = '\0';
    follower->last_size = event.size;
    follower->cursor = event.seq;
    struct preparation when_asked = {follower->handlers.prepare};
    if (!event.preparation)
        event.preparation = &when_asked;
    follower->handlers.on_event(follower->context, &event);
    preparation_free(event.preparation);
    follower_report_if_caught_up(follower);
}

void follower_deliver_entry(struct hub_follower *follower, const struct bus_log_entry *entry)
{
    follower_deliver(follower,
                     (struct hub_event){entry->seq, entry->type, entry->execution, entry->json, entry->size});
}

/* Published events are also offered during a read, so that a small cell does not wait for it. */
static void offer(void *context, const struct bus_news *news)
{
    struct hub_follower *follower = context;
    const struct bus_log_entry *entry = &news->entry;
    follower->feed->head = MAX(follower->feed->head, entry->seq);
    if (news->kind == BUS_NEWS_END)
        follower->must_read = true;
    else if (news->kind == BUS_NEWS_EVENT && entry->seq == follower->cursor + 1 && !follower->must_recheck &&
             follower_is_taking(follower))
        follower_deliver_entry(follower, entry);
}

static void on_news(void *context, const char *data, size_t size)
{
    struct feed *feed = context;
    feed->subscribed = true;
    feed->references++;
    struct hub_follower *follower = TAILQ_FIRST(&feed->followers);
    if (follower)
        follower->references++;
    while (follower) {
        follower->postponed = false;
        if (data)
            bus_news_each(data, size, offer, follower);
        else
            follower->must_read = true;
        follower_advance(follower);
        struct hub_follower *next = TAILQ_NEXT(follower, feed_link);
        if (next)
            next->references++;
        follower_release(follower);
        follower = next;
    }
    feed_release(feed);
}

static void join_feed(struct hub_follower *follower, const char *incarnation)
{
    struct hub *hub = follower->hub;
    struct feed *feed = table_get(&hub->feeds, incarnation);
    if (!feed) {
        feed = memory_new(sizeof *feed);
        feed->hub = hub;
        snprintf(feed->incarnation, sizeof feed->incarnation, "%s", incarnation);
        TAILQ_INIT(&feed->followers);
        table_put(&hub->feeds, feed->incarnation, feed);
        bus_subscribe_log(hub->bus, feed->incarnation, on_news, feed);
    }
    feed->references++;
    TAILQ_INSERT_TAIL(&feed->followers, follower, feed_link);
    follower->feed = feed;
    follower->must_read = true;
}

static int check_attachment(const struct hub_follower *follower, const json_t *attached,
                            struct failure *failure)
{
    int64_t seq = json_get_integer(attached, "seq", 0);
    bool is_allowed = follower->allowed_incarnation[0] == '\0' ||
                      text_equal(follower->allowed_incarnation, json_get_text(attached, "incarnation"));
    if (json_get_flag(attached, "missing", false) || !is_allowed)
        return fail_no_session(failure, follower->session);
    if (follower->incarnation && !text_equal(follower->incarnation, json_get_text(attached, "incarnation")))
        failure_set(failure, FAILURE_CONFLICT,
                    "The session `%s` is another incarnation: that one was closed.", follower->session);
    else if (follower->cursor > seq)
        failure_set(failure, FAILURE_CONFLICT, "`after` is past the session's last event, %" PRId64 ".", seq);
    else
        return 0;
    return failure_hint(failure, "Attach with `after` 0 to start over.");
}

static void on_attached(void *context, json_t *attached, const struct failure *failure)
{
    struct hub_follower *follower = context;
    struct failure mismatch;
    follower->awaits_redis = false;
    if (failure) {
        follower_end(follower, failure);
    } else if (check_attachment(follower, attached, &mismatch) != 0) {
        follower->postponed = heartbeats_expect_sessions(follower->hub);
        if (!follower->postponed)
            follower_end(follower, &mismatch);
    } else if (!follower->gone) {
        cancel_start(follower);
        if (follower->cursor < 0)
            follower->cursor = json_get_integer(attached, "seq", 0);
        follower->attached = json_incref(attached);
        join_feed(follower, json_get_text(attached, "incarnation"));
        follower_report_if_caught_up(follower);
        follower_advance(follower);
    }
    follower_release(follower);
}

static void attach(struct hub_follower *follower)
{
    follower->awaits_redis = true;
    follower->references++;
    bus_attach(follower->hub->bus, follower->user, follower->session, on_attached, follower);
}

static bool has_more_to_read(const struct hub_follower *follower)
{
    return follower->must_read || follower->attached || follower->cursor < follower->feed->head;
}

void follower_advance(struct hub_follower *follower)
{
    if (follower->gone || follower->awaits_redis || follower->postponed || follower->refusal)
        return;
    if (!follower->feed)
        attach(follower);
    else if (follower->feed->subscribed && bus_is_up(follower->hub->bus) &&
             (follower->must_recheck || (!follower->paused && has_more_to_read(follower))))
        reading_ask(follower);
}

static void fail_to_start(struct hub_follower *follower, const struct failure *failure)
{
    follower->references++;
    follower_end(follower, failure);
    follower_release(follower);
}

static void on_start_overdue(uv_timer_t *timer)
{
    struct failure failure;
    failure_set(&failure, FAILURE_UNAVAILABLE, "Redis did not answer in time.");
    fail_to_start(timer->data, &failure);
}

static void on_refusal_due(struct deferred *refusing)
{
    struct hub_follower *follower = CONTAINER_OF(refusing, struct hub_follower, refusing);
    fail_to_start(follower, follower->refusal);
}

struct hub_follower *hub_follow(struct hub *hub, const struct caller *caller, const char *session,
                                int64_t after, const char *incarnation,
                                const struct hub_follow_handlers *handlers, void *context)
{
    struct hub_follower *follower = memory_new(sizeof *follower);
    *follower = (struct hub_follower){.hub = hub,
                                      .references = 1,
                                      .handlers = *handlers,
                                      .context = context,
                                      .incarnation = text_copy(incarnation),
                                      .cursor = after};
    hub->references++;
    LIST_INSERT_HEAD(&hub->followers, follower, hub_link);
    snprintf(follower->user, sizeof follower->user, "%s", caller->user);
    snprintf(follower->session, sizeof follower->session, "%s", session);
    snprintf(follower->allowed_incarnation, sizeof follower->allowed_incarnation, "%s",
             caller_incarnation(caller));

    struct failure failure = {0};
    if (hub->closing)
        failure_set(&failure, FAILURE_UNAVAILABLE, "The gateway is stopping.");
    else if (!schema_is_id(session))
        fail_no_session(&failure, session);
    else
        access_require(caller, SCOPE_WATCH | SCOPE_EXECUTE, session, &failure);
    if (failure.code) {
        follower->refusal = (struct failure *)memory_copy(&failure, sizeof failure);
        deferred_start(hub->loop, &follower->refusing, on_refusal_due);
        return follower;
    }
    follower->start_timer = memory_new(sizeof *follower->start_timer);
    uv_timer_init(hub->loop, follower->start_timer);
    follower->start_timer->data = follower;
    uv_timer_start(follower->start_timer, on_start_overdue, hub->request_timeout_ms, 0);
    follower_advance(follower);
    return follower;
}

void hub_follower_pause(struct hub_follower *follower)
{
    follower->paused = true;
}

void hub_follower_resume(struct hub_follower *follower)
{
    follower->paused = false;
    follower_advance(follower);
}

void follow_retry_all(struct hub *hub)
{
    struct hub_follower *follower;
    LIST_FOREACH(follower, &hub->followers, hub_link)
    {
        follower->postponed = false;
        follower_advance(follower);
    }
}

void follow_recheck_all(struct hub *hub)
{
    struct hub_follower *follower;
    LIST_FOREACH(follower, &hub->followers, hub_link)
    {
        follower->must_recheck = follower->feed != NULL;
    }
}

void follow_end_all(struct hub *hub)
{
    struct failure failure;
    failure_set(&failure, FAILURE_UNAVAILABLE, "The gateway is stopping.");
    struct hub_follower *follower = LIST_FIRST(&hub->followers);
    if (follower)
        follower->references++;
    while (follower) {
        follower_end(follower, &failure);
        struct hub_follower *next = LIST_NEXT(follower, hub_link);
        if (next)
            next->references++;
        follower_release(follower);
        follower = next;
    }
}
