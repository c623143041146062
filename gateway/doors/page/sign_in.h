/* The routes that exchange a token for a sign-in (gateway/auth/sign_ins.h), and end one. */
#ifndef GATEWAY_DOORS_PAGE_SIGN_IN_H
#define GATEWAY_DOORS_PAGE_SIGN_IN_H

#include "gateway/http/http.h"

/* For /?token=: redirects to the same address without the token. */
void sign_in_by_link(struct http_request *request);
void sign_in_by_form(struct http_request *request);
/* guard_standard, but it also clears the cookie in which earlier releases kept the token. */
void sign_in_guard(struct http_request *request);
/* Tells the page who it is signed in as. */
void sign_in_describe(struct http_request *request);
void sign_out(struct http_request *request);

#endif
