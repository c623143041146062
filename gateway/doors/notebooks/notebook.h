/*
 * A user's saved notebooks. Each is one record, whose content is kept as gzip and never parsed. Every
 * function finishes the request, whose {notebook} parameter has been checked.
 */
#ifndef GATEWAY_DOORS_NOTEBOOKS_NOTEBOOK_H
#define GATEWAY_DOORS_NOTEBOOKS_NOTEBOOK_H

#include "gateway/http/http.h"

enum {
    NOTEBOOK_MAX_BYTES = 64000000
};

void notebook_list(struct http_request *request, const char *after, int limit);
/* Replies 204 if the notebook is still at `unless_version`. */
void notebook_read(struct http_request *request, int64_t unless_version);
/* Stores the request's body if the notebook is at `version`, which is 0 for a new one. `session` may be NULL.
 */
void notebook_write(struct http_request *request, int64_t version, const char *name, const char *session);
void notebook_rename(struct http_request *request, const char *name);
void notebook_delete(struct http_request *request);

#endif
