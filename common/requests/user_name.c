#include "kernelgate/user_name.h"

#include <string.h>

#include "kernelgate/crypto.h"
#include "kernelgate/text.h"

#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define PLAIN "0123456789_-." LOWER_CASE

enum {
    DIGEST_DIGITS = 32,
    START_BYTES = ID_SIZE - 2 - DIGEST_DIGITS
};

/* A leading dot would hide the user's folder, or name one of ours. */
static bool is_spelt_with(const char *text, const char *allowed)
{
    size_t length = strlen(text);
    return length > 0 && length < ID_SIZE && text[0] != '.' && strspn(text, allowed) == length;
}

bool user_name_is_digest(const char *text)
{
    const char *mark = text + strspn(text, PLAIN);
    return is_spelt_with(text, PLAIN "~") && mark[0] == '~' && strlen(mark + 1) == DIGEST_DIGITS &&
           strspn(mark + 1, "0123456789abcdef") == DIGEST_DIGITS;
}

/* It refuses the characters that make a list or a display name, but leaves the rest to the sign-on. */
static bool is_address(const char *text)
{
    size_t length = strlen(text);
    const char *at = strchr(text, '@');
    for (size_t i = 0; i < length; i++) {
        if ((unsigned char)text[i] <= ' ' || text[i] == '\x7f')
            return false;
    }
    return at && at != text && at[1] != '\0' && !strchr(at + 1, '@') && length <= USER_ADDRESS_MAX_BYTES &&
           !strpbrk(text, "\"(),:;<>[\\]") && utf8_is_valid(text, length);
}

static void name_by_digest(const char *address, char name[ID_SIZE])
{
    char digest[SHA256_HEX_SIZE];
    crypto_sha256_hex(address, strlen(address), digest);
    size_t length = strnlen(address, START_BYTES);
    for (size_t i = 0; i < length; i++)
        name[i] = (char)(address[i] == '@' ? '-' : strchr(PLAIN, address[i]) ? address[i] : '_');
    if (address[0] == '.')
        name[0] = '_';
    name[length] = '~';
    memcpy(name + length + 1, digest, DIGEST_DIGITS);
    name[length + 1 + DIGEST_DIGITS] = '\0';
}

bool user_name_parse(const char *text, char name[ID_SIZE])
{
    if (!text)
        return false;
    if (is_spelt_with(text, PLAIN "ABCDEFGHIJKLMNOPQRSTUVWXYZ") || user_name_is_digest(text)) {
        memcpy(name, text, strlen(text) + 1);
        return true;
    }
    if (!is_address(text))
        return false;
    /* Only ASCII loses its case. Unicode's rules would make the Kelvin sign a `k`, and two people one. */
    char address[USER_ADDRESS_MAX_BYTES + 1] = "";
    for (size_t i = 0; text[i] != '\0'; i++)
        address[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);
    if (is_spelt_with(address, PLAIN "@+'"))
        memcpy(name, address, strlen(address) + 1);
    else
        name_by_digest(address, name);
    return true;
}

int user_name_read(const char *text, char name[ID_SIZE], struct failure *failure)
{
    if (user_name_parse(text, name))
        return 0;
    return failure_set(failure, FAILURE_BAD_REQUEST, "`user` must be " USER_NAME_RULE ".");
}

bool user_name_is_stored(const char *text)
{
    char name[ID_SIZE];
    return user_name_parse(text, name) && text_equal(name, text);
}
