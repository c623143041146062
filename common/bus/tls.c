#include "common/bus/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    RECORD_BYTES = 16 * 1024,
    RECORD_OVERHEAD_BYTES = 128, /* More than any cipher adds. */
};

struct tls {
    SSL *ssl;
    char *name; /* That the server's certificate must have. */
    bool has_bad_name;
    bool asked_for_certificate;
    bool accepted; /* The server has sent data. In TLS 1.3 nothing sooner shows that it took our certificate.
                    */
    unsigned long error; /* OpenSSL's first. */
};

static int on_certificate_asked(SSL *ssl, void *context)
{
    ((struct tls *)context)->asked_for_certificate = true;
    return 1;
}

static bool expect_name(SSL *ssl, char *name)
{
    /* An address is checked against the certificate's addresses, and RFC 6066 keeps it out of SNI. */
    X509_VERIFY_PARAM *checks = SSL_get0_param(ssl);
    if (X509_VERIFY_PARAM_set1_ip_asc(checks, name))
        return true;
    size_t size = strlen(name);
    if (size > 1 && name[size - 1] == '.')
        name[--size] = '\0';
    X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    /* To OpenSSL, an empty name means any, and one that starts with a dot means any beneath it. */
    return size > 0 && name[0] != '.' && X509_VERIFY_PARAM_set1_host(checks, name, size) &&
           SSL_set_tlsext_host_name(ssl, name);
}

struct tls *tls_new(const struct tls_files *files, const char *host)
{
    struct tls *tls = memory_new(sizeof *tls);
    tls->ssl = tls_files_new_ssl(files);
    tls->name = text_copy(tls_files_server_name(files, host));
    tls->has_bad_name = !expect_name(tls->ssl, tls->name);
    SSL_set_bio(tls->ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_cert_cb(tls->ssl, on_certificate_asked, tls);
    SSL_set_connect_state(tls->ssl);
    return tls;
}

void tls_free(struct tls *tls)
{
    if (!tls)
        return;
    SSL_free(tls->ssl);
    free(tls->name);
    free(tls);
}

static void take_output(struct tls *tls, struct buffer *wire)
{
    BIO *output = SSL_get_wbio(tls->ssl);
    size_t size = BIO_ctrl_pending(output);
    if (size > 0 && BIO_read_ex(output, buffer_reserve(wire, size), size, &size))
        buffer_commit(wire, size);
}

static int note_error(struct tls *tls)
{
    if (!tls->error)
        tls->error = ERR_peek_error();
    ERR_clear_error();
    return UV_EPROTO;
}

void tls_feed(struct tls *tls, const char *bytes, size_t size)
{
    BIO_write(SSL_get_rbio(tls->ssl), bytes, (int)size);
}

int tls_read(struct tls *tls, char *out, int size, struct buffer *wire)
{
    if (tls->has_bad_name)
        return UV_EPROTO;
    ERR_clear_error(); /* SSL_get_error would take what others left in this thread's queue for ours. */
    int count = SSL_read(tls->ssl, out, size), outcome = SSL_get_error(tls->ssl, count);
    take_output(tls, wire);
    tls->accepted |= count > 0;
    if (count > 0)
        return count;
    return outcome == SSL_ERROR_WANT_READ ? 0 : outcome == SSL_ERROR_ZERO_RETURN ? UV_EOF : note_error(tls);
}

bool tls_can_write(const struct tls *tls)
{
    return SSL_is_init_finished(tls->ssl);
}

int tls_write(struct tls *tls, const char *bytes, size_t size, struct buffer *wire)
{
    ERR_clear_error();
    buffer_reserve(wire, size + (size / RECORD_BYTES + 1) * RECORD_OVERHEAD_BYTES);
    /* One record at a time, since OpenSSL's buffer would keep the size of the largest command for good. */
    for (size_t at = 0; at < size; at += RECORD_BYTES) {
        if (SSL_write(tls->ssl, bytes + at, (int)MIN(size - at, RECORD_BYTES)) <= 0)
            return note_error(tls);
        take_output(tls, wire);
    }
    return 0;
}

static void explain_server_certificate(const struct tls *tls, long fault, struct failure *failure)
{
    const char *words = X509_verify_cert_error_string(fault);
    switch (fault) {
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH:
        failure_set(failure, FAILURE_BAD_REQUEST, "its certificate is not for %s", tls->name);
        failure_hint(failure, "use a name that the certificate has, or set redis.tls_server_name to one");
        break;
    case X509_V_ERR_CERT_HAS_EXPIRED:
    case X509_V_ERR_CERT_NOT_YET_VALID:
        failure_set(failure, FAILURE_UNAVAILABLE, "its %s", words);
        failure_hint(failure, "renew it or its authority's, or correct this host's clock");
        break;
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
        failure_set(failure, FAILURE_BAD_REQUEST, "its certificate is from an unknown authority");
        failure_hint(failure, "name that authority's certificate in redis.tls_ca_file");
        break;
    default:
        failure_set(failure, FAILURE_BAD_REQUEST, "its certificate is not valid: %s", words);
        failure_hint(failure, "check it against redis.tls_ca_file with `openssl verify`");
    }
}

static void explain_client_certificate(const struct tls *tls, const char *alert, struct failure *failure)
{
    if (SSL_get_certificate(tls->ssl)) {
        failure_set(failure, FAILURE_BAD_REQUEST, "it refused the client certificate: %s", alert);
        failure_hint(failure, "redis.tls_cert_file must be in date, and from an authority that it trusts");
    } else {
        failure_set(failure, FAILURE_BAD_REQUEST, "it wants a client certificate");
        failure_hint(failure, "set redis.tls_cert_file and redis.tls_key_file");
    }
}

bool tls_explain(const struct tls *tls, int error, struct failure *failure)
{
    int reason = ERR_GET_REASON(tls->error);
    const char *words = ERR_reason_error_string(tls->error);
    /* OpenSSL's reasons from this offset on are the alerts that the peer sent. */
    bool is_alert = ERR_GET_LIB(tls->error) == ERR_LIB_SSL && reason >= SSL_AD_REASON_OFFSET &&
                    reason <= SSL_AD_REASON_OFFSET + UINT8_MAX;
    bool server_speaks_tls = is_alert || SSL_get_state(tls->ssl) != TLS_ST_CW_CLNT_HELLO;

    if (tls->has_bad_name) {
        failure_set(failure, FAILURE_BAD_REQUEST, "no certificate can be for the name \"%.256s\"", tls->name);
        failure_hint(failure, "correct it in redis.url or redis.tls_server_name");
    } else if (SSL_get_verify_result(tls->ssl) != X509_V_OK) {
        explain_server_certificate(tls, SSL_get_verify_result(tls->ssl), failure);
    } else if (is_alert && tls->asked_for_certificate && !tls->accepted) {
        explain_client_certificate(tls, SSL_alert_desc_string_long(reason - SSL_AD_REASON_OFFSET), failure);
    } else if (!server_speaks_tls) {
        failure_set(failure, FAILURE_UNAVAILABLE, "it did not answer the TLS handshake: %s",
                    words ? words : uv_strerror(error));
        failure_hint(failure, "if that port has no TLS, write redis:// in redis.url");
    } else if (tls->error) {
        failure_set(failure, FAILURE_UNAVAILABLE, "TLS failed: %s", words ? words : "no reason was given");
        failure_hint(failure, "see its log");
    } else {
        return false;
    }
    return true;
}
