/* What a follower reads from the log: pages of events, the parts of a large one, and a check after an outage.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "gateway/hub/follower.h"
#include "kernelgate/buffer.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/offload.h"
#include "kernelgate/text.h"

static struct metric gaps = {"kernelgate_gaps_total",
                             "Gaps sent in place of events that were no longer kept."};

enum {
    BULKY_EVENT_BYTES = 16 << 10,
    BULKY_EVENTS_PER_READ = 4,
};

struct large_event {
    int64_t seq, next_part, last_part;
    enum event_type type;
    char *execution;
    struct buffer json;
    struct hub_follower *follower;
    struct offload offload;
    struct preparation preparation;
};

static void deliver_gap(struct hub_follower *follower, int64_t last_missing)
{
    if (!follower_is_taking(follower) || last_missing <= follower->cursor)
        return;
    char json[192];
    int size = snprintf(json, sizeof json,
                        "{\"type\":\"gap\",\"session\":\"%s\",\"from\":%" PRId64 ",\"to\":%" PRId64 "}",
                        follower->session, follower->cursor + 1, last_missing);
    metric_add(&gaps, NULL, 1);
    follower_deliver(
        follower,
        (struct hub_event){.seq = last_missing, .type = EVENT_GAP, .json = json, .size = (size_t)size});
}

static void begin_large(struct hub_follower *follower, const struct bus_log_entry *entry)
{
    follower->large = memory_new(sizeof *follower->large);
    *follower->large = (struct large_event){.seq = entry->seq,
                                            .next_part = entry->first_part,
                                            .last_part = entry->last_part,
                                            .type = entry->type,
                                            .execution = text_copy(entry->execution),
                                            .follower = follower,
                                            .preparation = {follower->handlers.prepare}};
}

void reading_drop_large(struct hub_follower *follower)
{
    if (!follower->large)
        return;
    free(follower->large->execution);
    buffer_free(&follower->large->json);
    preparation_free(&follower->large->preparation);
    free(follower->large);
    follower->large = NULL;
}

static void finish_call(struct hub_follower *follower)
{
    follower->awaits_redis = false;
    follower_advance(follower);
    follower_release(follower);
}

static struct hub_event event_of(struct large_event *large)
{
    return (struct hub_event){large->seq,       large->type,      large->execution,
                              large->json.data, large->json.size, &large->preparation};
}

static void prepare_large(struct offload *offload)
{
    struct hub_event event = event_of(CONTAINER_OF(offload, struct large_event, offload));
    hub_prepared(&event);
}

/* A follower that has paused meanwhile will read the event again. */
static void on_large_prepared(struct offload *offload)
{
    struct hub_follower *follower = CONTAINER_OF(offload, struct large_event, offload)->follower;
    if (follower_is_taking(follower))
        follower_deliver(follower, event_of(follower->large));
    reading_drop_large(follower);
    finish_call(follower);
}

static void on_part(void *context, const char *data, size_t size, const struct failure *failure)
{
    struct hub_follower *follower = context;
    struct large_event *large = follower->large;
    if (failure) {
        follower->postponed = true;
    } else if (follower_is_taking(follower) && !data) {
        deliver_gap(follower, large->seq);
        reading_drop_large(follower);
    } else if (follower_is_taking(follower)) {
        buffer_append(&large->json, data, size);
        if (large->next_part++ >= large->last_part) {
            /* The call is not finished until then, so the follower reads nothing further. */
            large->offload = (struct offload){prepare_large, on_large_prepared};
            offload_run(follower->hub->loop, &large->offload,
                        large->preparation.prepare ? large->json.size : 0);
            return;
        }
    }
    finish_call(follower);
}

static void take_entries(struct hub_follower *follower, const struct bus_log_page *page)
{
    for (size_t i = 0; i < page->count && follower_is_taking(follower) && !follower->large; i++) {
        const struct bus_log_entry *entry = &page->entries[i];
        deliver_gap(follower, entry->seq - 1);
        if (!follower_is_taking(follower) || entry->seq <= follower->cursor)
            continue;
        if (entry->json)
            follower_deliver_entry(follower, entry);
        else
            begin_large(follower, entry);
    }
}

static void on_bulky_events(void *context, const struct bus_log_page *page)
{
    struct hub_follower *follower = context;
    if (page && page->count > 0)
        take_entries(follower, page);
    else
        follower->must_read = true; /* A whole page also says whether the log was trimmed or closed. */
    finish_call(follower);
}

static void take_page(struct hub_follower *follower, const struct bus_log_page *page)
{
    follower->feed->head = MAX(follower->feed->head, page->head);
    follower_report_if_caught_up(follower);
    if (page->count == 0)
        deliver_gap(follower, page->head);
    take_entries(follower, page);
    if (page->state == BUS_LOG_CLOSED) {
        follower->must_read = true;
        if (follower->cursor >= page->head && follower_is_taking(follower))
            follower_end(follower, NULL);
    } else if (page->count == 0 && page->head < follower->feed->head) {
        /*
         * The feed has heard of later events than the log has. If it heard of them during this read, read
         * again at once. If before, Redis has lost them: wait until the worker has stored them anew.
         */
        follower->postponed = follower->head_when_asked > page->head;
    }
}

static void on_page(void *context, const struct bus_log_page *page)
{
    struct hub_follower *follower = context;
    bool is_missing = page && page->state == BUS_LOG_MISSING;
    /* A worker may yet restore a session that Redis has lost, so it must be missing twice to be gone. */
    if (!page || (is_missing && (heartbeats_expect_sessions(follower->hub) || !follower->was_missing))) {
        follower->must_read = follower->postponed = true;
    } else if (is_missing) {
        struct failure failure;
        fail_no_session(&failure, follower->session);
        follower_end(follower, &failure);
    } else {
        take_page(follower, page);
    }
    follower->was_missing = is_missing;
    finish_call(follower);
}

static void on_rechecked(void *context, json_t *result, const struct failure *redis_failure)
{
    struct hub_follower *follower = context;
    if (redis_failure) {
        follower->postponed = true;
    } else if (json_object_get(result, "renumbered")) {
        struct failure failure;
        failure_set(&failure, FAILURE_CONFLICT,
                    "Redis lost the latest events of the session `%s`, and others have taken their numbers.",
                    follower->session);
        failure_hint(&failure, "Attach with `after` 0 to start over.");
        follower_end(follower, &failure);
    } else {
        follower->must_recheck = false;
    }
    finish_call(follower);
}

void reading_ask(struct hub_follower *follower)
{
    struct bus *bus = follower->hub->bus;
    struct bus_target target = {follower->user, follower->session, follower->feed->incarnation};
    follower->awaits_redis = true;
    follower->references++;
    if (follower->must_recheck) {
        reading_drop_large(follower);
        bus_recheck_log(bus, target, follower->cursor, follower->last_start, on_rechecked, follower);
    } else if (follower->large) {
        bus_read_part(bus, target.incarnation, follower->large->seq, follower->large->next_part, on_part,
                      follower);
    } else if (follower->last_size >= BULKY_EVENT_BYTES && !follower->must_read && !follower->attached) {
        /* The last event was large, so the next ones probably are too. */
        bus_read_entries(bus, target.incarnation, follower->cursor, BULKY_EVENTS_PER_READ, on_bulky_events,
                         follower);
    } else {
        follower->must_read = false;
        follower->head_when_asked = follower->feed->head;
        bus_read_page(bus, target, follower->cursor, on_page, follower);
    }
}
