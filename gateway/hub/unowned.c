#include "gateway/hub/unowned.h"

#include "gateway/hub/internal.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

json_t *create_options(json_t *request)
{
    static const char *const others[] = {"type", "id", "session", "by", "caller"};
    json_t *options = json_copy(request);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        json_object_del(options, others[i]);
    return options;
}

static bool is_same(const json_t *left, const json_t *right)
{
    if (json_is_number(left) && json_is_number(right))
        return json_number_value(left) == json_number_value(right);
    return json_equal(left, right);
}

static bool has_limits(json_t *wanted, const json_t *in_force)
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

/* An option that was left out had its default, which is false or empty unless the table says otherwise. */
static bool is_default(const struct field *field, const json_t *value)
{
    if (json_is_boolean(value))
        return json_is_true(value) == text_equal(field->default_json, "true");
    return (json_is_array(value) || json_is_object(value)) &&
           json_array_size(value) + json_object_size(value) == 0;
}

static json_t *reply_to_create(const struct request_type *type, json_t *request, json_t *session,
                               struct failure *failure)
{
    json_t *wanted = create_options(request), *value;
    const char *name;
    failure->code = FAILURE_NONE;
    json_object_foreach(wanted, name, value)
    {
        const json_t *had = json_object_get(json_object_get(session, "options"), name);
        bool matches = had ? is_same(value, had) : is_default(schema_find(type->fields, name), value);
        if (!matches && text_equal(name, "limits"))
            matches = has_limits(value, json_object_get(json_object_get(session, "details"), "limits"));
        if (!matches && !had && text_equal(name, "environment"))
            matches = text_equal(json_string_value(value),
                                 request_environment(json_object_get(session, "details")));
        if (!had && text_equal(name, "history"))
            matches = json_integer_value(value) ==
                      json_get_integer(json_object_get(session, "options"), "fallback_history", 0);
        if (!matches && !text_equal(name, "fallback_history")) {
            failure_set(failure, FAILURE_CONFLICT, "The session `%s` exists with another `%s`.",
                        json_get_text(session, "session"), name);
            failure_hint(failure, "Leave that option out, close the session, or choose another name.");
        }
    }
    json_decref(wanted);
    if (failure->code)
        return NULL;
    listing_shape_session(session);
    json_object_set_new(session, "created", json_false());
    return json_incref(session);
}

static json_t *empty_reply(const struct request_type *type)
{
    json_t *reply = json_object();
    for (const struct field *field = type->reply; field && field->name; field++)
        if (field->required && field->type == FIELD_LIST)
            json_object_set_new(reply, field->name, json_array());
    return reply;
}

json_t *unowned_reply(const struct request_type *type, json_t *request, json_t *session,
                      struct failure *failure)
{
    if (type->if_unowned == UNOWNED_COMPARE_OPTIONS)
        return reply_to_create(type, request, session, failure);
    if (type->if_unowned == UNOWNED_SUCCEED)
        return empty_reply(type);
    if (type->if_unowned == UNOWNED_WAKE_FOR_PROMPT) {
        failure_set(failure, FAILURE_CONFLICT, "The prompt is not open: its session is %s.",
                    json_get_text(session, "state"));
        return NULL;
    }
    bool is_paused = text_equal(json_get_text(session, "state"), "paused");
    if (is_paused && type->if_unowned == UNOWNED_REPEAT_SAVE) {
        json_t *skipped = json_object_get(json_object_get(session, "checkpoint"), "skipped");
        return json_pack("{so sO*}", "skipped", skipped ? json_incref(skipped) : json_array(), "expires_at",
                         json_object_get(session, "expires_at"));
    }
    if (is_paused && !json_get_flag(request, "wake", true)) {
        failure_set(failure, FAILURE_CONFLICT, "The session `%s` is paused.",
                    json_get_text(session, "session"));
        return NULL;
    }
    if (is_paused) {
        failure_set(failure, FAILURE_CONFLICT, "The session `%s` is paused, and this token cannot wake it.",
                    json_get_text(session, "session"));
        failure_hint(failure, "A token with the scope `execute` can, with `resume`.");
        return NULL;
    }
    failure_set(failure, FAILURE_CONFLICT, "The session `%s` was lost.", json_get_text(session, "session"));
    failure_hint(failure,
                 "Send `resume` to go on from its last checkpoint. `restart` would give up its variables.");
    return NULL;
}
