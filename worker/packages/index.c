/*
 * The package index that pip and uv see: a port on their sandbox's own loopback. The worker only listens.
 * When a connection waits, it hands the socket to packages/index.py, in a sandbox that has the host's network
 * and the credentials but nothing of the session's. That ends when it has been idle, and the worker listens
 * again.
 */
#include "worker/packages/internal.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/launcher/installer.h"
#include "worker/launcher/polled_fd.h"
#include "worker/launcher/sockets.h"
#include "worker/sandbox/spawn.h"

enum {
    BACKLOG = 128,
    MAX_REPORT_BYTES = 4096,
    RETRY_MS = 250
};

struct package_index {
    struct sandbox *sandbox;
    packages_audit_callback *audit;
    void *context;
    struct socket_request *opening;
    struct polled_fd *listener;
    uv_timer_t retry;

    /* While it is being served. */
    struct sandbox *helper;
    struct process *process;
    struct polled_fd *reports, *errors;
    struct buffer report;
};

static struct polled_fd *watch(struct package_index *index, int fd, void (*ready)(void *context, int events))
{
    struct polled_fd *polled = polled_fd_open(sandbox_loop(index->sandbox), fd, ready, index);
    polled_fd_await(polled, UV_READABLE);
    return polled;
}

static void unwatch(struct polled_fd **polled)
{
    polled_fd_close(*polled);
    *polled = NULL;
}

static void end_helper(struct package_index *index)
{
    if (index->process)
        process_close(index->process);
    if (index->helper)
        sandbox_destroy(index->helper);
    index->process = NULL;
    index->helper = NULL;
    unwatch(&index->reports);
    unwatch(&index->errors);
    buffer_truncate(&index->report, 0);
}

static void take_report(const struct package_index *index, const char *line, size_t size)
{
    struct failure failure;
    json_t *entry = json_parse(line, size, &failure);
    json_t *projects = json_pack("[s]", json_get_text(entry, "project"));
    failure_set(&failure, FAILURE_POLICY, "the operator does not allow the package");
    if (projects && index->audit)
        index->audit(index->context, projects, json_get_flag(entry, "allowed", false) ? NULL : &failure);
    if (json_get_text(entry, "bug"))
        log_warning("a session's package index raised %s", json_get_text(entry, "bug"));
    json_decref(projects);
    json_decref(entry);
}

/* False once there is nothing more to read for now. */
static bool read_reports(struct package_index *index)
{
    char bytes[MAX_REPORT_BYTES];
    ssize_t size = index->reports ? read(index->reports->fd, bytes, sizeof bytes) : 0;
    if (size == 0)
        polled_fd_await(index->reports, 0);
    if (size <= 0 || !buffer_append(&index->report, bytes, size))
        return false;
    const char *end;
    while (index->report.size > 0 && (end = memchr(index->report.data, '\n', index->report.size))) {
        take_report(index, index->report.data, end - index->report.data);
        buffer_consume(&index->report, end + 1 - index->report.data);
    }
    return true;
}

static void on_reports(void *context, int events)
{
    read_reports(context);
}

/* Dropped, since a traceback might quote the index's address. */
static void on_errors(void *context, int events)
{
    const struct package_index *index = context;
    char bytes[MAX_REPORT_BYTES];
    if (read(index->errors->fd, bytes, sizeof bytes) == 0)
        polled_fd_await(index->errors, 0);
}

static void on_retry(uv_timer_t *timer)
{
    struct package_index *index = timer->data;
    polled_fd_await(index->listener, UV_READABLE);
}

/* Of a page that they cannot use, both pip and uv show only the content type. */
static void refuse_waiting(struct package_index *index, const char *reason)
{
    log_warning("a session's package index could not be served: %s", reason);
    static const char REPLY[] =
        "HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\nContent-Type: text/plain; "
        "kernelgate=\"the worker could not serve the package index; its log says why\"\r\n\r\n";
    for (int i = 0; i < BACKLOG; i++) {
        char request[MAX_REPORT_BYTES];
        int fd = accept4(index->listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0)
            break;
        /* Closing it with the request unread would reset it, and lose the reply. */
        if (recv(fd, request, sizeof request, 0) > 0)
            send(fd, REPLY, strlen(REPLY), MSG_NOSIGNAL);
        close(fd);
    }
    uv_timer_start(&index->retry, on_retry, RETRY_MS, 0);
}

static void on_helper_exited(void *context, const struct process_exit *exit)
{
    struct package_index *index = context;
    while (read_reports(index))
        continue;
    char *reason = exit->failure                          ? text_copy(exit->failure->message)
                   : exit->signal != 0 || exit->code != 0 ? text_copy("its process ended unexpectedly")
                                                          : NULL;
    end_helper(index);
    if (reason)
        refuse_waiting(index, reason);
    else
        on_retry(&index->retry);
    free(reason);
}

static void on_connection(void *context, int events)
{
    struct package_index *index = context;
    const struct settings *settings = sandbox_settings(index->sandbox);
    polled_fd_await(index->listener, 0);
    struct failure failure;
    struct process_pipes pipes;
    json_t *env = sources_env(settings, "cache"), *read_paths = sources_read_paths(settings, env);
    json_t *job = sources_job(settings);
    json_object_set_new(
        job, "source_builds",
        json_boolean(!text_equal(settings_text(settings, "packages.source_builds"), "false")));
    json_object_set_new(job, "cache_mb", json_integer(settings_integer(settings, "packages.cache_mb")));
    index->helper =
        index_helper_create(index->sandbox, &(struct installer_options){env, read_paths}, &failure);
    if (index->helper)
        index->process = index_helper_start(index->helper, job, index->listener->fd, &pipes, on_helper_exited,
                                            index, &failure);
    json_decref(job);
    json_decref(read_paths);
    json_decref(env);
    if (!index->process) {
        end_helper(index);
        refuse_waiting(index, failure.message);
        return;
    }
    index->reports = watch(index, pipes.output, on_reports);
    index->errors = watch(index, pipes.errors, on_errors);
}

/* A live copy shares its original's network, where the usual port is taken. It gets any other. */
static bool listen_inside(const struct package_index *index, int fd)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(INDEX_PORT), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    if (bind(fd, (struct sockaddr *)&address, size) == 0)
        return listen(fd, BACKLOG) == 0 && sandbox_name_index_port(index->sandbox, INDEX_PORT);
    address.sin_port = 0;
    return bind(fd, (struct sockaddr *)&address, size) == 0 && listen(fd, BACKLOG) == 0 &&
           getsockname(fd, (struct sockaddr *)&address, &size) == 0 &&
           sandbox_name_index_port(index->sandbox, ntohs(address.sin_port));
}

static void on_socket(void *context, int fd)
{
    struct package_index *index = context;
    index->opening = NULL;
    if (fd >= 0 && listen_inside(index, fd)) {
        index->listener = watch(index, fd, on_connection);
        return;
    }
    if (fd != -ENETDOWN)
        log_warning("a session's package index cannot listen: %s", strerror(fd < 0 ? -fd : errno));
    descriptor_close(&fd);
}

static void stop_listening(struct package_index *index)
{
    socket_request_cancel(index->opening);
    index->opening = NULL;
    end_helper(index);
    unwatch(&index->listener);
    uv_timer_stop(&index->retry);
}

/* A sandbox that is built again has a new network. */
static void on_built(void *context)
{
    struct package_index *index = context;
    stop_listening(index);
    if (!(index->opening = sandbox_open_socket(index->sandbox, AF_INET, on_socket, index)))
        on_socket(index, -errno);
}

struct package_index *index_open(struct sandbox *sandbox, packages_audit_callback *audit, void *context)
{
    struct package_index *index = memory_new(sizeof *index);
    *index = (struct package_index){.sandbox = sandbox,
                                    .audit = audit,
                                    .context = context,
                                    .retry.data = index,
                                    .report.max_size = 2 * (size_t)MAX_REPORT_BYTES};
    uv_timer_init(sandbox_loop(sandbox), &index->retry);
    sandbox_watch_building(sandbox, on_built, index);
    return index;
}

static void on_closed(uv_handle_t *timer)
{
    struct package_index *index = timer->data;
    buffer_free(&index->report);
    free(index);
}

void index_close(struct package_index *index)
{
    if (!index)
        return;
    sandbox_watch_building(index->sandbox, NULL, NULL);
    while (read_reports(index))
        continue;
    stop_listening(index);
    uv_close((uv_handle_t *)&index->retry, on_closed);
}
