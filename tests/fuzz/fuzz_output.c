/* What a cell prints, shows or asks, on its way to a notebook's file, E2B's lines and a notification. */
#include <assert.h>
#include <string.h>

#include "gateway/doors/e2b/lines.h"
#include "gateway/doors/notebooks/outputs.h"
#include "kernelgate/json.h"
#include "kernelgate/text.h"
#include "tests/fuzz/choice.h"
#include "worker/link/frame.h"
#include "worker/machine/output.h"
#include "worker/notify/message.h"

static json_t *judge(const char *text, size_t size)
{
    json_t *value = json_loadb(text, size, JSON_ALLOW_NUL, NULL);
    assert(value);
    return value;
}

/* Text reads the same in the notebook however it was cut into events. */
static json_t *print_in_pieces(const char *text, size_t size, size_t piece)
{
    struct outputs outputs = {0};
    struct buffer written = {0};
    for (size_t at = 0, length; at < size; at += length) {
        length = size - at <= piece ? size - at : utf8_whole_length(text + at, piece);
        json_t *event = json_pack("{ss ss%}", "name", "stdout", "text", text + at, length);
        outputs_add(&outputs, EVENT_STREAM, event);
        json_decref(event);
    }
    outputs_write(&outputs, &written);
    json_t *list = judge(written.data, written.size);
    outputs_free(&outputs);
    buffer_free(&written);
    return list;
}

static void check_printed(const char *text, size_t size)
{
    if (!utf8_is_valid(text, size))
        return;
    json_t *at_once = print_in_pieces(text, size, size),
           *in_pieces = print_in_pieces(text, size, 4 + size % 5);
    assert(json_equal(at_once, in_pieces));
    json_decref(at_once);
    json_decref(in_pieces);
}

static void pass_on(const struct frame *frame, struct outputs *outputs)
{
    struct buffer text = {0};
    buffer_printf(&text, "{\"type\":\"%s\",", frame->type);
    output_shorten_error(&text, frame->members, frame->members_size);
    buffer_append_text(&text, "}");
    json_decref(judge(text.data, text.size));
    json_t *event = json_load_stored(text.data, text.size), *line = e2b_line_of_event(event);
    assert(line || text_equal(frame->type, "clear") || text_equal(frame->type, "comm"));
    outputs_add(outputs, event_type_of(event), event);
    json_decref(line);
    json_decref(event);
    buffer_free(&text);
}

/* Each line is a frame's kind, as a digit, and its JSON. */
static void check_events(const char *text, size_t size)
{
    struct outputs outputs = {0};
    struct buffer bytes = {0};
    for (size_t length; (length = strcspn(text += strspn(text, "\n"), "\n")) > 0; text += length) {
        size_t body = length - 1;
        buffer_append(&bytes, (unsigned char[]){body, body >> 8, body >> 16, 0, text[0] & 7},
                      FRAME_HEAD_BYTES);
        buffer_append(&bytes, text + 1, body);
        struct frame frame;
        if (frame_parse(bytes.data, bytes.size, &frame, &(struct failure){0}) == 0 && frame.members)
            pass_on(&frame, &outputs);
        json_decref(frame.message);
        buffer_free(&bytes);
    }
    outputs_write(&outputs, &bytes);
    json_decref(judge(bytes.data, bytes.size));
    outputs_free(&outputs);
    buffer_free(&bytes);
}

/* The input is the text of a JSON string, and is placed so that the cut falls within it. */
static void check_long_error(const char *text, size_t size)
{
    struct buffer frame_bytes = {0}, shortened = {0};
    size_t filler = OUTPUT_ERROR_TEXT_BYTES - size / 2 % 100;
    buffer_append(&frame_bytes, "\0\0\0\0\4", FRAME_HEAD_BYTES);
    buffer_printf(&frame_bytes, "{\"ename\":\"\",\"traceback\":[],\"evalue\":\"%*s%s\"}", (int)filler, "",
                  text);
    for (int i = 0; i < 4; i++)
        frame_bytes.data[i] = (char)((frame_bytes.size - FRAME_HEAD_BYTES) >> 8 * i);
    struct frame frame;
    if (frame_parse(frame_bytes.data, frame_bytes.size, &frame, &(struct failure){0}) == 0) {
        buffer_append_text(&shortened, "{");
        output_shorten_error(&shortened, frame.members, frame.members_size);
        buffer_append_text(&shortened, "}");
        json_decref(judge(shortened.data, shortened.size));
    }
    buffer_free(&frame_bytes);
    buffer_free(&shortened);
}

/* A question can put no markup in a chat's message, and stays within Slack's limit for a block. */
static void check_question(const char *text, size_t size)
{
    json_t *question = json_from_bytes(text, size);
    json_t *event = json_pack("{ss ss sO so}", "prompt", "p", "kind", size % 2 ? "text" : "approval",
                              "question", question, "headline", question);
    json_t *excerpt = message_excerpt(&(struct prompt_origin){"user", "session", "0123456789"}, event);
    struct message message = message_for_prompt("http://localhost", excerpt);
    json_t *body = judge(message.body, strlen(message.body));
    const json_t *block = json_array_get(json_object_get(body, "blocks"), 1);
    const char *shown = json_get_text(json_object_get(block, "text"), "text");
    assert(shown[0] != '\0' && strlen(shown) <= 3000 && !strpbrk(json_get_text(body, "text"), "<>\r\x1b"));
    json_decref(body);
    message_free(&message);
    json_decref(excerpt);
    json_decref(event);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    static fuzz_check *const checks[] = {check_printed, check_events, check_long_error, check_question};
    return check_chosen(checks, COUNT_OF(checks), data, size);
}
