/* Blocking calls to a gateway's REST interface. */
#ifndef CLI_API_H
#define CLI_API_H

#include <curl/curl.h>
#include <stdio.h>

#include "cli/endpoint.h"

/* Takes `body`, which may be NULL. Returns the reply (an empty object if it had no JSON), or NULL. */
json_t *api_call(const struct endpoint *endpoint, const char *method, const char *path, json_t *body,
                 struct failure *failure);

/* Every item of a paged collection, such as "sessions", or NULL. `user` is NULL for the caller's own. */
json_t *api_list(const struct endpoint *endpoint, const char *collection, const char *user,
                 struct failure *failure);

/* Copy between a local file and `name` in a session's folder. */
int api_upload(const struct endpoint *endpoint, const char *session, const char *name, FILE *source,
               struct failure *failure);
int api_download(const struct endpoint *endpoint, const char *session, const char *name, FILE *target,
                 struct failure *failure);

bool api_is_ready(const char *url, long timeout_ms);

/* What every request to a gateway needs. It adds to `headers`, which must outlive the request. */
void api_aim(CURL *curl, const char *url, const char *token, struct curl_slist **headers);

/* A flag's value for a request's body, or NULL for NULL. */
json_t *api_text(const char *text);

/* `text` as one segment of a URL, to free(). */
char *api_escape(const char *text);

/* The link that opens the notebook `file`, or a new one for NULL. It signs in unless `token` is empty. To
 * free(). */
char *api_notebook_link(const char *url, const char *token, const char *file);

#endif
