/* What STS or a container's credentials endpoint answers. Nothing here connects. */
#include <assert.h>
#include <stdint.h>
#include <string.h>

#include "worker/store/s3_role.h"

#define TOKEN "eyJhbGciOiJSUzI1NiJ9.hidden"

static bool fits_a_header(const char *text)
{
    return text && text[0] && !strpbrk(text, "\r\n");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer reply = {0};
    if (size > 0)
        buffer_append(&reply, data, size);
    for (enum s3_role_kind kind = S3_ROLE_WEB_IDENTITY; kind <= S3_ROLE_CONTAINER; kind++) {
        const struct s3_role role = {.kind = kind, .server = "stand-in", .token_variable = "VARIABLE"};
        struct s3_keys keys = {0};
        struct failure failure;
        if (s3_role_read_reply(&role, 200, &reply, TOKEN, &keys, &failure) == 0)
            assert(fits_a_header(keys.access_key) && fits_a_header(keys.secret_key) &&
                   fits_a_header(keys.session_token) && keys.expires_ms >= 0);
        s3_keys_free(&keys);
        int rv = s3_role_read_reply(&role, 403, &reply, TOKEN, &keys, &failure);
        assert(rv != 0 && !keys.access_key && !strstr(failure.message, TOKEN));
    }
    buffer_free(&reply);
    return 0;
}
