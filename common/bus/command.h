/* One Redis command, formatted as its arguments are added. A zeroed command is empty. */
#ifndef COMMON_BUS_COMMAND_H
#define COMMON_BUS_COMMAND_H

#include <hiredis/hiredis.h>
#include <jansson.h>
#include <stdint.h>

#include "kernelgate/buffer.h"

struct redis_command {
    int count;
    struct buffer arguments;
};

/* `reply` is borrowed, and NULL if the connection was lost first. */
typedef void redis_callback(void *context, redisReply *reply);

/* NULL is sent as "". */
void redis_add_bytes(struct redis_command *command, const void *data, size_t size);
void redis_add_text(struct redis_command *command, const char *text);
/* Takes a string to free(). */
void redis_add_owned(struct redis_command *command, char *text);
void redis_add_integer(struct redis_command *command, int64_t value);
void redis_add_json(struct redis_command *command, const json_t *value);

/* A command of words, as in REDIS_WORDS("SELECT", "1"). */
#define REDIS_WORDS(...) redis_command_of(&(struct redis_command){0}, (const char *[]){__VA_ARGS__, NULL})
struct redis_command *redis_command_of(struct redis_command *command, const char **words);

/* Empties the command, and gives its bytes to free(). */
char *redis_command_format(struct redis_command *command, size_t *size);

#endif
