#include "gateway/doors/jupyter/framing.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/schema.h"
#include "kernelgate/text.h"

enum {
    MAX_BUFFERS = 10000,
    MAX_CHANNEL_BYTES = 64, /* A longer name is unknown whether or not it is cut. */
    V1_PARTS = 5
};

/* Both binary forms start with a count and that many offsets. Only v1 lists the frame's end among them. */
struct layout {
    size_t width;
    bool little_endian, lists_end;
};

static const struct layout default_layout = {4, false, false}, v1_layout = {8, true, true};

static const struct field *const message_fields =
    FIELDS({"channel", FIELD_TEXT, .choices = CHOICES("shell", "control", "stdin")},
           {"header", FIELD_OBJECT, .required = true,
            .fields = FIELDS({"msg_id", FIELD_TEXT, .required = true, .max = 256},
                             {"msg_type", FIELD_TEXT, .required = true, .max = 256})},
           {"parent_header", FIELD_OBJECT}, {"metadata", FIELD_OBJECT, .opaque = true},
           {"content", FIELD_OBJECT, .opaque = true});

static uint64_t read_number(const struct layout *layout, const char *data, size_t index)
{
    const unsigned char *bytes = (const unsigned char *)data + index * layout->width;
    uint64_t number = 0;
    for (size_t i = 0; i < layout->width; i++)
        number = number << 8 | bytes[layout->little_endian ? layout->width - 1 - i : i];
    return number;
}

static void write_number(const struct layout *layout, struct buffer *out, uint64_t number)
{
    for (size_t i = 0; i < layout->width; i++)
        buffer_append(out,
                      &(unsigned char){number >> 8 * (layout->little_endian ? i : layout->width - 1 - i)}, 1);
}

/* The parts, to free(), or NULL if there are fewer than `least` or an offset is out of place. */
static struct json_span *split(const struct layout *layout, const char *data, size_t size, size_t least,
                               size_t *count)
{
    uint64_t offsets = size >= layout->width ? read_number(layout, data, 0) : 0;
    if (offsets < least + layout->lists_end || offsets > MAX_BUFFERS || (offsets + 1) * layout->width > size)
        return NULL;
    *count = offsets - layout->lists_end;
    struct json_span *parts = memory_new(*count * sizeof(*parts));
    for (size_t i = 0; i < *count; i++) {
        uint64_t start = read_number(layout, data, i + 1);
        uint64_t end = i + 1 < offsets ? read_number(layout, data, i + 2) : size;
        if (start < (offsets + 1) * layout->width || start > end || end > size) {
            free(parts);
            return NULL;
        }
        parts[i] = (struct json_span){data + start, end - start};
    }
    return parts;
}

/* The parts are read as one text, so that they share one allowance of memory. */
static json_t *parse_v1_parts(const struct json_span *parts, struct failure *failure)
{
    static const char *const names[] = {"header", "parent_header", "metadata", "content"};
    for (size_t i = 1; i < V1_PARTS; i++) {
        struct json_scanner scanner = {parts[i].data, parts[i].data + parts[i].size};
        if (!json_scan_value(&scanner, JSON_MAX_DEPTH) || !json_scan_end(&scanner)) {
            json_scan_explain(&scanner, parts[i].data, failure);
            return NULL;
        }
    }
    struct buffer text = {0};
    buffer_append_text(&text, "{\"channel\":");
    json_append_string(&text, parts[0].data, MIN(parts[0].size, MAX_CHANNEL_BYTES));
    for (size_t i = 0; i < COUNT_OF(names); i++)
        json_span_append_member(&text, names[i], parts[i + 1]);
    buffer_append_text(&text, "}");
    json_t *message = json_parse(text.data, text.size, failure);
    buffer_free(&text);
    return message;
}

static json_t *encode_buffers(const struct json_span *parts, size_t first, size_t count)
{
    json_t *buffers = json_array();
    for (size_t i = first; i < count; i++) {
        struct buffer text = {0};
        base64_append(&text, parts[i].data, parts[i].size);
        json_array_append_new(buffers, json_stringn_nocheck(text.size ? text.data : "", text.size));
        buffer_free(&text);
    }
    return buffers;
}

json_t *framing_parse(const char *data, size_t size, bool binary, bool v1, struct failure *failure)
{
    size_t json_parts = v1 ? V1_PARTS : 1, count = 0;
    struct json_span *parts = NULL;
    if (binary && !(parts = split(v1 ? &v1_layout : &default_layout, data, size, json_parts, &count))) {
        failure_set(failure, FAILURE_BAD_REQUEST, "the binary frame's offsets do not fit it");
        return NULL;
    }
    json_t *message = !binary ? json_parse(data, size, failure)
                      : v1    ? parse_v1_parts(parts, failure)
                              : json_parse(parts[0].data, parts[0].size, failure);
    if (message && (json_is_object(message)
                        ? schema_check(message_fields, message, failure)
                        : failure_set(failure, FAILURE_BAD_REQUEST, "a message must be an object"))) {
        json_decref(message);
        message = NULL;
    }
    if (message) {
        json_object_set_new(message, "buffers", encode_buffers(parts, json_parts, count));
        json_object_update_missing_new(message, json_pack("{ss s{} s{} s{}}", "channel", "shell",
                                                          "parent_header", "metadata", "content"));
    }
    free(parts);
    return message;
}

static void write_parts(const struct layout *layout, struct buffer *out, const struct json_span *parts,
                        size_t count, const struct framing_message *message)
{
    size_t offsets = count + message->buffer_count + layout->lists_end;
    size_t at = (offsets + 1) * layout->width;
    write_number(layout, out, offsets);
    for (size_t i = 0; i < count + message->buffer_count; i++) {
        write_number(layout, out, at);
        at += i < count ? parts[i].size : message->buffers[i - count].size;
    }
    if (layout->lists_end)
        write_number(layout, out, at);
    for (size_t i = 0; i < count; i++)
        buffer_append(out, parts[i].data, parts[i].size);
    for (size_t i = 0; i < message->buffer_count; i++)
        if (message->buffers[i].size)
            buffer_append(out, message->buffers[i].data, message->buffers[i].size);
}

static void write_json(struct buffer *out, const struct framing_message *message)
{
    buffer_printf(out, "{\"channel\":\"%s\",\"msg_id\":\"%s\",\"msg_type\":\"%s\"", message->channel,
                  message->id, message->type);
    json_span_append_member(out, "header", message->header);
    json_span_append_member(out, "parent_header", message->parent);
    json_span_append_member(out, "metadata", message->metadata);
    json_span_append_member(out, "content", message->content);
    buffer_append_text(out, message->buffer_count ? "}" : ",\"buffers\":[]}");
}

bool framing_write(struct buffer *out, const struct framing_message *message, bool v1)
{
    if (v1) {
        const struct json_span parts[V1_PARTS] = {json_span_of(message->channel), message->header,
                                                  message->parent, message->metadata, message->content};
        write_parts(&v1_layout, out, parts, V1_PARTS, message);
    } else if (message->buffer_count) {
        struct buffer json = {0};
        write_json(&json, message);
        write_parts(&default_layout, out, &(struct json_span){json.data, json.size}, 1, message);
        buffer_free(&json);
    } else {
        write_json(out, message);
    }
    return v1 || message->buffer_count;
}
