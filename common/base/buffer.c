#include "kernelgate/buffer.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/memory.h"

static char *allocation(const struct buffer *buffer)
{
    return !buffer->data ? NULL : buffer->data - buffer->consumed;
}

static void move_to_front(struct buffer *buffer)
{
    if (buffer->consumed == 0)
        return;
    buffer->data = memmove(allocation(buffer), buffer->data, buffer->size + 1);
    buffer->consumed = 0;
}

char *buffer_reserve(struct buffer *buffer, size_t size)
{
    if (buffer->max_size > 0 && (size > buffer->max_size || buffer->size > buffer->max_size - size))
        return NULL;
    size_t needed = buffer->size + size + 1;
    if (!buffer->data || buffer->consumed + needed > buffer->capacity) {
        /* Moving the bytes to the front makes room. Grow as well unless that frees as many bytes as it
         * copies, or a nearly full queue would be copied on every append. */
        bool moving_is_enough = buffer->consumed >= buffer->size && needed <= buffer->capacity;
        move_to_front(buffer);
        if (!buffer->data || !moving_is_enough) {
            size_t doubled = buffer->capacity < 128 ? 256 : buffer->capacity * 2;
            buffer->capacity = needed > doubled ? needed : doubled;
            buffer->data = memory_resize(buffer->data, buffer->capacity);
            buffer->data[buffer->size] = '\0';
        }
    }
    return buffer->data + buffer->size;
}

void buffer_commit(struct buffer *buffer, size_t size)
{
    assert(buffer->consumed + buffer->size + size < buffer->capacity);
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
}

bool buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    char *room = buffer_reserve(buffer, size);
    if (!room)
        return false;
    if (size > 0)
        memcpy(room, data, size);
    buffer_commit(buffer, size);
    return true;
}

bool buffer_append_text(struct buffer *buffer, const char *text)
{
    return buffer_append(buffer, text, strlen(text));
}

bool buffer_printf(struct buffer *buffer, const char *format, ...)
{
    char small[256];
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(small, sizeof small, format, arguments);
    va_end(arguments);
    if (size < 0)
        return false;
    if ((size_t)size < sizeof small)
        return buffer_append(buffer, small, size);

    char *room = buffer_reserve(buffer, size);
    if (!room)
        return false;
    va_start(arguments, format);
    vsnprintf(room, (size_t)size + 1, format, arguments);
    va_end(arguments);
    buffer_commit(buffer, size);
    return true;
}

void buffer_move(struct buffer *to, struct buffer *from)
{
    assert(to->max_size == 0 && from->max_size == 0);
    if (from->size == 0 || from->consumed < to->size) {
        buffer_append(to, from->data, from->size);
        buffer_free(from);
        return;
    }
    from->data -= to->size;
    from->consumed -= to->size;
    from->size += to->size;
    if (to->size > 0)
        memcpy(from->data, to->data, to->size);
    buffer_free(to);
    *to = *from;
    *from = (struct buffer){0};
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    assert(size <= buffer->size);
    if (size == 0)
        return;
    buffer->data += size;
    buffer->consumed += size;
    buffer->size -= size;
    if (buffer->size == 0)
        move_to_front(buffer);
}

void buffer_truncate(struct buffer *buffer, size_t size)
{
    if (size >= buffer->size)
        return;
    buffer->size = size;
    buffer->data[size] = '\0';
}

char *buffer_take(struct buffer *buffer)
{
    move_to_front(buffer);
    char *text = buffer->data ? buffer->data : memory_new(1);
    *buffer = (struct buffer){.max_size = buffer->max_size};
    return text;
}

void buffer_free(struct buffer *buffer)
{
    free(allocation(buffer));
    *buffer = (struct buffer){.max_size = buffer->max_size};
}
