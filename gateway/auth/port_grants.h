/*
 * A port's grant lets whoever knows its label reach one port of one session, on behalf of the token that made
 * it. It ends when it expires or is revoked, and with that token. The label is the first part of a host name.
 */
#ifndef GATEWAY_AUTH_PORT_GRANTS_H
#define GATEWAY_AUTH_PORT_GRANTS_H

#include "gateway/auth/auth.h"

enum {
    PORT_LABEL_LENGTH = 52
};

/* Whether the host's first part has the form of a label. */
bool port_label_starts(const char *host);
/* For such a host. Answers as auth_identify does, with the caller that the grant was made with. */
bool port_grant_identify(struct gateway *gateway, const char *host, struct auth_result *now,
                         auth_callback callback, void *arg);

/*
 * These call back once, and perhaps before returning. `holder` is from caller_for_port, and names the
 * session. A grant reads as {id, port, made_by, created_at, expires_at}.
 */

/* Gives the grant with its `label`, which is not stored. `maker` is the caller that `holder` was made from.
 */
void port_grant_create(struct gateway *gateway, const struct caller *maker, const struct caller *holder,
                       int64_t lifetime_ms, token_callback callback, void *arg);
/* {ports: [all of the session's grants]} */
void port_grant_list(struct gateway *gateway, const struct caller *holder, token_callback callback,
                     void *arg);
/* Also ends the requests and WebSockets that use it, on every gateway. It is audited as `holder`'s doing. */
void port_grant_revoke(struct gateway *gateway, const struct caller *holder, const char *id,
                       token_callback callback, void *arg);

#endif
