#include <stdlib.h>
#include <string.h>

#include "gateway/doors/jupyter/jupyter.h"
#include "kernelgate/clock.h"
#include "kernelgate/crypto.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

#define LABEL "jupyter.kernel"

enum {
    PAGE_SIZE = 1000
};

struct lookup {
    struct http_request *request;
    bus_callback *callback;
    void *context;
    json_t *kernels;
    /* Of a kernel that is to be started; borrowed. */
    const char *spec, *id;
    json_t *env;
};

static struct lookup *lookup_new(struct http_request *request, bus_callback *callback, void *context)
{
    struct lookup *lookup = memory_new(sizeof(*lookup));
    *lookup = (struct lookup){request, callback, context};
    return lookup;
}

/* Takes `result`. */
static void lookup_end(struct lookup *lookup, json_t *result, const struct failure *failure)
{
    lookup->callback(lookup->context, result, failure);
    json_decref(result);
    json_decref(lookup->kernels);
    free(lookup);
}

static json_t *kernel_model(const struct http_request *request, const json_t *session)
{
    const char *id = json_get_text(session, "session"), *state = json_get_text(session, "state");
    const char *activity = json_get_integer(session, "running", 0) ? "busy" : "idle";
    /* Clients give up on a dead kernel, but a lost one comes back as soon as one of them uses it. */
    return json_pack(
        "{ss ss so ss si}", "id", id, "name", jupyter_spec_of(request_environment(session)), "last_activity",
        json_from_time(json_get_integer(session, "active_at", clock_unix_ms())), "execution_state",
        text_equal(state, "starting") ? "starting" : (text_equal(state, "lost") ? "restarting" : activity),
        "connections", jupyter_count_connections(request->shared_state, request->caller->user, id));
}

/* Takes `message`. */
static void send_request(struct http_request *request, json_t *message, bus_callback *callback, void *context)
{
    hub_request(request->gateway->hub, request->caller, message, callback, context);
    json_decref(message);
}

static void on_session(void *context, json_t *session, const struct failure *failure)
{
    struct lookup *lookup = context;
    lookup_end(lookup, failure ? NULL : kernel_model(lookup->request, session), failure);
}

/* Jupyter's gateway client sends variables that describe its own machine. */
static json_t *usable_variables(json_t *env)
{
    json_t *usable = json_object(), *value;
    const char *name;
    json_object_foreach(env, name, value)
    {
        if (!text_starts_with(name, "KERNEL_") && !text_starts_with(name, "JPY_") &&
            !text_equal(name, "PATH"))
            json_object_set(usable, name, value);
    }
    if (json_object_size(usable))
        return usable;
    json_decref(usable);
    return NULL;
}

static void create_session(struct lookup *lookup)
{
    char uuid[UUID_SIZE];
    crypto_random_uuid(uuid);
    const char *spec = lookup->spec;
    send_request(
        lookup->request,
        json_pack("{ss ss s{ss} ss* so* sI}", "type", "create", "session", lookup->id ? lookup->id : uuid,
                  "labels", LABEL, spec ? spec : JUPYTER_KERNEL_NAME, "environment", spec, "env",
                  usable_variables(lookup->env), "fallback_history",
                  (json_int_t)settings_integer(lookup->request->gateway->settings, "jupyter.history")),
        on_session, lookup);
}

static void on_environments(void *context, json_t *listing, const struct failure *failure)
{
    struct lookup *lookup = context;
    struct failure unknown;
    if (failure || jupyter_check_spec(listing, lookup->spec, &unknown) != 0)
        lookup_end(lookup, NULL, failure ? failure : &unknown);
    else
        create_session(lookup);
}

void jupyter_kernel_start(struct http_request *request, const char *spec, const char *id, json_t *env,
                          bus_callback *callback, void *context)
{
    struct lookup *lookup = lookup_new(request, callback, context);
    lookup->spec = jupyter_spec_is_default(spec) ? NULL : spec;
    lookup->id = id;
    lookup->env = env;
    if (lookup->spec)
        hub_list_environments(request->gateway->hub, request->caller, on_environments, lookup);
    else
        create_session(lookup);
}

static void get_kernel(struct http_request *request, const char *id, bus_callback *callback, void *context)
{
    hub_get_session(request->gateway->hub, request->caller, id, on_session,
                    lookup_new(request, callback, context));
}

void jupyter_kernel_close(struct http_request *request, const char *id, bus_callback *callback, void *context)
{
    send_request(request, json_pack("{ss ss}", "type", "close", "session", id), callback, context);
}

static void on_page(void *context, json_t *page, const struct failure *failure)
{
    struct lookup *lookup = context;
    struct http_request *request = lookup->request;
    json_t *session;
    size_t index;
    json_array_foreach(json_object_get(page, "sessions"), index, session)
    {
        if (json_get_text(json_object_get(session, "labels"), LABEL) &&
            !text_equal(json_get_text(session, "state"), "closed"))
            json_object_set_new(lookup->kernels, json_get_text(session, "session"),
                                kernel_model(request, session));
    }
    const char *next = json_get_text(page, "next");
    if (next)
        hub_list_sessions(request->gateway->hub, request->caller, next, PAGE_SIZE, on_page, lookup);
    else
        lookup_end(lookup, failure ? NULL : json_incref(lookup->kernels), failure);
}

void jupyter_kernel_list(struct http_request *request, bus_callback *callback, void *context)
{
    struct lookup *lookup = lookup_new(request, callback, context);
    lookup->kernels = json_object();
    hub_list_sessions(request->gateway->hub, request->caller, NULL, PAGE_SIZE, on_page, lookup);
}

/* Returns whether the request has been refused. */
static bool refused(struct http_request *request, const struct failure *failure)
{
    if (failure)
        http_fail(request, failure);
    return failure != NULL;
}

static void reply_status(void *context, json_t *kernels, const struct failure *failure)
{
    struct http_request *request = context;
    const struct jupyter *door = request->shared_state;
    if (refused(request, failure))
        return;
    json_t *started = json_from_time(door->started_at_ms), *latest = started, *kernel;
    json_int_t connections = 0;
    const char *id;
    json_object_foreach(kernels, id, kernel)
    {
        connections += json_get_integer(kernel, "connections", 0);
        if (strcmp(json_get_text(kernel, "last_activity"), json_string_value(latest)) > 0)
            latest = json_object_get(kernel, "last_activity");
    }
    http_reply_json(request, 200,
                    json_pack("{so sO sI sI}", "started", started, "last_activity", latest, "connections",
                              connections, "kernels", (json_int_t)json_object_size(kernels)));
}

void jupyter_get_status(struct http_request *request)
{
    jupyter_kernel_list(request, reply_status, request);
}

static void reply_list(void *request, json_t *kernels, const struct failure *failure)
{
    if (refused(request, failure))
        return;
    json_t *list = json_array(), *kernel;
    const char *id;
    json_object_foreach(kernels, id, kernel)
    {
        json_array_append(list, kernel);
    }
    http_reply_json(request, 200, list);
}

void jupyter_get_kernels(struct http_request *request)
{
    jupyter_kernel_list(request, reply_list, request);
}

static void reply_created(void *request, json_t *kernel, const struct failure *failure)
{
    if (failure && failure->code == FAILURE_NOT_FOUND) {
        http_refuse(request, FAILURE_BAD_REQUEST, "%s", failure->message);
        return;
    }
    if (refused(request, failure))
        return;
    http_set_header(request, "Location", "%s/api/kernels/%s", http_base_url(request),
                    json_get_text(kernel, "id"));
    http_reply_json(request, 201, json_incref(kernel));
}

void jupyter_post_kernel(struct http_request *request)
{
    jupyter_kernel_start(request, json_get_text(request->json, "name"),
                         json_get_text(request->json, "kernel_id"), json_object_get(request->json, "env"),
                         reply_created, request);
}

static void reply_kernel(void *request, json_t *kernel, const struct failure *failure)
{
    if (!refused(request, failure))
        http_reply_json(request, 200, json_incref(kernel));
}

void jupyter_get_kernel(struct http_request *request)
{
    get_kernel(request, http_param(request, "kernel"), reply_kernel, request);
}

static void reply_nothing(void *request, json_t *result, const struct failure *failure)
{
    if (!refused(request, failure))
        http_reply(request, 204, NULL, NULL, 0);
}

void jupyter_delete_kernel(struct http_request *request)
{
    jupyter_kernel_close(request, http_param(request, "kernel"), reply_nothing, request);
}

void jupyter_interrupt_kernel(struct http_request *request)
{
    send_request(request,
                 json_pack("{ss ss sb}", "type", "interrupt", "session", http_param(request, "kernel"),
                           "keep_queue", 1),
                 reply_nothing, request);
}

static void on_restarted(void *request, json_t *result, const struct failure *failure)
{
    if (!refused(request, failure))
        jupyter_get_kernel(request);
}

void jupyter_restart_kernel(struct http_request *request)
{
    send_request(request, json_pack("{ss ss}", "type", "restart", "session", http_param(request, "kernel")),
                 on_restarted, request);
}
