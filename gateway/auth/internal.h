/*
 * What the files of this folder share.
 *
 * A token is 64 random hex digits. Its id is the start of its SHA-256, and names a record that holds the
 * whole hash, the caller and `depends_on`: the ids of the tokens whose end is also its end.
 */
#ifndef GATEWAY_AUTH_INTERNAL_H
#define GATEWAY_AUTH_INTERNAL_H

#include "gateway/auth/auth.h"
#include "kernelgate/crypto.h"
#include "kernelgate/records.h"
#include "kernelgate/table.h"

enum {
    TOKEN_SIZE = 65,
    TOKEN_FORMAT = 1
};

#define OPERATOR_TOKEN_ID "operator"
#define TOKEN_RECORD(id) ((struct record_id){"token", "", (id)})
/* Lets a user's tokens be listed and counted. */
#define TOKEN_INDEX_KIND "user-token"
#define REVOKED_SIGNAL "token-revoked"

struct auth {
    struct gateway *gateway;
    bool disabled;
    char operator_hash[SHA256_HEX_SIZE]; /* "" without an operator's token. */
    struct table known;                  /* Of struct known_token, by id. */
    struct table buckets;                /* Of struct rate_bucket, by user. */
    bool stopped;
};

/* The token and all that depend on it end on this gateway. */
void auth_forget(struct auth *auth, const char *token_id);
/* Borrowed; NULL for a caller that depends on nothing, or whose token this gateway does not hold. */
json_t *auth_dependencies(const struct auth *auth, const char *token_id);

void rate_buckets_free(struct auth *auth);

#endif
