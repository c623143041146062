#include "common/bus/command.h"

#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/text.h"

enum {
    USUAL_COMMAND_BYTES = 1000,
    LINE_BYTES = 1 + DECIMAL_BYTES + 2
};

/* The line that goes before a list or a text. Returns its end. */
static char *put_line(char *out, char kind, size_t size)
{
    *out++ = kind;
    return mempcpy(text_put_decimal(out, (int64_t)size), "\r\n", 2);
}

void redis_add_bytes(struct redis_command *command, const void *data, size_t size)
{
    if (command->count++ == 0)
        buffer_reserve(&command->arguments, USUAL_COMMAND_BYTES);
    char *start = buffer_reserve(&command->arguments, LINE_BYTES + size + 2);
    char *end = mempcpy(put_line(start, '$', size), data ? data : "", size);
    end = mempcpy(end, "\r\n", 2);
    buffer_commit(&command->arguments, (size_t)(end - start));
}

void redis_add_text(struct redis_command *command, const char *text)
{
    redis_add_bytes(command, text, text ? strlen(text) : 0);
}

void redis_add_owned(struct redis_command *command, char *text)
{
    redis_add_text(command, text);
    free(text);
}

void redis_add_integer(struct redis_command *command, int64_t value)
{
    char digits[DECIMAL_BYTES];
    redis_add_bytes(command, digits, (size_t)(text_put_decimal(digits, value) - digits));
}

void redis_add_json(struct redis_command *command, const json_t *value)
{
    redis_add_owned(command, value ? json_to_text(value) : NULL);
}

struct redis_command *redis_command_of(struct redis_command *command, const char **words)
{
    while (*words)
        redis_add_text(command, *words++);
    return command;
}

char *redis_command_format(struct redis_command *command, size_t *size)
{
    struct buffer *bytes = &command->arguments;
    char line[LINE_BYTES];
    size_t line_size = (size_t)(put_line(line, '*', (size_t)command->count) - line);
    buffer_reserve(bytes, line_size);
    memmove(bytes->data + line_size, bytes->data, bytes->size);
    memcpy(bytes->data, line, line_size);
    buffer_commit(bytes, line_size);
    command->count = 0;
    *size = bytes->size;
    return buffer_take(bytes);
}
