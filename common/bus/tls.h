/* The client's side of one TLS connection to Redis. It touches no socket: bytes go in, and bytes come out. */
#ifndef COMMON_BUS_TLS_H
#define COMMON_BUS_TLS_H

#include "common/bus/tls_files.h"
#include "kernelgate/buffer.h"

struct tls;

struct tls *tls_new(const struct tls_files *files, const char *host);
/* Accepts NULL. */
void tls_free(struct tls *tls);

/* Takes bytes from the socket. Follow it with tls_read, until that gives no more. */
void tls_feed(struct tls *tls, const char *bytes, size_t size);
/*
 * Begins or continues the handshake, and decrypts. Gives a count, 0 if it must be fed first, UV_EOF, or
 * UV_EPROTO. What it has to send is appended to `wire`.
 */
int tls_read(struct tls *tls, char *out, int size, struct buffer *wire);

/* False during the handshake, and while a later message of TLS's own has only partly arrived. */
bool tls_can_write(const struct tls *tls);
/* Appends the encrypted bytes to `wire`. Gives 0 or UV_EPROTO. */
int tls_write(struct tls *tls, const char *bytes, size_t size, struct buffer *wire);

/* If TLS is why the connection ended with libuv's `error`, fills in the cause and a hint, and returns true.
 */
bool tls_explain(const struct tls *tls, int error, struct failure *failure);

#endif
