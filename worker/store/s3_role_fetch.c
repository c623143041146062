/* Asks STS or the container's host for a role's keys, and reads the reply. No failure holds a key or a token.
 */
#include "worker/store/s3_role.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "kernelgate/clock.h"
#include "kernelgate/file.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/store/s3_http.h"

enum {
    MAX_TOKEN_BYTES = 64 * 1024,
    MAX_REPLY_BYTES = 64 * 1024,
    TOKEN_SIGN_BYTES = 12, /* Text that holds this much of the token's start is taken to quote it. */
};

static const char *server_kind(const struct s3_role *role)
{
    return role->kind == S3_ROLE_WEB_IDENTITY ? "STS" : "The container's credentials endpoint";
}

/* A copy without the white space around it, or NULL unless that leaves one line that a header can carry. */
static char *copy_line(const char *text)
{
    static const char SPACE[] = " \t\r\n";
    if (!text)
        return NULL;
    text += strspn(text, SPACE);
    size_t size = strlen(text);
    while (size > 0 && strchr(SPACE, text[size - 1]))
        size--;
    for (size_t i = 0; i < size; i++)
        if ((unsigned char)text[i] < ' ' || (unsigned char)text[i] > '~')
            return NULL;
    return size > 0 ? memory_copy(text, size) : NULL;
}

/* From a container's JSON, or else from STS's XML. To free(), or NULL. */
static char *read_field(const struct buffer *reply, const json_t *object, const char *name)
{
    char *text = object ? text_copy(json_get_text(object, name)) : s3_first_element(reply->data, name);
    char *line = copy_line(text);
    free(text);
    return line;
}

static int read_keys(const struct s3_role *role, const struct buffer *reply, const json_t *object,
                     struct s3_keys *keys, struct failure *failure)
{
    const char *token_name = role->kind == S3_ROLE_WEB_IDENTITY ? "SessionToken" : "Token";
    char *expiry = read_field(reply, object, "Expiration");
    *keys = (struct s3_keys){read_field(reply, object, "AccessKeyId"),
                             read_field(reply, object, "SecretAccessKey"),
                             read_field(reply, object, token_name), expiry ? clock_parse_iso(expiry) : -1};
    free(expiry);
    const char *lacking = !keys->access_key      ? "AccessKeyId"
                          : !keys->secret_key    ? "SecretAccessKey"
                          : !keys->session_token ? token_name
                          : keys->expires_ms < 0 ? "Expiration"
                                                 : NULL;
    if (!lacking)
        return 0;
    s3_keys_free(keys);
    return failure_set(failure, FAILURE_UNAVAILABLE, "%s at %s answered without a valid %s.",
                       server_kind(role), role->server, lacking);
}

/* One of the server's own words on a refusal, which go by two spellings; to free(), or NULL. */
static char *read_word(const struct buffer *reply, const json_t *object, const char *name, const char *other)
{
    char *word = read_field(reply, object, name);
    return word ? word : read_field(reply, object, other);
}

static const char *without_token(const char *words, const char *token)
{
    if (words && token && memmem(words, strlen(words), token, MIN(strlen(token), TOKEN_SIGN_BYTES)))
        return "its words are left out, since they quote the token.";
    return words;
}

static int read_refusal(const struct s3_role *role, long status, const struct buffer *reply,
                        const json_t *object, const char *token, struct failure *failure)
{
    char *code = read_word(reply, object, "Code", "code"),
         *message = read_word(reply, object, "Message", "message");
    if (!message && reply->data && !strpbrk(reply->data, "<{"))
        message = copy_line(reply->data); /* The agent of EKS answers in plain text. */
    bool passing = status >= 500 || status == 408 || status == 429 || text_equal(code, "Throttling") ||
                   text_equal(code, "IDPCommunicationError");
    failure_set(failure, passing ? FAILURE_UNAVAILABLE : FAILURE_UNAUTHORIZED,
                "%s at %s gave no keys for S3, and answered %ld%s%.64s: %.300s", server_kind(role),
                role->server, status, code ? " " : "", code ? without_token(code, token) : "",
                message ? without_token(message, token) : "it gave no reason.");
    free(code);
    free(message);
    if (!passing && role->kind == S3_ROLE_WEB_IDENTITY)
        failure_hint(failure, "Check AWS_ROLE_ARN, the role's trust policy, and the token in %s.",
                     role->token_variable);
    else if (!passing)
        failure_hint(failure, "Check that the container has a role, and %s.", role->token_variable);
    return failure->code;
}

int s3_role_read_reply(const struct s3_role *role, long status, const struct buffer *reply, const char *token,
                       struct s3_keys *keys, struct failure *failure)
{
    json_t *object = reply->data ? json_parse(reply->data, reply->size, &(struct failure){0}) : NULL;
    int rv = status == 200 ? read_keys(role, reply, object, keys, failure)
                           : read_refusal(role, status, reply, object, token, failure);
    json_decref(object);
    return rv;
}

/* The file is read each time, since its token is replaced long before the worker ends. */
static int read_token(const struct s3_role *role, char **token, struct failure *failure)
{
    struct buffer content = {.max_size = MAX_TOKEN_BYTES};
    int rv = 0;
    if (role->token_file && file_read(role->token_file, &content) != 0) {
        rv = failure_set(failure, FAILURE_UNAUTHORIZED, "Cannot read %s (%s): %s.", role->token_variable,
                         role->token_file, strerror(errno));
        failure_hint(failure, "The worker's user (state.user, if root starts it) must be able to read it.");
    } else if ((role->token_file || role->token) &&
               !(*token = copy_line(role->token_file ? content.data : role->token))) {
        rv = failure_set(failure, FAILURE_UNAUTHORIZED, "The token in %s must be one line of ASCII text.",
                         role->token_variable);
    }
    buffer_free(&content);
    return rv;
}

static void prepare_web_identity(CURL *curl, const struct s3_role *role, const char *token)
{
    struct buffer form = {0};
    buffer_append_text(&form, "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn=");
    text_append_url_encoded(&form, role->arn);
    buffer_append_text(&form, "&RoleSessionName=");
    text_append_url_encoded(&form, role->session_name);
    buffer_append_text(&form, "&WebIdentityToken=");
    text_append_url_encoded(&form, token);
    curl_easy_setopt(curl, CURLOPT_COPYPOSTFIELDS, form.data);
    buffer_free(&form);
}

static int ask(const struct s3_role *role, CURL *curl, const char *token, const atomic_bool *stop,
               struct s3_keys *keys, struct failure *failure)
{
    struct curl_slist *headers = NULL;
    if (role->kind == S3_ROLE_WEB_IDENTITY) {
        prepare_web_identity(curl, role, token);
    } else {
        /* A proxy would see the token and the keys, and cannot reach this host's agent anyway. */
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
        headers = s3_add_header(headers, "Accept", "application/json");
        headers = token ? s3_add_header(headers, "Authorization", token) : headers;
    }
    struct buffer reply = {.max_size = MAX_REPLY_BYTES};
    CURLcode result = s3_perform(curl, role->url, headers, stop, &reply);
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    int rv = result == CURLE_OK
                 ? s3_role_read_reply(role, status, &reply, token, keys, failure)
                 : failure_set(failure, FAILURE_UNAVAILABLE, "%s at %s gave no keys for S3: %s.",
                               server_kind(role), role->server,
                               result == CURLE_WRITE_ERROR ? "its answer is too long"
                                                           : curl_easy_strerror(result));
    buffer_free(&reply);
    return rv;
}

int s3_role_fetch(const struct s3_role *role, long timeout_ms, const atomic_bool *stop, struct s3_keys *keys,
                  struct failure *failure)
{
    CURL *curl = curl_easy_init();
    if (!curl)
        return failure_set(failure, FAILURE_UNAVAILABLE, "libcurl could not start.");
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, timeout_ms);
    char *token = NULL;
    int rv = read_token(role, &token, failure);
    if (rv == 0)
        rv = ask(role, curl, token, stop, keys, failure);
    free(token);
    curl_easy_cleanup(curl);
    return rv;
}
