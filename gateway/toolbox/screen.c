#include "gateway/toolbox/screen.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

#include "kernelgate/text.h"

enum {
    LIVE_LINES = 32, /* How far up the cursor can go, which nested progress bars use. */
    /* Each control, and each stretch of text between two, is a step. They take some 20 ns each. */
    MAX_STEPS = 500000,
    TAIL_BYTES = 200000
};

struct screen {
    struct buffer *out;
    struct buffer lines[LIVE_LINES]; /* A ring: line n is at n % LIVE_LINES. */
    size_t first, last, row;
    bool overwriting; /* The cursor is at the start of a line, which the next text replaces. */
};

size_t screen_character_start(const char *text, size_t offset)
{
    while (offset > 0 && (text[offset] & 0xC0) == 0x80)
        offset--;
    return offset;
}

static struct buffer *line_at(struct screen *screen, size_t row)
{
    return &screen->lines[row % LIVE_LINES];
}

static void release_first(struct screen *screen, bool with_break)
{
    struct buffer *line = line_at(screen, screen->first++);
    if (line->size)
        text_append_plain(screen->out, line->data, line->size);
    if (with_break)
        buffer_append(screen->out, "\n", 1);
    buffer_truncate(line, 0);
}

static void move_down(struct screen *screen)
{
    screen->overwriting = true;
    if (screen->row++ < screen->last)
        return;
    if (++screen->last - screen->first == LIVE_LINES)
        release_first(screen, true);
}

static void put(struct screen *screen, const char *text, size_t size)
{
    struct buffer *line = line_at(screen, screen->row);
    if (screen->overwriting)
        buffer_truncate(line, 0);
    screen->overwriting = false;
    buffer_append(line, text, size);
}

/* Obeys a control sequence that moves up, passes over any other, and returns its length. */
static size_t escape(struct screen *screen, const char *text, size_t size)
{
    size_t end = 2, count = 0;
    if (size < 2 || text[1] != '[') {
        put(screen, text, 1); /* text_append_plain knows the other kinds. */
        return 1;
    }
    for (; end < size && text[end] >= 0x20 && text[end] < 0x40; end++)
        if (isdigit((unsigned char)text[end]) && count < LIVE_LINES)
            count = count * 10 + (size_t)(text[end] - '0');
    if (end == size || text[end] < 0x40)
        return end;
    if (text[end] == 'A' || text[end] == 'F') {
        count = count ? count : 1;
        screen->row = screen->row - screen->first > count ? screen->row - count : screen->first;
    }
    screen->overwriting |= text[end] == 'F' || (text[end] == 'G' && count <= 1);
    return end + 1;
}

static bool is_control(char byte)
{
    return byte == '\n' || byte == '\r' || byte == '\b' || byte == '\033' || byte == '\0';
}

/* It passes eight bytes at a time while none is below a space. */
static size_t text_length(const char *text, size_t size)
{
    const uint64_t ones = UINT64_MAX / 255;
    size_t length = 0;
    while (length < size && !is_control(text[length])) {
        length++;
        for (uint64_t word; size - length >= sizeof word; length += sizeof word) {
            memcpy(&word, text + length, sizeof word);
            if (((word - ones * ' ') & ~word & ones * 0x80) != 0)
                break;
        }
    }
    return length;
}

/* Gives how much of the text it has rendered. */
static size_t render(struct buffer *out, const char *text, size_t size, size_t max_steps)
{
    struct screen screen = {.out = out};
    size_t at = 0;
    for (size_t length; at < size && max_steps-- > 0; at += length) {
        struct buffer *line = line_at(&screen, screen.row);
        length = 1;
        if (text[at] == '\n') {
            move_down(&screen);
        } else if (text[at] == '\r') {
            screen.overwriting = true;
        } else if (text[at] == '\b') {
            if (line->size && !screen.overwriting)
                buffer_truncate(line, screen_character_start(line->data, line->size - 1));
        } else if (text[at] == '\033') {
            length = escape(&screen, text + at, size - at);
        } else if (text[at] != '\0') {
            length = text_length(text + at, size - at);
            put(&screen, text + at, length);
        }
    }
    while (screen.first <= screen.last)
        release_first(&screen, screen.first < screen.last);
    for (size_t i = 0; i < LIVE_LINES; i++)
        buffer_free(&screen.lines[i]);
    return at;
}

void screen_render(struct buffer *out, const char *text, size_t size)
{
    buffer_append(out, "", 0);
    size_t head = render(out, text, size, MAX_STEPS);
    if (head == size)
        return;
    size_t tail =
        size - head > TAIL_BYTES ? MAX(head, screen_character_start(text, size - TAIL_BYTES)) : head;
    buffer_append(out, text + head, tail - head);
    render(out, text + tail, size - tail, SIZE_MAX);
}

bool screen_append_cut(struct buffer *out, const char *text, size_t size, size_t max_bytes,
                       const char *advice)
{
    if (size <= max_bytes) {
        buffer_append(out, size ? text : "", size);
        return false;
    }
    size_t half = max_bytes / 2;
    size_t head = screen_character_start(text, half), tail = screen_character_start(text, size - half);
    /* Whole lines read better, unless they are so long that most of the room would go unused. */
    const char *head_break = memrchr(text + head / 2, '\n', head - head / 2);
    const char *tail_break = memchr(text + tail, '\n', half / 2);
    head = head_break ? (size_t)(head_break - text) : head;
    tail = tail_break ? (size_t)(tail_break - text) + 1 : tail;
    buffer_append(out, text, head);
    buffer_printf(out, "\n[... %zu of %zu bytes left out from offset %zu.%s%s ...]\n", tail - head, size,
                  head, *advice ? " " : "", advice);
    buffer_append(out, text + tail, size - tail);
    return true;
}
