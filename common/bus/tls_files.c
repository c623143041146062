#include "common/bus/tls_files.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "kernelgate/bus.h"
#include "kernelgate/file.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    MAX_FILE_BYTES = 4 << 20
};

enum kind {
    AUTHORITIES,
    CERTIFICATE,
    KEY,
    KIND_COUNT
};

static const char *const SETTINGS[] = {"redis.tls_ca_file", "redis.tls_cert_file", "redis.tls_key_file",
                                       "redis.tls_server_name"};

struct tls_files {
    uv_loop_t *loop;
    char *paths[KIND_COUNT]; /* "" where not set. */
    char *server_name;
    SSL_CTX *context;
    char *complaint; /* The last one logged, or NULL since the files were good. */
    bool refreshing, freed;

    /* While it is refreshing, these belong to the pool's thread. */
    uv_work_t work;
    char *stamp;            /* Of the files that `context` was made from. */
    SSL_CTX *renewed;       /* NULL unless they had changed and are good. */
    struct failure failure; /* No code unless they had changed and are bad. */
};

const char *tls_files_given(const struct settings *settings)
{
    for (size_t i = 0; i < COUNT_OF(SETTINGS); i++)
        if (settings_text(settings, SETTINGS[i])[0])
            return SETTINGS[i];
    return NULL;
}

const char *bus_key_file(const struct settings *settings)
{
    const char *key = settings_text(settings, SETTINGS[KEY]),
               *certificate = settings_text(settings, SETTINGS[CERTIFICATE]);
    return key[0] ? key : certificate[0] ? certificate : NULL;
}

static int refuse(const struct tls_files *files, enum kind kind, const char *fault, struct failure *failure)
{
    return failure_set(failure, FAILURE_BAD_REQUEST, "Cannot use %s (%s): %s.", SETTINGS[kind],
                       files->paths[kind], fault);
}

static int refuse_as_openssl(const struct tls_files *files, enum kind kind, struct failure *failure)
{
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    return refuse(files, kind, reason ? reason : "OpenSSL refuses it", failure);
}

/* OpenSSL's own would ask for the passphrase on the terminal. */
static int on_passphrase_wanted(char *out, int size, int for_writing, void *is_encrypted)
{
    *(bool *)is_encrypted = true;
    return -1;
}

/* Both authorities and chains: each certificate in the text, or NULL if there is none or one is damaged. */
static STACK_OF(X509) * read_certificates(BIO *text)
{
    STACK_OF(X509) *all = sk_X509_new_null();
    bool is_encrypted;
    for (X509 *one; (one = PEM_read_bio_X509_AUX(text, NULL, on_passphrase_wanted, &is_encrypted));)
        sk_X509_push(all, one);
    if (sk_X509_num(all) > 0 && ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE)
        return all;
    sk_X509_pop_free(all, X509_free);
    return NULL;
}

static int use_certificates(const struct tls_files *files, enum kind kind, SSL_CTX *context, BIO *text,
                            struct failure *failure)
{
    STACK_OF(X509) *all = read_certificates(text);
    if (!all)
        return refuse(files, kind, "it must hold whole certificates in PEM form", failure);
    bool used = true;
    for (int i = 0; used && i < sk_X509_num(all); i++) {
        X509 *one = sk_X509_value(all, i);
        if (kind == AUTHORITIES)
            used = X509_STORE_add_cert(SSL_CTX_get_cert_store(context), one);
        else
            used = i == 0 ? SSL_CTX_use_certificate(context, one) : SSL_CTX_add1_chain_cert(context, one);
    }
    sk_X509_pop_free(all, X509_free);
    return used ? 0 : refuse_as_openssl(files, kind, failure);
}

static int use_key(const struct tls_files *files, enum kind kind, SSL_CTX *context, BIO *text,
                   struct failure *failure)
{
    bool is_encrypted = false;
    EVP_PKEY *key = PEM_read_bio_PrivateKey(text, NULL, on_passphrase_wanted, &is_encrypted);
    int rv = 0;
    if (is_encrypted)
        rv = refuse(files, kind, "the key has a passphrase, which `openssl pkey` can take off", failure);
    else if (!key && kind == CERTIFICATE)
        rv = refuse(files, kind, "it holds no private key, and redis.tls_key_file is not set", failure);
    else if (!key)
        rv = refuse(files, kind, "it holds no private key in PEM form", failure);
    else if (!X509_check_private_key(SSL_CTX_get0_certificate(context), key))
        rv = refuse(files, kind, "the key does not belong to the certificate", failure);
    else if (!SSL_CTX_use_PrivateKey(context, key))
        rv = refuse_as_openssl(files, kind, failure);
    EVP_PKEY_free(key);
    return rv;
}

/* OpenSSL would open the file without O_CLOEXEC, and a process started meanwhile could inherit the key. */
static int use_file(const struct tls_files *files, enum kind kind, SSL_CTX *context,
                    int (*use)(const struct tls_files *, enum kind, SSL_CTX *, BIO *, struct failure *),
                    struct failure *failure)
{
    struct buffer content = {.max_size = MAX_FILE_BYTES};
    int rv;
    if (files->paths[kind][0] != '/') {
        rv = refuse(files, kind, "the path must be absolute", failure);
    } else if (file_read(files->paths[kind], &content) != 0) {
        rv = refuse(files, kind,
                    errno == EACCES
                        ? "permission denied to the services' user (state.user, if root starts them)"
                        : strerror(errno),
                    failure);
    } else {
        BIO *text = BIO_new_mem_buf(content.data ? content.data : "", (int)content.size);
        rv = use(files, kind, context, text, failure);
        BIO_free(text);
    }
    buffer_free(&content);
    ERR_clear_error();
    return rv;
}

static SSL_CTX *make_context(const struct tls_files *files, struct failure *failure)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    if (!context) {
        failure_set(failure, FAILURE_BAD_REQUEST, "OpenSSL cannot start: check its configuration file.");
        return NULL;
    }
    if (SSL_CTX_get_min_proto_version(context) < TLS1_2_VERSION)
        SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    /* What the operator lists is trusted, even if it is not a root. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);

    int rv = 0;
    if (files->paths[CERTIFICATE][0] &&
        (rv = use_file(files, CERTIFICATE, context, use_certificates, failure)) == 0)
        rv = use_file(files, files->paths[KEY][0] ? KEY : CERTIFICATE, context, use_key, failure);
    if (rv == 0 && files->paths[AUTHORITIES][0])
        rv = use_file(files, AUTHORITIES, context, use_certificates, failure);
    else if (rv == 0)
        SSL_CTX_set_default_verify_paths(context);
    if (rv == 0)
        return context;
    SSL_CTX_free(context);
    return NULL;
}

/* Text that changes when any of the files does. */
static char *take_stamp(const struct tls_files *files)
{
    const char *system_authorities = getenv(X509_get_default_cert_file_env());
    struct buffer stamp = {0};
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
        const char *path = files->paths[kind];
        if (kind == AUTHORITIES && !path[0])
            path = system_authorities ? system_authorities : X509_get_default_cert_file();
        struct stat found;
        if (stat(path, &found) != 0)
            found = (struct stat){0};
        buffer_printf(&stamp, "%ju %jd %jd.%ld ", (uintmax_t)found.st_ino, (intmax_t)found.st_size,
                      (intmax_t)found.st_ctim.tv_sec, found.st_ctim.tv_nsec);
    }
    return buffer_take(&stamp);
}

struct tls_files *tls_files_load(uv_loop_t *loop, const struct settings *settings, struct failure *failure)
{
    if (settings_text(settings, SETTINGS[KEY])[0] && !settings_text(settings, SETTINGS[CERTIFICATE])[0]) {
        failure_set(failure, FAILURE_BAD_REQUEST, "redis.tls_key_file needs redis.tls_cert_file.");
        return NULL;
    }
    struct tls_files *files = memory_new(sizeof *files);
    files->loop = loop;
    for (enum kind kind = 0; kind < KIND_COUNT; kind++)
        files->paths[kind] = text_copy(settings_text(settings, SETTINGS[kind]));
    files->server_name = text_copy(settings_text(settings, "redis.tls_server_name"));
    files->stamp = take_stamp(files);
    if ((files->context = make_context(files, failure)))
        return files;
    tls_files_free(files);
    return NULL;
}

static void read_if_changed(uv_work_t *work)
{
    struct tls_files *files = CONTAINER_OF(work, struct tls_files, work);
    char *stamp = take_stamp(files);
    files->failure.code = FAILURE_NONE;
    files->renewed = text_equal(stamp, files->stamp) ? NULL : make_context(files, &files->failure);
    free(files->renewed ? files->stamp : stamp);
    if (files->renewed)
        files->stamp = stamp;
}

static void on_refreshed(uv_work_t *work, int status)
{
    struct tls_files *files = CONTAINER_OF(work, struct tls_files, work);
    files->refreshing = false;
    if (files->renewed) {
        SSL_CTX_free(files->context);
        files->context = files->renewed;
        log_info("Read the renewed TLS files, for the next connections to Redis.");
    } else if (files->failure.code && !text_equal(files->failure.message, files->complaint)) {
        log_warning("%s The TLS files that were read before stay in use.", files->failure.message);
    }
    free(files->complaint);
    files->complaint = files->failure.code ? text_copy(files->failure.message) : NULL;
    if (files->freed)
        tls_files_free(files);
}

void tls_files_refresh(struct tls_files *files)
{
    if (files->refreshing)
        return;
    files->refreshing = true;
    uv_queue_work(files->loop, &files->work, read_if_changed, on_refreshed);
}

void tls_files_free(struct tls_files *files)
{
    if (!files)
        return;
    files->freed = true;
    if (files->refreshing)
        return;
    SSL_CTX_free(files->context);
    for (enum kind kind = 0; kind < KIND_COUNT; kind++)
        free(files->paths[kind]);
    free(files->server_name);
    free(files->complaint);
    free(files->stamp);
    free(files);
}

SSL *tls_files_new_ssl(const struct tls_files *files)
{
    SSL *ssl = SSL_new(files->context);
    if (!ssl)
        abort(); /* Out of memory, as in memory_new. */
    return ssl;
}

const char *tls_files_server_name(const struct tls_files *files, const char *host)
{
    return files->server_name[0] ? files->server_name : host;
}
