/*
 * Reads requests from one named pipe and answers on the other. The session can write anything to them, but it
 * cannot replace them. When the reply's reader goes away, as when its cell is interrupted, the install is
 * cancelled.
 */
#include "worker/packages/internal.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/launcher/installer.h"

enum {
    MAX_REQUEST_BYTES = 300000,
    MAX_UNSENT_BYTES = 1100000,
    READ_BYTES = 16384,
    PACE_MS = 20
};

struct reply {
    uv_poll_t poll;
    int fd;
    struct pip_server *server;
    struct buffer unsent;
    struct install *install; /* NULL once it has ended. */
    json_t *requirements;
    bool quiet;
};

struct pip_server {
    struct sandbox *sandbox;
    packages_audit_callback *audit;
    void *context;
    uv_poll_t poll;
    uv_timer_t pace;
    int open_handles;
    int fd;
    struct buffer request;
    struct reply *reply;
};

static int open_pipe(const struct sandbox *sandbox, const char *name, int flags)
{
    char *path = text_format("%s/%s", sandbox_pip_folder(sandbox), name);
    int fd = open(path, flags | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    free(path);
    return fd;
}

static void on_reply_closed(uv_handle_t *poll)
{
    struct reply *reply = poll->data;
    buffer_free(&reply->unsent);
    json_decref(reply->requirements);
    free(reply);
}

static void audit(const struct reply *reply, const struct failure *failure)
{
    const struct pip_server *server = reply->server;
    if (server->audit && reply->requirements)
        server->audit(server->context, reply->requirements, failure);
}

static void close_reply(struct pip_server *server)
{
    struct reply *reply = server->reply;
    if (!reply)
        return;
    server->reply = NULL;
    if (reply->install)
        install_cancel(reply->install);
    uv_close((uv_handle_t *)&reply->poll, on_reply_closed);
    close(reply->fd);
}

static void abandon_reply(struct pip_server *server)
{
    struct failure failure;
    failure_set(&failure, FAILURE_CONFLICT, "the install was interrupted");
    if (server->reply && server->reply->install)
        audit(server->reply, &failure);
    close_reply(server);
}

static void on_reply_ready(uv_poll_t *poll, int status, int events)
{
    struct reply *reply = poll->data;
    if (status < 0) {
        abandon_reply(reply->server);
        return;
    }
    ssize_t written = reply->unsent.size > 0 ? write(reply->fd, reply->unsent.data, reply->unsent.size) : 0;
    buffer_consume(&reply->unsent, written > 0 ? written : 0);
    if (reply->unsent.size == 0 && !reply->install)
        close_reply(reply->server);
    else if (reply->unsent.size == 0)
        uv_poll_start(poll, UV_DISCONNECT, on_reply_ready);
}

static void on_progress(void *context, const char *text, size_t size)
{
    struct reply *reply = context;
    if (!reply->quiet && buffer_append(&reply->unsent, text, size))
        uv_poll_start(&reply->poll, UV_WRITABLE, on_reply_ready);
}

static void on_done(void *context, const struct failure *failure)
{
    struct reply *reply = context;
    reply->install = NULL;
    reply->unsent.max_size = 0;
    if (failure)
        buffer_printf(&reply->unsent, "ERROR: %s\n%s%s", failure->message, failure->hint,
                      failure->hint[0] != '\0' ? "\n" : "");
    buffer_append(&reply->unsent, (const char[]){'\0', failure ? '1' : '0'}, 2);
    uv_poll_start(&reply->poll, UV_WRITABLE, on_reply_ready);
    audit(reply, failure);
}

static void serve(struct pip_server *server, const json_t *request)
{
    static const struct packages_events events = {on_progress, on_done};
    abandon_reply(server);
    int fd = open_pipe(server->sandbox, "reply", O_WRONLY);
    if (fd < 0)
        return;
    struct reply *reply = server->reply = memory_new(sizeof *reply);
    *reply = (struct reply){.poll.data = reply,
                            .fd = fd,
                            .server = server,
                            .unsent.max_size = MAX_UNSENT_BYTES,
                            .quiet = json_get_flag(request, "quiet", false)};
    uv_poll_init(sandbox_loop(server->sandbox), &reply->poll, fd);
    uv_poll_start(&reply->poll, UV_DISCONNECT, on_reply_ready);

    json_t *requirements = json_object_get(request, "requirements");
    struct failure failure;
    int refusal =
        json_array_size(requirements) == 0
            ? failure_set(&failure, FAILURE_BAD_REQUEST, "the request names no package, or is too long")
            : packages_check(sandbox_settings(server->sandbox), requirements, &failure);
    /* Only what is well formed, and so bounded, goes into the audit. */
    if (refusal == 0 || refusal == FAILURE_POLICY)
        reply->requirements = json_incref(requirements);
    if (refusal == 0)
        reply->install = install_start(server->sandbox, requirements,
                                       json_get_flag(request, "upgrade", false), &events, reply, &failure);
    if (!reply->install)
        on_done(reply, &failure);
}

static void on_request_readable(uv_poll_t *poll, int status, int events);

static void on_pace(uv_timer_t *timer)
{
    struct pip_server *server = timer->data;
    uv_poll_start(&server->poll, UV_READABLE, on_request_readable);
}

/* One read at each turn, and only its last whole line, so that a flood costs the worker little. */
static void on_request_readable(uv_poll_t *poll, int status, int events)
{
    struct pip_server *server = poll->data;
    uv_poll_stop(poll);
    uv_timer_start(&server->pace, on_pace, PACE_MS, 0);
    char bytes[READ_BYTES];
    ssize_t size = read(server->fd, bytes, sizeof bytes);
    if (size <= 0)
        return;
    if (!buffer_append(&server->request, bytes, size)) {
        buffer_truncate(&server->request, 0);
        buffer_append(&server->request, bytes, size);
    }
    const char *text = server->request.data, *end = memrchr(text, '\n', server->request.size);
    if (!end)
        return;
    const char *start = memrchr(text, '\n', end - text);
    start = start ? start + 1 : text;
    struct failure failure;
    json_t *request = json_parse(start, end - start, &failure);
    bool blank = start == end;
    buffer_consume(&server->request, end + 1 - text);
    if (!blank)
        serve(server, request);
    json_decref(request);
}

struct pip_server *pip_server_open(struct sandbox *sandbox, packages_audit_callback *on_audit, void *context)
{
    /* For writing too, so that the pipe never reads as ended. */
    int fd = open_pipe(sandbox, "request", O_RDWR);
    if (fd < 0)
        return NULL;
    struct pip_server *server = memory_new(sizeof *server);
    *server = (struct pip_server){.sandbox = sandbox,
                                  .audit = on_audit,
                                  .context = context,
                                  .poll.data = server,
                                  .pace.data = server,
                                  .open_handles = 2,
                                  .fd = fd,
                                  .request.max_size = MAX_REQUEST_BYTES};
    uv_timer_init(sandbox_loop(sandbox), &server->pace);
    uv_poll_init(sandbox_loop(sandbox), &server->poll, fd);
    uv_poll_start(&server->poll, UV_READABLE, on_request_readable);
    return server;
}

static void on_server_closed(uv_handle_t *handle)
{
    struct pip_server *server = handle->data;
    if (--server->open_handles > 0)
        return;
    buffer_free(&server->request);
    free(server);
}

void pip_server_close(struct pip_server *server)
{
    close_reply(server);
    uv_close((uv_handle_t *)&server->poll, on_server_closed);
    uv_close((uv_handle_t *)&server->pace, on_server_closed);
    close(server->fd);
}
