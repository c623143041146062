#include "worker/session/excerpt.h"

#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/text.h"

enum {
    EXCERPT_HALF_BYTES = 2000,
    MAX_PARSED_OUTPUT_BYTES = 32000,
};

void excerpt_add(struct excerpt *excerpt, const char *text, size_t size)
{
    size_t room = excerpt->tail.size > 0 ? 0 : EXCERPT_HALF_BYTES - excerpt->head.size;
    size_t first = size < room ? size : room;
    buffer_append(&excerpt->head, text, first);
    size_t skipped = size - first > EXCERPT_HALF_BYTES ? size - EXCERPT_HALF_BYTES : first;
    buffer_append(&excerpt->tail, text + skipped, size - skipped);
    size_t stale = excerpt->tail.size > EXCERPT_HALF_BYTES ? excerpt->tail.size - EXCERPT_HALF_BYTES : 0;
    buffer_consume(&excerpt->tail, stale);
    excerpt->cut |= skipped > first || stale > 0;
}

static void add_member(struct excerpt *excerpt, const json_t *object, const char *key, const char *end)
{
    const json_t *text = json_object_get(object, key);
    if (!json_is_string(text))
        return;
    excerpt_add(excerpt, json_string_value(text), json_string_length(text));
    excerpt_add(excerpt, end, strlen(end));
}

void excerpt_add_output(struct excerpt *excerpt, const char *members, size_t size)
{
    if (size > MAX_PARSED_OUTPUT_BYTES)
        return;
    struct buffer text = {0};
    buffer_printf(&text, "{%.*s}", (int)size, members);
    json_t *event = json_load_stored(text.data, text.size);
    add_member(excerpt, json_object_get(event, "data"), "text/plain", "\n");
    add_member(excerpt, event, "ename", ": ");
    add_member(excerpt, event, "evalue", "\n");
    json_decref(event);
    buffer_free(&text);
}

void excerpt_free(struct excerpt *excerpt)
{
    buffer_free(&excerpt->head);
    buffer_free(&excerpt->tail);
    excerpt->cut = false;
}

json_t *excerpt_to_json(const struct excerpt *excerpt)
{
    struct buffer whole = {0}, plain = {0};
    buffer_append(&whole, excerpt->head.data, excerpt->head.size);
    buffer_append_text(&whole, excerpt->cut ? "\n[...]\n" : "");
    buffer_append(&whole, excerpt->tail.data, excerpt->tail.size);
    text_append_plain(&plain, whole.data, whole.size);
    json_t *text = json_from_bytes(plain.size > 0 ? plain.data : "", plain.size);
    buffer_free(&whole);
    buffer_free(&plain);
    return text;
}
