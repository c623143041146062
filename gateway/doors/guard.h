/* Ways for a route to authenticate a request. Each ends in guard_admit or http_fail. */
#ifndef GATEWAY_DOORS_GUARD_H
#define GATEWAY_DOORS_GUARD_H

#include "gateway/auth/caller.h"
#include "gateway/http/http.h"

enum {
    COOKIE_NAME_SIZE = 32
};

/* The router calls this first. It gives the request a `caller` with no user and no scopes. */
void guard_begin(struct http_request *request);
/* Ends a route's `authenticate`: checks limits and scopes, reads the body and runs the handler. */
void guard_admit(struct http_request *request, const struct caller *caller);

/* The sign-in cookie's name ends in the port, so that two gateways on one host do not replace each other's.
 */
void guard_cookie_name(const struct http_request *request, char name[COOKIE_NAME_SIZE]);
/* The sign-in cookie's value, or NULL. */
const char *guard_cookie(const struct http_request *request);

/* `Authorization: Bearer`, or a token as the password of Basic authentication after guard_check_origin. */
void guard_header(struct http_request *request);
/*
 * The default: guard_header, or the sign-in cookie or else a proxy's sign-on after guard_check_origin. The
 * cookie's proof comes in the header Sign-In-Proof, or in `?proof=` for a socket, on which a page can set
 * none.
 */
void guard_standard(struct http_request *request);
/* For reading a file: the same, but the cookie's proof may be the weaker one in `?file_proof=`. */
void guard_file_address(struct http_request *request);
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
