#include "cli/host/notice.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/host/state.h"
#include "kernelgate/file.h"
#include "kernelgate/json.h"
#include "kernelgate/log.h"

enum {
    NOTICE_VERSION = 1
};

void notice_publish(const struct settings *settings, const char *url, bool on_demand,
                    const char *redis_socket)
{
    json_t *notice = json_pack("{si ss ss si sb ss*}", "version", NOTICE_VERSION, "url", url, "token",
                               settings_text(settings, "auth.token"), "pid", getpid(), "on_demand", on_demand,
                               "redis_socket", redis_socket);
    char *path = state_path(settings, UP_NOTICE), *text = json_dumps(notice, 0);
    if (file_replace(path, text, strlen(text), 0600) != 0)
        log_warning("Cannot write %s (%s), so run and mcp need --url.", path, strerror(errno));
    free(text);
    free(path);
    json_decref(notice);
}

void notice_withdraw(const struct settings *settings)
{
    char *path = state_path(settings, UP_NOTICE);
    unlink(path);
    free(path);
}

json_t *notice_read(const struct settings *settings)
{
    char *path = state_path(settings, UP_NOTICE);
    json_t *notice = notice_is_held(settings) ? json_load_file(path, 0, NULL) : NULL;
    free(path);
    if (json_get_text(notice, "url") && json_get_text(notice, "token"))
        return notice;
    json_decref(notice);
    return NULL;
}

/* UP_LOCK is a record lock, since unlike flock's it can be tested without being taken. */
bool notice_is_held(const struct settings *settings)
{
    struct flock lock = {.l_type = F_WRLCK};
    char *path = state_path(settings, UP_LOCK);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    free(path);
    if (fd < 0)
        return false;
    bool held = fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    close(fd);
    return held;
}

int notice_claim(const struct settings *settings, struct failure *failure)
{
    int fd = state_open_lock(settings, UP_LOCK);
    if (fd >= 0 && fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0) {
        notice_withdraw(settings);
        return 0;
    }
    const char *folder = settings_text(settings, "state.dir");
    if (fd < 0)
        return failure_set(failure, FAILURE_UNAVAILABLE,
                           "Cannot write in %s (%s): choose another --state-dir.", folder, strerror(errno));
    close(fd);
    json_t *notice = notice_read(settings);
    const char *url = json_get_text(notice, "url");
    failure_set(failure, FAILURE_CONFLICT,
                "kernelgate is already up%s%s with the state folder %s: use it, stop it, or give this one "
                "another --state-dir.",
                url ? " at " : "", url ? url : "", folder);
    json_decref(notice);
    return failure->code;
}
