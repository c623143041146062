#include "common/bus/frames.h"

#include <stdlib.h>
#include <string.h>

bool bus_frame_parse(const char *data, size_t size, int word_count, struct bus_frame *frame)
{
    const char *line_end = size > 0 ? memchr(data, '\n', size) : NULL;
    if (!line_end)
        return false;
    const char *at = data;
    for (int i = 0; i < word_count; i++) {
        const char *space = memchr(at, ' ', (size_t)(line_end - at));
        if (!space || space - at >= FRAME_WORD_SIZE)
            return false;
        memcpy(frame->words[i], at, (size_t)(space - at));
        frame->words[i][space - at] = '\0';
        at = space + 1;
    }
    frame->loaded = NULL;
    frame->json = line_end + 1;
    size_t left = size - (size_t)(frame->json - data);
    for (frame->json_size = 0; at < line_end; at++) {
        if (*at < '0' || *at > '9' || (frame->json_size = frame->json_size * 10 + (size_t)(*at - '0')) > left)
            return false;
    }
    frame->rest = frame->json + frame->json_size;
    frame->rest_size = left - frame->json_size;
    return true;
}

int64_t bus_frame_integer(const struct bus_frame *frame, int word)
{
    return strtoll(frame->words[word], NULL, 10);
}
