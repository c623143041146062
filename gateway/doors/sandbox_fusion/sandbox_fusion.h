/* SandboxFusion's API, through which trainers grade code: what its files share. */
#ifndef GATEWAY_DOORS_SANDBOX_FUSION_SANDBOX_FUSION_H
#define GATEWAY_DOORS_SANDBOX_FUSION_SANDBOX_FUSION_H

#include "gateway/doors/door.h"

void fusion_run_code(struct http_request *request);
void fusion_run_cells(struct http_request *request);

/* The request's `files` without those that are null, owned by the caller. */
json_t *fusion_files(const struct http_request *request);
/* The members that both replies have, owned by the caller. `status` is Success, Failed or SandboxError. */
json_t *fusion_reply_new(const char *status, const char *message);

#endif
