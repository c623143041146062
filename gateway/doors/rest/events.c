/* A session's log as server-sent events. They have no name, so an EventSource's onmessage gets them all. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "gateway/doors/rest/rest.h"
#include "gateway/hub/hub.h"

bool rest_write_sse(struct http_request *request, int64_t seq, const char *json, size_t size)
{
    char id[24];
    snprintf(id, sizeof id, "%" PRId64, seq);
    return http_write_event(request, seq > 0 ? id : NULL, NULL, json, size);
}

static void on_drain(void *arg)
{
    struct http_request *request = arg;
    hub_follower_resume(request->data);
}

/* Sends the headers. Call it only once the hub has accepted the cursor, so a refusal gets its status. */
static void begin(struct http_request *request)
{
    if (http_has_begun(request))
        return;
    http_begin(request, 200, SSE_MEDIA, -1);
    http_keep_alive(request, STREAM_KEEP_ALIVE_MS, SSE_FILLER);
    http_on_drain(request, on_drain, request);
}

static void on_event(void *context, const struct hub_event *event)
{
    struct http_request *request = context;
    begin(request);
    if (!rest_write_sse(request, event->seq, event->json, event->size))
        hub_follower_pause(request->data);
}

static void on_caught_up(void *request, json_t *attached)
{
    begin(request);
}

static void on_end(void *request, const struct failure *failure)
{
    if (failure) {
        http_fail(request, failure);
        return;
    }
    begin(request);
    http_end(request);
}

static void on_gone(void *arg)
{
    struct http_request *request = arg;
    hub_unfollow(request->data);
    http_abort(request);
}

static int read_cursor(const struct http_request *request, int64_t *after, struct failure *failure)
{
    const char *last = http_header(request, "last-event-id");
    if (!last || last[0] == '\0')
        return http_query_integer(request, "after", 0, INT64_C(1) << 53, after, failure);
    char *end = NULL;
    errno = 0;
    *after = strtoll(last, &end, 10);
    if (*end != '\0' || errno != 0 || *after < 0)
        return failure_set(failure, FAILURE_BAD_REQUEST, "Last-Event-ID must be an event's seq.");
    return 0;
}

void rest_follow_events(struct http_request *request)
{
    static const struct hub_follow_handlers handlers = {on_event, on_caught_up, on_end};
    struct failure failure;
    int64_t after = HUB_FROM_NOW;
    if (read_cursor(request, &after, &failure) != 0) {
        http_fail(request, &failure);
        return;
    }
    request->data = hub_follow(request->gateway->hub, request->caller, http_param(request, "session"), after,
                               http_query(request, "incarnation"), &handlers, request);
    http_on_gone(request, on_gone, request);
}
