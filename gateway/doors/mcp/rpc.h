/*
 * One POST to /mcp and the JSON-RPC messages in it, of which there are several only in a batch.
 * Each message ends exactly once, in one of the rpc_reply, rpc_error or rpc_drop calls, and is freed there;
 * the post ends with its last message.
 */
#ifndef GATEWAY_DOORS_MCP_RPC_H
#define GATEWAY_DOORS_MCP_RPC_H

#include <sys/queue.h>

#include "gateway/http/http.h"
#include "gateway/toolbox/tool.h"
#include "kernelgate/crypto.h"
#include "kernelgate/mcp.h"

enum {
    MCP_SESSION_ID_SIZE = 33,
    ELICITATION_ID_SIZE = 2 * ID_SIZE + 16,
};

struct mcp_door {
    struct gateway *gateway;
    LIST_HEAD(, rpc) calls; /* The tool calls under way. */
};

struct mcp_post {
    struct mcp_door *door;
    struct http_request *http;
    struct tool_user user;
    char derived_session[SHA256_HEX_SIZE]; /* What `user` borrows, if the header's text is no name. */
    json_t *body;
    enum mcp_revision revision;
    char mcp_session[MCP_SESSION_ID_SIZE]; /* Legacy only. */
    json_t *elicitation;                   /* The client's capability of that name, or NULL. */

    int open_count; /* Messages that have not ended, and one for as long as more may start. */
    bool had_request;
    int status;
    json_t *replies; /* Held back while there is no stream. */
    LIST_HEAD(, rpc) calls;
};

struct rpc {
    struct mcp_post *post;
    json_t *message; /* Borrowed from the post, like the next three. */
    json_t *id;      /* NULL for a notification. */
    const char *method;
    json_t *params;

    /* For tools/call. */
    struct tool_call call;
    LIST_ENTRY(rpc) in_door, in_post;
    int progress;
    char elicitation_id[ELICITATION_ID_SIZE]; /* Of the question that the client is showing, or "". */
};

struct mcp_post *post_new(struct http_request *http, json_t *body);
/* Says that no more messages will start. */
void post_release(struct mcp_post *post);
/* Ends a POST that has started no message, with an HTTP status and one error. Takes `data`, if any. */
void post_refuse(struct mcp_post *post, int status, int code, json_t *data, const char *message);
/* Turns the reply into an event stream; false if the client accepts none. */
bool post_stream(struct mcp_post *post);
bool post_can_stream(const struct mcp_post *post);

struct rpc *rpc_new(struct mcp_post *post, json_t *message);
/* Takes `result`. */
void rpc_reply(struct rpc *rpc, json_t *result);
/* The same for a result that clients of the modern era may cache, which we ask them not to. */
void rpc_reply_uncached(struct rpc *rpc, json_t *result);
/* Takes `data`, which may be NULL. */
void rpc_error(struct rpc *rpc, int code, json_t *data, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
void rpc_fail(struct rpc *rpc, const struct failure *failure);
/* Ends a notification, a client's response or a cancelled request. */
void rpc_drop(struct rpc *rpc);
/* Sends the client a notification, or with `id` a request, ahead of the reply. Takes `params`. */
void rpc_send(struct rpc *rpc, const char *id, const char *method, json_t *params);

json_t *rpc_server_info(void);

#endif
