/* A growing run of bytes with a cap. A zeroed buffer is empty and has no cap of its own. */
#ifndef KERNELGATE_BUFFER_H
#define KERNELGATE_BUFFER_H

#include <stdbool.h>
#include <stddef.h>

struct buffer {
    char *data; /* The unread bytes, followed by a NUL; NULL until the first append. */
    size_t size;
    size_t max_size; /* 0 where the caller bounds what it appends. */
    size_t capacity; /* Of the allocation, which starts `consumed` bytes before `data`. */
    size_t consumed;
};

/* Each of these adds nothing and returns false if the result would pass `max_size`. */
bool buffer_append(struct buffer *buffer, const void *data, size_t size);
bool buffer_append_text(struct buffer *buffer, const char *text);
bool buffer_printf(struct buffer *buffer, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Appends all of `from`, and frees it. If it has had `to->size` bytes consumed, its own are not copied.
 * Neither has a cap. */
void buffer_move(struct buffer *to, struct buffer *from);

/* Room to write `size` more bytes in place, or NULL past the cap; then commit how many were written. */
char *buffer_reserve(struct buffer *buffer, size_t size);
void buffer_commit(struct buffer *buffer, size_t size);

/* Drops the first `size` bytes, in constant time. */
void buffer_consume(struct buffer *buffer, size_t size);
/* Keeps only the first `size` bytes. */
void buffer_truncate(struct buffer *buffer, size_t size);
/* Hands the bytes to the caller as a string to free(), and leaves the buffer empty. */
char *buffer_take(struct buffer *buffer);
/* Frees the bytes; the buffer keeps its cap and can be used again. */
void buffer_free(struct buffer *buffer);

#endif
