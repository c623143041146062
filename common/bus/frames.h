/* The messages that cross Redis: a line of words whose last is the size of the JSON that follows, then any
 * payload. */
#ifndef COMMON_BUS_FRAMES_H
#define COMMON_BUS_FRAMES_H

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    FRAME_MAX_WORDS = 6,
    FRAME_WORD_SIZE = 132
};

/* The words of each kind of frame, before the size. "." stands for none. */
enum {
    ENVELOPE_TYPE,
    ENVELOPE_SESSION,
    ENVELOPE_INCARNATION,
    ENVELOPE_GATEWAY,
    ENVELOPE_NUMBER,
    ENVELOPE_DEADLINE,
    ENVELOPE_WORDS
};
enum {
    REPLY_KIND,
    REPLY_NUMBER,
    REPLY_WORDS
};
enum {
    NEWS_SEQ,
    NEWS_TYPE,
    NEWS_EXECUTION,
    NEWS_WORDS
};

struct bus_frame {
    char words[FRAME_MAX_WORDS][FRAME_WORD_SIZE];
    const char *json; /* Points into the message, as does `rest`. */
    size_t json_size;
    const char *rest;
    size_t rest_size;
    json_t *loaded; /* Borrowed: `json` as a value, if that was built off the loop. Otherwise NULL. */
};

bool bus_frame_parse(const char *data, size_t size, int word_count, struct bus_frame *frame);
int64_t bus_frame_integer(const struct bus_frame *frame, int word);

#endif
