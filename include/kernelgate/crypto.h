/* Random ids, hashes and comparisons, all by OpenSSL. */
#ifndef KERNELGATE_CRYPTO_H
#define KERNELGATE_CRYPTO_H

#include <stdbool.h>
#include <stddef.h>

enum {
    SHA256_BYTES = 32,
    SHA256_HEX_SIZE = 65,
    UUID_SIZE = 37
};

/* Fills `out` with `size - 1` random lower-case hex digits and a NUL. */
void crypto_random_hex(char *out, size_t size);
/* A dashed version 4 UUID. */
void crypto_random_uuid(char out[UUID_SIZE]);
void crypto_sha256_hex(const void *data, size_t size, char out[SHA256_HEX_SIZE]);
/* The same for the rest of an open file. It blocks. 0, or a negated errno: -EFBIG past `max_bytes`. */
int crypto_sha256_file_hex(int fd, size_t max_bytes, char out[SHA256_HEX_SIZE]);
void crypto_hmac(const void *key, size_t key_size, const void *data, size_t size,
                 unsigned char out[SHA256_BYTES]);
void crypto_hmac_hex(const char *key, const void *data, size_t size, char out[SHA256_HEX_SIZE]);
/* Takes the same time wherever the two differ. */
bool crypto_equal(const char *left, const char *right);

#endif
