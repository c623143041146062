/* The one script that `restore` runs. */
#include <hiredis/hiredis.h>
#include <stdlib.h>

#include "common/bus/scripts.h"
#include "kernelgate/bus.h"
#include "kernelgate/json.h"

json_t *bus_revive(const char *socket_path, const struct settings *settings, struct failure *failure)
{
    redisContext *context = redisConnectUnix(socket_path);
    char *source = script_source("revive");
    redisReply *reply =
        context && context->err == 0
            ? redisCommand(context, "EVAL %s 0 %s: %lld", source, settings_text(settings, "redis.prefix"),
                           (long long)bus_setting_ms(settings, "bus.paused_ttl_s"))
            : NULL;
    json_t *result = NULL;
    if (reply && reply->type == REDIS_REPLY_STRING)
        result = json_parse_whole(reply->str, reply->len, failure);
    else
        failure_set(failure, FAILURE_UNAVAILABLE, "Redis could not take up the sessions: %s",
                    reply && reply->str ? reply->str : "it did not answer.");
    freeReplyObject(reply);
    redisFree(context);
    free(source);
    return result;
}
