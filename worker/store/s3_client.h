/* Signed requests to one S3 bucket, by libcurl. */
#ifndef WORKER_STORE_S3_CLIENT_H
#define WORKER_STORE_S3_CLIENT_H

#include <stdatomic.h>

#include "kernelgate/buffer.h"
#include "kernelgate/failure.h"
#include "kernelgate/settings.h"
#include "worker/store/s3_keyring.h"

struct s3_bucket {
    char *url;
    char *region;
    struct s3_keyring *keyring;
    long timeout_ms;
};

/* One thread's connection. Zero `curl` to begin. */
struct s3_client {
    const struct s3_bucket *bucket;
    const atomic_bool *stop; /* Or NULL. */
    bool tries_once;
    char range[48]; /* The bytes to ask for, as FIRST-LAST; or empty for all. */
    void *curl;
};

int s3_bucket_init(struct s3_bucket *bucket, const char *name, const struct settings *settings,
                   struct failure *failure);
void s3_bucket_free(struct s3_bucket *bucket);

/*
 * `target` follows the bucket's URL, and is in the canonical form that a signature covers. `body` may be
 * NULL. `reply` is emptied first, and must have a cap. What may be a passing fault is tried again.
 */
int s3_request(struct s3_client *client, const char *method, const char *target, const struct buffer *body,
               struct buffer *reply, struct failure *failure);
/* A header of the last reply, until the next request; or NULL. */
const char *s3_reply_header(const struct s3_client *client, const char *name);
void s3_client_close(struct s3_client *client);

#endif
