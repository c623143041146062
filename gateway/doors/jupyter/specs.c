/* Kernel specs. Each is an environment, under the same name but for the default's. */
#include "gateway/doors/jupyter/jupyter.h"
#include "kernelgate/json.h"
#include "kernelgate/text.h"

const char *jupyter_spec_of(const char *environment)
{
    return text_equal(environment, DEFAULT_ENVIRONMENT) ? JUPYTER_KERNEL_NAME : environment;
}

bool jupyter_spec_is_default(const char *name)
{
    return !name || !*name || text_equal(name, JUPYTER_KERNEL_NAME) || text_equal(name, "python");
}

static json_t *describe_spec(const char *name)
{
    return json_pack("{ss s{} s{s[s s s] so ss s{} s{} ss}}", "name", name, "resources", "spec", "argv",
                     "kernelgate", "-f", "{connection_file}", "display_name",
                     json_sprintf("%s (kernelgate)", jupyter_spec_is_default(name) ? "Python 3" : name),
                     "language", "python", "env", "metadata", "interrupt_mode", "signal");
}

/* By name. */
static json_t *describe_specs(const json_t *listing)
{
    json_t *specs = json_object(), *environment;
    size_t i;
    json_array_foreach(json_object_get(listing, "environments"), i, environment)
    {
        const char *name = jupyter_spec_of(json_get_text(environment, "environment"));
        json_object_set_new(specs, name, describe_spec(name));
    }
    return specs;
}

int jupyter_check_spec(const json_t *listing, const char *name, struct failure *failure)
{
    json_t *specs = describe_specs(listing), *spec;
    struct buffer names = {0};
    const char *known;
    json_object_foreach(specs, known, spec) buffer_printf(&names, "%s%s", names.size > 0 ? ", " : "", known);
    int rv =
        json_object_get(specs, name)
            ? 0
            : failure_set(failure, FAILURE_NOT_FOUND, "No such kernel: %s. There are: %s.", name, names.data);
    buffer_free(&names);
    json_decref(specs);
    return rv;
}

static void reply_specs(void *request, json_t *listing, const struct failure *failure)
{
    if (failure)
        http_fail(request, failure);
    else
        http_reply_json(
            request, 200,
            json_pack("{ss so}", "default", JUPYTER_KERNEL_NAME, "kernelspecs", describe_specs(listing)));
}

void jupyter_get_specs(struct http_request *request)
{
    hub_list_environments(request->gateway->hub, request->caller, reply_specs, request);
}

static void reply_spec(void *request, json_t *listing, const struct failure *failure)
{
    const char *name = http_param(request, "name");
    struct failure unknown;
    if (failure || jupyter_check_spec(listing, name, &unknown) != 0)
        http_fail(request, failure ? failure : &unknown);
    else
        http_reply_json(request, 200, describe_spec(name));
}

void jupyter_get_spec(struct http_request *request)
{
    hub_list_environments(request->gateway->hub, request->caller, reply_spec, request);
}
