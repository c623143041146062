#include "common/bus/command.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

void redis_add_bytes(struct redis_command *command, const void *data, size_t size)
{
    if (command->count == command->capacity) {
        command->capacity = command->capacity ? command->capacity * 2 : 32;
        command->values = memory_resize(command->values, command->capacity * sizeof *command->values);
        command->sizes = memory_resize(command->sizes, command->capacity * sizeof *command->sizes);
        command->owned = memory_resize(command->owned, command->capacity * sizeof *command->owned);
    }
    command->values[command->count] = data ? data : "";
    command->sizes[command->count] = size;
    command->owned[command->count++] = NULL;
}

void redis_add_text(struct redis_command *command, const char *text)
{
    redis_add_bytes(command, text, text ? strlen(text) : 0);
}

void redis_add_owned(struct redis_command *command, char *text)
{
    redis_add_text(command, text);
    command->owned[command->count - 1] = text;
}

void redis_add_integer(struct redis_command *command, int64_t value)
{
    redis_add_owned(command, text_format("%" PRId64, value));
}

void redis_add_json(struct redis_command *command, const json_t *value)
{
    redis_add_owned(command, json_to_text(value));
}

struct redis_command *redis_command_of(struct redis_command *command, const char **words)
{
    while (*words)
        redis_add_text(command, *words++);
    return command;
}

char *redis_command_format(struct redis_command *command, size_t *size)
{
    char *bytes = NULL;
    long long length = redisFormatCommandArgv(&bytes, command->count, command->values, command->sizes);
    if (length < 0)
        abort(); /* Out of memory. */
    *size = (size_t)length;
    for (int i = 0; i < command->count; i++)
        free(command->owned[i]);
    free(command->values);
    free(command->sizes);
    free(command->owned);
    *command = (struct redis_command){0};
    return bytes;
}
