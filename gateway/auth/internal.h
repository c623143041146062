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
    TOKEN_FORMAT = 1,
    SIGN_IN_OWNER_SIZE = 21
};

#define TOKEN_RECORD(id) ((struct record_id){"token", "", (id)})
/* Lets a user's tokens be listed and counted. */
#define TOKEN_INDEX_KIND "user-token"
#define SIGN_IN_RECORD_KIND "sign-in"
#define SIGN_IN_ENDED "This browser is not signed in, or its sign-in has ended."

struct auth {
    struct gateway *gateway;
    bool disabled;
    char operator_hash[SHA256_HEX_SIZE]; /* "" without an operator's token. */
    struct table known;                  /* Of struct known_token, by id. */
    struct table buckets;                /* Of struct rate_bucket, by user. */
    bool stopped;
};

/* auth_identify by a token's or a sign-in's id. `hash` must be one that its record holds, or "" for no check.
 */
bool auth_look_up(struct auth *auth, const char *id, const char *hash, struct auth_result *now,
                  auth_callback callback, void *arg);
/* For a token or sign-in whose record is deleted: it ends on every gateway, with all that depend on it. */
void auth_announce_end(struct auth *auth, const char *id);
/* A new list of the ids that something depends on if it is to end with the caller's token. */
json_t *auth_dependencies(const struct auth *auth, const struct caller *caller);

bool is_sign_in_id(const char *id);
/* The result borrows both arguments. */
struct record_id sign_in_record(const char *id, char owner[SIGN_IN_OWNER_SIZE]);

void rate_buckets_free(struct auth *auth);

#endif
