/* Single blocking commands, for `up` to look after the Redis that it runs. */
#include <hiredis/hiredis.h>

#include "kernelgate/bus.h"
#include "kernelgate/text.h"

char *bus_ask_local(const char *socket_path, const char *command)
{
    const struct timeval patience = {.tv_sec = 1};
    redisContext *context = redisConnectUnixWithTimeout(socket_path, patience);
    bool connected = context && context->err == 0 && redisSetTimeout(context, patience) == REDIS_OK;
    redisReply *reply = connected ? redisCommand(context, command) : NULL;
    char *answer = reply && reply->type != REDIS_REPLY_ERROR ? text_copy(reply->str) : NULL;
    freeReplyObject(reply);
    redisFree(context);
    return answer;
}
