/* Prompts as MCP's forms, and forms' answers as the protocol's. Both eras word them alike. */
#ifndef GATEWAY_DOORS_MCP_ELICITATION_H
#define GATEWAY_DOORS_MCP_ELICITATION_H

#include "gateway/doors/mcp/rpc.h"
#include "gateway/toolbox/tracker.h"

/* A client's capability with only the modes that we use, or NULL if it declared none. */
json_t *elicitation_modes(const json_t *declared);

/* Forms must not ask for secrets, so the person is sent to the notebook. */
bool elicitation_needs_page(const json_t *prompt);
bool elicitation_is_possible(const struct mcp_post *post, const json_t *prompt);
/* `problem` says why the last answer was refused, or is NULL. */
json_t *elicitation_params(const struct mcp_post *post, const json_t *prompt, const char *problem);

struct elicited {
    const char *session;
    const char *prompt;
    bool by_page;
};

typedef void elicitation_callback(struct rpc *rpc, enum asking_reply reply, const char *problem);

/* Passes on a client's `answer`, which is NULL if it sent an error. Calls back once, perhaps at once. */
void elicitation_deliver(struct rpc *rpc, struct elicited asked, const json_t *answer,
                         elicitation_callback *callback);

#endif
