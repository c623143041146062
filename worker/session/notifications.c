/* Keeps the notifier in step with a session's open prompts, also when the session moves to another worker. */
#include "kernelgate/json.h"
#include "worker/session/session.h"

static void add(struct session *session, const json_t *event)
{
    notifier_add(session->worker->notifier, &session->notifications,
                 &(struct prompt_origin){session->user, session->name, session->bus->incarnation}, event);
}

void notifications_note_event(struct session *session, enum event_type type, const json_t *event)
{
    if (type == EVENT_ASK_USER && session->bus)
        add(session, event);
    else if (type == EVENT_ANSWERED)
        notifier_withdraw(session->worker->notifier, &session->notifications, json_get_text(event, "prompt"));
}

void notifications_export(const struct session *session, json_t *checkpoint)
{
    json_object_set_new(checkpoint, "unnotified", outbox_list_prompts(&session->notifications));
}

void notifications_import(struct session *session, const json_t *checkpoint)
{
    json_t *open = machine_export_prompts(session->machine);
    for (size_t i = 0; i < json_array_size(open); i++) {
        const json_t *event = json_array_get(open, i);
        if (json_array_has_text(json_object_get(checkpoint, "unnotified"), json_get_text(event, "prompt")))
            add(session, event);
    }
    json_decref(open);
}

void notifications_end(struct session *session)
{
    notifier_withdraw(session->worker->notifier, &session->notifications, NULL);
}
