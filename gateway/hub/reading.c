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
        &(struct hub_event){.seq = last_missing, .type = EVENT_GAP, .json = json, .size = (size_t)size});
}

static void begin_large(struct hub_follower *follower, const struct hub_event *event)
{
    char *rest;
    follower->large = memory_new(sizeof *follower->large);
    *follower->large = (struct large_event){.seq = event->seq,
                                            .next_part = strtoll(event->json, &rest, 10),
                                            .type = event->type,
                                            .execution = text_copy(event->execution)};
    follower->large->last_part = strtoll(rest, NULL, 10);
}

void reading_drop_large(struct hub_follower *follower)
{
    if (!follower->large)
        return;
    free(follower->large->execution);
    buffer_free(&follower->large->json);
    free(follower->large);
    follower->large = NULL;
}

static void finish_call(struct hub_follower *follower)
{
    follower->asking = false;
    follower_advance(follower);
    follower_release(follower);
}

static void take_part(struct hub_follower *follower, const redisReply *entries)
{
    struct large_event *large = follower->large;
    if (entries->elements == 0) {
        deliver_gap(follower, large->seq);
    } else {
        const redisReply *part = entries->element[0]->element[1]->element[1];
        buffer_append(&large->json, part->str, part->len);
        if (large->next_part++ < large->last_part)
            return;
        follower_deliver(follower, &(struct hub_event){large->seq, large->type, large->execution,
                                                       large->json.data, large->json.size});
    }
    reading_drop_large(follower);
}

static void on_part(void *context, redisReply *entries)
{
    struct hub_follower *follower = context;
    if (!entries || entries->type != REDIS_REPLY_ARRAY)
        follower->put_off = true;
    else if (follower_is_taking(follower))
        take_part(follower, entries);
    finish_call(follower);
}

/* Returns whether the follower can take the event after this one. */
static bool take_event(struct hub_follower *follower, int64_t seq, const redisReply *type,
                       const redisReply *execution, const redisReply *json)
{
    deliver_gap(follower, seq - 1);
    if (follower_is_taking(follower) && seq > follower->cursor) {
        struct hub_event event = {seq, event_type_find(type->str), execution->len ? execution->str : NULL,
                                  json->str, json->len};
        if (event.json[0] == '{')
            follower_deliver(follower, &event);
        else
            begin_large(follower, &event);
    }
    return follower_is_taking(follower) && !follower->large;
}

static void on_bulky_events(void *context, redisReply *entries)
{
    struct hub_follower *follower = context;
    size_t count = entries && entries->type == REDIS_REPLY_ARRAY ? entries->elements : 0;
    follower->must_read |= count == 0; /* The script finds out why. */
    for (size_t i = 0; i < count; i++) {
        redisReply **entry = entries->element[i]->element, **fields = entry[1]->element;
        if (!take_event(follower, strtoll(entry[0]->str, NULL, 10), fields[1], fields[3], fields[5]))
            break;
    }
    finish_call(follower);
}

static void take_page(struct hub_follower *follower, const redisReply *page)
{
    int64_t head = page->element[1]->integer;
    follower->feed->head = MAX(follower->feed->head, head);
    follower_report_if_caught_up(follower);
    if (page->elements == 2)
        deliver_gap(follower, head);
    for (size_t i = 2; i + 3 < page->elements; i += 4) {
        redisReply **fields = page->element + i;
        if (!take_event(follower, fields[0]->integer, fields[1], fields[2], fields[3]))
            break;
    }
    if (text_equal(page->element[0]->str, "closed")) {
        follower->must_read = true;
        if (follower->cursor >= head && follower_is_taking(follower))
            follower_end(follower, NULL);
    } else if (page->elements == 2 && head < follower->feed->head) {
        /* Redis is behind what it once published, or more came meanwhile. Only the latter is worth asking at
         * once. */
        follower->put_off = follower->head_when_asked > head;
    }
}

static void on_page(void *context, redisReply *page)
{
    struct hub_follower *follower = context;
    bool is_page = page && page->type == REDIS_REPLY_ARRAY;
    bool is_missing = is_page && text_equal(page->element[0]->str, "missing");
    if (!is_page || (is_missing && (watch_is_recovering(follower->hub) || !follower->was_missing))) {
        follower->must_read = follower->put_off = true;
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

static void on_rechecked(void *context, redisReply *reply)
{
    struct hub_follower *follower = context;
    if (!reply || reply->type != REDIS_REPLY_STRING) {
        follower->put_off = true;
    } else if (text_equal(reply->str, "renumbered")) {
        struct failure failure;
        failure_set(&failure, FAILURE_CONFLICT,
                    "Redis lost the latest events of the session `%s`, and others have taken their numbers.",
                    follower->session);
        failure_hint(&failure, "Attach with `after` 0 to start over.");
        follower_end(follower, &failure);
    } else {
        follower->doubted = false;
    }
    finish_call(follower);
}

static struct redis_command at_cursor(const struct hub_follower *follower, const char *script)
{
    struct redis_command command = bus_script(follower->hub->bus, script);
    add_session_id(&command, follower->user, follower->session);
    redis_add_text(&command, follower->feed->incarnation);
    redis_add_integer(&command, follower->cursor);
    return command;
}

void reading_ask(struct hub_follower *follower)
{
    struct bus *bus = follower->hub->bus;
    follower->asking = true;
    follower->references++;
    if (follower->doubted) {
        reading_drop_large(follower);
        struct redis_command command = at_cursor(follower, "recheck");
        redis_add_text(&command, follower->last_start);
        bus_call(bus, &command, on_rechecked, follower);
    } else if (follower->large) {
        bus_read_part(bus, follower->feed->incarnation, follower->large->seq, follower->large->next_part,
                      on_part, follower);
    } else if (follower->last_size >= BULKY_EVENT_BYTES && !follower->must_read && !follower->attached) {
        /* Probably a flood, which costs Redis far less outside a script. */
        bus_read_log(bus, follower->feed->incarnation, follower->cursor + 1, BULKY_EVENTS_PER_READ,
                     on_bulky_events, follower);
    } else {
        struct redis_command command = at_cursor(follower, "read");
        follower->must_read = false;
        follower->head_when_asked = follower->feed->head;
        bus_call(bus, &command, on_page, follower);
    }
}
