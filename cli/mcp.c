/* `kernelgate mcp`: one message a line on standard input and output, passed to and from a gateway's /mcp. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sysexits.h>
#include <unistd.h>
#include <uv.h>

#include "cli/commands.h"
#include "cli/mcp_relay.h"
#include "common/settings/table.h"
#include "kernelgate/file.h"
#include "kernelgate/long_numbers.h"
#include "kernelgate/mcp.h"
#include "kernelgate/requests.h"

enum {
    READ_BYTES = 65536,
    MAX_PENDING = 256,
    IDLE_MS = 3600000,
    LAST_REPLIES_MS = 5000, /* How long to wait for open requests after the end of input. */
};

struct input {
    struct buffer line;
    bool too_long;
    bool ended;
};

static void write_line(const char *line, size_t size)
{
    if (file_write_descriptor(STDOUT_FILENO, line, size) != 0 ||
        file_write_descriptor(STDOUT_FILENO, "\n", 1) != 0)
        kill(getpid(), SIGTERM); /* The client has gone. */
}

static void refuse_line(int code, const char *message)
{
    struct buffer line = {0};
    json_t *error = mcp_error(NULL, code, NULL, message);
    json_append(&line, error);
    write_line(line.data, line.size);
    json_decref(error);
    buffer_free(&line);
}

static void end_line(struct input *input, struct mcp_relay *relay)
{
    struct buffer *line = &input->line;
    struct failure failure;
    if (input->too_long) {
        refuse_line(RPC_INVALID_REQUEST, "The message is over the limit of 16 MB.");
    } else if (line->size && strspn(line->data, " \t\r") < line->size) {
        json_t *message = json_parse_whole(line->data, line->size, &failure);
        if (!message)
            message = long_numbers_parse_answer(line->data, line->size, "content");
        if (message)
            mcp_relay_send(relay, message);
        else
            refuse_line(RPC_PARSE_ERROR, failure.message);
    }
    input->too_long = false;
    buffer_free(line);
}

static void read_input(struct input *input, struct mcp_relay *relay)
{
    char chunk[READ_BYTES];
    ssize_t size = read(STDIN_FILENO, chunk, sizeof chunk);
    if (size <= 0) {
        input->ended = size == 0 || (errno != EINTR && errno != EAGAIN);
        if (input->ended)
            end_line(input, relay);
        return;
    }
    for (const char *at = chunk, *end = chunk + size, *stop; at < end; at = stop + 1) {
        stop = memchr(at, '\n', (size_t)(end - at));
        input->too_long |= !buffer_append(&input->line, at, (size_t)((stop ? stop : end) - at));
        if (!stop)
            break;
        end_line(input, relay);
    }
}

/* libcurl's wait wakes for a closed pipe but sets no event for it, so this polls it again. */
static bool is_readable(int fd)
{
    return poll(&(struct pollfd){fd, POLLIN}, 1, 0) > 0;
}

static void serve(struct mcp_relay *relay, int signals)
{
    struct input input = {.line.max_size = REQUEST_MAX_BYTES};
    struct curl_waitfd watched[] = {{signals, CURL_WAIT_POLLIN}, {STDIN_FILENO, CURL_WAIT_POLLIN}};
    while (!input.ended && !is_readable(signals)) {
        bool has_room = mcp_relay_pending(relay) < MAX_PENDING;
        mcp_relay_wait(relay, watched, has_room ? 2 : 1, IDLE_MS);
        if (has_room && is_readable(STDIN_FILENO))
            read_input(&input, relay);
    }
    uint64_t deadline_ms = uv_hrtime() / 1000000 + LAST_REPLIES_MS, now_ms;
    while (mcp_relay_pending(relay) && !is_readable(signals) &&
           (now_ms = uv_hrtime() / 1000000) < deadline_ms)
        mcp_relay_wait(relay, watched, 1, (int)(deadline_ms - now_ms));
    buffer_free(&input.line);
}

/* Turns the signals that end us into a descriptor, so that an `up` that we started is stopped properly. */
static int catch_signals(void)
{
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGHUP);
    sigprocmask(SIG_BLOCK, &endings, NULL);
    signal(SIGPIPE, SIG_IGN);
    return signalfd(-1, &endings, SFD_CLOEXEC);
}

int command_mcp(struct options *options)
{
    struct settings *settings = options->settings;
    const char *tools = options->tools ? options->tools : "all";
    struct endpoint endpoint;
    struct failure failure;
    const char *session = settings_was_given(settings, "mcp.default_session")
                              ? settings_text(settings, "mcp.default_session")
                              : NULL;
    if (session && !schema_is_id(session)) {
        failure_set(&failure, FAILURE_BAD_REQUEST,
                    "mcp.default_session must be 1 to 64 letters, digits, _ or -.");
        return command_fail(&failure, EX_USAGE);
    }
    if (!mcp_is_tool_set(tools)) {
        failure_set(&failure, FAILURE_BAD_REQUEST, "--tools takes core or all, not `%s`.", tools);
        return command_fail(&failure, EX_USAGE);
    }
    if (endpoint_open(&endpoint, settings, &failure) != 0) {
        endpoint_close(&endpoint);
        return command_fail(&failure, EX_UNAVAILABLE);
    }
    int signals = catch_signals();
    struct mcp_relay *relay = mcp_relay_new(&endpoint, tools, session, write_line);
    serve(relay, signals);
    mcp_relay_free(relay);
    endpoint_close(&endpoint);
    close(signals);
    return 0;
}
