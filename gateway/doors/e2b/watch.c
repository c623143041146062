/* Watching a folder. The watcher is the worker's; a client reads it, or has it read into a Connect stream. */
#include "gateway/doors/e2b/e2b.h"

#include <ctype.h>

#include "kernelgate/memory.h"

enum {
    READ_EVERY_MS = 200,
    KEEPALIVE_MS = 10000,
};

struct watch {
    struct http_request *request;
    json_t *body;
    char *watcher;
    uv_timer_t timer;
    uint64_t deadline_ms, sent_ms;
    bool is_asking, is_behind;
};

static json_t *start_new(const struct http_request *request, const json_t *body)
{
    const char *path = json_get_text(body, "path");
    return json_pack("{ss ss ss sb sb}", "type", "watch_start", "session", e2b_sandbox_id(request), "path",
                     path ? path : "", "recursive", json_get_flag(body, "recursive", false), "entries",
                     json_get_flag(body, "includeEntry", false));
}

static json_t *message_new(const struct http_request *request, const char *type, const char *watcher)
{
    return json_pack("{ss ss ss* sb}", "type", type, "session", e2b_sandbox_id(request), "watcher", watcher,
                     "wake", false);
}

static json_t *event_new(const json_t *event, const char *asked)
{
    char type[32];
    snprintf(type, sizeof type, "EVENT_TYPE_%s", json_get_text(event, "change"));
    for (char *letter = type; *letter; letter++)
        *letter = (char)toupper(*letter);
    const json_t *entry = json_object_get(event, "entry");
    return json_pack("{sO ss so*}", "name", json_object_get(event, "path"), "type", type, "entry",
                     entry ? e2b_entry(entry, asked) : NULL);
}

static void on_created(void *context, json_t *ok, const struct failure *failure)
{
    if (failure)
        http_fail(context, failure);
    else
        http_reply_json(context, 200, json_pack("{sO}", "watcherId", json_object_get(ok, "watcher")));
}

void e2b_create_watcher(struct http_request *request)
{
    e2b_ask(request, start_new(request, request->json), on_created, request);
}

static void on_events(void *context, json_t *ok, const struct failure *failure)
{
    if (failure) {
        http_fail(context, failure);
        return;
    }
    json_t *events = json_array(), *found = json_object_get(ok, "events");
    for (size_t i = 0; i < json_array_size(found); i++)
        json_array_append_new(events, event_new(json_array_get(found, i), ""));
    http_reply_json(context, 200, json_pack("{so}", "events", events));
}

void e2b_read_watcher(struct http_request *request)
{
    e2b_ask(request, message_new(request, "watch_read", json_get_text(request->json, "watcherId")), on_events,
            request);
}

void e2b_remove_watcher(struct http_request *request)
{
    e2b_ask(request, message_new(request, "watch_stop", json_get_text(request->json, "watcherId")),
            e2b_on_empty_object, request);
}

static void on_timer_closed(uv_handle_t *timer)
{
    struct watch *watch = timer->data;
    json_decref(watch->body);
    free(watch->watcher);
    free(watch);
}

/* Takes `error`. */
static void watch_end(struct watch *watch, json_t *error)
{
    if (watch->watcher)
        e2b_ask(watch->request, message_new(watch->request, "watch_stop", watch->watcher), NULL, NULL);
    e2b_end_stream(watch->request, error);
    uv_close((uv_handle_t *)&watch->timer, on_timer_closed);
}

static void send_event(struct watch *watch, const char *name, json_t *fields)
{
    watch->is_behind |= !e2b_send_message(watch->request, json_pack("{so}", name, fields));
    watch->sent_ms = uv_now(watch->timer.loop);
}

static void on_due(uv_timer_t *timer);

static void on_answered(void *context, json_t *ok, const struct failure *failure)
{
    struct watch *watch = context;
    watch->is_asking = false;
    /* On `unavailable` the SDKs look at the sandbox, and raise their error for one that has ended. */
    if (failure && watch->watcher &&
        (failure->code == FAILURE_NOT_FOUND || failure->code == FAILURE_CONFLICT)) {
        watch_end(watch, json_pack("{ss ss}", "code", "unavailable", "message", failure->message));
        return;
    }
    if (failure) {
        watch_end(watch, e2b_rpc_error(failure));
        return;
    }
    if (!watch->watcher) {
        watch->watcher = text_copy(json_get_text(ok, "watcher"));
        send_event(watch, "start", json_object());
    }
    const json_t *events = json_object_get(ok, "events");
    for (size_t i = 0; i < json_array_size(events); i++)
        send_event(watch, "filesystem",
                   event_new(json_array_get(events, i), json_get_text(watch->body, "path")));
    if (uv_now(watch->timer.loop) - watch->sent_ms >= KEEPALIVE_MS)
        send_event(watch, "keepalive", json_object());
    uv_timer_start(&watch->timer, on_due, http_is_gone(watch->request) ? 0 : READ_EVERY_MS, READ_EVERY_MS);
}

static void on_due(uv_timer_t *timer)
{
    struct watch *watch = timer->data;
    if (http_is_gone(watch->request)) {
        watch_end(watch, json_pack("{ss ss}", "code", "unavailable", "message", "The connection is ending."));
    } else if (uv_now(timer->loop) >= watch->deadline_ms) {
        watch_end(watch,
                  json_pack("{ss ss}", "code", "deadline_exceeded", "message", "The watch has timed out."));
    } else if (!watch->is_behind) {
        uv_timer_stop(timer);
        watch->is_asking = true;
        e2b_ask(watch->request, message_new(watch->request, "watch_read", watch->watcher), on_answered,
                watch);
    }
}

static void on_drain(void *context)
{
    ((struct watch *)context)->is_behind = false;
}

/* A request that is under way is waited for, since it may be the one that names the watcher. */
static void on_gone(void *context)
{
    struct watch *watch = context;
    if (!watch->is_asking)
        on_due(&watch->timer);
}

void e2b_watch_folder(struct http_request *request)
{
    json_t *body = e2b_begin_stream(request);
    if (!body)
        return;
    struct watch *watch = memory_new(sizeof *watch);
    uint64_t timeout_ms = e2b_timeout_ms(request);
    *watch = (struct watch){request, body, .is_asking = true};
    watch->deadline_ms = timeout_ms > 0 ? uv_now(request->gateway->loop) + timeout_ms : UINT64_MAX;
    uv_timer_init(request->gateway->loop, &watch->timer);
    watch->timer.data = watch;
    http_on_drain(request, on_drain, watch);
    http_on_gone(request, on_gone, watch);
    e2b_ask(request, start_new(request, body), on_answered, watch);
}
