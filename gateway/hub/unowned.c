#include "gateway/hub/unowned.h"

#include "gateway/hub/internal.h"
#include "gateway/hub/matching.h"
#include "kernelgate/json.h"
#include "kernelgate/text.h"

static json_t *reply_to_create(const struct request_type *type, json_t *request, json_t *session,
                               struct failure *failure)
{
    if (matching_check_unowned(type, request, session, failure) != 0)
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
