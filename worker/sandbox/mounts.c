#include "worker/sandbox/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/sandbox/secret_files.h"

enum permission {
    PERMISSION_NONE,
    PERMISSION_READ,
    PERMISSION_WRITE
};

bool path_is_plain(const char *path)
{
    do {
        if (*path++ != '/')
            return false;
        size_t size = strcspn(path, "/");
        if (size <= 2 && strspn(path, ".") == size)
            return false;
        path += size;
    } while (*path != '\0');
    return true;
}

static bool overlap(const char *left, const char *right)
{
    return path_is_within(left, right) || path_is_within(right, left);
}

bool path_is_reserved(const char *inner, const json_t *shared)
{
    static const char *const reserved[] = {"/proc", "/dev", "/sys", "/etc", INNER_BASE};
    bool found = path_is_within(INNER_HOME, inner) || path_is_within("/tmp", inner);
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        found |= overlap(inner, reserved[i]);
    for (size_t i = 0; i < json_array_size(shared); i++)
        found |= overlap(inner, json_string_value(json_array_get(shared, i)));
    return found;
}

/* Splits an entry of sandbox.mounts into its folder and what it permits. */
static enum permission parse_entry(const json_t *text, char folder[PATH_MAX])
{
    snprintf(folder, PATH_MAX, "%s", json_string_value(text));
    char *suffix = strrchr(folder, ':');
    enum permission given = suffix && strcmp(suffix, ":rw") == 0 ? PERMISSION_WRITE : PERMISSION_READ;
    if (suffix && (given == PERMISSION_WRITE || strcmp(suffix, ":ro") == 0))
        *suffix = '\0';
    return given;
}

json_t *mounts_list_allowed(const json_t *allowed, bool for_writing)
{
    json_t *folders = json_array();
    for (size_t i = 0; i < json_array_size(allowed); i++) {
        char entry[PATH_MAX], resolved[PATH_MAX];
        enum permission given = parse_entry(json_array_get(allowed, i), entry);
        if (for_writing && given != PERMISSION_WRITE)
            continue;
        json_array_append_new(folders, json_string(entry));
        if (realpath(entry, resolved) && strcmp(entry, resolved) != 0)
            json_array_append_new(folders, json_string(resolved));
    }
    return folders;
}

static enum permission permission_for(const char *path, const json_t *allowed)
{
    enum permission best = PERMISSION_NONE;
    for (size_t i = 0; i < json_array_size(allowed); i++) {
        char entry[PATH_MAX], resolved[PATH_MAX];
        enum permission given = parse_entry(json_array_get(allowed, i), entry);
        if (given > best && realpath(entry, resolved) &&
            (path_is_within(path, resolved) || path_is_within(path, entry)))
            best = given;
    }
    return best;
}

static int check_inner_path(const struct confinement *confinement, const char *inner,
                            const struct mount_rules *rules, struct failure *failure)
{
    if (!path_is_plain(inner))
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "a mount's path must be absolute, with no . or .. in it: %s", inner);
    if (path_is_reserved(inner, rules->shared))
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "a mount at %s would cover part of the sandbox; try one beneath /mnt", inner);
    if (rules->outside_home && path_is_within(inner, INNER_HOME))
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "a mount at %s would leave an empty folder in the workspace; try one beneath /mnt",
                           inner);
    /* Running code could put a link on the way to the mount point, and bubblewrap would follow it. */
    if (rules->shared_home && path_is_within(inner, INNER_HOME) && strchr(inner + sizeof INNER_HOME, '/'))
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "in a shared home folder, a mount must lie directly beneath it: %s", inner);
    for (size_t i = 0; i < json_array_size(confinement->grants); i++) {
        const json_t *grant = json_array_get(confinement->grants, i);
        if (!json_get_text(grant, "host") && overlap(inner, json_get_text(grant, "inner")))
            return failure_set(failure, FAILURE_BAD_REQUEST, "the mount at %s overlaps another", inner);
    }
    return 0;
}

bool mounts_meet_link(const json_t *mounts, const char *home)
{
    bool found = false;
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const char *inner = json_get_text(json_array_get(mounts, i), "path");
        if (!path_is_within(inner, INNER_HOME))
            continue;
        const char *below = inner + strlen(INNER_HOME);
        for (size_t end = 1; end <= strlen(below) && !found; end++) {
            if (below[end] != '/' && below[end] != '\0')
                continue;
            char *path = text_format("%s%.*s", home, (int)end, below);
            struct stat status;
            found = lstat(path, &status) != 0
                        ? errno != ENOENT
                        : S_ISLNK(status.st_mode) ||
                              (below[end] == '/' && below[end + 1] && !S_ISDIR(status.st_mode));
            free(path);
        }
    }
    return found;
}

int mounts_open_source(const char *resolved)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    return (int)syscall(SYS_openat2, AT_FDCWD, resolved, &how, sizeof how);
}

static int grant_mount(struct confinement *confinement, const json_t *mount, const struct mount_rules *rules,
                       struct failure *failure)
{
    const char *host = json_get_text(mount, "host_path");
    bool writable = !json_get_flag(mount, "read_only", true);
    char resolved[PATH_MAX], inner[PATH_MAX];
    int size = snprintf(inner, sizeof inner, "%s", json_get_text(mount, "path"));
    if (size > 1 && size < PATH_MAX && inner[size - 1] == '/')
        inner[size - 1] = '\0';

    /* Whether a path exists is told only for those on the list. */
    if (host[0] != '/' || !realpath(host, resolved)) {
        int error = errno;
        if (path_is_plain(host) && permission_for(host, rules->allowed) != PERMISSION_NONE)
            return failure_set(failure, FAILURE_BAD_REQUEST, "cannot mount %s: %s", host, strerror(error));
        resolved[0] = '\0';
    }
    enum permission permission =
        resolved[0] == '\0' ? PERMISSION_NONE : permission_for(resolved, rules->allowed);
    if (permission < (writable ? PERMISSION_WRITE : PERMISSION_READ)) {
        failure_set(failure, FAILURE_FORBIDDEN, "the operator has not allowed %s to be mounted%s", host,
                    permission == PERMISSION_READ ? " for writing" : "");
        return failure_hint(
            failure,
            "The operator lists folders in sandbox.mounts, with :rw after those that may be written.");
    }
    if (overlap(resolved, rules->state_dir))
        return failure_set(failure, FAILURE_FORBIDDEN, "%s overlaps kernelgate's own state folder", host);
    if (secret_file_within(rules->secret_files, resolved))
        return failure_set(failure, FAILURE_FORBIDDEN, "%s holds one of kernelgate's own secrets", host);
    if (check_inner_path(confinement, inner, rules, failure) != 0)
        return failure->code;

    int fd = mounts_open_source(resolved);
    if (fd < 0)
        return failure_set(failure, FAILURE_BAD_REQUEST, "cannot mount %s: %s", host, strerror(errno));
    confinement_grant_mount(confinement, fd, inner, writable ? ACCESS_WRITE : ACCESS_READ);
    return 0;
}

int mounts_grant(struct confinement *confinement, const json_t *mounts, const struct mount_rules *rules,
                 struct failure *failure)
{
    if (json_array_size(mounts) > CONFINEMENT_MAX_MOUNTS)
        return failure_set(failure, FAILURE_TOO_LARGE, "a session can have %d mounts at most",
                           CONFINEMENT_MAX_MOUNTS);
    for (size_t i = 0; i < json_array_size(mounts); i++)
        if (grant_mount(confinement, json_array_get(mounts, i), rules, failure) != 0)
            return failure->code;
    return 0;
}
