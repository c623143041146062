/*
 * A snapshot is a paused fork of its sandbox, and a sandbox that starts from it is a fork of that.
 *
 * Its session is called snapshot-NAME-TAG-TIME, with digests of the name and the tag. Sessions are listed by
 * name, so each look-up reads one stretch of the listing, and the newest version of a snapshot comes last.
 */
#include "gateway/doors/e2b/e2b.h"

#include "kernelgate/clock.h"
#include "kernelgate/memory.h"

#define DEFAULT_TAG "default"
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./:"
#define LABEL_ID "e2b.snapshot"
#define LABEL_SOURCE "e2b.snapshot_of"

enum {
    NAME_MAX_BYTES = 128,
    FIRST_PAGE = 20,
    HUB_PAGE = 1000,
    PAGE_DEFAULT = 100,
    AWAKE_S = 600, /* It pauses by itself after this, should its gateway die before pausing it. */
};

const struct field e2b_snapshot_fields[] = {
    {"name", FIELD_TEXT, .max = NAME_MAX_BYTES}, {"memory", FIELD_FLAG}, {0}};

/* How the sessions of `id` begin. Without a tag, that is the default one's, or with `any_tag` every one's. */
static void prefix_of(const char *id, bool any_tag, char prefix[ID_SIZE])
{
    char name[SHA256_HEX_SIZE], tag[SHA256_HEX_SIZE];
    const char *colon = strchr(id, ':'), *tag_text = colon ? colon + 1 : DEFAULT_TAG;
    crypto_sha256_hex(id, strcspn(id, ":"), name);
    crypto_sha256_hex(tag_text, strlen(tag_text), tag);
    snprintf(prefix, ID_SIZE, SNAPSHOT_PREFIX "%.20s-%.*s", name, colon || !any_tag ? 12 : 0, tag);
}

static const char *name_of(const json_t *session)
{
    return json_get_text(session, "session");
}

static bool is_complete(const json_t *session)
{
    return text_equal(e2b_label(session, SNAPSHOT_LABEL), name_of(session)) && e2b_label(session, LABEL_ID);
}

struct search {
    struct http_request *request;
    char prefix[ID_SIZE];
    json_t *found;
    bus_callback *done;
    void *context;
};

static void on_page(void *context, json_t *listing, const struct failure *failure)
{
    struct search *search = context;
    const json_t *sessions = json_object_get(listing, "sessions");
    const char *next = json_get_text(listing, "next");
    for (size_t i = 0; i < json_array_size(sessions); i++) {
        json_t *session = json_array_get(sessions, i);
        if (text_starts_with(name_of(session), search->prefix))
            json_array_append(search->found, session);
    }
    if (text_starts_with(next, search->prefix)) {
        hub_list_sessions(search->request->gateway->hub, search->request->caller, next, HUB_PAGE, on_page,
                          search);
        return;
    }
    search->done(search->context, failure ? NULL : search->found, failure);
    json_decref(search->found);
    free(search);
}

/* Gives an array of the sessions whose names begin so, complete or not. */
static void find_sessions(struct http_request *request, const char *prefix, bus_callback *done, void *context)
{
    struct search *search = memory_new(sizeof *search);
    *search = (struct search){request, .found = json_array(), .done = done, .context = context};
    snprintf(search->prefix, sizeof search->prefix, "%s", prefix);
    hub_list_sessions(request->gateway->hub, request->caller, prefix, FIRST_PAGE, on_page, search);
}

struct lookup {
    bus_callback *done;
    void *context;
};

static void on_versions(void *context, json_t *sessions, const struct failure *failure)
{
    struct lookup *lookup = context;
    json_t *newest = NULL;
    for (size_t i = 0; i < json_array_size(sessions); i++)
        newest = is_complete(json_array_get(sessions, i)) ? json_array_get(sessions, i) : newest;
    lookup->done(lookup->context, newest, failure);
    free(lookup);
}

void e2b_find_snapshot(struct http_request *request, const char *id, bus_callback *done, void *context)
{
    char prefix[ID_SIZE];
    prefix_of(id, false, prefix);
    struct lookup *lookup = memory_new(sizeof *lookup);
    *lookup = (struct lookup){done, context};
    find_sessions(request, prefix, on_versions, lookup);
}

static json_t *info_new(const char *id)
{
    return json_pack("{ss s[s]}", "snapshotID", id, "names", id);
}

struct saving {
    struct http_request *request;
    char *id;
    char prefix[ID_SIZE], session[ID_SIZE];
    enum {
        SAVING_FORK,
        SAVING_CLEAR,
        SAVING_LABEL,
        SAVING_PAUSE,
        SAVING_FIND_OLDER
    } step; /* That is under way. */
};

static void close_older(const struct saving *saving, const json_t *sessions)
{
    for (size_t i = 0; i < json_array_size(sessions); i++) {
        const json_t *session = json_array_get(sessions, i);
        if (is_complete(session) && strcmp(name_of(session), saving->session) < 0)
            e2b_ask(saving->request, e2b_message("close", name_of(session)), NULL, NULL);
    }
}

static void saving_end(struct saving *saving, const struct failure *failure)
{
    if (failure) {
        e2b_ask(saving->request, e2b_message("close", saving->session), NULL, NULL);
        http_fail(saving->request, failure);
    } else {
        http_reply_json(saving->request, 201, info_new(saving->id));
    }
    free(saving->id);
    free(saving);
}

static void on_step_done(void *context, json_t *result, const struct failure *failure)
{
    struct saving *saving = context;
    struct http_request *request = saving->request;
    struct failure shared;
    if (saving->step == SAVING_FORK && json_object_get(result, "workspace")) {
        failure_set(&shared, FAILURE_BAD_REQUEST,
                    "This session works in a workspace, whose files a snapshot cannot keep.");
        failure = &shared;
    }
    if (saving->step == SAVING_FIND_OLDER) {
        close_older(saving, result);
        saving_end(saving, NULL);
    } else if (failure) {
        saving_end(saving, failure);
    } else if (saving->step == SAVING_FORK && !json_get_flag(request->json, "memory", true)) {
        saving->step = SAVING_CLEAR;
        e2b_ask(request, e2b_message("restart", saving->session), on_step_done, saving);
    } else if (saving->step < SAVING_LABEL) {
        saving->step = SAVING_LABEL;
        json_t *configure = e2b_message("configure", saving->session);
        json_object_set_new(configure, "labels",
                            json_pack("{ss ss ss}", LABEL_ID, saving->id, LABEL_SOURCE,
                                      e2b_sandbox_id(request), SNAPSHOT_LABEL, saving->session));
        e2b_ask(request, configure, on_step_done, saving);
    } else if (saving->step == SAVING_LABEL) {
        saving->step = SAVING_PAUSE;
        e2b_ask(request, e2b_message("pause", saving->session), on_step_done, saving);
    } else {
        saving->step = SAVING_FIND_OLDER;
        find_sessions(request, saving->prefix, on_step_done, saving);
    }
}

void e2b_create_snapshot(struct http_request *request)
{
    char random[21];
    crypto_random_hex(random, sizeof random);
    const char *name = json_get_text(request->json, "name");
    name = name && *name ? name : random;
    if (name[strspn(name, NAME_LETTERS)] || *name == ':' || e2b_is_default_template(name)) {
        http_refuse(
            request, FAILURE_BAD_REQUEST,
            "A snapshot's name is NAME or NAME:TAG, of letters, digits and -_./, and cannot be that of "
            "the default template.");
        return;
    }
    struct saving *saving = memory_new(sizeof *saving);
    saving->request = request;
    saving->id = text_format("%s%s", name, strchr(name, ':') ? "" : ":" DEFAULT_TAG);
    prefix_of(saving->id, false, saving->prefix);
    snprintf(saving->session, sizeof saving->session, "%.42s-%011llx%.6s", saving->prefix,
             (unsigned long long)clock_unix_ms() & 0xfffffffffffULL, random);
    json_t *fork = e2b_message("fork", e2b_sandbox_id(request));
    json_object_update_new(
        fork, json_pack("{ss si ss}", "into", saving->session, "lifetime_s", AWAKE_S, "on_expiry", "pause"));
    e2b_ask(request, fork, on_step_done, saving);
}

static void on_listed(void *context, json_t *sessions, const struct failure *failure)
{
    struct http_request *request = context;
    struct failure bad;
    int64_t limit = PAGE_DEFAULT;
    if (failure || http_query_integer(request, "limit", 1, HUB_PAGE, &limit, &bad) != 0) {
        http_fail(request, failure ? failure : &bad);
        return;
    }
    const char *source = http_query(request, "sandboxID"), *after = http_query(request, "nextToken");
    const json_t *last = NULL;
    json_t *page = json_array();
    for (size_t i = 0; i < json_array_size(sessions); i++) {
        const json_t *session = json_array_get(sessions, i);
        if (!is_complete(session) || (after && strcmp(name_of(session), after) <= 0) ||
            (source && !text_equal(source, e2b_label(session, LABEL_SOURCE))))
            continue;
        /* An older version, which is about to be closed. */
        if (last && text_equal(e2b_label(last, LABEL_ID), e2b_label(session, LABEL_ID)))
            json_array_remove(page, json_array_size(page) - 1);
        if (last && (int64_t)json_array_size(page) == limit) {
            http_set_header(request, "X-Next-Token", "%s", name_of(last));
            break;
        }
        json_array_append_new(page, info_new(e2b_label(session, LABEL_ID)));
        last = session;
    }
    http_reply_json(request, 200, page);
}

void e2b_list_snapshots(struct http_request *request)
{
    char prefix[ID_SIZE] = SNAPSHOT_PREFIX;
    if (http_query(request, "name"))
        prefix_of(http_query(request, "name"), true, prefix);
    find_sessions(request, prefix, on_listed, request);
}

struct deletion {
    struct http_request *request;
    json_t *sessions; /* That are left. */
};

static void delete_next(void *context, json_t *result, const struct failure *failure)
{
    struct deletion *deletion = context;
    failure = failure && failure->code != FAILURE_NOT_FOUND ? failure : NULL;
    if (!failure && json_array_size(deletion->sessions) > 0) {
        e2b_ask(deletion->request, e2b_message("close", name_of(json_array_get(deletion->sessions, 0))),
                delete_next, deletion);
        json_array_remove(deletion->sessions, 0);
        return;
    }
    e2b_on_no_content(deletion->request, NULL, failure);
    json_decref(deletion->sessions);
    free(deletion);
}

static void on_found_to_delete(void *context, json_t *sessions, const struct failure *failure)
{
    struct http_request *request = context;
    if (failure) {
        http_fail(request, failure);
    } else if (json_array_size(sessions) == 0) {
        http_refuse(request, FAILURE_NOT_FOUND, "There is no snapshot %.200s.",
                    http_param(request, "template"));
    } else {
        struct deletion *deletion = memory_new(sizeof *deletion);
        *deletion = (struct deletion){request, json_incref(sessions)};
        delete_next(deletion, NULL, NULL);
    }
}

void e2b_delete_snapshot(struct http_request *request)
{
    char prefix[ID_SIZE];
    prefix_of(http_param(request, "template"), true, prefix);
    find_sessions(request, prefix, on_found_to_delete, request);
}
