#include "gateway/doors/replies.h"

int door_page_limit(struct http_request *request)
{
    struct failure failure;
    int64_t limit = PAGE_DEFAULT;
    if (http_query_integer(request, "limit", 1, PAGE_MAX, &limit, &failure) == 0)
        return (int)limit;
    http_fail(request, &failure);
    return 0;
}

void door_reply(void *request, json_t *result, const struct failure *failure)
{
    if (failure)
        http_fail(request, failure);
    else
        http_reply_json(request, 200, json_incref(result));
}
