/* Which requirements may be installed. packages/install.py applies the same lists to what they depend on. */
#include "worker/packages/packages.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

enum {
    MAX_REQUIREMENTS = 500,
    MAX_REQUIREMENT_BYTES = 500
};

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

/* The name as indexes compare it: lower case, with each run of - _ . as one dash. */
static void normalize(const char *text, size_t size, char name[MAX_REQUIREMENT_BYTES + 1])
{
    size_t used = 0;
    for (size_t i = 0; i < size && used < MAX_REQUIREMENT_BYTES; i++) {
        if (!strchr("-_.", text[i]))
            name[used++] = (char)tolower((unsigned char)text[i]);
        else if (used == 0 || name[used - 1] != '-')
            name[used++] = '-';
    }
    name[used] = '\0';
}

static bool is_listed(const json_t *patterns, const char *name)
{
    for (size_t i = 0; i < json_array_size(patterns); i++) {
        const char *text = json_string_value(json_array_get(patterns, i));
        char pattern[MAX_REQUIREMENT_BYTES + 1];
        text += strspn(text, " ");
        normalize(text, strspn(text, ALPHANUMERIC "-_.*"), pattern);
        if (fnmatch(pattern, name, 0) == 0)
            return true;
    }
    return false;
}

/* uv takes a word with one of these endings for a file. */
static bool names_a_file(const char *name)
{
    static const char *const endings[] = {"-whl", "-zip", "-tar", "-tgz", "-tar-gz", "-tar-bz2", "-tar-xz"};
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++)
        if (strlen(name) > strlen(endings[i]) &&
            strcmp(name + strlen(name) - strlen(endings[i]), endings[i]) == 0)
            return true;
    return false;
}

static int check_one(const struct settings *settings, const json_t *requirement, struct failure *failure)
{
    const char *text = json_string_value(requirement);
    if (!text || json_string_length(requirement) > MAX_REQUIREMENT_BYTES ||
        strlen(text) != json_string_length(requirement))
        return failure_set(failure, FAILURE_BAD_REQUEST, "a requirement must be text of at most %d bytes",
                           MAX_REQUIREMENT_BYTES);
    text += strspn(text, " ");
    size_t name_size = strspn(text, ALPHANUMERIC "-_.");
    const char *rest = text + name_size;
    rest += strspn(rest, " ");
    char name[MAX_REQUIREMENT_BYTES + 1];
    normalize(text, name_size, name);

    /* No @, / or colon, so no address or path; no dash in front, so no option. */
    if (!isalnum((unsigned char)text[0]) || !strchr("[(<>=!~;", *rest) ||
        rest[strspn(rest, ALPHANUMERIC " -_.,*+[]()<>=!~;'\"")] != '\0' ||
        (names_a_file(name) && text[name_size - 1 - strlen(strrchr(name, '-') + 1)] == '.')) {
        failure_set(failure, FAILURE_BAD_REQUEST, "\"%s\" is not a package's name with an optional version",
                    text);
        return failure_hint(
            failure,
            "Write it like scipy, polars[excel] or numpy>=2. Addresses, files and options are not accepted.");
    }
    const json_t *allowed = settings_list(settings, "packages.allow");
    if (is_listed(settings_list(settings, "packages.deny"), name))
        failure_set(failure, FAILURE_POLICY, "the package %s is forbidden by packages.deny", name);
    else if (json_array_size(allowed) > 0 && !is_listed(allowed, name))
        failure_set(failure, FAILURE_POLICY, "the package %s is not in packages.allow", name);
    else
        return 0;
    return failure_hint(failure, "Use another package, or ask the operator to allow this one.");
}

int packages_check(const struct settings *settings, const json_t *requirements, struct failure *failure)
{
    size_t count = json_array_size(requirements);
    if (count > 0 && !settings_flag(settings, "packages.enabled")) {
        failure_set(failure, FAILURE_POLICY,
                    "the operator has turned installing packages off (packages.enabled)");
        return failure_hint(failure, "Use what is already installed.");
    }
    if (count > MAX_REQUIREMENTS)
        return failure_set(failure, FAILURE_TOO_LARGE, "one install takes at most %d requirements",
                           MAX_REQUIREMENTS);
    for (size_t i = 0; i < count; i++)
        if (check_one(settings, json_array_get(requirements, i), failure) != 0)
            return failure->code;
    return 0;
}
