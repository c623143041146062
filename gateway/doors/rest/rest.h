/* The handlers of the REST door. */
#ifndef GATEWAY_DOORS_REST_REST_H
#define GATEWAY_DOORS_REST_REST_H

#include "gateway/doors/door.h"

enum {
    STREAM_KEEP_ALIVE_MS = 15000,
    MAX_JOB_WAIT_S = 3600,
};

#define SSE_MEDIA "text/event-stream"
#define JSON_LINES "application/x-ndjson"
#define SSE_FILLER ": keep-alive\n\n"

/* The members of replies, for /openapi.json. */
extern const struct field rest_session_fields[], rest_result_fields[], rest_job_fields[],
    rest_answered_fields[];

/* Makes the body a request of this type, on the path's session if it has one. Returns the body. */
json_t *rest_as_request(struct http_request *request, const char *type);

void rest_create_session(struct http_request *request);
void rest_list_sessions(struct http_request *request);
void rest_get_session(struct http_request *request);
void rest_delete_session(struct http_request *request);
void rest_list_prompts(struct http_request *request);
/* Any request whose `ok` is all that there is to say. The route's `data` is its struct request_type. */
void rest_forward(struct http_request *request);

void rest_execute(struct http_request *request);
void rest_execute_once(struct http_request *request);
void rest_get_execution(struct http_request *request);
void rest_exec(struct http_request *request);
void rest_get_job(struct http_request *request);
void rest_list_jobs(struct http_request *request);
void rest_ask_user(struct http_request *request);
void rest_follow_events(struct http_request *request);

/* One event, with its seq as the id unless that is 0. */
bool rest_write_sse(struct http_request *request, int64_t seq, const char *json, size_t size);

#endif
