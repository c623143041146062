/* What a person is told of a prompt: one body that suits a program, Slack and ntfy. */
#ifndef WORKER_NOTIFY_MESSAGE_H
#define WORKER_NOTIFY_MESSAGE_H

#include <jansson.h>

#include "kernelgate/failure.h"
#include "kernelgate/settings.h"

struct message {
    char id[40]; /* The same on every attempt and on every worker. */
    char *link;
    char *body;
};

struct prompt_origin {
    const char *user, *session, *incarnation;
};

/* Where links lead, to free(); or NULL. `doubt` says why a phone could not follow them, or has no code. */
char *message_base_url(const struct settings *settings, struct failure *doubt, struct failure *failure);

/* The little of an `ask_user` event that may leave the server, to release; NULL if no person is asked. */
json_t *message_excerpt(const struct prompt_origin *origin, const json_t *event);
struct message message_for_prompt(const char *base_url, const json_t *excerpt);
struct message message_for_test(const char *base_url);
void message_free(struct message *message);

#endif
