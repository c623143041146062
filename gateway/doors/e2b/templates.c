/* What a template's name means: the default environment, one of the user's snapshots, or another environment.
 */
#include "gateway/doors/e2b/e2b.h"

#include "kernelgate/memory.h"

struct resolution {
    struct http_request *request;
    const char *name; /* The request's. */
    bus_callback *done;
    void *context;
};

/* An environment has one version, so it answers to the tags that mean the usual one. */
static bool names(const char *template, const char *name)
{
    if (!text_starts_with(template, name))
        return false;
    const char *tag = template + strlen(name);
    return !*tag || text_equal(tag, ":default") || text_equal(tag, ":latest");
}

bool e2b_is_default_template(const char *name)
{
    return !name || names(name, E2B_TEMPLATE) || names(name, "base");
}

/* Takes `result`. */
static void resolution_end(struct resolution *resolution, json_t *result, const struct failure *failure)
{
    resolution->done(resolution->context, result, failure);
    json_decref(result);
    free(resolution);
}

static void on_environments(void *context, json_t *listing, const struct failure *failure)
{
    struct resolution *resolution = context;
    const json_t *environments = json_object_get(listing, "environments");
    struct buffer offered = {.max_size = 200};
    const char *found = NULL;
    for (size_t i = 0; i < json_array_size(environments); i++) {
        const char *name = json_get_text(json_array_get(environments, i), "environment");
        found = names(resolution->name, name) ? name : found;
        buffer_printf(&offered, "%s%s", i > 0 ? ", " : "", name);
    }
    struct failure unknown;
    failure_set(
        &unknown, FAILURE_NOT_FOUND,
        "There is no template or snapshot '%.130s'. The templates are the operator's environments: %s.",
        resolution->name, offered.size > 0 ? offered.data : "none is offered just now");
    failure_hint(&unknown,
                 "A snapshot lasts until it is deleted, or has gone unused for bus.snapshot_ttl_s.");
    buffer_free(&offered);
    if (found)
        resolution_end(resolution, json_pack("{ss}", "environment", found), NULL);
    else
        resolution_end(resolution, NULL, failure ? failure : &unknown);
}

static void on_snapshot(void *context, json_t *session, const struct failure *failure)
{
    struct resolution *resolution = context;
    const struct http_request *request = resolution->request;
    if (session || failure)
        resolution_end(resolution, session ? json_pack("{sO}", "snapshot", session) : NULL, failure);
    else
        hub_list_environments(request->gateway->hub, request->caller, on_environments, resolution);
}

void e2b_resolve_template(struct http_request *request, const char *name, bus_callback *done, void *context)
{
    struct resolution *resolution = memory_new(sizeof *resolution);
    *resolution = (struct resolution){request, name, done, context};
    if (e2b_is_default_template(name))
        resolution_end(resolution, json_object(), NULL);
    else
        e2b_find_snapshot(request, name, on_snapshot, resolution);
}

static void on_resolved(void *context, json_t *template, const struct failure *failure)
{
    if (failure)
        http_fail(context, failure);
    else
        http_reply_json(context, 200,
                        json_pack("{ss sb}", "templateID", http_param(context, "template"), "public", false));
}

void e2b_get_template(struct http_request *request)
{
    e2b_resolve_template(request, http_param(request, "template"), on_resolved, request);
}
