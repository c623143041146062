/* CodeBox-AI's REST API: what its files share. */
#ifndef GATEWAY_DOORS_CODEBOX_CODEBOX_H
#define GATEWAY_DOORS_CODEBOX_CODEBOX_H

#include "gateway/doors/door.h"

extern const struct field codebox_session_fields[], codebox_execute_fields[];

void codebox_create_session(struct http_request *request);
void codebox_delete_session(struct http_request *request);
void codebox_execute(struct http_request *request);
void codebox_get_status(struct http_request *request);
void codebox_get_results(struct http_request *request);

/* CodeBox's other error shape, {"detail": text}. */
void codebox_reply_detail(struct http_request *request, int status, const char *text);
/* ISO 8601 in UTC, with no zone. */
json_t *codebox_time(int64_t unix_ms);

/* {status, output, error, files, completed_at} for a finished run that has `outputs`. */
json_t *codebox_result(const json_t *result);
/* The same for a run whose end is unknown. */
json_t *codebox_failed_result(const char *cause);

#endif
