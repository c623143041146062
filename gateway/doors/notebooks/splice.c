/* It only finds where values end, so numbers and escapes that our JSON reader refuses do not stop it. */
#include "gateway/doors/notebooks/splice.h"

#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/text.h"

#define SPACE " \t\r\n"

/* In text that ends with a NUL. `start` is NULL for none. */
struct span {
    const char *start, *end;
};

static const char *skip_string(const char *at)
{
    for (at++; *(at += strcspn(at, "\"\\")) == '\\' && at[1];)
        at += 2;
    return *at ? at + 1 : at;
}

static struct span value_at(const char *at)
{
    const char *start = at += strspn(at, SPACE ",:");
    if (*at == '\0' || *at == ']' || *at == '}')
        return (struct span){0};
    if (!strchr("\"[{", *at))
        return (struct span){start, at + strcspn(at, SPACE ",]}")};
    size_t depth = 0;
    do {
        depth += *at == '[' || *at == '{';
        depth -= *at == ']' || *at == '}';
        at = *at == '"' ? skip_string(at) : at + 1;
    } while (depth > 0 && *(at += strcspn(at, "\"[]{}")));
    return (struct span){start, at};
}

static bool opens_with(struct span span, char mark)
{
    return span.start && *span.start == mark;
}

static bool is_quoted(struct span span, const char *text)
{
    size_t length = strlen(text);
    return opens_with(span, '"') && (size_t)(span.end - span.start) == length + 2 &&
           memcmp(span.start + 1, text, length) == 0;
}

static struct span member(struct span object, const char *name)
{
    struct span value = {object.start, opens_with(object, '{') ? object.start + 1 : NULL};
    for (struct span key; value.end && (key = value_at(value.end)).start;) {
        value = value_at(key.end);
        if (is_quoted(key, name))
            return value;
    }
    return (struct span){0};
}

/* A source is one string, or a list of them. */
static bool has_source(struct span cell, const char *source)
{
    struct span given = member(cell, "source");
    bool is_list = opens_with(given, '[');
    for (struct span part = is_list ? value_at(given.start + 1) : given; part.start;
         part = is_list ? value_at(part.end) : (struct span){0}) {
        json_t *line = json_loadb(part.start, part.end - part.start, JSON_DECODE_ANY, NULL);
        bool matches = json_is_string(line) && text_starts_with(source, json_string_value(line));
        source += matches ? json_string_length(line) : 0;
        json_decref(line);
        if (!matches)
            return false;
    }
    return given.start && *source == '\0';
}

static struct span find_cell(const char *text, const struct cell_results *results)
{
    const char *root = strchr(text, '{');
    struct span cells = member((struct span){root, root}, "cells"), found = {0};
    int64_t index = 0;
    for (struct span cell = opens_with(cells, '[') ? value_at(cells.start + 1) : found; cell.start;
         cell = value_at(cell.end), index++) {
        struct span id = member(cell, "id");
        if ((!id.start || is_quoted(id, results->id)) && (!found.start || index == results->index) &&
            is_quoted(member(cell, "cell_type"), "code") && has_source(cell, results->source))
            found = cell;
    }
    return found;
}

/* How the file breaks and indents its lines. */
struct layout {
    const char *newline; /* NULL if it is all on one line. */
    struct span step;
};

static struct layout layout_of(const char *text)
{
    const char *after = strchr(text, '{') + 1;
    const char *newline = *after == '\n' ? "\n" : text_starts_with(after, "\r\n") ? "\r\n" : NULL;
    after += newline ? strlen(newline) : 0;
    size_t width = strspn(after, " \t");
    return (struct layout){width <= 8 ? newline : NULL, {after, after + width}};
}

static void break_line(struct buffer *out, const struct layout *layout, int depth)
{
    if (!layout->newline)
        return;
    buffer_append_text(out, layout->newline);
    for (int i = 0; i < depth; i++)
        buffer_append(out, layout->step.start, layout->step.end - layout->step.start);
}

/* Stops once `out` is past `max_size`: indentation can make deep JSON hundreds of times as large. */
static void append_laid_out(struct buffer *out, const char *json, const struct layout *layout, int depth,
                            size_t max_size)
{
    for (const char *at = json, *next; out->size <= max_size && *(at += strspn(at, SPACE)); at = next) {
        next = *at == '"' ? skip_string(at) : at + 1;
        bool opens = *at == '[' || *at == '{';
        const char *following = next + strspn(next, SPACE);
        if (opens && (*following == ']' || *following == '}')) {
            buffer_printf(out, "%c%c", *at, *following);
            next = following + 1;
            continue;
        }
        if (*at == ']' || *at == '}')
            break_line(out, layout, --depth);
        buffer_append(out, at, next - at);
        if (opens || *at == ',')
            break_line(out, layout, depth += opens);
        else if (*at == ':' && layout->newline)
            buffer_append_text(out, " ");
    }
}

static bool replace(struct buffer *text, struct span span, const char *json, size_t max_size)
{
    enum {
        CELL_MEMBER_DEPTH = 3
    };
    struct layout layout = layout_of(text->data);
    struct buffer changed = {0};
    buffer_append(&changed, text->data, span.start - text->data);
    append_laid_out(&changed, json, &layout, CELL_MEMBER_DEPTH, max_size);
    buffer_append(&changed, span.end, text->data + text->size - span.end);
    if (changed.size > max_size) {
        buffer_free(&changed);
        return false;
    }
    buffer_free(text);
    *text = changed;
    return true;
}

bool splice_results(struct buffer *text, const struct cell_results *results, size_t max_size)
{
    struct span cell = text->data ? find_cell(text->data, results) : (struct span){0};
    struct span outputs = member(cell, "outputs");
    if (!opens_with(outputs, '[') || outputs.end[-1] != ']')
        return false;
    size_t cell_offset = cell.start - text->data;
    struct buffer json = {0};
    bool joins = results->appends && value_at(outputs.start + 1).start;
    if (joins) {
        buffer_append(&json, outputs.start, outputs.end - 1 - outputs.start);
        buffer_append_text(&json, results->outputs[1] == ']' ? "" : ",");
    }
    buffer_append_text(&json, results->outputs + joins);
    bool fits = replace(text, outputs, json.data, max_size);
    buffer_free(&json);
    if (!fits)
        return false;

    struct span count = member(value_at(text->data + cell_offset), "execution_count");
    char number[DECIMAL_BYTES + 1] = "null";
    if (results->count > 0)
        *text_put_decimal(number, results->count) = '\0';
    if (count.start)
        replace(text, count, number, max_size);
    return true;
}
