#include "worker/link/frame.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/json_shape.h"
#include "kernelgate/memory.h"
#include "kernelgate/offload.h"
#include "kernelgate/schema.h"
#include "kernelgate/text.h"
#include "worker/link/link.h"

enum {
    MAX_REPLY_BYTES = 8000000 /* A gateway reads a reply in one turn of its loop. */
};

#define TOKEN_FIELD                                                                                          \
    {                                                                                                        \
        "token", FIELD_INTEGER, .required = true                                                             \
    }

static const struct field *const prompt_fields = FIELDS(
    {"question", FIELD_CONTENT, .required = true, .max = 100000},
    {"kind", FIELD_TEXT, .required = true,
     .choices = CHOICES("text", "secret", "choice", "multi", "confirm", "number", "tool")},
    {"options", FIELD_LIST, .min = 1, .max = 1000, .item = ITEM(.type = FIELD_TEXT, .max = 10000)},
    {"free_text", FIELD_FLAG}, {"default", FIELD_ANY, .opaque = true},
    {"default_json", FIELD_TEXT, .max = 400}, {"timeout_s", FIELD_NUMBER, .min = 0, .max = 1e9},
    {"name", FIELD_TEXT, .max = 256}, {"arguments", FIELD_OBJECT, .opaque = true}, {"thread", FIELD_FLAG});

static const struct {
    const char *type;
    const struct field *fields;
} messages[] = {
    {"ready",
     FIELDS({"left_behind", FIELD_LIST, .max = 101,
             .item = ITEM(.type = FIELD_OBJECT,
                          .fields = FIELDS({"name", FIELD_TEXT, .required = true, .max = 1000},
                                           {"reason", FIELD_TEXT, .required = true, .max = 1000}))})},
    {"finished",
     FIELDS({"status", FIELD_TEXT, .required = true, .choices = CHOICES("ok", "error", "interrupted")},
            {"user_expressions", FIELD_OBJECT, .opaque = true},
            {"undo", FIELD_INTEGER, .min = 1, .max = 1000})},
    {"prompt", FIELDS(TOKEN_FIELD, {"prompt", FIELD_OBJECT, .required = true, .opaque = true})},
    {"withdraw", FIELDS(TOKEN_FIELD)},
    {"reply",
     FIELDS({"reply", FIELD_OBJECT, .opaque = true}, {"error", FIELD_OBJECT}, {"changed", FIELD_FLAG})},
    {"standby", FIELDS({"pid", FIELD_INTEGER, .required = true, .min = 2, .max = INT32_MAX},
                       {"rebuilds", FIELD_FLAG}, {"twin", FIELD_FLAG})},
    {"rebuilt", FIELDS({"notice", FIELD_CONTENT, .required = true})},
    {"saver", FIELDS({"pid", FIELD_INTEGER, .required = true, .min = 2, .max = INT32_MAX})},
    {"copy", FIELDS({"pid", FIELD_INTEGER, .required = true, .min = 2, .max = INT32_MAX})},
    {"pickling", FIELDS({"name", FIELD_CONTENT, .max = 10000})},
};

#define MEMBERS(...) ((const struct shape_member[]){__VA_ARGS__, {0}})
#define BUNDLE                                                                                               \
    {"data", SHAPE_OBJECT, true},                                                                            \
    {                                                                                                        \
        "metadata", SHAPE_OBJECT, true                                                                       \
    }

/* By the frame's kind; kind 0 is a message. */
static const struct {
    const char *type;
    const struct shape_member *members;
} events[] = {
    [1] = {"display", MEMBERS(BUNDLE, {"display_id", SHAPE_STRING}, {"update", SHAPE_FLAG})},
    [2] = {"result", MEMBERS(BUNDLE)},
    [3] = {"clear", MEMBERS({"wait", SHAPE_FLAG, true})},
    [4] = {"error", MEMBERS({"ename", SHAPE_STRING, true}, {"evalue", SHAPE_STRING, true},
                            {"traceback", SHAPE_STRINGS, true, 1000}, {"exit_message", SHAPE_FLAG})},
    [5] = {"comm", MEMBERS({"action", SHAPE_STRING, true}, {"content", SHAPE_OBJECT, true},
                           {"metadata", SHAPE_OBJECT, true}, {"buffers", SHAPE_STRINGS, true, 10000})},
};

static int check_message(struct frame *frame, struct failure *failure)
{
    for (size_t i = 0; i < COUNT_OF(messages); i++) {
        if (!text_equal(json_get_text(frame->message, "type"), messages[i].type))
            continue;
        frame->type = messages[i].type;
        if (schema_check(messages[i].fields, frame->message, failure))
            return failure->code;
        if (!text_equal(frame->type, "prompt"))
            return 0;
        json_t *prompt = json_object_get(frame->message, "prompt");
        schema_drop_unknown(prompt_fields, prompt);
        return schema_check(prompt_fields, prompt, failure);
    }
    return failure_set(failure, FAILURE_BAD_REQUEST, "a message of an unknown type");
}

/* Whoever made a query cannot read folded items (see json.h). Only `variables` is passed on unread. */
static void refuse_large_reply(json_t *message, size_t size)
{
    json_t *read = json_copy(json_object_get(message, "reply"));
    json_object_del(read, "variables");
    if (read && (size > MAX_REPLY_BYTES || json_holds_folded(read))) {
        struct failure failure;
        failure_set(&failure, FAILURE_TOO_LARGE, "The kernel's answer %s.",
                    size > MAX_REPLY_BYTES
                        ? "is too large: the limit is 8 MB"
                        : "holds too many values: the limit is about 1,000 objects or 7,000 strings");
        json_object_del(message, "reply");
        json_object_set_new(message, "error", failure_to_json(&failure));
    }
    json_decref(read);
}

/* A large frame is read off the loop. Folding what is only passed on spares the loop escaping its strings. */
static void fold_member(json_t *object, const char *name)
{
    const json_t *value = json_object_get(object, name);
    if ((!json_object_size(value) && !json_array_size(value)) || json_folded_text(value))
        return;
    char *text = json_to_text(value);
    json_object_set_new(object, name, json_fold(text, strlen(text)));
    free(text);
}

static json_t *parse_message(const char *body, size_t size, struct failure *failure)
{
    json_t *message = json_parse(body, size, failure);
    refuse_large_reply(message, size);
    if (size >= OFFLOAD_BYTES) {
        fold_member(message, "user_expressions");
        fold_member(json_object_get(message, "prompt"), "arguments");
        fold_member(json_object_get(message, "reply"), "variables");
    }
    return message;
}

static size_t read_body_size(const char *data)
{
    const unsigned char *head = (const unsigned char *)data;
    return head[0] | head[1] << 8 | head[2] << 16 | (size_t)head[3] << 24;
}

size_t frame_whole_size(const char *data, size_t size)
{
    return size >= FRAME_HEAD_BYTES && size - FRAME_HEAD_BYTES >= read_body_size(data)
               ? FRAME_HEAD_BYTES + read_body_size(data)
               : 0;
}

int frame_parse(const char *data, size_t size, struct frame *frame, struct failure *failure)
{
    *frame = (struct frame){0};
    if (size < FRAME_HEAD_BYTES)
        return 0;
    size_t body_size = read_body_size(data);
    unsigned kind = (unsigned char)data[4];
    if (kind >= COUNT_OF(events))
        return failure_set(failure, FAILURE_BAD_REQUEST, "a frame of an unknown kind");
    if (body_size > (kind ? (size_t)LINK_MAX_OUTPUT_BYTES : (size_t)FRAME_MAX_MESSAGE_BYTES))
        return failure_set(failure, FAILURE_TOO_LARGE, "a frame of %zu bytes", body_size);
    if (size - FRAME_HEAD_BYTES < body_size)
        return 0;

    const char *body = data + FRAME_HEAD_BYTES;
    if (kind) {
        if (!json_has_shape(body, body_size, events[kind].members))
            return failure_set(failure, FAILURE_BAD_REQUEST, "a malformed %s", events[kind].type);
        *frame =
            (struct frame){.type = events[kind].type, .members = body + 1, .members_size = body_size - 2};
    } else if (!(frame->message = parse_message(body, body_size, failure)) || check_message(frame, failure)) {
        json_decref(frame->message);
        frame->message = NULL;
        return failure->code;
    }
    frame->size = FRAME_HEAD_BYTES + body_size;
    return 0;
}

void frame_append(struct buffer *out, const json_t *message)
{
    size_t start = out->size;
    buffer_append(out, (char[FRAME_HEAD_BYTES]){0}, FRAME_HEAD_BYTES);
    json_append(out, message);
    size_t size = out->size - start - FRAME_HEAD_BYTES;
    for (int i = 0; i < 4; i++)
        out->data[start + i] = (char)(size >> 8 * i);
}
