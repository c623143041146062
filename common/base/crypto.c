#include "kernelgate/crypto.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char DIGITS[] = "0123456789abcdef";

static void digest_to_hex(const unsigned char digest[SHA256_DIGEST_LENGTH], char out[SHA256_HEX_SIZE])
{
    for (size_t i = 0; i < SHA256_DIGEST_LENGTH; i++) {
        out[2 * i] = DIGITS[digest[i] >> 4];
        out[2 * i + 1] = DIGITS[digest[i] & 15];
    }
    out[SHA256_HEX_SIZE - 1] = '\0';
}

void crypto_random_hex(char *out, size_t size)
{
    if (RAND_bytes((unsigned char *)out, (int)size) != 1)
        abort();
    for (size_t i = 0; i + 1 < size; i++)
        out[i] = DIGITS[out[i] & 15];
    out[size - 1] = '\0';
}

void crypto_random_uuid(char out[UUID_SIZE])
{
    crypto_random_hex(out, UUID_SIZE);
    out[19] = "89ab"[(strchr(DIGITS, out[19]) - DIGITS) & 3];
    out[14] = '4';
    out[8] = out[13] = out[18] = out[23] = '-';
}

/* SHA256() looks its algorithm up on every call, which takes longer than hashing a token or a cell. */
static EVP_MD *sha256;

static void fetch_sha256(void)
{
    sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
}

void crypto_sha256_hex(const void *data, size_t size, char out[SHA256_HEX_SIZE])
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    static CRYPTO_ONCE once = CRYPTO_ONCE_STATIC_INIT;
    if (CRYPTO_THREAD_run_once(&once, fetch_sha256) != 1 ||
        EVP_Digest(data, size, digest, NULL, sha256, NULL) != 1)
        abort();
    digest_to_hex(digest, out);
}

int crypto_sha256_file_hex(int fd, size_t max_bytes, char out[SHA256_HEX_SIZE])
{
    unsigned char piece[65536], digest[SHA256_DIGEST_LENGTH];
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    if (!context || EVP_DigestInit(context, EVP_sha256()) != 1)
        abort();
    size_t total = 0;
    ssize_t size;
    while ((size = read(fd, piece, sizeof piece)) > 0 && (total += size) <= max_bytes)
        EVP_DigestUpdate(context, piece, size);
    int rv = size < 0 ? -errno : size > 0 ? -EFBIG : 0;
    EVP_DigestFinal(context, digest, NULL);
    EVP_MD_CTX_free(context);
    digest_to_hex(digest, out);
    return rv;
}

void crypto_hmac(const void *key, size_t key_size, const void *data, size_t size,
                 unsigned char out[SHA256_BYTES])
{
    if (!HMAC(EVP_sha256(), key, (int)key_size, data, size, out, NULL))
        abort();
}

void crypto_hmac_hex(const char *key, const void *data, size_t size, char out[SHA256_HEX_SIZE])
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    crypto_hmac(key, strlen(key), data, size, digest);
    digest_to_hex(digest, out);
}

bool crypto_equal(const char *left, const char *right)
{
    if (!left || !right)
        return false;
    size_t size = strlen(left);
    return size == strlen(right) && CRYPTO_memcmp(left, right, size) == 0;
}
