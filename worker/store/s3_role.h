/* Temporary keys for S3, from the role that the environment names with the variables of AWS's SDKs. */
#ifndef WORKER_STORE_S3_ROLE_H
#define WORKER_STORE_S3_ROLE_H

#include <stdatomic.h>

#include "kernelgate/buffer.h"
#include "kernelgate/failure.h"

struct s3_keys {
    char *access_key, *secret_key;
    char *session_token; /* Or NULL. */
    int64_t expires_ms;  /* In Unix time. Only a role's keys have it. */
};

void s3_keys_free(struct s3_keys *keys);

enum s3_role_kind {
    S3_ROLE_NONE,
    S3_ROLE_WEB_IDENTITY, /* STS exchanges a token for keys. */
    S3_ROLE_CONTAINER,    /* The container's host hands them out. */
};

/* Its strings are its own, and NULL where they do not apply. */
struct s3_role {
    enum s3_role_kind kind;
    char *url;
    char *server; /* HOST:PORT, for messages: the path of a container's URL is as good as its keys. */
    char *arn, *session_name;
    char *token_file, *token;
    const char *token_variable; /* The one that gave either of those two. Static. */
};

/* Reads the environment, and reaches nothing. `bad_request` if it makes no sense. Free the role either way.
 */
int s3_role_find(struct s3_role *role, const char *bucket_region, struct failure *failure);
void s3_role_free(struct s3_role *role);

/* Blocks to read the token and to ask once. It fails as a store does: `unavailable` or `unauthorized`. */
int s3_role_fetch(const struct s3_role *role, long timeout_ms, const atomic_bool *stop, struct s3_keys *keys,
                  struct failure *failure);
/* The last step of that. `token` is the one that was sent, or NULL, and no failure repeats it. */
int s3_role_read_reply(const struct s3_role *role, long status, const struct buffer *reply, const char *token,
                       struct s3_keys *keys, struct failure *failure);

#endif
