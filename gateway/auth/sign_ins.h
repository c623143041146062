/*
 * A sign-in lets one browser act as a token without holding it, until it signs out or the token ends.
 *
 * It has two secrets. Browsers send a cookie to every port of a host, so the cookie alone opens nothing: it
 * needs the proof, which the page keeps in storage that only its own origin can read.
 */
#ifndef GATEWAY_AUTH_SIGN_INS_H
#define GATEWAY_AUTH_SIGN_INS_H

#include "gateway/auth/auth.h"
#include "kernelgate/crypto.h"

/*
 * Signs in as `token`, and gives {cookie, proof}. `cookie` is the one that the browser has, or NULL: its
 * sign-in is renewed if it is of the same token, and otherwise ended. This and sign_in_end call back once,
 * and before returning if they need not ask Redis.
 */
void sign_in_begin(struct gateway *gateway, const char *token, const char *cookie, token_callback callback,
                   void *arg);

/* Which proof is asked for. */
enum proof_kind {
    PROOF_FULL,
    PROOF_FILES, /* A weaker one, for the addresses of files. */
    PROOF_NONE   /* The cookie alone; `proof` is "". */
};

/* Answers as auth_identify does. */
bool sign_in_identify(struct gateway *gateway, const char *cookie, enum proof_kind kind, const char *proof,
                      struct auth_result *now, auth_callback callback, void *arg);
void sign_in_file_proof(const char *proof, char file_proof[SHA256_HEX_SIZE]);

/* Ends the sign-in, and its sockets and streams, on every gateway. It is no failure if there is none. */
void sign_in_end(struct gateway *gateway, const char *cookie, token_callback callback, void *arg);

#endif
