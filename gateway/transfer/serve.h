/* Sends a file as the reply to an HTTP request, in a way that no browser will run. */
#ifndef GATEWAY_TRANSFER_SERVE_H
#define GATEWAY_TRANSFER_SERVE_H

#include "gateway/http/http.h"
#include "gateway/transfer/transfer.h"

typedef void folder_handler(struct http_request *request, const struct transfer_target *target);

/*
 * Finishes the request, unless the target is a folder: then it leaves that to `on_folder`. What the target
 * points to must last as long as the request.
 */
void transfer_serve(struct http_request *request, const struct transfer_target *target,
                    folder_handler *on_folder);

#endif
