/* Reading sessions' logs, and what is published about them. */
#include <inttypes.h>
#include <stdlib.h>

#include "common/bus/frames.h"
#include "common/bus/gateway/target.h"
#include "common/bus/internal.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

static struct bus_log_entry entry_of(int64_t seq, const redisReply *type, const redisReply *execution,
                                     const redisReply *json)
{
    struct bus_log_entry entry = {seq, event_type_find(type->str), execution->len ? execution->str : NULL};
    if (json->str[0] == '{') {
        entry.json = json->str;
        entry.size = json->len;
    } else {
        /* A large event has "FIRST LAST", the numbers of its parts, in place of its JSON. */
        char *rest;
        entry.first_part = strtoll(json->str, &rest, 10);
        entry.last_part = strtoll(rest, NULL, 10);
    }
    return entry;
}

static bool is_array(const redisReply *reply)
{
    return reply && reply->type == REDIS_REPLY_ARRAY;
}

/* The reply is the log's state and head, and then four values for each event. */
static void decode_page(struct bus *bus, redisReply *reply, bus_any_callback *callback, void *context)
{
    if (!is_array(reply)) {
        ((bus_page_callback *)callback)(context, NULL);
        return;
    }
    const char *state = reply->element[0]->str;
    struct bus_log_page page = {.head = reply->element[1]->integer, .count = (reply->elements - 2) / 4};
    if (!text_equal(state, "open"))
        page.state = text_equal(state, "closed") ? BUS_LOG_CLOSED : BUS_LOG_MISSING;
    struct bus_log_entry *entries = memory_new((page.count + 1) * sizeof *entries);
    for (size_t i = 0; i < page.count; i++) {
        redisReply **values = reply->element + 2 + 4 * i;
        entries[i] = entry_of(values[0]->integer, values[1], values[2], values[3]);
    }
    page.entries = entries;
    ((bus_page_callback *)callback)(context, &page);
    free(entries);
}

struct bus_call *bus_read_page(struct bus *bus, struct bus_target target, int64_t after,
                               bus_page_callback *callback, void *context)
{
    struct redis_command command = target_script(bus, "read", target);
    redis_add_integer(&command, after);
    return bus_call_decoded(bus, &command, decode_page, (bus_any_callback *)callback, context);
}

/* The reply is XRANGE's: for each event its id, and the names and values of its three fields. */
static void decode_entries(struct bus *bus, redisReply *reply, bus_any_callback *callback, void *context)
{
    struct bus_log_page page = {.count = is_array(reply) ? reply->elements : 0};
    struct bus_log_entry *entries = memory_new((page.count + 1) * sizeof *entries);
    for (size_t i = 0; i < page.count; i++) {
        redisReply **entry = reply->element[i]->element, **fields = entry[1]->element;
        entries[i] = entry_of(strtoll(entry[0]->str, NULL, 10), fields[1], fields[3], fields[5]);
    }
    page.entries = entries;
    ((bus_page_callback *)callback)(context, is_array(reply) ? &page : NULL);
    free(entries);
}

struct bus_call *bus_read_entries(struct bus *bus, const char *incarnation, int64_t after, int count,
                                  bus_page_callback *callback, void *context)
{
    struct redis_command *range = REDIS_WORDS("XRANGE");
    redis_add_owned(range, text_format("%slog:%s", bus->prefix, incarnation));
    redis_add_integer(range, after + 1);
    redis_add_text(range, "+");
    redis_add_text(range, "COUNT");
    redis_add_integer(range, count);
    return bus_call_decoded(bus, range, decode_entries, (bus_any_callback *)callback, context);
}

static void decode_part(struct bus *bus, redisReply *reply, bus_any_callback *callback, void *context)
{
    struct failure failure;
    bool failed = bus_reply_failure(reply, &failure) != 0;
    const redisReply *part =
        is_array(reply) && reply->elements > 0 ? reply->element[0]->element[1]->element[1] : NULL;
    ((bus_part_callback *)callback)(context, part ? part->str : NULL, part ? part->len : 0,
                                    failed ? &failure : NULL);
}

struct bus_call *bus_read_part(struct bus *bus, const char *incarnation, int64_t seq, int64_t part,
                               bus_part_callback *callback, void *context)
{
    struct redis_command *range = REDIS_WORDS("XRANGE");
    redis_add_owned(range, text_format("%sparts:%s", bus->prefix, incarnation));
    for (int end = 0; end < 2; end++)
        redis_add_owned(range, text_format("%" PRId64 "-%" PRId64, seq, part));
    return bus_call_decoded(bus, range, decode_part, (bus_any_callback *)callback, context);
}

struct bus_call *bus_attach(struct bus *bus, const char *user, const char *session, bus_callback *callback,
                            void *context)
{
    struct redis_command command = target_script(bus, "attach", (struct bus_target){user, session});
    return bus_call_json(bus, &command, callback, context);
}

struct bus_call *bus_recheck_log(struct bus *bus, struct bus_target target, int64_t seq, const char *start,
                                 bus_callback *callback, void *context)
{
    struct redis_command command = target_script(bus, "recheck", target);
    redis_add_integer(&command, seq);
    redis_add_text(&command, start);
    return bus_call_json(bus, &command, callback, context);
}

void bus_subscribe_log(struct bus *bus, const char *incarnation, bus_message_callback *callback,
                       void *context)
{
    bus_subscribe(bus, "events", incarnation, callback, context);
}

void bus_unsubscribe_log(struct bus *bus, const char *incarnation)
{
    bus_unsubscribe(bus, "events", incarnation);
}

void bus_news_each(const char *data, size_t size, void (*visit)(void *context, const struct bus_news *news),
                   void *context)
{
    struct bus_frame frame;
    for (; bus_frame_parse(data, size, NEWS_WORDS, &frame); data = frame.rest, size = frame.rest_size) {
        const char *type = frame.words[NEWS_TYPE], *execution = frame.words[NEWS_EXECUTION];
        struct bus_news news = {.entry = {bus_frame_integer(&frame, NEWS_SEQ), event_type_find(type),
                                          execution[0] == '.' ? NULL : execution, frame.json,
                                          frame.json_size}};
        if (type[0] == '.')
            news.kind = text_equal(type, ".end") ? BUS_NEWS_END : BUS_NEWS_MORE;
        visit(context, &news);
    }
}
