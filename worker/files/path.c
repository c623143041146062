#include "worker/files/path.h"

#include <string.h>

#include "kernelgate/aliases.h"
#include "kernelgate/text.h"

/* What follows `folder` in `text`, or NULL if `text` is not that folder or beneath it. */
static const char *after(const char *text, const char *folder)
{
    size_t length = strlen(folder);
    if (strncmp(text, folder, length) != 0)
        return NULL;
    return text[length] == '/' ? text + length + 1 : text[length] == '\0' ? text + length : NULL;
}

/* False if `..` climbs above the start. */
static bool normalize(char *out, const char *text)
{
    size_t size = 0;
    while (*text) {
        size_t length = strcspn(text, "/");
        if (length == 2 && text[0] == '.' && text[1] == '.') {
            if (size == 0)
                return false;
            const char *slash = memrchr(out, '/', size);
            size = slash ? (size_t)(slash - out) : 0;
        } else if (length > 1 || (length == 1 && text[0] != '.')) {
            if (size > 0)
                out[size++] = '/';
            memcpy(out + size, text, length);
            size += length;
        }
        text += length + (text[length] == '/');
    }
    out[size] = '\0';
    return true;
}

/* As `after`, for a normalized path that has lost its first slash. */
static const char *after_alias(const char *text, unsigned aliases)
{
    const char *rest = NULL;
    for (int i = 0; !rest && i < ALIAS_COUNT; i++)
        rest = aliases & 1U << i ? after(text, alias_paths[i] + 1) : NULL;
    return rest;
}

int path_parse(struct path *path, const char *text, unsigned aliases, struct failure *failure)
{
    if (strlen(text) >= sizeof path->relative)
        return failure_set(failure, FAILURE_BAD_REQUEST, "The path is longer than %d bytes.", PATH_MAX - 1);
    path->root = PATH_IN_HOME;
    const char *from_home = after(text, "~");
    const char *rest = normalize(path->relative, from_home ? from_home : text) ? path->relative : NULL;
    if (rest && text[0] == '/') {
        rest = after(path->relative, "home/user");
        if (!rest)
            rest = after_alias(path->relative, aliases);
        if (!rest && (rest = after(path->relative, "tmp")))
            path->root = PATH_IN_TMP;
    }
    if (!rest) {
        failure_set(failure, FAILURE_BAD_REQUEST, "%s is outside the session's working folder.", text);
        return failure_hint(failure, "%sGive a relative path, or one beneath /home/user.",
                            alias_strip(ALIASES_ALL & ~aliases, text)
                                ? "In this session, a mount or its cwd has taken that place. "
                                : "");
    }
    memmove(path->relative, rest, strlen(rest) + 1);
    return 0;
}

const char *path_name(const char *relative)
{
    const char *slash = strrchr(relative, '/');
    return slash ? slash + 1 : relative;
}

char *path_show(const struct path *path, const char *below)
{
    const char *root = path->root == PATH_IN_TMP ? "/tmp" : "";
    return text_format("%s%s%s%s%s", root, *root && *path->relative ? "/" : "", path->relative,
                       (*root || *path->relative) && *below ? "/" : "", below);
}
