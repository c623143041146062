#include "cli/up/token.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli/host/state.h"
#include "kernelgate/crypto.h"
#include "kernelgate/file.h"

enum {
    TOKEN_DIGITS = 48
};

int token_prepare(struct settings *settings, struct failure *failure)
{
    if (settings_text(settings, "auth.token")[0] != '\0' || settings_flag(settings, "auth.disabled"))
        return 0;
    char *path = state_path(settings, "token");
    struct buffer token = {.max_size = 4096};
    int rv = file_read(path, &token);
    if (rv == 0)
        buffer_truncate(&token, strcspn(token.data, " \r\n"));
    if (rv == 0 ? token.size == 0 : errno == ENOENT) {
        crypto_random_hex(buffer_reserve(&token, TOKEN_DIGITS), TOKEN_DIGITS + 1);
        buffer_commit(&token, TOKEN_DIGITS);
        rv = file_replace(path, token.data, token.size, 0600);
    }
    rv = rv == 0
             ? settings_set(settings, "auth.token", token.data, failure)
             : failure_set(failure, FAILURE_UNAVAILABLE,
                           "Cannot keep the token in %s (%s): give one with --token.", path, strerror(errno));
    buffer_free(&token);
    free(path);
    return rv;
}
