#include "worker/volume/metadata.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>

#include "kernelgate/json.h"
#include "kernelgate/text.h"

enum {
    NAMES_MAX_BYTES = 4 * METADATA_MAX_BYTES
};

/* With `follow`, which is only for our own link in /proc. */
static json_t *read_at(const char *path, bool follow)
{
    char names[NAMES_MAX_BYTES], value[METADATA_MAX_BYTES];
    ssize_t size = (follow ? listxattr : llistxattr)(path, names, sizeof names);
    json_t *metadata = NULL;
    size_t total = 0;
    for (ssize_t at = 0; at < size; at += (ssize_t)strlen(names + at) + 1) {
        const char *name = names + at;
        if (!text_starts_with(name, METADATA_PREFIX) || !utf8_is_valid(name, strlen(name)))
            continue;
        const char *key = name + strlen(METADATA_PREFIX);
        ssize_t length = (follow ? getxattr : lgetxattr)(path, name, value, sizeof value);
        if (!*key || length < 0 || (total += strlen(key) + length) > METADATA_MAX_BYTES)
            continue;
        metadata = metadata ? metadata : json_object();
        json_object_set_new(metadata, key, json_from_bytes(value, strnlen(value, length)));
    }
    return metadata;
}

json_t *metadata_read(int fd)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return read_at(path, true);
}

json_t *metadata_read_member(int folder, const char *name)
{
    char path[32 + NAME_MAX];
    snprintf(path, sizeof path, "/proc/self/fd/%d/%s", folder, name);
    return read_at(path, false);
}

int metadata_replace(int fd, json_t *metadata)
{
    char names[NAMES_MAX_BYTES];
    ssize_t size = flistxattr(fd, names, sizeof names);
    for (ssize_t at = 0; at < size; at += (ssize_t)strlen(names + at) + 1)
        if (text_starts_with(names + at, METADATA_PREFIX) && fremovexattr(fd, names + at) != 0)
            return -errno;
    const char *key;
    json_t *value;
    json_object_foreach(metadata, key, value)
    {
        char *name = text_format(METADATA_PREFIX "%s", key);
        int rv =
            fsetxattr(fd, name, json_string_value(value), json_string_length(value), 0) == 0 ? 0 : -errno;
        free(name);
        if (rv != 0)
            return rv;
    }
    return 0;
}
