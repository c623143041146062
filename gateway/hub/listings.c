/* What Redis can answer by itself: sessions, prompts, remembered ids, users and workers. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "gateway/hub/internal.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    MAX_PAGE = 1000
};

static void on_answer(void *context, json_t *result, const struct failure *failure)
{
    struct hub_call *call = context;
    struct failure refusal;
    call->redis_call = NULL;
    if (!failure && call->shape && call->shape(call, result, &refusal) != 0)
        failure = &refusal;
    hub_call_finish(call, failure ? NULL : result, NULL, 0, failure);
}

/* `redis_call` has on_answer as its callback. */
static struct hub_call *await(struct hub_call *call, struct bus_call *redis_call,
                              int (*shape)(struct hub_call *call, json_t *result, struct failure *failure))
{
    call->redis_call = redis_call;
    call->shape = shape;
    return call;
}

static struct bus_target target_of(const struct caller *caller, const char *session)
{
    return (struct bus_target){caller->user, session, caller_incarnation(caller)};
}

/* `session` is NULL for all that the caller may see. False if the call has been refused. */
static bool admit(struct hub_call *call, const struct caller *caller, const char *session)
{
    struct failure failure = {0};
    if (call->hub->closing)
        failure_set(&failure, FAILURE_UNAVAILABLE, "The gateway is stopping.");
    else if (session && !schema_is_id(session))
        fail_no_session(&failure, session);
    else if (caller)
        access_require(caller, SCOPE_ALL, session ? session : caller->session, &failure);
    if (failure.code)
        hub_call_refuse(call, &failure);
    else if (session)
        snprintf(call->session, sizeof call->session, "%s", session);
    return !failure.code;
}

static int fail_missing(struct hub_call *call, struct failure *failure)
{
    if (heartbeats_expect_sessions(call->hub))
        return failure_set(failure, FAILURE_UNAVAILABLE,
                           "Redis has just come back, and sessions are still being registered.");
    return fail_no_session(failure, call->session);
}

void listing_shape_session(json_t *session)
{
    json_t *options = json_object_get(session, "options"), *labels = json_object_get(options, "labels");
    json_t *details = json_object_get(session, "details");
    json_object_del(options, "env");
    json_object_set(session, "workspace", json_object_get(options, "workspace"));
    json_object_set_new(session, "environment", json_string(request_environment(options)));
    json_object_set_new(session, "labels", labels ? json_incref(labels) : json_object());
    /* A paused or lost session has an expiry of its own, which replaces the one that its worker recorded. */
    if (json_object_get(session, "expires_at"))
        json_object_del(details, "expires_at");
    json_object_del(details, "unapproved");
    json_object_del(details, "notices");
    json_object_del(details, "untold_loss");
    json_object_del(details, "background");
    json_object_del(details, "is_snapshot");
    json_object_del(details, "folder");
    json_object_update(session, details);
    json_object_del(session, "details");
    const json_t *checkpoint = json_object_get(session, "checkpoint");
    json_object_set(session, "checkpoint_at", json_object_get(checkpoint, "created_at"));
    json_object_set(session, "checkpoint_after", json_object_get(checkpoint, "after"));
    json_object_del(session, "checkpoint");
}

static int shape_sessions(struct hub_call *call, json_t *result, struct failure *failure)
{
    size_t i;
    json_t *session;
    json_array_foreach(json_object_get(result, "sessions"), i, session)
    {
        listing_shape_session(session);
    }
    return 0;
}

static int shape_one_session(struct hub_call *call, json_t *result, struct failure *failure)
{
    json_t *session = json_incref(json_array_get(json_object_get(result, "sessions"), 0));
    if (!session)
        return fail_missing(call, failure);
    if (text_equal(json_get_text(session, "state"), "paused"))
        json_object_set(session, "skipped",
                        json_object_get(json_object_get(session, "checkpoint"), "skipped"));
    listing_shape_session(session);
    json_object_clear(result);
    json_object_update(result, session);
    json_decref(session);
    return 0;
}

struct hub_call *hub_get_session(struct hub *hub, const struct caller *caller, const char *session,
                                 bus_callback *callback, void *context)
{
    struct hub_call *call = hub_call_new(hub, callback, context);
    if (!admit(call, caller, session ? session : ""))
        return call;
    return await(call, bus_list_sessions(hub->bus, target_of(caller, session), NULL, 1, on_answer, call),
                 shape_one_session);
}

struct hub_call *hub_list_sessions(struct hub *hub, const struct caller *caller, const char *after, int limit,
                                   bus_callback *callback, void *context)
{
    struct hub_call *call = hub_call_new(hub, callback, context);
    if (!admit(call, caller, NULL))
        return call;
    struct bus_target target = target_of(caller, caller->session);
    limit = MAX(1, MIN(limit, MAX_PAGE));
    return await(call, bus_list_sessions(hub->bus, target, after, limit, on_answer, call), shape_sessions);
}

static int compare_prompts(const void *left, const void *right)
{
    const json_t *first = *(json_t *const *)left, *second = *(json_t *const *)right;
    int64_t difference = json_get_integer(first, "time", 0) - json_get_integer(second, "time", 0);
    if (difference == 0)
        difference = json_get_integer(first, "seq", 0) - json_get_integer(second, "seq", 0);
    return (difference > 0) - (difference < 0);
}

static int compare_workers(const void *left, const void *right)
{
    return strcmp(json_get_text(*(json_t *const *)left, "name"),
                  json_get_text(*(json_t *const *)right, "name"));
}

static void sort_list(json_t *list, int (*compare)(const void *left, const void *right))
{
    size_t count = json_array_size(list);
    json_t **items = memory_new((count + 1) * sizeof *items);
    for (size_t i = 0; i < count; i++)
        items[i] = json_incref(json_array_get(list, i));
    qsort(items, count, sizeof *items, compare);
    for (size_t i = 0; i < count; i++)
        json_array_set_new(list, i, items[i]);
    free(items);
}

static int shape_prompts(struct hub_call *call, json_t *result, struct failure *failure)
{
    sort_list(json_object_get(result, "prompts"), compare_prompts);
    return 0;
}

struct hub_call *hub_list_prompts(struct hub *hub, const struct caller *caller, bus_callback *callback,
                                  void *context)
{
    struct hub_call *call = hub_call_new(hub, callback, context);
    if (!admit(call, caller, NULL))
        return call;
    return await(call, bus_list_prompts(hub->bus, target_of(caller, caller->session), on_answer, call),
                 shape_prompts);
}

static int shape_execution(struct hub_call *call, json_t *result, struct failure *failure)
{
    return json_get_flag(result, "missing", false) ? fail_missing(call, failure) : 0;
}

struct hub_call *hub_find_execution(struct hub *hub, const struct caller *caller, const char *session,
                                    const char *id, bus_callback *callback, void *context)
{
    struct hub_call *call = hub_call_new(hub, callback, context);
    if (!admit(call, caller, session ? session : ""))
        return call;
    return await(call, bus_find_id(hub->bus, target_of(caller, session), id, on_answer, call),
                 shape_execution);
}

struct hub_call *hub_list_users(struct hub *hub, int limit, bus_callback *callback, void *context)
{
    struct hub_call *call = hub_call_new(hub, callback, context);
    if (!admit(call, NULL, NULL))
        return call;
    return await(call, bus_list_users(hub->bus, limit, on_answer, call), NULL);
}

static int shape_workers(struct hub_call *call, json_t *result, struct failure *failure)
{
    size_t i;
    json_t *worker;
    json_array_foreach(json_object_get(result, "workers"), i, worker)
    {
        json_object_update_missing(worker, json_object_get(worker, "extra"));
        json_object_del(worker, "extra");
        json_object_del(worker, "run");
        json_object_del(worker, "beat");
        json_object_del(worker, "timeout_ms");
    }
    sort_list(json_object_get(result, "workers"), compare_workers);
    return 0;
}

static int compare_environments(const void *left, const void *right)
{
    const char *first = json_get_text(*(json_t *const *)left, "environment");
    const char *second = json_get_text(*(json_t *const *)right, "environment");
    int defaults = text_equal(second, DEFAULT_ENVIRONMENT) - text_equal(first, DEFAULT_ENVIRONMENT);
    return defaults != 0 ? defaults : strcmp(first, second);
}

static void count_environment(json_t *by_name, const char *name, const json_t *offer, bool is_ready)
{
    json_t *entry = json_object_get(by_name, name);
    if (!entry)
        json_object_set_new(by_name, name, entry = json_pack("{ss}", "environment", name));
    if (is_ready || !json_object_get(entry, "python"))
        json_object_set(entry, "python", json_object_get(offer, "python"));
    json_object_set_new(entry, "image", json_boolean(json_get_flag(offer, "image", false)));
    json_object_set_new(entry, "workers", json_integer(json_get_integer(entry, "workers", 0) + is_ready));
}

static int shape_environments(struct hub_call *call, json_t *result, struct failure *failure)
{
    json_t *by_name = json_object(), *list = json_array(), *worker, *entry;
    const char *name;
    size_t i;
    count_environment(by_name, DEFAULT_ENVIRONMENT, NULL, false);
    json_array_foreach(json_object_get(result, "workers"), i, worker)
    {
        json_t *info = json_object_get(worker, "extra"), *offered = json_object_get(info, "environments");
        bool is_ready = text_equal(json_get_text(worker, "state"), "ready");
        if (!offered) /* A released worker. */
            count_environment(by_name, DEFAULT_ENVIRONMENT, info, is_ready);
        json_object_foreach(offered, name, entry) count_environment(by_name, name, entry, is_ready);
    }
    json_object_foreach(by_name, name, entry) json_array_append(list, entry);
    json_decref(by_name);
    sort_list(list, compare_environments);
    json_object_clear(result);
    json_object_set_new(result, "environments", list);
    return 0;
}

struct hub_call *hub_list_environments(struct hub *hub, const struct caller *caller, bus_callback *callback,
                                       void *context)
{
    struct hub_call *call = hub_call_new(hub, callback, context);
    if (!admit(call, caller, NULL))
        return call;
    return await(call, bus_list_workers(hub->bus, BUS_EXTRA_INFO, on_answer, call), shape_environments);
}

static int shape_metrics(struct hub_call *call, json_t *result, struct failure *failure)
{
    json_t *workers = json_incref(json_object_get(result, "workers")), *worker;
    size_t i;
    json_object_clear(result);
    json_array_foreach(workers, i, worker)
    {
        if (!json_is_null(json_object_get(worker, "extra")))
            json_object_set(result, json_get_text(worker, "name"), json_object_get(worker, "extra"));
    }
    json_decref(workers);
    return 0;
}

struct hub_call *hub_list_workers(struct hub *hub, bus_callback *callback, void *context)
{
    struct hub_call *call = hub_call_new(hub, callback, context);
    if (!admit(call, NULL, NULL))
        return call;
    return await(call, bus_list_workers(hub->bus, BUS_EXTRA_INFO, on_answer, call), shape_workers);
}

struct hub_call *hub_worker_metrics(struct hub *hub, bus_callback *callback, void *context)
{
    struct hub_call *call = hub_call_new(hub, callback, context);
    if (!admit(call, NULL, NULL))
        return call;
    return await(call, bus_list_workers(hub->bus, BUS_EXTRA_METRICS, on_answer, call), shape_metrics);
}

struct hub_call *hub_drain_worker(struct hub *hub, const char *name, bus_callback *callback, void *context)
{
    struct hub_call *call = hub_call_new(hub, callback, context);
    if (!admit(call, NULL, NULL))
        return call;
    return await(call, bus_drain_worker(hub->bus, name, on_answer, call), NULL);
}

struct hub_call *hub_forget_workspaces(struct hub *hub, const char *name, bus_callback *callback,
                                       void *context)
{
    struct hub_call *call = hub_call_new(hub, callback, context);
    if (!admit(call, NULL, NULL))
        return call;
    return await(call, bus_forget_workspaces(hub->bus, name, on_answer, call), NULL);
}
