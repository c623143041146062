/* A server in a session may have keys of its own in the same headers, so ours are told by looking them up. */
#include "gateway/ports/own_tokens.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "gateway/auth/auth.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

static const char *const HEADERS[] = {"authorization", "x-api-key"};

struct search {
    struct http_request *request;
    size_t next; /* In HEADERS. */
    json_t *found;
    own_tokens_callback *callback;
};

/* What one of our doors would take for the token, or NULL. It may point into `decoded`. */
static const char *candidate(const struct http_request *request, const char *header, struct buffer *decoded)
{
    const char *value = http_header(request, header);
    if (!value || !text_equal(header, "authorization"))
        return text_starts_with(value, "e2b_") ? value + strlen("e2b_") : value;
    size_t scheme_length = strcspn(value, " \t");
    const char *secret = value + scheme_length + strspn(value + scheme_length, " \t");
    if (strncasecmp(value, "basic", strlen("basic")) != 0)
        return secret[0] != '\0' ? secret : value;
    const char *colon = base64_append_decoded(decoded, secret, strlen(secret)) && decoded->size > 0
                            ? strchr(decoded->data, ':')
                            : NULL;
    return colon ? colon + 1 : NULL;
}

static void note(struct search *search, const struct auth_result *identity)
{
    if (identity->failure.code != FAILURE_UNAUTHORIZED)
        json_array_append_new(search->found, json_string(HEADERS[search->next]));
}

static void go_on(struct search *search);

static void on_identified(void *context, const struct auth_result *identity)
{
    struct search *search = context;
    note(search, identity);
    search->next++;
    go_on(search);
}

static void go_on(struct search *search)
{
    struct gateway *gateway = search->request->gateway;
    for (; search->next < COUNT_OF(HEADERS); search->next++) {
        struct buffer decoded = {0};
        struct auth_result identity = {.failure.code = FAILURE_UNAUTHORIZED};
        const char *token = candidate(search->request, HEADERS[search->next], &decoded);
        bool is_known = !token || !auth_may_be_token(gateway, token) ||
                        auth_identify(gateway, token, &identity, on_identified, search);
        buffer_free(&decoded);
        if (!is_known)
            return;
        note(search, &identity);
    }
    search->callback(search->request, search->found);
    json_decref(search->found);
    free(search);
}

void own_tokens_find(struct http_request *request, own_tokens_callback *callback)
{
    struct search *search = memory_new(sizeof *search);
    *search = (struct search){.request = request, .found = json_array(), .callback = callback};
    go_on(search);
}
