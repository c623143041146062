#include "gateway/doors/notebooks/outputs.h"

#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/text.h"

#define NOTE_TYPE "application/vnd.kernelgate.note+json"
#define PROMPT_TYPE "application/vnd.kernelgate.prompt+json"

enum {
    /* Each line of a list takes some memory, so the rest of a longer text stays in one piece. */
    MAX_LINES = 20000
};

static json_t *split_lines(const char *text, size_t size)
{
    json_t *lines = json_array();
    for (const char *end = text + size; text < end;) {
        const char *newline = json_array_size(lines) < MAX_LINES ? memchr(text, '\n', end - text) : NULL;
        const char *next = newline ? newline + 1 : end;
        json_array_append_new(lines, json_stringn_nocheck(text, next - text));
        text = next;
    }
    return lines;
}

static void push(struct outputs *outputs, json_t *output)
{
    if (!outputs->list)
        outputs->list = json_array();
    json_array_append_new(outputs->list, output);
}

static void end_stream(struct outputs *outputs)
{
    if (outputs->text.size > 0)
        push(outputs, json_pack("{ss ss so}", "name", outputs->stream, "output_type", "stream", "text",
                                split_lines(outputs->text.data, outputs->text.size)));
    buffer_free(&outputs->text);
    outputs->stream = NULL;
}

static void clear(struct outputs *outputs)
{
    buffer_free(&outputs->text);
    json_array_clear(outputs->list);
    json_object_clear(outputs->displays);
    outputs->clears_before_next = false;
}

static void append(struct outputs *outputs, json_t *output)
{
    if (outputs->clears_before_next)
        clear(outputs);
    end_stream(outputs);
    push(outputs, output);
}

/* A line that is printed after a carriage return replaces the one before, as a progress bar means it to. */
static void print(struct outputs *outputs, const json_t *event)
{
    const char *name = text_equal(json_get_text(event, "name"), "stderr") ? "stderr" : "stdout";
    const char *text = json_get_text(event, "text");
    size_t size = json_string_length(json_object_get(event, "text"));
    struct buffer *kept = &outputs->text;
    if (outputs->clears_before_next)
        clear(outputs);
    if (!text_equal(outputs->stream, name))
        end_stream(outputs);
    outputs->stream = name;
    while (size > 0) {
        if (kept->size > 0 && kept->data[kept->size - 1] == '\r' && *text != '\n' && *text != '\r') {
            const char *newline = memrchr(kept->data, '\n', kept->size);
            buffer_truncate(kept, newline ? newline + 1 - kept->data : 0);
        }
        const char *carriage_return = memchr(text, '\r', size);
        size_t length = carriage_return ? (size_t)(carriage_return + 1 - text) : size;
        buffer_append(kept, text, length);
        text += length;
        size -= length;
    }
}

/* Jupyter writes text as a list of lines, which git can compare. */
static json_t *bundle_of(json_t *data)
{
    const char *type;
    json_t *value;
    if (!json_is_object(data) || json_folded_text(data))
        return json_is_object(data) ? json_incref(data) : json_object();
    json_t *bundle = json_object();
    json_object_foreach(data, type, value)
    {
        bool is_text =
            json_is_string(value) && (text_starts_with(type, "text/") || text_equal(type, "image/svg+xml"));
        json_object_set_new(bundle, type,
                            is_text ? split_lines(json_string_value(value), json_string_length(value))
                                    : json_incref(value));
    }
    return bundle;
}

static json_t *metadata_of(json_t *event)
{
    json_t *metadata = json_object_get(event, "metadata");
    return json_is_object(metadata) ? json_incref(metadata) : json_object();
}

/* All displays with one id are one object, so that an update takes no search. */
static void display(struct outputs *outputs, json_t *event)
{
    const char *id = json_get_text(event, "display_id");
    bool is_update = json_get_flag(event, "update", false);
    json_t *output = json_pack("{so so ss}", "data", bundle_of(json_object_get(event, "data")), "metadata",
                               metadata_of(event), "output_type", "display_data");
    if (!is_update && outputs->clears_before_next)
        clear(outputs);
    if (!outputs->displays)
        outputs->displays = json_object();
    json_t *shown = id ? json_object_get(outputs->displays, id) : NULL;
    if (shown)
        json_object_update(shown, output);
    else if (id && !is_update)
        json_object_set(outputs->displays, id, output);
    if (!is_update)
        append(outputs, json_incref(shown ? shown : output));
    json_decref(output);
}

static json_t *own_display(const char *type, json_t *record, const char *text)
{
    return json_pack("{s{so s[s]} s{} ss}", "data", type, record, "text/plain", text, "metadata",
                     "output_type", "display_data");
}

void outputs_note(struct outputs *outputs, const char *text)
{
    append(outputs, own_display(NOTE_TYPE, json_object(), text));
}

static void ask(struct outputs *outputs, json_t *event)
{
    const char *question = json_get_text(event, json_get_text(event, "headline") ? "headline" : "question");
    json_t *record = json_pack("{sO* ss sO* s{ss}}", "prompt", json_object_get(event, "prompt"), "question",
                               question ? question : "", "kind", json_object_get(event, "kind"), "answer",
                               "outcome", "cancelled");
    append(outputs, own_display(PROMPT_TYPE, record, question ? question : ""));
}

/* The log holds no secret's value. */
static void answer(struct outputs *outputs, json_t *event)
{
    for (size_t i = json_array_size(outputs->list); i-- > 0;) {
        json_t *data = json_object_get(json_array_get(outputs->list, i), "data");
        json_t *record = json_object_get(data, PROMPT_TYPE), *value = json_object_get(event, "value");
        if (!text_equal(json_get_text(record, "prompt"), json_get_text(event, "prompt")))
            continue;
        json_object_set_new(record, "answer",
                            json_pack("{sO* sO* sO* sO*}", "outcome", json_object_get(event, "outcome"),
                                      "value", value, "value_json", json_object_get(event, "value_json"),
                                      "by", json_object_get(event, "by")));
        if (json_is_string(value))
            json_array_append_new(json_object_get(data, "text/plain"),
                                  json_sprintf(" %s", json_string_value(value)));
        return;
    }
}

void outputs_add(struct outputs *outputs, enum event_type type, json_t *event)
{
    switch (type) {
    case EVENT_STARTED:
        outputs->count = json_get_integer(event, "count", 0);
        break;
    case EVENT_STREAM:
        print(outputs, event);
        break;
    case EVENT_DISPLAY:
        display(outputs, event);
        break;
    case EVENT_RESULT:
        append(outputs, json_pack("{so sI so ss}", "data", bundle_of(json_object_get(event, "data")),
                                  "execution_count", (json_int_t)outputs->count, "metadata",
                                  metadata_of(event), "output_type", "execute_result"));
        break;
    case EVENT_ERROR:
        append(outputs, json_pack("{sO* sO* ss sO*}", "ename", json_object_get(event, "ename"), "evalue",
                                  json_object_get(event, "evalue"), "output_type", "error", "traceback",
                                  json_object_get(event, "traceback")));
        break;
    case EVENT_CLEAR:
        if (json_get_flag(event, "wait", false))
            outputs->clears_before_next = true;
        else
            clear(outputs);
        break;
    case EVENT_TRUNCATED:
        outputs_note(outputs, "Some output was dropped: the cell passed its output limit.");
        break;
    case EVENT_ASK_USER:
        ask(outputs, event);
        break;
    case EVENT_ANSWERED:
        answer(outputs, event);
        break;
    default:
        break;
    }
}

void outputs_write(struct outputs *outputs, struct buffer *out)
{
    end_stream(outputs);
    if (!json_append(out, outputs->list))
        buffer_append_text(out, "[]");
}

void outputs_free(struct outputs *outputs)
{
    json_decref(outputs->list);
    json_decref(outputs->displays);
    buffer_free(&outputs->text);
    *outputs = (struct outputs){0};
}
