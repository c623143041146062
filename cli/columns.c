#include "cli/columns.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/text.h"

enum {
    MAX_COLUMNS = 8
};

/* Line 0 holds the headings. To free(). */
static char *cell_text(const json_t *rows, size_t line, const struct column *column)
{
    if (line == 0)
        return text_copy(column->heading);
    const json_t *value = json_object_get(json_array_get(rows, line - 1), column->key);
    if (json_is_number(value))
        return text_format("%.0f", json_number_value(value));
    if (json_is_true(value))
        return text_copy("yes");
    struct buffer text = {0};
    buffer_append_text(&text, json_is_string(value)        ? json_string_value(value)
                              : json_array_size(value) > 0 ? ""
                                                           : "-");
    for (size_t i = 0; i < json_array_size(value); i++) {
        const char *item = json_string_value(json_array_get(value, i));
        buffer_printf(&text, "%s%s", i > 0 ? "," : "", item ? item : "?");
    }
    /* A label is another user's text, and must not give orders to this terminal. */
    for (size_t i = 0; i < text.size; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        if (byte == 0xc2 && (unsigned char)text.data[i + 1] < 0xa0)
            text.data[i] = text.data[i + 1] = '?';
        else if (byte < ' ' || byte == 0x7f)
            text.data[i] = '?';
    }
    return buffer_take(&text);
}

static int column_width(const json_t *rows, const struct column *column)
{
    size_t width = 0;
    for (size_t line = 0; line <= json_array_size(rows); line++) {
        char *text = cell_text(rows, line, column);
        width = strlen(text) > width ? strlen(text) : width;
        free(text);
    }
    return (int)width;
}

void columns_print(const struct column *columns, const json_t *rows)
{
    int widths[MAX_COLUMNS] = {0};
    for (int i = 0; columns[i].heading; i++)
        widths[i] = column_width(rows, &columns[i]);
    for (size_t line = 0; line <= json_array_size(rows); line++) {
        for (int i = 0; columns[i].heading; i++) {
            char *text = cell_text(rows, line, &columns[i]);
            if (columns[i + 1].heading)
                printf("%-*s  ", widths[i], text);
            else
                puts(text);
            free(text);
        }
    }
}
