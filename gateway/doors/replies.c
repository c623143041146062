#include "gateway/doors/replies.h"

#include "gateway/auth/caller.h"
#include "gateway/gateway.h"
#include "kernelgate/journal.h"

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

void door_audit(const struct http_request *request, const char *action, json_t *details)
{
    json_t *entry = caller_by_json(request->caller);
    json_object_set_new(entry, "action", json_string(action));
    json_object_update_new(entry, details);
    json_object_set_new(entry, "outcome", json_string("ok"));
    journal_audit(request->gateway->bus, entry);
}
