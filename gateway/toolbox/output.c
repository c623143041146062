#include "gateway/toolbox/output.h"

#include <string.h>

#include "gateway/toolbox/screen.h"
#include "kernelgate/events.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    MAX_IMAGES = 10,
    MAX_IMAGE_BYTES = 6000000, /* Together, in base64: stdio clients refuse a message over 10 MiB. */
};

void output_start_line(struct buffer *out)
{
    if (out->size && out->data[out->size - 1] != '\n')
        buffer_append_text(out, "\n");
}

void output_append_string(struct buffer *out, const json_t *string)
{
    if (json_is_string(string))
        buffer_append(out, json_string_value(string), json_string_length(string));
}

static const char *image_type(const json_t *bundle)
{
    static const char *const types[] = {"image/png", "image/jpeg", "image/gif", "image/webp"};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (json_is_string(json_object_get(bundle, types[i])))
            return types[i];
    return NULL;
}

void output_append_bundle(struct buffer *out, const json_t *bundle)
{
    static const char *const richer[] = {"text/markdown", "text/latex", "text/html", "application/json"};
    const json_t *shown = json_object_get(bundle, "text/plain");
    /* An object such as Markdown("...") has only its class's name as plain text. */
    bool useless = !shown || text_starts_with(json_string_value(shown), "<IPython.");
    for (size_t i = 0; useless && i < COUNT_OF(richer); i++) {
        if (json_object_get(bundle, richer[i])) {
            shown = json_object_get(bundle, richer[i]);
            break;
        }
    }
    if (image_type(bundle))
        buffer_append_text(out, "[image] ");
    if (json_is_string(shown))
        output_append_string(out, shown);
    else if (shown)
        json_append(out, shown);
}

static void append_exception(struct buffer *out, const json_t *error)
{
    size_t index;
    json_t *line;
    buffer_append_text(out, "Error: ");
    output_append_string(out, json_object_get(error, "ename"));
    buffer_append_text(out, "\n");
    output_append_string(out, json_object_get(error, "evalue"));
    /* A crash's traceback ends with just what is said above. */
    struct buffer repeat = {0};
    output_append_string(&repeat, json_object_get(error, "ename"));
    buffer_append_text(&repeat, ": ");
    output_append_string(&repeat, json_object_get(error, "evalue"));
    json_array_foreach(json_object_get(error, "traceback"), index, line)
    {
        if (text_equal(json_string_value(line), repeat.data))
            continue;
        output_start_line(out);
        output_append_string(out, line);
    }
    buffer_free(&repeat);
}

void output_render(struct buffer *out, const json_t *result, const char *stream)
{
    struct buffer raw = {0};
    const char *previous = NULL;
    size_t index;
    json_t *output;
    json_array_foreach(json_object_get(result, "outputs"), index, output)
    {
        enum event_type type = event_type_of(output);
        const char *name = json_get_text(output, "name");
        if (stream && !text_equal(name, stream))
            continue;
        /* So that a bar on one stream does not overwrite a line on the other. */
        if (!text_equal(name, previous))
            output_start_line(&raw);
        previous = name;
        if (type == EVENT_STREAM || type == EVENT_JOB_OUTPUT)
            output_append_string(&raw, json_object_get(output, "text"));
        else if (type == EVENT_ERROR)
            append_exception(&raw, output);
        else
            output_append_bundle(&raw, json_object_get(output, "data"));
    }
    screen_render(out, raw.data, raw.size);
    buffer_free(&raw);
}

/* Clients refuse a whole result over one image that is not strictly base64, so it is encoded anew. */
static json_t *image_item(const json_t *bundle, const char *type)
{
    const char *given = json_string_value(json_object_get(bundle, type));
    struct buffer decoded = {0}, data = {0};
    json_t *item = NULL;
    if (base64_append_decoded(&decoded, given, strlen(given)) && decoded.size > 0 &&
        base64_append(&data, decoded.data, decoded.size))
        item = json_pack("{ss ss ss}", "type", "image", "data", data.data, "mimeType", type);
    buffer_free(&decoded);
    buffer_free(&data);
    return item;
}

void output_add_images(json_t *items, const json_t *result, struct buffer *note)
{
    size_t index, bytes = 0, left_out = 0;
    json_t *output;
    json_array_foreach(json_object_get(result, "outputs"), index, output)
    {
        const json_t *bundle = json_object_get(output, "data");
        const char *type = image_type(bundle);
        if (!type)
            continue;
        size_t size = json_string_length(json_object_get(bundle, type));
        bool fits = json_array_size(items) < MAX_IMAGES && bytes + size <= MAX_IMAGE_BYTES;
        if (fits && json_array_append_new(items, image_item(bundle, type)) == 0)
            bytes += size;
        else
            left_out++;
    }
    if (left_out)
        buffer_printf(note, "%zu more images are not shown: they are too many, too large or damaged.\n",
                      left_out);
}
