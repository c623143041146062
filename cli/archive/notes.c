#include "cli/archive/notes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/text.h"

enum {
    PRINTED_PER_KIND = 500
};

/* Users' code chooses the names of files and variables, and must not steer the operator's terminal. */
static void print(struct notes *notes, const char *line)
{
    size_t start = notes->text.size;
    buffer_append_text(&notes->text, "  ");
    for (const char *at = line, *end = line + strlen(line); at < end;) {
        const char *next = at + 1;
        unsigned point = (unsigned char)*at;
        if (point >= 0x80 && utf8_valid_length(at, strnlen(at, 4)) > 0) {
            next = at;
            point = utf8_take(&next);
        } else if (point >= 0x80) {
            point = 0;
        }
        for (bool is_control = point < ' ' || (point >= 0x7f && point < 0xa0); at < next; at++)
            buffer_printf(&notes->text, is_control ? "\\x%02x" : "%c", (unsigned char)*at);
    }
    buffer_append_text(&notes->text, "\n");
    fputs(notes->text.data + start, stderr);
}

void notes_add(struct notes *notes, enum note_kind kind, const char *format, ...)
{
    if (++notes->counts[kind] > PRINTED_PER_KIND)
        return;
    va_list arguments;
    va_start(arguments, format);
    char *line = text_vformat(format, arguments);
    va_end(arguments);
    print(notes, line);
    free(line);
}

void notes_finish(struct notes *notes)
{
    static const char *const topics[] = {[NOTE_GENERAL] = "notes",
                                         [NOTE_SESSION] = "notes on sessions",
                                         [NOTE_FILE] = "notes on files",
                                         [NOTE_FAULT] = "things that are missing"};
    for (enum note_kind kind = 0; kind < NOTE_KINDS; kind++) {
        if (notes->counts[kind] <= PRINTED_PER_KIND)
            continue;
        char *line =
            text_format("There are %zu more %s.", notes->counts[kind] - PRINTED_PER_KIND, topics[kind]);
        print(notes, line);
        free(line);
    }
}
