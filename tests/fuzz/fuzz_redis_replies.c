/*
 * What Redis and a Sentinel answer. Errors, records and a Sentinel's answer may be any reply at all. Logs
 * have the shape that Redis's commands and our scripts give them, with any values.
 */
#include <assert.h>

/* NOLINTBEGIN(bugprone-suspicious-include): their decoders are static. */
#include "common/bus/gateway/logs.c"
#include "common/bus/sentinel.c"
/* NOLINTEND(bugprone-suspicious-include) */

#include "tests/fuzz/choice.h"

/* NULL unless it starts with a whole reply. */
static redisReply *read_reply(const char *text, size_t size)
{
    void *reply = NULL;
    redisReader *reader = redisReaderCreate();
    redisReaderFeed(reader, text, size);
    redisReaderGetReply(reader, &reply);
    redisReaderFree(reader);
    return reply;
}

/* hiredis at once makes room for as many values as an array announces. */
static redisReply *read_small_reply(const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (text[i] == '*' && strspn(text + i + 1, "+-0123456789") > 3)
            return NULL;
    return read_reply(text, size);
}

static void on_primary(void *context, const struct redis_endpoint *primary, const struct failure *cause)
{
    redisReply **reply = context;
    if (primary)
        assert(primary->port > 0 && primary->port <= 65535 && primary->host[0] != '\0' &&
               text_equal(primary->host, (*reply)->element[0]->str));
    else
        assert(cause->message[0] != '\0');
    freeReplyObject(*reply);
    *reply = NULL;
}

/* Each answer ends the question, with the very host that it names and a TCP port, or with a cause. */
static void check_sentinel(const char *text, size_t size)
{
    redisReply *reply = read_small_reply(text, size);
    struct sentinel *sentinel = memory_new(sizeof *sentinel + sizeof sentinel->endpoints[0]);
    *sentinel = (struct sentinel){.callback = on_primary, .context = &reply, .untried = 1, .count = 1};
    on_answer(sentinel, reply);
    assert(!reply);
    sentinel_free(sentinel);
}

static void check_record(const char *text, size_t size)
{
    struct failure failure = {0};
    redisReply *reply = read_small_reply(text, size);
    json_t *record = bus_reply_json(reply, &failure);
    assert(record ? !json_object_get(record, "error") : failure.code != FAILURE_NONE);
    json_decref(record);
    freeReplyObject(reply);
}

static void on_page(void *context, const struct bus_log_page *page)
{
    redisReply **values = context; /* The type, the execution and the JSON. */
    assert(page);
    const struct bus_log_entry *entry = page->entries;
    assert(page->count == 1 && entry->seq == 7 && entry->type == event_type_find(values[0]->str));
    assert(entry->execution == (values[1]->len > 0 ? values[1]->str : NULL));
    assert(values[2]->str[0] == '{' ? entry->json == values[2]->str && entry->size == values[2]->len
                                    : !entry->json);
}

static void on_part(void *context, const char *data, size_t size, const struct failure *failure)
{
    const redisReply *part = context;
    assert(!failure && data == part->str && size == part->len);
}

static void append_bulk(struct buffer *out, const char *text, size_t size)
{
    buffer_printf(out, "$%zu\r\n", size);
    buffer_append(out, text, size);
    buffer_append_text(out, "\r\n");
}

/* A reply of one event. Its values are the text's first two lines and the rest, each after `name`. */
static redisReply *with_event(const char *head, const char *name, const char *text, size_t size)
{
    struct buffer bytes = {0};
    buffer_append_text(&bytes, head);
    for (int i = 0; i < 3; i++) {
        const char *end = i < 2 ? memchr(text, '\n', size) : NULL;
        size_t length = end ? (size_t)(end - text) : size;
        buffer_append_text(&bytes, name);
        append_bulk(&bytes, text, length);
        text += length + (end != NULL);
        size -= length + (end != NULL);
    }
    redisReply *reply = read_reply(bytes.data, bytes.size);
    buffer_free(&bytes);
    return reply;
}

/* An event reads the same from the script's page as from XRANGE. */
static void check_log(const char *text, size_t size)
{
    redisReply *page = with_event("*6\r\n+open\r\n:7\r\n:7\r\n", "", text, size);
    redisReply *range = with_event("*1\r\n*2\r\n+7-0\r\n*6\r\n", "+name\r\n", text, size);
    redisReply **fields = range->element[0]->element[1]->element;
    decode_page(NULL, page, (bus_any_callback *)on_page, page->element + 3);
    decode_entries(NULL, range, (bus_any_callback *)on_page,
                   (redisReply *[]){fields[1], fields[3], fields[5]});
    decode_part(NULL, range, (bus_any_callback *)on_part, fields[1]);
    freeReplyObject(page);
    freeReplyObject(range);
}

static void on_news(void *context, const struct bus_news *news)
{
    const char **unread = context;
    assert(news->entry.json > *unread);
    *unread = news->entry.json + news->entry.size;
}

/* Published events come in order, and lie within the message. */
static void check_news(const char *text, size_t size)
{
    const char *unread = text;
    bus_news_each(text, size, on_news, &unread);
    assert(unread <= text + size);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    static fuzz_check *const checks[] = {check_sentinel, check_record, check_log, check_news};
    return check_chosen(checks, COUNT_OF(checks), data, size);
}
