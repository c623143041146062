/* One native socket: the requests that it has in hand, and the sessions that it follows. */
#ifndef GATEWAY_DOORS_NATIVE_CLIENT_H
#define GATEWAY_DOORS_NATIVE_CLIENT_H

#include <sys/queue.h>

#include "gateway/auth/caller.h"
#include "gateway/websocket/websocket.h"
#include "kernelgate/table.h"

struct native_client {
    struct gateway *gateway;
    struct websocket *socket;
    struct table attachments; /* By session. */
    LIST_HEAD(, pending_request) pending;
    size_t pending_count, pending_bytes;
};

/* Borrows `fields`, which may be NULL. */
void native_reply_ok(struct native_client *client, const char *id, json_t *fields);
/* `id` is NULL for a message that was no request. */
void native_refuse(struct native_client *client, const char *id, const struct failure *failure);

/* Each of these answers the request `id`, now or later. */
void native_attach(struct native_client *client, const char *id, const json_t *request);
void native_attach_created(struct native_client *client, const char *id, json_t *created);
void native_detach(struct native_client *client, const char *id, const json_t *request);

/* The socket has room again. */
void native_resume_attachments(struct native_client *client);
void native_free_attachments(struct native_client *client);

#endif
