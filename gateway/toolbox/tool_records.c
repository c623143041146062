#include "gateway/toolbox/tool_records.h"

#include <stdlib.h>
#include <string.h>

#include "gateway/toolbox/keywords.h"
#include "kernelgate/clock.h"
#include "kernelgate/memory.h"

enum {
    DEFAULT_PAGE = 50,
    LOAD_PAGE = 250,
};

static struct record_id id_of(const struct tool_call *call, const char *kind, const char *key)
{
    return (struct record_id){kind, call->user->caller.user, key};
}

void tool_records_get(struct tool_call *call, const char *kind, const char *key, bus_callback *callback)
{
    records_get(call->user->gateway->bus, id_of(call, kind, key), callback, call);
}

void tool_records_discard(struct tool_call *call, const char *kind, const char *key, bus_callback *callback)
{
    records_delete(call->user->gateway->bus, id_of(call, kind, key), callback, call);
}

void tool_records_put(struct tool_call *call, const char *kind, const char *key, json_t *value,
                      struct record_write write, bus_callback *callback)
{
    char now[CLOCK_ISO_SIZE];
    clock_format_iso(clock_unix_ms(), now);
    json_t *stamp = json_pack("{si ss}", "format", TOOL_RECORDS_FORMAT, "updated_at", now);
    json_object_update(value, stamp);
    if (write.summary)
        json_object_update(write.summary, stamp);
    json_decref(stamp);
    records_put(call->user->gateway->bus, id_of(call, kind, key), value, &write, callback, call);
}

void tool_records_next_id(struct tool_call *call, const char *kind, bus_callback *callback)
{
    records_count(call->user->gateway->bus, id_of(call, "last_id", kind), 1, 0, callback, call);
}

struct loading {
    struct tool_call *call;
    const char *kind;
    void (*loaded)(struct tool_call *call, json_t *values);
    json_t *values;
};

static void load_page(struct loading *loading, const char *after);

static void on_page(void *context, json_t *page, const struct failure *failure)
{
    struct loading *loading = context;
    size_t index;
    json_t *record;
    json_array_foreach(json_object_get(page, "records"), index, record)
        json_array_append(loading->values, json_object_get(record, "value"));
    if (json_get_text(page, "next")) {
        load_page(loading, json_get_text(page, "next"));
        return;
    }
    if (!tool_failed(loading->call, failure))
        loading->loaded(loading->call, loading->values);
    json_decref(loading->values);
    free(loading);
}

static void load_page(struct loading *loading, const char *after)
{
    const struct tool_user *user = loading->call->user;
    records_list(user->gateway->bus, loading->kind, user->caller.user, after, LOAD_PAGE, on_page, loading);
}

void tool_records_load(struct tool_call *call, const char *kind,
                       void (*loaded)(struct tool_call *call, json_t *values))
{
    struct loading *loading = memory_new(sizeof *loading);
    *loading = (struct loading){call, kind, loaded, json_array()};
    load_page(loading, NULL);
}

void tool_records_reply_page(struct tool_call *call, const char *name, json_t *values,
                             const struct field *fields)
{
    size_t start = (size_t)json_get_integer(call->arguments, "offset", 0);
    size_t end = start + (size_t)json_get_integer(call->arguments, "limit", DEFAULT_PAGE);
    json_t *page = json_array();
    for (size_t i = start; i < end && i < json_array_size(values); i++)
        json_array_append_new(page, tool_pick(fields, json_array_get(values, i)));
    tool_reply(call, json_pack("{sI so}", "count", (json_int_t)json_array_size(values), name, page));
    json_decref(values);
}

static int newest_first(const void *left, const void *right)
{
    return strcmp(json_get_text(*(json_t *const *)right, "updated_at"),
                  json_get_text(*(json_t *const *)left, "updated_at"));
}

json_t *tool_records_search(const struct tool_call *call, const json_t *values, const char *const *members)
{
    json_t **found = memory_new((json_array_size(values) + 1) * sizeof *found), *value,
           *sorted = json_array();
    size_t index, count = 0;
    json_array_foreach(values, index, value)
    {
        if (json_get_text(value, "updated_at") && keywords_match(tool_text(call, "keyword"), value, members))
            found[count++] = value;
    }
    qsort(found, count, sizeof *found, newest_first);
    for (size_t i = 0; i < count; i++)
        json_array_append(sorted, found[i]);
    free(found);
    return sorted;
}
