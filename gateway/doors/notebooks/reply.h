/* Ends a request with what its job has made. */
#ifndef GATEWAY_DOORS_NOTEBOOKS_REPLY_H
#define GATEWAY_DOORS_NOTEBOOKS_REPLY_H

#include "gateway/doors/notebooks/notebook.h"
#include "gateway/http/http.h"

/* Takes the content of a load. With `with_state`, the state comes first, on a line of its own. */
void reply_with_notebook(struct http_request *request, struct notebook_job *job, bool with_state);

#endif
