/* Describing sandboxes: one, or a filtered page of the caller's. */
#include "gateway/doors/e2b/e2b.h"

#include <curl/curl.h>

#include "kernelgate/clock.h"
#include "kernelgate/memory.h"

/* The SDKs choose features by this. */
#define ENVD_VERSION "0.6.4"

enum {
    PAGE_MAX = 100,
    HUB_PAGE = 1000,
};

struct search {
    struct http_request *request;
    json_t *metadata; /* That a sandbox must have. */
    int64_t limit;
    json_t *found; /* By cursor: its start time, then its id. */
};

/* A session also pauses to move between workers or to outlast a restart, which E2B's clients must not notice.
 */
bool e2b_is_running(const json_t *session)
{
    const char *state = json_get_text(session, "state"), *until = e2b_label(session, LABEL_RUNS_UNTIL);
    if (!text_equal(state, "paused"))
        return !text_equal(state, "lost");
    return until && strtoll(until, NULL, 10) > clock_unix_ms();
}

bool e2b_wakes_on_use(const json_t *session)
{
    return text_equal(e2b_label(session, LABEL_AUTO_RESUME), "true");
}

json_t *e2b_describe(const char *sandbox, const json_t *session)
{
    const char *template = e2b_label(session, LABEL_TEMPLATE);
    return json_pack("{ss ss ss ss}", "sandboxID", sandbox, "templateID", template ? template : E2B_TEMPLATE,
                     "clientID", "kernelgate", "envdVersion", ENVD_VERSION);
}

/* Any client can set the label, so only what this door writes is built: an object with nothing nested. */
static json_t *metadata_of(const json_t *session)
{
    const char *text = e2b_label(session, LABEL_METADATA);
    if (!text_starts_with(text, "{"))
        return NULL;
    struct json_scanner scanner = {text, text + strlen(text)};
    return json_scan_value(&scanner, 1) ? json_load_stored(text, strlen(text)) : NULL;
}

static json_t *info_new(const json_t *session)
{
    const json_t *limits = json_object_get(session, "limits");
    json_t *metadata = metadata_of(session);
    int64_t created_ms = json_get_integer(session, "created_at", 0);
    /* A paused session's `expires_at` is when its checkpoint goes. */
    bool paused = !e2b_is_running(session);
    int64_t active_ms = json_get_integer(session, "active_at", created_ms);
    int64_t expires_ms = json_get_integer(session, "expires_at", active_ms),
            end_ms = paused ? active_ms : expires_ms;
    json_t *info = e2b_describe(json_get_text(session, "session"), session);
    json_object_update_new(info, json_pack("{so so si sI sI ss so}", "startedAt", json_from_time(created_ms),
                                           "endAt", json_from_time(end_ms), "cpuCount", 1, "memoryMB",
                                           (json_int_t)json_get_number(limits, "memory_mb", 0), "diskSizeMB",
                                           (json_int_t)json_get_number(limits, "disk_mb", 0), "state",
                                           paused ? "paused" : "running", "metadata",
                                           metadata ? metadata : json_object()));
    /* The Python SDK needs these two, even if they are null. */
    json_object_set_new(info, "pausedRetentionSeconds", json_null());
    json_object_set_new(info, "expiresAt", paused ? json_from_time(expires_ms) : json_null());
    return info;
}

static void on_info(void *context, json_t *session, const struct failure *failure)
{
    if (failure)
        http_fail(context, failure);
    else
        http_reply_json(context, 200, info_new(session));
}

void e2b_get_info(struct http_request *request)
{
    hub_get_session(request->gateway->hub, request->caller, e2b_sandbox_id(request), on_info, request);
}

/* The SDKs encode each key and value, then the pairs as a form, then that as a query argument. */
static json_t *decode_twice(char *text)
{
    for (char *plus = text; (plus = strchr(plus, '+'));)
        *plus = ' ';
    char *once = curl_easy_unescape(NULL, text, 0, NULL), *twice = curl_easy_unescape(NULL, once, 0, NULL);
    json_t *decoded = json_from_bytes(twice, strlen(twice));
    curl_free(once);
    curl_free(twice);
    return decoded;
}

static json_t *parse_metadata(const char *argument)
{
    json_t *metadata = json_object();
    char *copy = text_copy(argument);
    for (char *rest = copy, *pair; (pair = strsep(&rest, "&"));) {
        char *key_text = strsep(&pair, "=");
        if (!pair)
            continue;
        json_t *key = decode_twice(key_text);
        json_object_set_new(metadata, json_string_value(key), decode_twice(pair));
        json_decref(key);
    }
    free(copy);
    return metadata;
}

static bool matches(const struct search *search, const json_t *session, const json_t *info)
{
    const char *states = http_query(search->request, "state"),
               *template = http_query(search->request, "template");
    const char *after = http_query(search->request, "startedAfter"), *key;
    json_t *value;
    json_object_foreach(search->metadata, key, value)
    {
        if (!json_equal(value, json_object_get(json_object_get(info, "metadata"), key)))
            return false;
    }
    return (!states || strstr(states, json_get_text(info, "state"))) &&
           (!template || text_equal(template, json_get_text(info, "templateID"))) &&
           (!after || json_get_integer(session, "created_at", 0) >= clock_parse_iso(after));
}

static int compare_cursors(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static void reply_page(const struct search *search)
{
    size_t count = 0;
    const char **cursors = memory_new((json_object_size(search->found) + 1) * sizeof *cursors);
    for (void *at = json_object_iter(search->found); at; at = json_object_iter_next(search->found, at))
        cursors[count++] = json_object_iter_key(at);
    qsort(cursors, count, sizeof *cursors, compare_cursors);

    bool ascending = text_equal(http_query(search->request, "order"), "asc");
    const char *after = http_query(search->request, "nextToken"), *last = NULL;
    json_t *page = json_array();
    for (size_t i = 0; i < count; i++) {
        const char *cursor = cursors[ascending ? i : count - 1 - i];
        if (after && *after && (ascending ? strcmp(cursor, after) <= 0 : strcmp(cursor, after) >= 0))
            continue;
        if (last && (int64_t)json_array_size(page) == search->limit) {
            http_set_header(search->request, "X-Next-Token", "%s", last);
            break;
        }
        json_array_append(page, json_object_get(search->found, cursor));
        last = cursor;
    }
    free(cursors);
    http_reply_json(search->request, 200, page);
}

static bool is_sandbox(const json_t *session)
{
    return e2b_label(session, LABEL_TEMPLATE) &&
           !json_get_text(json_object_get(session, "options"), "parent") &&
           !text_starts_with(json_get_text(session, "session"), SNAPSHOT_PREFIX);
}

static void on_sessions(void *context, json_t *listing, const struct failure *failure)
{
    struct search *search = context;
    struct http_request *request = search->request;
    const json_t *sessions = json_object_get(listing, "sessions");
    for (size_t i = 0; i < json_array_size(sessions); i++) {
        const json_t *session = json_array_get(sessions, i);
        json_t *info = is_sandbox(session) ? info_new(session) : NULL;
        if (info && matches(search, session, info)) {
            char *cursor = text_format("%015lld-%s", (long long)json_get_integer(session, "created_at", 0),
                                       json_get_text(session, "session"));
            json_object_set(search->found, cursor, info);
            free(cursor);
        }
        json_decref(info);
    }
    const char *next = json_get_text(listing, "next");
    if (next) {
        hub_list_sessions(request->gateway->hub, request->caller, next, HUB_PAGE, on_sessions, search);
        return;
    }
    if (failure)
        http_fail(request, failure);
    else
        reply_page(search);
    json_decref(search->metadata);
    json_decref(search->found);
    free(search);
}

void e2b_list(struct http_request *request)
{
    struct failure failure;
    int64_t limit = PAGE_MAX;
    const char *after = http_query(request, "startedAfter");
    if (http_query_integer(request, "limit", 1, HUB_PAGE, &limit, &failure) != 0) {
        http_fail(request, &failure);
    } else if (after && clock_parse_iso(after) < 0) {
        http_refuse(request, FAILURE_BAD_REQUEST, "startedAfter must be an RFC 3339 time.");
    } else {
        struct search *search = memory_new(sizeof *search);
        *search =
            (struct search){request, parse_metadata(http_query(request, "metadata")), limit, json_object()};
        hub_list_sessions(request->gateway->hub, request->caller, NULL, HUB_PAGE, on_sessions, search);
    }
}
