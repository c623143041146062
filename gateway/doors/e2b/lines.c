#include "gateway/doors/e2b/lines.h"

#include <stdlib.h>
#include <string.h>

#include "kernelgate/events.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

static json_t *output_line(const char *name, json_t *text, const json_t *event)
{
    int64_t time_ns = json_get_integer(event, "time", 0) * 1000000;
    return json_pack("{ss so sI}", "type", name, "text", text, "timestamp", (json_int_t)time_ns);
}

/* E2B shows the string 'a' as a. */
static json_t *unquoted(json_t *value)
{
    const char *text = json_string_value(value);
    size_t size = json_string_length(value);
    bool quoted = size >= 2 && (text[0] == '\'' || text[0] == '"') && text[size - 1] == text[0];
    return quoted ? json_stringn(text + 1, size - 2) : json_incref(value);
}

static json_t *result_line(const json_t *event, bool main)
{
    static const char *const fields[][2] = {
        {"text/html", "html"},
        {"text/markdown", "markdown"},
        {"image/svg+xml", "svg"},
        {"text/latex", "latex"},
        {"application/javascript", "javascript"},
        {"image/png", "png"},
        {"image/jpeg", "jpeg"},
        {"application/pdf", "pdf"},
        {"application/json", "json"},
        {"e2b/data", "data"},
        {"e2b/chart", "chart"},
    };
    json_t *line = json_pack("{ss sb}", "type", "result", "is_main_result", main);
    json_t *extra = json_copy(json_object_get(event, "data"));
    json_object_set_new(line, "text", unquoted(json_object_get(extra, "text/plain")));
    json_object_del(extra, "text/plain");
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        json_object_set(line, fields[i][1], json_object_get(extra, fields[i][0]));
        json_object_del(extra, fields[i][0]);
    }
    if (json_object_size(extra) > 0)
        json_object_set(line, "extra", extra);
    json_decref(extra);
    return line;
}

static json_t *exception_line(const json_t *event)
{
    struct buffer text = {0};
    const json_t *entries = json_object_get(event, "traceback");
    buffer_append_text(&text, "");
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        if (i > 0)
            buffer_append_text(&text, "\n");
        if (json_is_string(entry))
            text_append_plain(&text, json_string_value(entry), json_string_length(entry));
    }
    json_t *line = json_pack("{ss sO sO so}", "type", "error", "name", json_object_get(event, "ename"),
                             "value", json_object_get(event, "evalue"), "traceback",
                             json_from_bytes(text.data ? text.data : "", text.size));
    buffer_free(&text);
    return line;
}

json_t *e2b_error_line(const char *name, const char *value)
{
    return json_pack("{ss ss ss ss}", "type", "error", "name", name, "value", value, "traceback", "");
}

json_t *e2b_line_of_event(const json_t *event)
{
    enum event_type type = event_type_of(event);
    if (type == EVENT_STARTED)
        return json_pack("{ss sO}", "type", "number_of_executions", "execution_count",
                         json_object_get(event, "count"));
    if (type == EVENT_STREAM)
        return output_line(json_get_text(event, "name"), json_incref(json_object_get(event, "text")), event);
    if (type == EVENT_DISPLAY || type == EVENT_RESULT)
        return result_line(event, type == EVENT_RESULT);
    if (type == EVENT_ERROR)
        return exception_line(event);
    if (type == EVENT_TRUNCATED)
        return output_line("stderr",
                           json_sprintf("[%lld bytes of output past the limit were dropped]\n",
                                        (long long)json_get_integer(event, "bytes", 0)),
                           event);
    if (type == EVENT_GAP)
        return output_line("stderr",
                           json_string("[some output was not read in time, and is no longer kept]\n"), event);
    return NULL;
}
