#include "worker/model/client.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    MAX_LINE_BYTES = 8000000,
    MAX_UNSENT_BYTES = 64000000,
    READ_BYTES = 65536,
};

struct model_client {
    uv_pipe_t pipe;
    struct sandbox *sandbox;
    struct process *process; /* NULL once it is closed. */
    const struct model_client_events *events;
    void *context;
    struct buffer unread;
};

struct line {
    uv_write_t write;
    char *text;
};

static void fail(struct model_client *client, const char *reason)
{
    struct failure failure;
    failure_set(&failure, FAILURE_UNAVAILABLE, "The worker's client for the model failed: %s.", reason);
    failure_hint(&failure,
                 "Try again. `kernelgate doctor` on the worker's host tests the sandbox and the model.");
    log_warning("%s", failure.message);
    client->events->on_failure(client->context, &failure);
}

static void on_exited(void *client, const struct process_exit *exit)
{
    fail(client, exit->failure ? exit->failure->message : "its process ended unexpectedly");
}

static void take_line(struct model_client *client, const char *text, size_t size)
{
    struct failure failure;
    json_t *message = json_parse(text, size, &failure);
    const char *type = json_get_text(message, "type"), *bug = json_get_text(message, "text");
    if (!type)
        fail(client, "it sent something that is no message");
    else if (text_equal(type, "bug") && bug)
        fail(client, bug);
    else
        client->events->on_message(client->context, message);
    json_decref(message);
}

static void on_allocate(uv_handle_t *pipe, size_t suggested, uv_buf_t *space)
{
    char *room = buffer_reserve(&((struct model_client *)pipe->data)->unread, READ_BYTES);
    *space = uv_buf_init(room, room ? READ_BYTES : 0);
}

static void on_read(uv_stream_t *pipe, ssize_t size, const uv_buf_t *space)
{
    struct model_client *client = pipe->data;
    struct buffer *unread = &client->unread;
    if (size == UV_ENOBUFS)
        fail(client, "it sent a message that is too large");
    else if (size < 0)
        uv_read_stop(pipe); /* Its exit follows, with the reason. */
    if (size <= 0)
        return;
    buffer_commit(unread, size);
    const char *end = memchr(space->base, '\n', size);
    while (client->process && end) {
        take_line(client, unread->data, end - unread->data);
        buffer_consume(unread, end + 1 - unread->data);
        end = unread->size > 0 ? memchr(unread->data, '\n', unread->size) : NULL;
    }
}

struct model_client *model_client_start(const struct model_parts *parts, const struct online_task *task,
                                        const struct model_client_events *events, void *context,
                                        struct failure *failure)
{
    const struct settings *settings = parts->settings;
    json_object_update_new(task->job, json_pack("{ss ss sf}", "url", settings_text(settings, "model.url"),
                                                "key", settings_text(settings, "model.api_key"), "timeout_s",
                                                settings_number(settings, "model.timeout_s")));
    struct model_client *client = memory_new(sizeof *client);
    *client = (struct model_client){
        .pipe.data = client, .events = events, .context = context, .unread.max_size = MAX_LINE_BYTES};
    struct process_pipes pipes;
    client->process =
        own_sandbox_start_online(parts->launcher, task, &client->sandbox, &pipes, on_exited, client, failure);
    if (!client->process) {
        free(client);
        return NULL;
    }
    /* Never read, since a traceback might quote the key. */
    close(pipes.output);
    close(pipes.errors);
    uv_pipe_init(parts->loop, &client->pipe, 0);
    uv_pipe_open(&client->pipe, pipes.control);
    uv_read_start((uv_stream_t *)&client->pipe, on_allocate, on_read);
    return client;
}

static void on_written(uv_write_t *write, int status)
{
    struct line *line = CONTAINER_OF(write, struct line, write);
    free(line->text);
    free(line);
}

void model_client_send(struct model_client *client, const json_t *message)
{
    uv_stream_t *pipe = (uv_stream_t *)&client->pipe;
    if (uv_stream_get_write_queue_size(pipe) > MAX_UNSENT_BYTES) {
        process_signal(client->process, SIGKILL);
        return;
    }
    struct buffer text = {0};
    json_append(&text, message);
    buffer_append_text(&text, "\n");
    uv_buf_t bytes = uv_buf_init(text.data, (unsigned)text.size);
    struct line *line = memory_new(sizeof *line);
    bytes.base = line->text = buffer_take(&text);
    if (uv_write(&line->write, pipe, &bytes, 1, on_written) != 0)
        on_written(&line->write, 0);
}

static void on_closed(uv_handle_t *pipe)
{
    struct model_client *client = pipe->data;
    buffer_free(&client->unread);
    free(client);
}

void model_client_close(struct model_client *client)
{
    process_close(client->process);
    client->process = NULL;
    sandbox_destroy(client->sandbox);
    uv_close((uv_handle_t *)&client->pipe, on_closed);
}
