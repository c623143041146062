/* The authorities, certificate and key that `redis.tls_*` name, kept up to date as their files are renewed.
 */
#ifndef COMMON_BUS_TLS_FILES_H
#define COMMON_BUS_TLS_FILES_H

#include <openssl/types.h>
#include <uv.h>

#include "kernelgate/settings.h"

struct tls_files;

/* The name of a `redis.tls_*` setting that is set, or NULL. */
const char *tls_files_given(const struct settings *settings);

/* Blocks to read them. NULL with `bad_request` if they cannot be used. */
struct tls_files *tls_files_load(uv_loop_t *loop, const struct settings *settings, struct failure *failure);
/* Reads them again in libuv's pool, if they have changed. While the new ones are unusable, the old ones stay.
 */
void tls_files_refresh(struct tls_files *files);
/* Accepts NULL. */
void tls_files_free(struct tls_files *files);

/* For the latest good files. The caller owns it, and it may outlive `files`. */
SSL *tls_files_new_ssl(const struct tls_files *files);
/* The name that the certificate of the server at `host` must have. */
const char *tls_files_server_name(const struct tls_files *files, const char *host);

#endif
