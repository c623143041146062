/* The rules for what a new token may be, and who may end one. No I/O. */
#ifndef GATEWAY_AUTH_GRANT_H
#define GATEWAY_AUTH_GRANT_H

#include "gateway/auth/caller.h"

/* The caller that a token made by `maker` stands for. `options` has passed token_fields. */
int grant_derive(struct caller *made, const struct caller *maker, const json_t *options, const char *token_id,
                 int64_t now_ms, struct failure *failure);

/* Whether the token ends when its maker's does. An admin's tokens stand alone, unless they are delegated. */
bool grant_is_dependent(const struct caller *made, const struct caller *maker);

/* An admin manages any token; anyone else, their own and those made from it. */
bool grant_may_manage(const struct caller *caller, const struct caller *token);

#endif
