/* Together's code interpreter: what its files share. */
#ifndef GATEWAY_DOORS_TOGETHER_TOGETHER_H
#define GATEWAY_DOORS_TOGETHER_TOGETHER_H

#include "gateway/doors/door.h"
#include "kernelgate/records.h"

#define TOGETHER_SESSION_PREFIX "ses_"
/* A session's {format, execute_count, started_at, last_execute_at, in_call}. The session expires with it. */
#define TOGETHER_USAGE_KIND "together-session"

enum {
    TOGETHER_FORMAT = 1
};

void together_execute(struct http_request *request);
void together_list_sessions(struct http_request *request);

int64_t together_session_life_ms(const struct gateway *gateway);

/*
 * Closes the caller's expired sessions, and idle ones until there is room for another. With `cluster_is_full`
 * it closes one more. Then it calls back, even if it could close none.
 */
void together_make_room(struct http_request *request, bool cluster_is_full, http_callback then, void *arg);

/* Together's `outputs` for a run's result or, if that is NULL, for its failure. */
json_t *together_outputs(const json_t *result, const struct failure *failure);

#endif
