#include "gateway/hub/matching.h"

#include "kernelgate/json.h"
#include "kernelgate/text.h"

static bool is_same(const json_t *left, const json_t *right)
{
    if (json_is_number(left) && json_is_number(right))
        return json_number_value(left) == json_number_value(right);
    return json_equal(left, right);
}

static bool has_members(json_t *wanted, const json_t *in_force)
{
    const char *name;
    json_t *value;
    json_object_foreach(wanted, name, value)
    {
        if (!is_same(value, json_object_get(in_force, name)))
            return false;
    }
    return true;
}

/* An option that was left out had its default, which is false, 0 or empty unless its row says otherwise. */
static bool is_default(const struct field *field, const json_t *value)
{
    if (json_is_boolean(value))
        return json_is_true(value) == text_equal(field->default_json, "true");
    if (json_is_string(value))
        return text_equal(json_string_value(value), field->unset_text);
    if (json_is_number(value))
        return json_number_value(value) == 0;
    return json_array_size(value) + json_object_size(value) == 0;
}

/* `had` is NULL if the session names none. */
static bool is_met(const struct field *field, const json_t *wanted, const json_t *had)
{
    return had ? is_same(wanted, had) : is_default(field, wanted);
}

static int fail_mismatch(const json_t *request, const struct field *field, struct failure *failure)
{
    failure_set(failure, FAILURE_CONFLICT, "The session `%s` exists with another `%s`.",
                json_get_text(request, "session"), field->name);
    return failure_hint(failure, "Leave that option out, close the session, or choose another name.");
}

int matching_check_owned(const struct request_type *type, const json_t *request, const json_t *reply,
                         struct failure *failure)
{
    for (const struct field *field = type->fields; field->name; field++) {
        const json_t *wanted = field->match == MATCH_ALWAYS ? json_object_get(request, field->name) : NULL;
        if (wanted && !is_met(field, wanted, json_object_get(reply, field->name)))
            return fail_mismatch(request, field, failure);
    }
    return 0;
}

static bool unowned_matches(const struct field *field, json_t *wanted, const json_t *session)
{
    const json_t *given = json_object_get(json_object_get(session, "options"), field->name);
    const json_t *in_force = json_object_get(json_object_get(session, "details"), field->name);
    switch (field->match) {
    case MATCH_IF_UNOWNED:
        return is_met(field, wanted, given);
    case MATCH_MEMBERS:
        return is_met(field, wanted, given) || has_members(wanted, in_force);
    case MATCH_ALWAYS:
        return is_met(field, wanted, given ? given : in_force);
    case MATCH_NEVER:
        break;
    }
    return true;
}

int matching_check_unowned(const struct request_type *type, const json_t *request, const json_t *session,
                           struct failure *failure)
{
    for (const struct field *field = type->fields; field->name; field++) {
        json_t *wanted = json_object_get(request, field->name);
        if (wanted && !unowned_matches(field, wanted, session))
            return fail_mismatch(request, field, failure);
    }
    return 0;
}
