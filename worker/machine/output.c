#include "worker/machine/output.h"

#include <string.h>

#include "kernelgate/text.h"

static void schedule_flush(struct output *output, int64_t now_ms)
{
    if (!output->flush_at_ms)
        output->flush_at_ms = now_ms + OUTPUT_TAIL_INTERVAL_MS;
}

/* How much to cut from the front so that the rest fits the tail and starts with a whole character. */
static size_t excess(const char *text, size_t size)
{
    size_t cut = size > OUTPUT_TAIL_BYTES ? size - OUTPUT_TAIL_BYTES : 0;
    while (cut < size && ((unsigned char)text[cut] & 0xC0) == 0x80)
        cut++;
    return cut;
}

static void hold_back(struct output *output, int stream, const char *text, size_t size)
{
    struct buffer *tail = &output->tails[stream];
    size_t skipped = excess(text, size);
    if (skipped > 0) {
        output->dropped_bytes += (int64_t)(skipped + tail->size);
        buffer_free(tail);
    }
    buffer_append(tail, text + skipped, size - skipped);
    size_t stale = excess(tail->data, tail->size);
    buffer_consume(tail, stale);
    output->dropped_bytes += (int64_t)stale;
    output->last_stream = stream;
}

void output_write(struct output *output, int64_t now_ms, int stream, const char *text, size_t size)
{
    size_t room = (size_t)(output->limit_bytes - output->passed_bytes);
    size_t passing = size <= room ? size : utf8_whole_length(text, room);
    if (passing > 0) {
        output_flush(output);
        output->passed_bytes += (int64_t)passing;
        output->sink->text(output->context, stream, text, passing);
    }
    if (passing == size)
        return;
    output->passed_bytes = output->limit_bytes;
    hold_back(output, stream, text + passing, size - passing);
    schedule_flush(output, now_ms);
}

bool output_admit(struct output *output, int64_t now_ms, size_t size, bool ending)
{
    if ((int64_t)size <= output->limit_bytes - output->passed_bytes) {
        output->passed_bytes += (int64_t)size;
    } else if (ending && (int64_t)size <= OUTPUT_ENDING_BYTES - output->ending_bytes) {
        output->ending_bytes += (int64_t)size;
    } else {
        output->dropped_bytes += (int64_t)size;
        schedule_flush(output, now_ms);
        return false;
    }
    output_flush(output);
    return true;
}

/* Walks a JSON string's text to its closing quote, or for about `most` bytes. It never stops inside an
 * escape. */
static size_t walk_text(const char *text, size_t most)
{
    size_t at = 0;
    while (at < most && text[at] != '"') {
        if (text[at] != '\\')
            at++;
        else if (text[at + 1] != 'u')
            at += 2;
        else /* The first half of a surrogate pair, from D800 to DBFF, stays with the second. */
            at += strchr("dD", text[at + 2]) && strchr("89abAB", text[at + 3]) ? 12 : 6;
    }
    return at;
}

void output_shorten_error(struct buffer *out, const char *members, size_t size)
{
    const char *end = members + size, *opening;
    while ((opening = memchr(members, '"', end - members))) {
        const char *text = opening + 1, *closing = text + walk_text(text, end - text);
        const char *cut = text + utf8_whole_length(text, walk_text(text, OUTPUT_ERROR_TEXT_BYTES));
        buffer_append(out, members, cut - members);
        buffer_append_text(out,
                           cut < closing ? " [... the rest is left out, past the output limit]\"" : "\"");
        members = closing + 1;
    }
    buffer_append(out, members, end - members);
}

void output_flush(struct output *output)
{
    if (!output->flush_at_ms)
        return;
    if (output->dropped_bytes > 0)
        output->sink->dropped(output->context, output->dropped_bytes);
    for (int turn = 1; turn >= 0; turn--) {
        int stream = output->last_stream ^ turn;
        if (output->tails[stream].size > 0)
            output->sink->text(output->context, stream, output->tails[stream].data,
                               output->tails[stream].size);
    }
    output_free(output);
    output->dropped_bytes = output->flush_at_ms = 0;
}

void output_reset(struct output *output)
{
    output_flush(output);
    output->passed_bytes = output->ending_bytes = 0;
}

void output_free(struct output *output)
{
    buffer_free(&output->tails[0]);
    buffer_free(&output->tails[1]);
}
