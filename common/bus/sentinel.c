#include "common/bus/sentinel.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/bus/calls.h"
#include "common/bus/connection.h"
#include "kernelgate/memory.h"

enum {
    SENTINEL_PORT = 26379
};

struct sentinel {
    uv_loop_t *loop;
    const struct settings *settings;
    const char *name;
    const struct tls_files *tls;
    sentinel_callback *callback;
    void *context;
    struct redis_connection *connection;
    size_t untried;       /* For the question that is open; 0 if none is. */
    struct failure cause; /* Why that question has had no answer so far. */
    size_t current, count;
    struct redis_endpoint endpoints[];
};

static void send_question(struct sentinel *sentinel);

static void turn_to_next(struct sentinel *sentinel)
{
    redis_close(sentinel->connection);
    sentinel->connection = NULL;
    sentinel->current = (sentinel->current + 1) % sentinel->count;
}

static void on_lost(void *context, const struct failure *cause)
{
    struct sentinel *sentinel = context;
    /* A Sentinel that is merely down must not hide another's fault that the operator can mend. */
    if (cause->hint[0] || !sentinel->cause.hint[0]) {
        char where[REDIS_ENDPOINT_TEXT_SIZE];
        redis_endpoint_format(&sentinel->endpoints[sentinel->current], where);
        failure_set(&sentinel->cause, FAILURE_UNAVAILABLE, "%s: %s", where, cause->message);
        failure_hint(&sentinel->cause, "%s", cause->hint);
    }
    turn_to_next(sentinel);
    if (sentinel->untried == 0)
        return;
    if (--sentinel->untried > 0)
        send_question(sentinel);
    else
        sentinel->callback(sentinel->context, NULL, &sentinel->cause);
}

/* Port 0 is no port: the host would be taken for the path of a Unix socket. */
static bool read_primary(const char *host, const char *port, struct redis_endpoint *primary)
{
    char *end;
    long number = strtol(port, &end, 10);
    primary->port = (int)number;
    return host[0] != '\0' && *end == '\0' && number > 0 && number <= UINT16_MAX &&
           (size_t)snprintf(primary->host, sizeof primary->host, "%s", host) < sizeof primary->host;
}

static void on_answer(void *context, redisReply *reply)
{
    struct sentinel *sentinel = context;
    if (!reply)
        return;
    struct redis_endpoint primary = {0};
    const char *problem = NULL;
    if (reply->type != REDIS_REPLY_ARRAY || reply->elements != 2 || !reply->element[0]->str ||
        !reply->element[1]->str)
        problem = reply->type == REDIS_REPLY_ERROR ? reply->str : "it watches no primary of that name";
    else if (!read_primary(reply->element[0]->str, reply->element[1]->str, &primary))
        problem = "its answer is no host and port";
    if (problem) {
        struct failure cause;
        failure_set(&cause, FAILURE_UNAVAILABLE, "%s", problem);
        on_lost(sentinel, &cause);
        return;
    }
    sentinel->untried = 0;
    sentinel->callback(sentinel->context, &primary, NULL);
}

static void send_question(struct sentinel *sentinel)
{
    if (!sentinel->connection) {
        const char *password = settings_text(sentinel->settings, "redis.sentinel_password");
        sentinel->connection =
            redis_connect(sentinel->loop, &sentinel->endpoints[sentinel->current], sentinel->tls,
                          (uint64_t)bus_setting_ms(sentinel->settings, "redis.timeout_s") / 2,
                          &(struct redis_handlers){.on_lost = on_lost}, sentinel);
        if (password[0])
            redis_send(sentinel->connection, REDIS_WORDS("AUTH", password), NULL, NULL);
    }
    redis_send(sentinel->connection, REDIS_WORDS("SENTINEL", "get-master-addr-by-name", sentinel->name),
               on_answer, sentinel);
}

void sentinel_ask(struct sentinel *sentinel)
{
    if (sentinel->untried > 0)
        return;
    sentinel->untried = sentinel->count;
    sentinel->cause.hint[0] = '\0';
    send_question(sentinel);
}

void sentinel_distrust(struct sentinel *sentinel)
{
    if (sentinel->untried == 0)
        turn_to_next(sentinel);
}

struct sentinel *sentinel_new(uv_loop_t *loop, const struct settings *settings, const char *name,
                              const struct tls_files *tls, sentinel_callback *callback, void *context,
                              struct failure *failure)
{
    json_t *list = settings_list(settings, "redis.sentinels");
    size_t count = json_array_size(list);
    struct sentinel *sentinel = memory_new(sizeof *sentinel + count * sizeof sentinel->endpoints[0]);
    *sentinel = (struct sentinel){.loop = loop,
                                  .settings = settings,
                                  .name = name,
                                  .tls = tls,
                                  .callback = callback,
                                  .context = context,
                                  .count = count};
    for (size_t i = 0; i < count; i++) {
        const char *text = json_string_value(json_array_get(list, i));
        if (!redis_endpoint_parse(text, strlen(text), SENTINEL_PORT, &sentinel->endpoints[i])) {
            failure_set(failure, FAILURE_BAD_REQUEST, "Entry %zu of redis.sentinels must be HOST:PORT.",
                        i + 1);
            free(sentinel);
            return NULL;
        }
    }
    return sentinel;
}

void sentinel_free(struct sentinel *sentinel)
{
    if (sentinel)
        redis_close(sentinel->connection);
    free(sentinel);
}
