/* Ways for a route to authenticate a request. Each ends in http_admit or http_fail. */
#ifndef GATEWAY_AUTH_GUARD_H
#define GATEWAY_AUTH_GUARD_H

#include "gateway/http/http.h"

/* Its value is a token. The page's door sets it. */
#define SIGN_IN_COOKIE "kernelgate_token"

/* The default: `Authorization: Bearer`, or else the sign-in cookie after guard_check_origin. */
void guard_standard(struct http_request *request);
/* Lets anyone in, as a caller with no user and no scopes. */
void guard_public(struct http_request *request);
/* For a door that finds the token in a place of its own. `token` may be NULL. */
void guard_token(struct http_request *request, const char *token);

/* What follows `scheme`, in any letter case, in the Authorization header; or NULL. */
const char *guard_authorization(const struct http_request *request, const char *scheme);

/*
 * Refuses, as `forbidden`, a request that another site's page may have sent: one whose Origin is neither this
 * gateway's nor allowed, or whose Host is not a name of this gateway (DNS rebinding).
 */
int guard_check_origin(const struct http_request *request, struct failure *failure);

#endif
