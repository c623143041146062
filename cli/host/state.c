#include "cli/host/state.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernelgate/file.h"
#include "kernelgate/log.h"
#include "kernelgate/text.h"

char *state_folder(const struct settings *settings)
{
    const char *given = settings_text(settings, "state.dir");
    const char *home = getenv("HOME"), *state_home = getenv("XDG_STATE_HOME");
    if (text_starts_with(given, "~/") && home)
        return text_format("%s%s", home, given + 1);
    if (given[0] != '\0')
        return text_copy(given);
    if (geteuid() == 0)
        return text_copy("/var/lib/kernelgate");
    if (text_starts_with(state_home, "/"))
        return text_format("%s/kernelgate", state_home);
    return text_format("%s/.local/state/kernelgate", home ? home : "");
}

int state_open(struct settings *settings, struct failure *failure)
{
    char *folder = state_folder(settings), *absolute = NULL;
    int rv;
    if (folder_make(folder, 0700) != 0 || !(absolute = realpath(folder, NULL)) ||
        access(absolute, W_OK | X_OK) != 0) {
        rv = failure_set(failure, FAILURE_BAD_REQUEST,
                         "Cannot use %s as the state folder (%s): choose another with --state-dir.", folder,
                         strerror(errno));
    } else {
        rv = settings_set(settings, "state.dir", absolute, failure);
    }
    free(absolute);
    free(folder);
    return rv;
}

/* Root's default state folder is also the systemd unit's, so another user's files may be in it. */
static int check_last_user(const struct settings *settings, const struct identity *identity,
                           struct failure *failure)
{
    char *path = state_path(settings, "worker");
    struct stat found;
    bool foreign = stat(path, &found) == 0 && found.st_uid != 0 && found.st_uid != identity->uid;
    free(path);
    if (!foreign)
        return 0;
    const struct passwd *owner = getpwuid(found.st_uid);
    return failure_set(
        failure, FAILURE_BAD_REQUEST,
        "%s holds the data of the user %s: run this command as that user, or choose another --state-dir.",
        settings_text(settings, "state.dir"), owner ? owner->pw_name : "that owns it");
}

int state_open_for_services(struct settings *settings, struct identity *identity, struct failure *failure)
{
    if (identity_find(settings, identity, failure) != 0 || state_open(settings, failure) != 0)
        return failure->code;
    if (geteuid() != 0)
        return 0;
    if (check_last_user(settings, identity, failure) != 0)
        return failure->code;
    /* The services must still be able to enter the state folder after they give up root. */
    const char *folder = settings_text(settings, "state.dir");
    struct stat found;
    if (stat(folder, &found) == 0 && !(found.st_mode & S_IXOTH))
        chmod(folder, found.st_mode | S_IXGRP | S_IXOTH);
    return 0;
}

char *state_path(const struct settings *settings, const char *name)
{
    return text_format("%s/%s", settings_text(settings, "state.dir"), name);
}

int state_open_lock(const struct settings *settings, const char *name)
{
    char *path = state_path(settings, name);
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    free(path);
    return fd;
}

static int lock_or_close(int fd, int operation)
{
    if (fd >= 0 && TEMP_FAILURE_RETRY(flock(fd, operation)) != 0) {
        int cause = errno;
        close(fd);
        errno = cause;
        return -1;
    }
    return fd;
}

int state_lock(const struct settings *settings, const char *name, int operation)
{
    return lock_or_close(state_open_lock(settings, name), operation);
}

int state_lock_whole(const struct settings *settings, int operation)
{
    return lock_or_close(open(settings_text(settings, "state.dir"), O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                         operation);
}

int state_check_finished(const struct settings *settings, struct failure *failure)
{
    char *staging = state_path(settings, STATE_RESTORING);
    bool is_unfinished = access(staging, F_OK) == 0;
    free(staging);
    return is_unfinished ? failure_set(failure, FAILURE_CONFLICT,
                                       "A restore into %s did not finish: run `kernelgate restore` again.",
                                       settings_text(settings, "state.dir"))
                         : 0;
}

int state_await_whole(const struct settings *settings, struct failure *failure)
{
    const char *folder = settings_text(settings, "state.dir");
    int lock = state_lock_whole(settings, LOCK_SH | LOCK_NB);
    if (lock < 0 && errno == EWOULDBLOCK) {
        log_info("Waiting for the backup or restore of %s to end.", folder);
        lock = state_lock_whole(settings, LOCK_SH);
    }
    if (lock >= 0)
        close(lock);
    return state_check_finished(settings, failure);
}

int state_prepare_store(struct settings *settings, const struct identity *identity, struct failure *failure)
{
    if (settings_text(settings, "store.url")[0] == '\0') {
        char *own = text_format("file://%s/store", settings_text(settings, "state.dir"));
        settings_set(settings, "store.url", own, failure);
        free(own);
    }
    const char *url = settings_text(settings, "store.url");
    return text_starts_with(url, "file:///")
               ? identity_make_folder(identity, url + strlen("file://"), failure)
               : 0;
}

int state_check_reach(const struct settings *settings, struct failure *failure)
{
    const char *folder = settings_text(settings, "state.dir");
    if (access(folder, X_OK) == 0)
        return 0;
    return failure_set(
        failure, FAILURE_BAD_REQUEST,
        "The services run as %s, who cannot reach %s: choose a --state-dir outside any private folder.",
        settings_text(settings, "state.user"), folder);
}
