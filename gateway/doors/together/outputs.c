#include <stdlib.h>
#include <string.h>

#include "gateway/doors/together/together.h"
#include "gateway/run/ending.h"
#include "kernelgate/events.h"
#include "kernelgate/json.h"
#include "kernelgate/text.h"

/* Takes `data`. */
static void add(json_t *outputs, const char *type, json_t *data)
{
    json_array_append_new(outputs, json_pack("{ss so}", "type", type, "data", data));
}

enum {
    LONG_MESSAGE_BYTES = 10000 /* A traceback may have shortened a longer one. */
};

static bool holds(const struct buffer *text, const char *part)
{
    return text->size > 0 && memmem(text->data, text->size, part, strlen(part));
}

/* The traceback without colours, and `Name: message` unless it has them already. */
static json_t *error_text(const json_t *event)
{
    struct buffer text = {0};
    const json_t *lines = json_object_get(event, "traceback");
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const json_t *line = json_array_get(lines, i);
        text_append_plain(&text, json_string_value(line), json_string_length(line));
        buffer_append_text(&text, "\n");
    }
    while (text.size > 0 && text.data[text.size - 1] == '\n')
        buffer_truncate(&text, text.size - 1);

    const char *name = json_get_text(event, "ename"), *message = json_get_text(event, "evalue");
    if (!holds(&text, name) || (message && strlen(message) > LONG_MESSAGE_BYTES && !holds(&text, message)))
        buffer_printf(&text, "%s%s: %s", text.size > 0 ? "\n" : "", name, message);
    json_t *value = json_from_bytes(text.data, text.size);
    buffer_free(&text);
    return value;
}

json_t *together_outputs(const json_t *result, const struct failure *failure)
{
    json_t *outputs = json_array();
    if (!result) {
        add(outputs, "error", json_from_bytes(failure->message, strlen(failure->message)));
        return outputs;
    }
    const json_t *events = json_object_get(result, "outputs");
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        enum event_type type = event_type_of(event);
        if (type == EVENT_STREAM)
            add(outputs, json_get_text(event, "name"), json_incref(json_object_get(event, "text")));
        else if (type == EVENT_ERROR)
            add(outputs, "error", error_text(event));
        else
            add(outputs, type == EVENT_RESULT ? "execute_result" : "display_data",
                json_incref(json_object_get(event, "data")));
    }
    if (json_get_integer(result, "truncated_bytes", 0) > 0 || json_get_flag(result, "incomplete", false))
        add(outputs, "stderr",
            json_string("[Some output is missing: there was more than the session keeps.]\n"));
    char *ending = ending_describe(result);
    if (ending)
        add(outputs, "error", json_string(ending));
    free(ending);
    return outputs;
}
