/* The caller's Together sessions: listing them, and closing some, since no client ever does. */
#include <stdlib.h>

#include "gateway/doors/together/together.h"
#include "gateway/hub/hub.h"
#include "kernelgate/clock.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

/* How long a call may take to reach its code before it is taken for one whose gateway died. */
enum {
    CALL_START_MS = 30000
};

struct listing {
    struct http_request *request;
    /* The hub's descriptions by name, each with its record as `usage` unless it has expired. */
    json_t *sessions;
    void (*on_listed)(struct listing *listing, const struct failure *failure);

    size_t allowed;
    bool cluster_is_full;
    http_callback then;
    void *arg;
};

int64_t together_session_life_ms(const struct gateway *gateway)
{
    return (int64_t)(settings_number(gateway->settings, "together.session_life_s") * 1000);
}

static void listing_free(struct listing *listing)
{
    json_decref(listing->sessions);
    free(listing);
}

static void on_usage(void *context, json_t *page, const struct failure *failure)
{
    struct listing *listing = context;
    struct http_request *request = listing->request;
    json_t *records = json_object_get(page, "records");
    for (size_t i = 0; i < json_array_size(records); i++) {
        json_t *record = json_array_get(records, i);
        json_object_set(json_object_get(listing->sessions, json_get_text(record, "key")), "usage",
                        json_object_get(record, "value"));
    }
    if (json_get_text(page, "next"))
        records_list(request->gateway->bus, TOGETHER_USAGE_KIND, request->caller->user,
                     json_get_text(page, "next"), RECORDS_MAX_PAGE, on_usage, listing);
    else
        listing->on_listed(listing, failure);
}

static void on_sessions(void *context, json_t *page, const struct failure *failure)
{
    struct listing *listing = context;
    struct http_request *request = listing->request;
    if (failure) {
        listing->on_listed(listing, failure);
        return;
    }
    json_t *sessions = json_object_get(page, "sessions");
    for (size_t i = 0; i < json_array_size(sessions); i++) {
        json_t *session = json_array_get(sessions, i);
        const char *name = json_get_text(session, "session");
        if (text_starts_with(name, TOGETHER_SESSION_PREFIX) &&
            text_equal(json_get_text(json_object_get(session, "labels"), "door"), "together"))
            json_object_set(listing->sessions, name, session);
    }
    const char *next = json_get_text(page, "next");
    if (text_starts_with(next, TOGETHER_SESSION_PREFIX))
        hub_list_sessions(request->gateway->hub, request->caller, next, RECORDS_MAX_PAGE, on_sessions,
                          listing);
    else
        records_list(request->gateway->bus, TOGETHER_USAGE_KIND, request->caller->user, NULL,
                     RECORDS_MAX_PAGE, on_usage, listing);
}

static struct listing *listing_start(struct http_request *request,
                                     void (*on_listed)(struct listing *, const struct failure *))
{
    struct listing *listing = memory_new(sizeof *listing);
    *listing = (struct listing){.request = request, .sessions = json_object(), .on_listed = on_listed};
    hub_list_sessions(request->gateway->hub, request->caller, TOGETHER_SESSION_PREFIX, RECORDS_MAX_PAGE,
                      on_sessions, listing);
    return listing;
}

static void reply_with_list(struct listing *listing, const struct failure *failure)
{
    if (failure) {
        http_fail(listing->request, failure);
        listing_free(listing);
        return;
    }
    json_t *listed = json_array();
    const char *name;
    json_t *session;
    json_object_foreach(listing->sessions, name, session)
    {
        json_t *usage = json_object_get(session, "usage");
        int64_t last_ms = json_get_integer(usage, "last_execute_at", 0);
        if (usage)
            json_array_append_new(
                listed,
                json_pack("{ss sO so so so}", "id", name, "execute_count",
                          json_object_get(usage, "execute_count"), "started_at",
                          json_from_time(json_get_integer(usage, "started_at", 0)), "last_execute_at",
                          json_from_time(last_ms), "expires_at",
                          json_from_time(last_ms + together_session_life_ms(listing->request->gateway))));
    }
    http_reply_json(listing->request, 200, json_pack("{s{so} s[]}", "data", "sessions", listed, "errors"));
    listing_free(listing);
}

void together_list_sessions(struct http_request *request)
{
    listing_start(request, reply_with_list);
}

static bool is_busy(const json_t *session)
{
    const json_t *usage = json_object_get(session, "usage");
    return json_get_integer(session, "running", 0) > 0 ||
           (json_get_flag(usage, "in_call", false) &&
            clock_unix_ms() < json_get_integer(usage, "last_execute_at", 0) + CALL_START_MS);
}

/* The lowest is closed first: expired sessions, then those used only once, each kind oldest first. */
static int64_t keep_rank(const json_t *session)
{
    const json_t *usage = json_object_get(session, "usage");
    return json_get_integer(usage, "last_execute_at", 0) +
           (json_get_integer(usage, "execute_count", 0) > 1 ? INT64_MAX / 2 : 0);
}

static json_t *choose_victim(const struct listing *listing)
{
    json_t *victim = NULL;
    const char *name;
    json_t *session;
    json_object_foreach(listing->sessions, name, session)
    {
        if (!is_busy(session) && (!victim || keep_rank(session) < keep_rank(victim)))
            victim = session;
    }
    bool crowded = listing->cluster_is_full || json_object_size(listing->sessions) >= listing->allowed;
    return crowded || !json_object_get(victim, "usage") ? victim : NULL;
}

static void close_next(void *context, json_t *result, const struct failure *failure)
{
    struct listing *listing = context;
    struct http_request *request = listing->request;
    json_t *victim = !failure || failure->code == FAILURE_NOT_FOUND ? choose_victim(listing) : NULL;
    if (!victim) {
        listing->then(listing->arg);
        listing_free(listing);
        return;
    }
    json_t *close = json_pack("{ss sO}", "type", "close", "session", json_object_get(victim, "session"));
    const char *name = json_get_text(close, "session");
    listing->cluster_is_full = false;
    json_object_del(listing->sessions, name);
    records_delete(request->gateway->bus,
                   (struct record_id){TOGETHER_USAGE_KIND, request->caller->user, name}, NULL, NULL);
    hub_request(request->gateway->hub, request->caller, close, close_next, listing);
    json_decref(close);
}

static void on_workers(void *context, json_t *result, const struct failure *failure)
{
    struct listing *listing = context;
    const struct settings *settings = listing->request->gateway->settings;
    const json_t *workers = json_object_get(result, "workers");
    int64_t room = 0;
    for (size_t i = 0; i < json_array_size(workers); i++)
        room += json_get_integer(json_array_get(workers, i), "max_sessions", 0);
    if (room == 0 || room > settings_integer(settings, "quota.live_sessions"))
        room = settings_integer(settings, "quota.live_sessions");

    int64_t allowed = settings_integer(settings, "together.max_sessions");
    listing->allowed = (size_t)((room + 1) / 2 < allowed ? (room + 1) / 2 : allowed);
    close_next(listing, NULL, failure);
}

static void on_listed_for_room(struct listing *listing, const struct failure *failure)
{
    if (failure)
        close_next(listing, NULL, failure);
    else
        hub_list_workers(listing->request->gateway->hub, on_workers, listing);
}

void together_make_room(struct http_request *request, bool cluster_is_full, http_callback then, void *arg)
{
    struct listing *listing = listing_start(request, on_listed_for_room);
    listing->cluster_is_full = cluster_is_full;
    listing->then = then;
    listing->arg = arg;
}
