#include "gateway/run/collector.h"

#include <stdlib.h>

#include "kernelgate/events.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

/* The reply is put together and freed in one turn of the loop, so the number of its parts has a bound. */
enum {
    MAX_OUTPUTS = 10000
};

/* Text that may still grow. */
struct open_stream {
    json_t *event; /* Its first, or NULL. */
    struct buffer text;
};

struct collector {
    bool by_kind, in_order, apply_clears;
    bool clear_at_next; /* A `clear` waits for the output that replaces what is there. */
    struct buffer standard_output, standard_error;
    json_t *displays; /* Events. */
    /* For each display_id: its `events`, and the latest `update`, which is for the first `updated` of them.
     */
    json_t *displays_by_id;
    size_t displays_with_id;
    json_t *result, *exception;
    int64_t truncated_bytes;
    bool incomplete;

    json_t *outputs; /* Events, but for the text that may still grow. */
    /* The second is used once `outputs` is full: all text is kept, though no longer the streams' turns. */
    struct open_stream streams[2];
    json_t *late_ending; /* The last result or error that came when `outputs` was full. */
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

static void replace(json_t **slot, json_t *value)
{
    json_decref(*slot);
    *slot = value;
}

static void drop_streams(struct collector *collector)
{
    for (size_t i = 0; i < COUNT_OF(collector->streams); i++) {
        replace(&collector->streams[i].event, NULL);
        buffer_free(&collector->streams[i].text);
    }
}

void collector_free(struct collector *collector)
{
    buffer_free(&collector->standard_output);
    buffer_free(&collector->standard_error);
    drop_streams(collector);
    json_decref(collector->displays);
    json_decref(collector->displays_by_id);
    json_decref(collector->result);
    json_decref(collector->exception);
    json_decref(collector->outputs);
    json_decref(collector->late_ending);
    free(collector);
}

/* The text came out of JSON strings, so it is valid. */
static json_t *text_of(const struct buffer *buffer)
{
    return json_stringn_nocheck(buffer->size > 0 ? buffer->data : "", buffer->size);
}

static void append_streams(const struct collector *collector, json_t *outputs)
{
    for (size_t i = 0; i < COUNT_OF(collector->streams) && collector->streams[i].event; i++) {
        json_t *event = json_copy(collector->streams[i].event);
        json_object_set_new(event, "text", text_of(&collector->streams[i].text));
        json_array_append_new(outputs, event);
    }
}

static void close_streams(struct collector *collector)
{
    append_streams(collector, collector->outputs);
    drop_streams(collector);
}

static void clear_if_due(struct collector *collector)
{
    if (!collector->clear_at_next)
        return;
    collector->clear_at_next = false;
    drop_streams(collector);
    replace(&collector->late_ending, NULL);
    json_array_clear(collector->outputs);
}

static bool is_full(const json_t *events)
{
    return json_array_size(events) >= MAX_OUTPUTS;
}

static void count_as_truncated(struct collector *collector, const json_t *event)
{
    collector->truncated_bytes += (int64_t)json_text_size(event);
}

/* False if there is no room. */
static bool add_in_order(struct collector *collector, json_t *event)
{
    if (!collector->in_order)
        return true;
    clear_if_due(collector);
    if (is_full(collector->outputs))
        return false;
    close_streams(collector);
    json_array_append(collector->outputs, event);
    return true;
}

static void add_ending(struct collector *collector, json_t *event)
{
    if (add_in_order(collector, event))
        return;
    count_as_truncated(collector, collector->late_ending);
    replace(&collector->late_ending, json_incref(event));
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
    struct open_stream *stream = &collector->streams[0];
    if (stream->event && !text_equal(name, json_get_text(stream->event, "name"))) {
        if (is_full(collector->outputs))
            stream++;
        else
            close_streams(collector);
    }
    if (!stream->event)
        stream->event = json_incref(event);
    buffer_append(&stream->text, text, size);
}

static void remember_id(struct collector *collector, const char *id, json_t *event)
{
    if (!id || collector->displays_with_id >= MAX_OUTPUTS)
        return;
    collector->displays_with_id++;
    if (!json_object_get(collector->displays_by_id, id))
        json_object_set_new(collector->displays_by_id, id, json_pack("{s[]}", "events"));
    json_array_append(json_object_get(json_object_get(collector->displays_by_id, id), "events"), event);
}

static void add_display(struct collector *collector, json_t *event)
{
    const char *id = json_get_text(event, "display_id");
    json_t *same_id = id ? json_object_get(collector->displays_by_id, id) : NULL;
    if (same_id && json_get_flag(event, "update", false)) {
        json_int_t count = (json_int_t)json_array_size(json_object_get(same_id, "events"));
        json_object_update_new(same_id, json_pack("{sO sI}", "update", event, "updated", count));
        return;
    }
    /* An update to an earlier execution's display is shown here, or this caller would never see it. */
    bool fits = !is_full(collector->displays);
    if (fits && collector->by_kind)
        json_array_append(collector->displays, event);
    if (!add_in_order(collector, event) || !fits)
        count_as_truncated(collector, event);
    remember_id(collector, id, event);
}

/* Updates are applied only when they are wanted, or each would cost as much as there are displays with its
 * id. */
static void apply_updates(json_t *displays_by_id)
{
    const char *id;
    json_t *same_id;
    json_object_foreach(displays_by_id, id, same_id)
    {
        const json_t *update = json_object_get(same_id, "update");
        for (int64_t i = json_get_integer(same_id, "updated", 0); i-- > 0;) {
            json_t *event = json_array_get(json_object_get(same_id, "events"), (size_t)i);
            json_object_set(event, "data", json_object_get(update, "data"));
            json_object_set(event, "metadata", json_object_get(update, "metadata"));
        }
    }
}

void collector_add(struct collector *collector, json_t *event)
{
    enum event_type type = event_type_of(event);
    if (type == EVENT_STREAM || type == EVENT_JOB_OUTPUT) {
        add_stream(collector, event);
    } else if (type == EVENT_DISPLAY) {
        add_display(collector, event);
    } else if (type == EVENT_RESULT) {
        replace(&collector->result, json_incref(json_object_get(event, "data")));
        add_ending(collector, event);
    } else if (type == EVENT_ERROR) {
        replace(&collector->exception, json_pack("{sO? sO? sO?}", "ename", json_object_get(event, "ename"),
                                                 "evalue", json_object_get(event, "evalue"), "traceback",
                                                 json_object_get(event, "traceback")));
        add_ending(collector, event);
    } else if (type == EVENT_CLEAR && collector->apply_clears) {
        collector->clear_at_next = true;
        if (!json_get_flag(event, "wait", false))
            clear_if_due(collector);
    } else if (type == EVENT_TRUNCATED || type == EVENT_JOB_TRUNCATED) {
        collector->truncated_bytes += json_get_integer(event, "bytes", 0);
    } else if (type == EVENT_GAP) {
        collector->incomplete = true;
    }
}

void collector_report(const struct collector *collector, json_t *result)
{
    apply_updates(collector->displays_by_id);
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
        append_streams(collector, outputs);
        json_array_append(outputs, collector->late_ending);
        json_object_set_new(result, "outputs", outputs);
    }
    if (collector->by_kind || collector->in_order)
        json_object_set_new(result, "truncated_bytes", json_integer(collector->truncated_bytes));
    if (collector->incomplete)
        json_object_set_new(result, "incomplete", json_true());
}
