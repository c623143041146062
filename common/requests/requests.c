#include "kernelgate/requests.h"

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

/* A first pass over the rows, which compiles only if each is a REQUEST that names its approval. */
#define REQUEST(name, approval, ...) _Static_assert((approval) >= APPROVAL_NONE, name " needs an APPROVAL_");
#include "requests.def"
#undef REQUEST

#define REQUEST(...) {__VA_ARGS__},
const struct request_type request_types[] = {
#include "requests.def"
    {0},
};

static const struct field *const ENVELOPE =
    FIELDS({"type", FIELD_TEXT, .required = true, .max = 64}, {"id", FIELD_ID, .required = true});

/* In the order of their bits. */
static const char *const SCOPE_NAMES[] = {"execute", "watch", "answer", "approve", "admin"};

unsigned scope_from_name(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(SCOPE_NAMES); i++) {
        if (text_equal(SCOPE_NAMES[i], name))
            return 1U << i;
    }
    return 0;
}

json_t *scopes_to_json(unsigned scopes)
{
    json_t *names = json_array();
    for (size_t i = 0; i < COUNT_OF(SCOPE_NAMES); i++) {
        if (scopes & (1U << i))
            json_array_append_new(names, json_string(SCOPE_NAMES[i]));
    }
    return names;
}

const struct request_type *request_type_find(const char *name)
{
    for (const struct request_type *type = request_types; type->name; type++) {
        if (text_equal(type->name, name))
            return type;
    }
    return NULL;
}

const struct request_type *request_check(json_t *request, struct failure *failure)
{
    if (schema_check(ENVELOPE, request, failure) != 0)
        return NULL;
    const struct request_type *type = request_type_find(json_get_text(request, "type"));
    if (!type) {
        failure_set(failure, FAILURE_BAD_REQUEST, "There is no request of type `%s`.",
                    json_get_text(request, "type"));
        return NULL;
    }
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe(request, next, key, value)
    {
        if (!schema_find(ENVELOPE, key) && !schema_find(type->fields, key))
            json_object_del(request, key);
    }
    return schema_check(type->fields, request, failure) == 0 ? type : NULL;
}

bool request_is_for_workspace(const struct request_type *type, const json_t *request)
{
    return type->on_workspace == WORKSPACE_LIST ||
           (type->on_workspace && json_get_text(request, "workspace"));
}

const char *request_environment(const json_t *request)
{
    const char *name = json_get_text(request, "environment");
    return name ? name : DEFAULT_ENVIRONMENT;
}

json_t *request_options_of_copy(const json_t *fork, json_t *options)
{
    json_t *copy = json_copy(options), *added = json_object_get(fork, "env");
    if (json_object_size(added) > 0) {
        json_t *env = json_copy(added);
        json_object_update_missing(env, json_object_get(options, "env"));
        json_object_set_new(copy, "env", env);
    }
    return copy;
}
