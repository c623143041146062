/* What requests to a bucket and requests for its keys have in common. */
#ifndef WORKER_STORE_S3_HTTP_H
#define WORKER_STORE_S3_HTTP_H

#include <curl/curl.h>
#include <stdatomic.h>

#include "kernelgate/buffer.h"

/* Empties `reply`, and blocks for the request that `curl` is set up for. Frees `headers`. `stop` may be NULL.
 */
CURLcode s3_perform(CURL *curl, const char *url, struct curl_slist *headers, const atomic_bool *stop,
                    struct buffer *reply);
struct curl_slist *s3_add_header(struct curl_slist *headers, const char *name, const char *value);

/* The text of the next <`tag`> at or after `*cursor`, to free(), moving the cursor past it; or NULL. */
char *s3_next_element(const char **cursor, const char *tag);
/* The same for the first in `xml`, which may be NULL. */
char *s3_first_element(const char *xml, const char *tag);

#endif
