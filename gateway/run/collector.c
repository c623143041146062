#include "gateway/run/collector.h"

#include <stdlib.h>

#include "kernelgate/memory.h"
#include "kernelgate/text.h"

struct collector {
    bool by_kind, in_order, apply_clears;
    bool clear_at_next; /* A `clear` waits for the output that replaces what is there. */
    struct buffer standard_output, standard_error;
    json_t *displays;       /* Events. */
    json_t *displays_by_id; /* A list of those same events for each display_id. */
    json_t *result, *exception;
    int64_t truncated_bytes;
    bool incomplete;

    json_t *outputs;     /* Events, but for the text that may still grow. */
    json_t *open_stream; /* The first event of that text, or NULL. */
    struct buffer open_text;
};

struct collector *collector_new(bool by_kind, bool in_order, bool apply_clears)
{
    struct collector *collector = memory_new(sizeof *collector);
    *collector = (struct collector){
        .by_kind = by_kind,
        .in_order = in_order,
        .apply_clears = apply_clears,
        .displays = json_array(),
        .displays_by_id = json_object(),
        .outputs = json_array(),
    };
    return collector;
}

void collector_free(struct collector *collector)
{
    buffer_free(&collector->standard_output);
    buffer_free(&collector->standard_error);
    buffer_free(&collector->open_text);
    json_decref(collector->displays);
    json_decref(collector->displays_by_id);
    json_decref(collector->result);
    json_decref(collector->exception);
    json_decref(collector->outputs);
    json_decref(collector->open_stream);
    free(collector);
}

/* The text came out of JSON strings, so it is valid. */
static json_t *text_of(const struct buffer *buffer)
{
    return json_stringn_nocheck(buffer->size > 0 ? buffer->data : "", buffer->size);
}

static void append_open_stream(const struct collector *collector, json_t *outputs)
{
    if (collector->open_stream == NULL)
        return;
    json_t *event = json_copy(collector->open_stream);
    json_object_set_new(event, "text", text_of(&collector->open_text));
    json_array_append_new(outputs, event);
}

static void close_stream(struct collector *collector)
{
    append_open_stream(collector, collector->outputs);
    json_decref(collector->open_stream);
    collector->open_stream = NULL;
    buffer_free(&collector->open_text);
}

static void clear_if_due(struct collector *collector)
{
    if (!collector->clear_at_next)
        return;
    collector->clear_at_next = false;
    close_stream(collector);
    json_array_clear(collector->outputs);
}

static void add_in_order(struct collector *collector, json_t *event)
{
    if (!collector->in_order)
        return;
    clear_if_due(collector);
    close_stream(collector);
    json_array_append(collector->outputs, event);
}

static void add_stream(struct collector *collector, json_t *event)
{
    const char *name = json_get_text(event, "name");
    const char *text = json_get_text(event, "text");
    size_t size = json_string_length(json_object_get(event, "text"));
    if (size == 0)
        return;
    if (collector->by_kind)
        buffer_append(text_equal(name, "stderr") ? &collector->standard_error : &collector->standard_output,
                      text, size);
    if (!collector->in_order)
        return;
    clear_if_due(collector);
    if (!text_equal(name, json_get_text(collector->open_stream, "name"))) {
        close_stream(collector);
        collector->open_stream = json_incref(event);
    }
    buffer_append(&collector->open_text, text, size);
}

static void add_display(struct collector *collector, json_t *event)
{
    const char *id = json_get_text(event, "display_id");
    json_t *namesakes = id != NULL ? json_object_get(collector->displays_by_id, id) : NULL;
    if (namesakes != NULL && json_get_flag(event, "update", false)) {
        for (size_t i = 0; i < json_array_size(namesakes); i++) {
            json_object_set(json_array_get(namesakes, i), "data", json_object_get(event, "data"));
            json_object_set(json_array_get(namesakes, i), "metadata", json_object_get(event, "metadata"));
        }
        return;
    }
    /* An update to an earlier execution's display is shown here, or this caller would never see it. */
    if (namesakes != NULL)
        json_array_append(namesakes, event);
    else if (id != NULL)
        json_object_set_new(collector->displays_by_id, id, json_pack("[O]", event));
    json_array_append(collector->displays, event);
    add_in_order(collector, event);
}

static void replace(json_t **slot, json_t *value)
{
    json_decref(*slot);
    *slot = value;
}

void collector_add(struct collector *collector, json_t *event)
{
    const char *type = json_get_text(event, "type");
    if (text_equal(type, "stream")) {
        add_stream(collector, event);
    } else if (text_equal(type, "display")) {
        add_display(collector, event);
    } else if (text_equal(type, "result")) {
        replace(&collector->result, json_incref(json_object_get(event, "data")));
        add_in_order(collector, event);
    } else if (text_equal(type, "error")) {
        replace(&collector->exception, json_pack("{sO? sO? sO?}", "ename", json_object_get(event, "ename"),
                                                 "evalue", json_object_get(event, "evalue"), "traceback",
                                                 json_object_get(event, "traceback")));
        add_in_order(collector, event);
    } else if (text_equal(type, "clear") && collector->apply_clears) {
        collector->clear_at_next = true;
        if (!json_get_flag(event, "wait", false))
            clear_if_due(collector);
    } else if (text_equal(type, "truncated")) {
        collector->truncated_bytes += json_get_integer(event, "bytes", 0);
    } else if (text_equal(type, "gap")) {
        collector->incomplete = true;
    }
}

void collector_report(const struct collector *collector, json_t *result)
{
    if (collector->by_kind) {
        json_t *displays = json_array();
        for (size_t i = 0; i < json_array_size(collector->displays); i++)
            json_array_append(displays, json_object_get(json_array_get(collector->displays, i), "data"));
        json_object_update_new(
            result, json_pack("{so so sO? so sO?}", "stdout", text_of(&collector->standard_output), "stderr",
                              text_of(&collector->standard_error), "result", collector->result, "displays",
                              displays, "exception", collector->exception));
    }
    if (collector->in_order) {
        json_t *outputs = json_copy(collector->outputs);
        append_open_stream(collector, outputs);
        json_object_set_new(result, "outputs", outputs);
    }
    if (collector->by_kind || collector->in_order)
        json_object_set_new(result, "truncated_bytes", json_integer(collector->truncated_bytes));
    if (collector->incomplete)
        json_object_set_new(result, "incomplete", json_true());
}
