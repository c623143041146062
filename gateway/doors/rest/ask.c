/* ask_user over REST: asks, then follows the log until `answered`. The prompt outlives the request. */
#include <stdlib.h>
#include <string.h>

#include "gateway/doors/replies.h"
#include "gateway/doors/rest/rest.h"
#include "gateway/hub/hub.h"
#include "kernelgate/crypto.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

const struct field rest_answered_fields[] = {
    SESSION_FIELD,
    {"prompt", FIELD_ID, "The prompt's id.", .required = true},
    {"outcome", FIELD_TEXT, "How it ended.", .required = true,
     .choices = CHOICES("answered", "declined", "timeout", "cancelled")},
    {"value", FIELD_ANY, "The answer."},
    {"value_json", FIELD_TEXT, "The answer as JSON text, if it has more digits than a double keeps."},
    {"by", FIELD_OBJECT, "Who answered: user and token_id."},
    {0},
};

struct question {
    struct http_request *request;
    const char *session, *id; /* Borrowed from the request. */
    struct hub_call *call;
    struct hub_follower *follower;
};

static void question_end(struct question *question, json_t *answered, const struct failure *failure)
{
    hub_cancel(question->call);
    hub_unfollow(question->follower);
    json_object_del(answered, "type");
    door_reply(question->request, answered, failure);
    free(question);
}

static void lose_track(struct question *question)
{
    struct failure failure;
    failure_set(&failure, FAILURE_UNAVAILABLE, "The prompt `%s` was asked, but its outcome is unknown.",
                question->id);
    failure_hint(&failure, "Send it again with the same id; it will not be asked twice.");
    question_end(question, NULL, &failure);
}

static void on_gap_looked_up(void *context, json_t *found, const struct failure *failure)
{
    struct question *question = context;
    question->call = NULL;
    if (failure)
        lose_track(question);
    else if (json_is_object(json_object_get(found, "end")))
        question_end(question, json_object_get(found, "end"), NULL);
}

static void on_event(void *context, const struct hub_event *event)
{
    struct question *question = context;
    struct http_request *request = question->request;
    if (event->type == EVENT_GAP) {
        hub_cancel(question->call);
        question->call = hub_find_execution(request->gateway->hub, request->caller, question->session,
                                            question->id, on_gap_looked_up, question);
    } else if (event->type == EVENT_ANSWERED) {
        json_t *answered = json_load_stored(event->json, event->size);
        if (text_equal(json_get_text(answered, "prompt"), question->id))
            question_end(question, answered, NULL);
        json_decref(answered);
    }
}

static void on_follow_end(void *context, const struct failure *failure)
{
    struct question *question = context;
    question->follower = NULL;
    lose_track(question);
}

static void on_asked(void *context, json_t *ok, const struct failure *failure)
{
    static const struct hub_follow_handlers handlers = {.on_event = on_event, .on_end = on_follow_end};
    struct question *question = context;
    struct http_request *request = question->request;
    question->call = NULL;
    if (failure)
        question_end(question, NULL, failure);
    else if (json_is_object(json_object_get(ok, "answered")))
        question_end(question, json_object_get(ok, "answered"), NULL);
    else
        question->follower = hub_follow(request->gateway->hub, request->caller, question->session,
                                        json_get_integer(ok, "seq", 1) - 1, NULL, &handlers, question);
}

static void on_gone(void *question)
{
    lose_track(question);
}

void rest_ask_user(struct http_request *request)
{
    char id[ID_SIZE / 2];
    crypto_random_hex(id, sizeof id);
    json_t *body = rest_as_request(request, "ask_user");
    json_object_update_missing_new(body, json_pack("{ss}", "id", id));

    struct question *question = memory_new(sizeof *question);
    *question = (struct question){request, http_param(request, "session"), json_get_text(body, "id")};
    question->call = hub_request(request->gateway->hub, request->caller, body, on_asked, question);
    http_on_gone(request, on_gone, question);
}
