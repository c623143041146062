#include "cli/archive/hold.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/archive/interruption.h"
#include "cli/host/notice.h"
#include "cli/host/program.h"
#include "cli/host/state.h"
#include "kernelgate/file.h"
#include "kernelgate/json.h"
#include "kernelgate/spawn.h"
#include "kernelgate/text.h"
#include "worker/service/archiving.h"

enum {
    POLL_MS = 50,
    PATIENCE_S = 600,
    REPORT_MAX_BYTES = 256 << 20,
    READ_BYTES = 1 << 16,
};

static void close_if_open(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* It makes no file, which could be root's and so keep the service out. False if another has the lock. */
static bool share_lock(const struct settings *settings, const char *name, int *fd)
{
    char *path = state_path(settings, name);
    *fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    free(path);
    if (*fd < 0 || flock(*fd, LOCK_SH | LOCK_NB) == 0 || errno != EWOULDBLOCK)
        return true;
    close_if_open(fd);
    return false;
}

/* The processes of an `up` that was killed outlive it for a moment. */
static bool try_stopped(struct hold *hold, const struct settings *settings)
{
    int worker_lock = -1;
    hold->folder_lock = state_lock_whole(settings, LOCK_EX | LOCK_NB);
    bool is_stopped = (hold->folder_lock >= 0 || errno != EWOULDBLOCK) && !notice_is_held(settings) &&
                      share_lock(settings, "worker.lock", &worker_lock) &&
                      share_lock(settings, "redis.lock", &hold->redis_lock);
    close_if_open(&worker_lock);
    if (!is_stopped)
        close_if_open(&hold->folder_lock);
    return is_stopped;
}

/* An `up` that was started on demand stays for as long as it has a client. */
static bool try_running(struct hold *hold, const struct settings *settings)
{
    hold->notice = notice_read(settings);
    if (json_get_flag(hold->notice, "on_demand", false) &&
        !share_lock(settings, CLIENTS_LOCK, &hold->clients_lock)) {
        json_decref(hold->notice);
        hold->notice = NULL;
    }
    return hold->notice != NULL;
}

static int connect_to_worker(struct hold *hold, const struct settings *settings, struct failure *failure)
{
    char *path = state_path(settings, "worker");
    struct sockaddr_un address = {AF_UNIX};
    int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    snprintf(address.sun_path, sizeof address.sun_path, ARCHIVING_SOCKET_FORMAT, folder);
    hold->worker = folder < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (hold->worker < 0 || connect(hold->worker, (struct sockaddr *)&address, sizeof address) != 0)
        failure_set(failure, FAILURE_UNAVAILABLE,
                    "Cannot reach the worker in %s (%s): try again, or if `up` is older than this command, "
                    "restart it first.",
                    path, strerror(errno));
    close_if_open(&folder);
    free(path);
    return failure->code;
}

static int fail_for_stop(struct failure *failure)
{
    return failure_set(failure, FAILURE_UNAVAILABLE, "The worker stopped during the backup: run it again.");
}

static int read_report(struct hold *hold, struct failure *failure)
{
    struct buffer line = {.max_size = REPORT_MAX_BYTES};
    while (line.size == 0 || line.data[line.size - 1] != '\n') {
        char *room = buffer_reserve(&line, READ_BYTES);
        ssize_t size = room ? read(hold->worker, room, READ_BYTES) : -1;
        if (size <= 0)
            break;
        buffer_commit(&line, size);
    }
    hold->report = line.size > 0 ? json_loadb(line.data, line.size, 0, NULL) : NULL;
    buffer_free(&line);
    if (json_get_text(hold->report, "error"))
        return failure_set(failure, FAILURE_CONFLICT, "The running `up` cannot be backed up now. %s",
                           json_get_text(hold->report, "error"));
    return hold->report ? 0 : fail_for_stop(failure);
}

int hold_take(struct hold *hold, const struct settings *settings, struct failure *failure)
{
    const char *folder = settings_text(settings, "state.dir");
    *hold = (struct hold){NULL, NULL, -1, -1, -1, -1};
    for (int polls = 1; !try_running(hold, settings) && !try_stopped(hold, settings); polls++) {
        if (polls == 1000 / POLL_MS)
            fprintf(stderr, "Waiting for %s, where something is starting, stopping or being copied.\n",
                    folder);
        if (polls == PATIENCE_S * 1000 / POLL_MS)
            failure_set(failure, FAILURE_CONFLICT, "%s is still in use, but by no `up` that is ready.",
                        folder);
        if (interruption_check(failure) != 0)
            return failure->code;
        poll(NULL, 0, POLL_MS);
    }
    if (!hold->notice)
        return 0;
    return connect_to_worker(hold, settings, failure) != 0 ? (int)failure->code : read_report(hold, failure);
}

/* Its last line, without the newline. Borrowed. */
static const char *last_line(struct buffer *text)
{
    while (text->size > 0 && text->data[text->size - 1] == '\n')
        buffer_truncate(text, text->size - 1);
    const char *newline = text->size > 0 ? strrchr(text->data, '\n') : NULL;
    return newline ? newline + 1 : text->size > 0 ? text->data : "it gave no reason";
}

/* Redis sends what it has in memory, as to a replica, so this works even if its own disk is full. */
int hold_dump_redis(const struct hold *hold, int fd, struct failure *failure)
{
    char *program = program_find("redis-cli");
    if (!program && !(program = program_find("valkey-cli")))
        return failure_set(failure, FAILURE_UNAVAILABLE,
                           "There is no redis-cli on PATH: install it (apt-get install redis-tools).");
    const char *const argv[] = {program,           "-s", json_get_text(hold->notice, "redis_socket"), "--rdb",
                                "/proc/self/fd/3", NULL};
    int ends[2] = {-1, -1}, status = -1;
    pid_t pid = pipe2(ends, O_CLOEXEC) == 0
                    ? spawn_start(&(struct spawn){.argv = argv,
                                                  .environment = (const char *const[]){NULL},
                                                  .fds = (const int[]){-1, ends[1], ends[1], fd},
                                                  .fd_count = 4})
                    : -1;
    struct buffer said = {.max_size = 1 << 16};
    if (pid < 0)
        buffer_append_text(&said, strerror(errno));
    close_if_open(&ends[1]);
    if (pid > 0) {
        file_read_descriptor(ends[0], &said);
        TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    }
    close_if_open(&ends[0]);
    if (status != 0)
        failure_set(failure, FAILURE_UNAVAILABLE, "Cannot copy Redis's data to a temporary file: %s.",
                    last_line(&said));
    buffer_free(&said);
    free(program);
    return failure->code;
}

int hold_check(const struct hold *hold, struct failure *failure)
{
    if (!failure->code && hold->worker >= 0 && poll(&(struct pollfd){hold->worker, POLLIN}, 1, 0) != 0)
        return fail_for_stop(failure);
    return failure->code;
}

void hold_release(struct hold *hold)
{
    close_if_open(&hold->worker);
    close_if_open(&hold->redis_lock);
    close_if_open(&hold->folder_lock);
    close_if_open(&hold->clients_lock);
    json_decref(hold->notice);
    json_decref(hold->report);
    hold->notice = hold->report = NULL;
}
