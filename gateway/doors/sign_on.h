/* Single sign-on: a proxy in front checks who the person is, and names them in auth.user_header. */
#ifndef GATEWAY_DOORS_SIGN_ON_H
#define GATEWAY_DOORS_SIGN_ON_H

#include "gateway/auth/auth.h"
#include "gateway/http/http.h"

/* Refuses settings under which someone other than the proxy could name a user. */
int sign_on_check_settings(const struct settings *settings, struct failure *failure);
bool sign_on_is_enabled(const struct settings *settings);

/* The value of auth.user_header, whoever sent it; or NULL. */
const char *sign_on_header(const struct http_request *request);
/* Whom the proxy vouches for. It does not check which site the request came from. */
void sign_on_identify(const struct http_request *request, struct auth_result *identity);

#endif
