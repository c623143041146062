/* Sends a session's file as the reply to an HTTP request, in a way that no browser will run. */
#ifndef GATEWAY_TRANSFER_SERVE_H
#define GATEWAY_TRANSFER_SERVE_H

#include "gateway/http/http.h"

/* Finishes the request, unless `path` is a folder: then it leaves that to `on_folder`. */
void transfer_serve(struct http_request *request, const char *session, const char *path,
                    http_handler on_folder);

#endif
