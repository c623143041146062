/* Turns a token into a caller, makes and revokes tokens, and limits each user's request rate. */
#ifndef GATEWAY_AUTH_AUTH_H
#define GATEWAY_AUTH_AUTH_H

#include <sys/queue.h>

#include "gateway/auth/caller.h"
#include "gateway/gateway.h"

/* Where a sign-on proxy sends auth.proxy_secret. */
#define PROXY_SECRET_HEADER "kernelgate-proxy-secret"

/* Whose a token is. `caller` is set only if `failure.code` is FAILURE_NONE. */
struct auth_result {
    struct caller caller;
    struct failure failure;
};

typedef void (*auth_callback)(void *arg, const struct auth_result *identity);
/* Exactly one of the two is set; both are borrowed. */
typedef void (*token_callback)(void *arg, json_t *reply, const struct failure *failure);

/* Refuses settings that would leave the gateway open by mistake. */
int auth_check_settings(const struct gateway *gateway, struct failure *failure);
struct auth *auth_new(struct gateway *gateway);
void auth_stop(struct auth *auth);
/* After the loop has ended. */
void auth_free(struct auth *auth);

/*
 * `token` may be NULL. Most tokens are known already: then this sets `*now`, returns true and never calls
 * back. Otherwise it asks Redis, returns false, and calls back once on a later turn.
 */
bool auth_identify(struct gateway *gateway, const char *token, struct auth_result *now,
                   auth_callback callback, void *arg);

/* Refuses as `unauthorized`. */
void auth_reject(struct auth_result *identity, const char *message);

/* Whether it is the operator's token, or has the form of any other. */
bool auth_may_be_token(const struct gateway *gateway, const char *text);

/*
 * auth_identify by a token's id, which is no secret: only for a door that has checked a credential of its
 * own, made on behalf of that token.
 */
bool auth_recall(struct gateway *gateway, const char *token_id, struct auth_result *now,
                 auth_callback callback, void *arg);

/* Embed it, zeroed, in a connection that must end with its token. */
struct auth_watch {
    void (*on_end)(struct auth_watch *watch); /* NULL unless it is watching. */
    LIST_ENTRY(auth_watch) link;
};

/* `on_end` is called at most once, when the token is revoked or expires, or the browser signs out. */
void auth_watch(struct gateway *gateway, struct auth_watch *watch, const struct caller *caller,
                void (*on_end)(struct auth_watch *watch));
void auth_unwatch(struct auth_watch *watch);

/* Counts one request against the user's rate. HTTP requests are counted already, but not messages. */
int auth_spend(struct gateway *gateway, const struct caller *caller, struct failure *failure);

/* What token_create accepts: these, and from a door also `delegated` and the session's `incarnation`. */
extern const struct field token_fields[];

/*
 * Makes a token as POST /v1/tokens does, and audits it. Borrows `options`. The reply is {id, token, user,
 * scopes, ...}. This and token_revoke call back once, and before returning if they refuse at once.
 */
void token_create(struct gateway *gateway, const struct caller *maker, json_t *options,
                  token_callback callback, void *arg);
/* Ends the token, those that inherit from it, and their sockets and streams on every gateway. */
void token_revoke(struct gateway *gateway, const struct caller *caller, const char *token_id,
                  token_callback callback, void *arg);
/* {tokens: [...], next?}: the user's tokens that the caller may revoke, by id. `after` may be NULL. */
void token_list(struct gateway *gateway, const struct caller *caller, const char *user, const char *after,
                int limit, token_callback callback, void *arg);

#endif
