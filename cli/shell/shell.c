/* `kernelgate shell`: joins the user's terminal to a session's, and comes back to it after a broken
 * connection. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/api.h"
#include "cli/commands.h"
#include "cli/run/socket.h"
#include "cli/shell/console.h"
#include "kernelgate/crypto.h"
#include "kernelgate/file.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/schema.h"
#include "kernelgate/text.h"

enum {
    LEAVE_KEY = 0x1d, /* Ctrl-] */
    SLOW_MS = 3000,
    PATIENCE_MS = 60000,
    EXIT_NO_SHELL = 255, /* As for ssh, since every other status may be the shell's own. */
};

static const int SIGNALS[] = {SIGWINCH, SIGTERM, SIGHUP, SIGINT};

struct shell {
    uv_loop_t loop;
    struct console console;
    struct socket *socket;
    const char *session, *name;
    int64_t pid, offset; /* `pid` is 0 until it has been attached. */
    bool is_connected, is_over;
    char last_key;
    uint64_t lost_at_ms; /* 0 while attached. */
    uv_signal_t signals[COUNT_OF(SIGNALS)];
    uv_timer_t slow_timer;
    int status;
    struct failure failure;
};

static void say(const char *words)
{
    fprintf(stderr, "\r\n[%s]\r\n", words);
}

static void finish(struct shell *shell, int status)
{
    if (!shell->is_over)
        shell->status = status;
    shell->is_over = true;
    uv_stop(&shell->loop);
}

static char *make_path(const struct shell *shell)
{
    struct buffer path = {0};
    int cols, rows;
    buffer_printf(&path, "/v1/sessions/%s/terminal?events=true&name=%s", shell->session, shell->name);
    if (console_size(&cols, &rows))
        buffer_printf(&path, "&cols=%d&rows=%d", cols, rows);
    if (shell->pid)
        buffer_printf(&path, "&pid=%lld&offset=%lld", (long long)shell->pid, (long long)shell->offset);
    return buffer_take(&path);
}

static void on_keys(struct console *console, const char *keys, size_t size)
{
    struct shell *shell = CONTAINER_OF(console, struct shell, console);
    if (console->is_terminal && (size == 0 || (size == 1 && keys[0] == LEAVE_KEY))) {
        say("Left the terminal. Its shell runs on");
        finish(shell, EXIT_SUCCESS);
    } else if (!shell->is_connected) {
        console_read(console);
    } else if (size == 0) {
        const char *ending = shell->last_key == '\n' ? "exit\n" : "\nexit\n";
        socket_send_bytes(shell->socket, ending, strlen(ending));
    } else {
        shell->last_key = keys[size - 1];
        socket_send_bytes(shell->socket, keys, size);
    }
}

static void on_sent(void *context)
{
    console_read(&((struct shell *)context)->console);
}

static void on_opened(void *context)
{
    struct shell *shell = context;
    shell->is_connected = true;
    console_read(&shell->console);
}

static void on_bytes(void *context, const char *data, size_t size)
{
    struct shell *shell = context;
    shell->offset += (int64_t)size;
    if (file_write_descriptor(STDOUT_FILENO, data, size) != 0)
        finish(shell, 128 + SIGPIPE);
}

static void on_received(void *context, json_t *message)
{
    struct shell *shell = context;
    const char *type = json_get_text(message, "type"), *reason = json_get_text(message, "reason");
    if (text_equal(type, "attached")) {
        uv_timer_stop(&shell->slow_timer);
        if (json_get_integer(message, "skipped", 0) > 0)
            say("Some output was skipped");
        else if (shell->lost_at_ms)
            say("Connected again");
        shell->pid = json_get_integer(message, "pid", 0);
        shell->offset = json_get_integer(message, "offset", 0);
        shell->lost_at_ms = 0;
    } else if (text_equal(type, "exit")) {
        if (reason)
            say(reason);
        finish(shell, (int)json_get_integer(message, "exit_code", EXIT_NO_SHELL));
    } else if (text_equal(type, "refused")) {
        failure_from_json(&shell->failure, json_object_get(message, "error"));
        finish(shell, EXIT_NO_SHELL);
    }
}

/* Piped input does not go on after a break, since a part of it may have been lost. */
static void on_lost(void *context, const char *reason)
{
    struct shell *shell = context;
    uint64_t now_ms = uv_now(&shell->loop);
    shell->is_connected = false;
    if (shell->is_over)
        return;
    if (!shell->pid || !shell->console.is_terminal ||
        (shell->lost_at_ms && now_ms - shell->lost_at_ms > PATIENCE_MS)) {
        failure_set(&shell->failure, FAILURE_UNAVAILABLE, "The connection to the terminal failed: %s.",
                    reason);
        finish(shell, EXIT_NO_SHELL);
        return;
    }
    if (!shell->lost_at_ms) {
        say("The connection broke. Keys are dropped until it is back; Ctrl-] leaves");
        shell->lost_at_ms = now_ms;
    }
    char *path = make_path(shell);
    socket_set_path(shell->socket, path);
    free(path);
    console_read(&shell->console);
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct shell *shell = handle->data;
    int cols, rows;
    if (number != SIGWINCH) {
        finish(shell, 128 + number);
    } else if (console_size(&cols, &rows)) {
        json_t *resize = json_pack("{ss si si}", "type", "resize", "cols", cols, "rows", rows);
        socket_send(shell->socket, resize);
        json_decref(resize);
    }
}

static void on_slow(uv_timer_t *timer)
{
    say("Waiting for the session to wake, or for someone to approve the terminal");
}

static void converse(struct shell *shell, const struct endpoint *endpoint)
{
    static const struct socket_callbacks callbacks = {on_opened, on_received, on_lost, on_bytes, on_sent};
    uv_loop_init(&shell->loop);
    for (size_t i = 0; i < COUNT_OF(SIGNALS); i++) {
        uv_signal_init(&shell->loop, &shell->signals[i]);
        shell->signals[i].data = shell;
        uv_signal_start(&shell->signals[i], on_signal, SIGNALS[i]);
    }
    uv_timer_init(&shell->loop, &shell->slow_timer);
    uv_timer_start(&shell->slow_timer, on_slow, SLOW_MS, 0);
    console_open(&shell->console, &shell->loop);
    char *path = make_path(shell);
    shell->socket = socket_open(&shell->loop, endpoint, path, &callbacks, shell);
    free(path);
    uv_run(&shell->loop, UV_RUN_DEFAULT);

    console_close(&shell->console);
    for (size_t i = 0; i < COUNT_OF(SIGNALS); i++)
        uv_close((uv_handle_t *)&shell->signals[i], NULL);
    uv_close((uv_handle_t *)&shell->slow_timer, NULL);
    socket_free(shell->socket);
    uv_loop_close(&shell->loop);
}

/* It also gives the reason for most refusals, which a failed WebSocket handshake would not. */
static int ensure_session(struct shell *shell, const struct endpoint *endpoint)
{
    json_t *reply = api_call(endpoint, "POST", "/v1/sessions", json_pack("{ss}", "session", shell->session),
                             &shell->failure);
    if (!reply)
        return shell->failure.code;
    if (json_get_flag(reply, "created", false))
        fprintf(stderr, "Started the session %s.\n", shell->session);
    json_decref(reply);
    return shell->failure.code = FAILURE_NONE;
}

int command_shell(struct options *options)
{
    /* Piped input ends with `exit`, so it gets a shell that is nobody else's. */
    char own_name[17];
    crypto_random_hex(own_name, sizeof own_name);
    struct shell shell = {.console.on_keys = on_keys,
                          .session = options->operand,
                          .name = options->terminal      ? options->terminal
                                  : isatty(STDIN_FILENO) ? "main"
                                                         : own_name,
                          .last_key = '\n'};
    if (!schema_is_id(shell.session) || !schema_is_id(shell.name)) {
        failure_set(&shell.failure, FAILURE_BAD_REQUEST,
                    "The name of a session or a terminal is 1 to 64 letters, digits, _ or -.");
        return command_fail(&shell.failure, EXIT_NO_SHELL);
    }
    struct endpoint endpoint;
    if (endpoint_open(&endpoint, options->settings, &shell.failure) == 0 &&
        ensure_session(&shell, &endpoint) == 0)
        converse(&shell, &endpoint);
    endpoint_close(&endpoint);
    return shell.failure.code ? command_fail(&shell.failure, EXIT_NO_SHELL) : shell.status;
}
