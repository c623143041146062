/* The sessions that a socket follows. Events pass as they were stored; a slow reader's wait in the log. */
#include <stdio.h>
#include <stdlib.h>

#include "gateway/doors/native/client.h"
#include "gateway/hub/hub.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"

struct attachment {
    struct native_client *client;
    char session[ID_SIZE];
    struct hub_follower *follower;
    char owed_id[ID_SIZE]; /* The request to answer once the replay has ended, or "". */
    json_t *created;       /* Its reply, if it is a `create`. */
    bool paused;
};

static void attachment_free(struct attachment *attachment)
{
    table_remove(&attachment->client->attachments, attachment->session);
    hub_unfollow(attachment->follower);
    json_decref(attachment->created);
    free(attachment);
}

/* Answers the request that began this attachment, once. A `create` succeeds even if following failed. */
static void settle(struct attachment *attachment, json_t *attached, const struct failure *failure)
{
    if (attachment->owed_id[0] == '\0')
        return;
    if (attachment->created || !failure)
        native_reply_ok(attachment->client, attachment->owed_id,
                        attachment->created ? attachment->created : attached);
    else
        native_refuse(attachment->client, attachment->owed_id, failure);
    attachment->owed_id[0] = '\0';
}

static void on_event(void *context, const struct hub_event *event)
{
    struct attachment *attachment = context;
    if (websocket_send_text(attachment->client->socket, event->json, event->size))
        return;
    attachment->paused = true;
    hub_follower_pause(attachment->follower);
}

static void on_caught_up(void *context, json_t *attached)
{
    settle(context, attached, NULL);
}

static void on_end(void *context, const struct failure *failure)
{
    struct attachment *attachment = context;
    bool refused = attachment->owed_id[0] != '\0' && !attachment->created;
    json_t *closed =
        json_pack("{ss ss sn s[]}", "session", attachment->session, "state", "closed", "worker", "prompts");
    settle(attachment, closed, failure);
    json_decref(closed);
    if (failure && !refused)
        websocket_send_json(attachment->client->socket,
                            json_pack("{ss ss so}", "type", "detached", "session", attachment->session,
                                      "error", failure_to_json(failure)));
    attachment->follower = NULL;
    attachment_free(attachment);
}

static void detach(struct native_client *client, const char *session)
{
    struct attachment *attachment = table_get(&client->attachments, session);
    if (!attachment)
        return;
    struct failure failure;
    failure_set(&failure, FAILURE_CONFLICT, "A later request on this socket detached, or attached anew.");
    settle(attachment, NULL, &failure);
    attachment_free(attachment);
}

static struct attachment *follow(struct native_client *client, const char *id, const json_t *source,
                                 int64_t after)
{
    static const struct hub_follow_handlers handlers = {on_event, on_caught_up, on_end};
    const char *session = json_get_text(source, "session");
    detach(client, session);

    struct attachment *attachment = memory_new(sizeof *attachment);
    attachment->client = client;
    snprintf(attachment->session, sizeof attachment->session, "%s", session);
    snprintf(attachment->owed_id, sizeof attachment->owed_id, "%s", id);
    table_put(&client->attachments, session, attachment);
    attachment->follower = hub_follow(client->gateway->hub, websocket_caller(client->socket), session, after,
                                      json_get_text(source, "incarnation"), &handlers, attachment);
    return attachment;
}

void native_attach(struct native_client *client, const char *id, const json_t *request)
{
    follow(client, id, request, json_get_integer(request, "after", HUB_FROM_NOW));
}

void native_attach_created(struct native_client *client, const char *id, json_t *created)
{
    bool is_new = json_get_flag(created, "created", true);
    if (!is_new && table_get(&client->attachments, json_get_text(created, "session"))) {
        native_reply_ok(client, id, created);
        return;
    }
    /* Follow from the reply's seq: the client may have sent more requests, and must get their events. */
    int64_t after = is_new ? 0 : json_get_integer(created, "seq", HUB_FROM_NOW);
    struct attachment *attachment = follow(client, id, created, after);
    attachment->created = json_incref(created);
    if (after != HUB_FROM_NOW)
        settle(attachment, NULL, NULL);
}

void native_detach(struct native_client *client, const char *id, const json_t *request)
{
    detach(client, json_get_text(request, "session"));
    native_reply_ok(client, id, NULL);
}

static void resume(void *value, void *context)
{
    struct attachment *attachment = value;
    if (!attachment->paused)
        return;
    attachment->paused = false;
    hub_follower_resume(attachment->follower);
}

void native_resume_attachments(struct native_client *client)
{
    table_each(&client->attachments, resume, NULL);
}

void native_free_attachments(struct native_client *client)
{
    for (struct attachment *attachment; (attachment = table_first(&client->attachments));)
        attachment_free(attachment);
    table_free(&client->attachments);
}
