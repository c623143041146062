#include "cli/endpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/environments/environments.h"
#include "cli/host/child_environment.h"
#include "cli/host/notice.h"
#include "cli/host/python.h"
#include "cli/host/state.h"
#include "common/settings/table.h"
#include "kernelgate/file.h"
#include "kernelgate/json.h"
#include "kernelgate/spawn.h"
#include "kernelgate/text.h"

enum {
    POLL_MS = 10
};

static const char UP_LOG[] = "up.log";

static int spawn_up(struct settings *settings, pid_t *pid, struct failure *failure)
{
    struct identity identity;
    if (state_open_for_services(settings, &identity, failure) != 0 ||
        python_prepare(settings, failure) != 0 || environments_prepare(settings, &identity, failure) != 0)
        return failure->code;
    /* Take any free port: the usual one may be in use, and clients read the address from UP_NOTICE. */
    if (!settings_was_given(settings, "gateway.listen"))
        settings_set(settings, "gateway.listen", "127.0.0.1:0", failure);

    char *log = state_path(settings, UP_LOG), **environment = child_environment(settings, NULL);
    int log_fd = open(log, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600);
    const struct spawn up = {
        .program = "/proc/self/exe",
        .argv = (const char *const[]){"kernelgate", "up", "--on-demand", "--set", "log.format=text", "--set",
                                      "log.level=warning", NULL},
        .environment = (const char *const *)environment,
        .fds = (const int[]){-1, -1, log_fd},
        .fd_count = 3,
        .detached = true,
    };
    *pid = log_fd >= 0 ? spawn_start(&up) : -1;
    int cause = *pid < 0 ? errno : 0;
    if (log_fd >= 0)
        close(log_fd);
    child_environment_free(environment);
    free(log);
    return cause == 0 ? 0
                      : failure_set(failure, FAILURE_UNAVAILABLE, "Cannot start kernelgate up: %s.",
                                    strerror(cause));
}

/* The words of the log's first error. Warnings may come before it. */
static const char *first_error(const char *log)
{
    static const char REFUSAL[] = "kernelgate: ", ERROR[] = ": error: ";
    for (const char *line = log; *line != '\0'; line += *line == '\n') {
        size_t length = strcspn(line, "\n");
        const char *error = memmem(line, length, ERROR, strlen(ERROR));
        if (text_starts_with(line, REFUSAL))
            return line + strlen(REFUSAL);
        if (error)
            return error + strlen(ERROR);
        line += length;
    }
    return log;
}

static void explain_failed_start(const struct settings *settings, struct failure *failure)
{
    char *path = state_path(settings, UP_LOG);
    struct buffer log = {.max_size = 1000000};
    file_read(path, &log);
    const char *line = log.size > 0 ? first_error(log.data) : "kernelgate up ended without a word.";
    failure_set(failure, FAILURE_UNAVAILABLE, "%.*s", (int)strcspn(line, "\n"), line);
    buffer_free(&log);
    free(path);
}

static json_t *find_or_start_up(struct settings *settings, struct failure *failure)
{
    /* Of several clients that come at once, one starts it and the rest wait here. */
    int starting = state_lock(settings, "start.lock", LOCK_EX);
    json_t *notice;
    for (pid_t pid = 0; !(notice = notice_read(settings)); poll(NULL, 0, POLL_MS)) {
        if (pid == 0 && !notice_is_held(settings) && spawn_up(settings, &pid, failure) != 0)
            break;
        if (pid != 0 && waitpid(pid, NULL, WNOHANG) == pid) {
            explain_failed_start(settings, failure);
            break;
        }
    }
    if (starting >= 0)
        close(starting);
    return notice;
}

static int use_named_gateway(struct endpoint *endpoint, const char *url, struct failure *failure)
{
    if (!text_starts_with(url, "http://") && !text_starts_with(url, "https://"))
        return failure_set(failure, FAILURE_BAD_REQUEST, "--url must start with http:// or https://.");
    size_t length = strcspn(url, "?#");
    while (url[length - 1] == '/')
        length--;
    endpoint->url = text_format("%.*s", (int)length, url);
    return 0;
}

int endpoint_open(struct endpoint *endpoint, struct settings *settings, struct failure *failure)
{
    const char *url = settings_text(settings, "client.url");
    *endpoint = (struct endpoint){NULL, text_copy(settings_text(settings, "auth.token")), settings, -1};
    if (endpoint->token[strcspn(endpoint->token, "\r\n")] != '\0')
        return failure_set(failure, FAILURE_BAD_REQUEST, "The token must not hold a line break.");
    if (url[0] != '\0')
        return use_named_gateway(endpoint, url, failure);

    if (state_open(settings, failure) != 0)
        return failure->code;
    endpoint->lease_fd = state_lock(settings, CLIENTS_LOCK, LOCK_SH);
    json_t *notice = find_or_start_up(settings, failure);
    if (!notice)
        return failure->code;
    endpoint->url = text_copy(json_get_text(notice, "url"));
    if (endpoint->token[0] == '\0') {
        free(endpoint->token);
        endpoint->token = text_copy(json_get_text(notice, "token"));
    }
    json_decref(notice);
    return 0;
}

static void stop_if_on_demand(const struct settings *settings)
{
    json_t *notice = notice_read(settings);
    pid_t pid = (pid_t)json_get_integer(notice, "pid", 0);
    int pidfd = json_get_flag(notice, "on_demand", false) && pid > 0 ? pidfd_open(pid, 0) : -1;
    json_decref(notice);
    if (pidfd < 0)
        return;
    pidfd_send_signal(pidfd, SIGTERM, NULL, 0);
    poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, -1);
    close(pidfd);
    waitpid(pid, NULL, WNOHANG);
}

void endpoint_close(struct endpoint *endpoint)
{
    if (endpoint->lease_fd >= 0) {
        if (flock(endpoint->lease_fd, LOCK_EX | LOCK_NB) == 0)
            stop_if_on_demand(endpoint->settings);
        close(endpoint->lease_fd);
    }
    free(endpoint->url);
    free(endpoint->token);
    *endpoint = (struct endpoint){.lease_fd = -1};
}
