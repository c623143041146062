/* Serves one `kernelgate backup` at a time. Its saves are save_round.h's. */
#include "worker/service/archiving.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/checkpoint/checkpoint.h"
#include "worker/session/save_round.h"

enum {
    POLL_MS = 20,
    BACKLOG = 4
};

struct client {
    uv_pipe_t pipe;
    uv_write_t write;
    struct buffer answer;
    char ignored[16];
};

struct archiving {
    struct worker *worker;
    int folder;
    uv_pipe_t listener;
    uv_timer_t poll;
    struct client *client;    /* Or NULL. */
    struct save_round *round; /* Until the client has its answer. */
};

static void on_client_closed(uv_handle_t *pipe)
{
    struct client *client = CONTAINER_OF(pipe, struct client, pipe);
    buffer_free(&client->answer);
    free(client);
}

static void dismiss(struct archiving *archiving)
{
    if (!archiving->client)
        return;
    uv_close((uv_handle_t *)&archiving->client->pipe, on_client_closed);
    archiving->client = NULL;
    uv_timer_stop(&archiving->poll);
    save_round_free(archiving->round);
    archiving->round = NULL;
    checkpoints_hold_deletions(archiving->worker->checkpoints, false);
}

/* Takes `answer`. A write that fails shows as the end of the client's input. */
static void send_answer(struct client *client, json_t *answer)
{
    json_append(&client->answer, answer);
    buffer_append_text(&client->answer, "\n");
    json_decref(answer);
    uv_write(&client->write, (uv_stream_t *)&client->pipe,
             &(uv_buf_t){client->answer.data, client->answer.size}, 1, NULL);
}

static void on_poll(uv_timer_t *timer)
{
    struct archiving *archiving = CONTAINER_OF(timer, struct archiving, poll);
    json_t *report = save_round_step(archiving->round);
    if (!report)
        return;
    uv_timer_stop(timer);
    save_round_free(archiving->round);
    archiving->round = NULL;
    send_answer(archiving->client, report);
}

static void on_allocate(uv_handle_t *pipe, size_t suggested, uv_buf_t *room)
{
    struct client *client = CONTAINER_OF(pipe, struct client, pipe);
    *room = uv_buf_init(client->ignored, sizeof client->ignored);
}

static void on_input(uv_stream_t *pipe, ssize_t size, const uv_buf_t *room)
{
    if (size < 0)
        dismiss(pipe->data);
}

static void on_connection(uv_stream_t *listener, int status)
{
    struct archiving *archiving = CONTAINER_OF(listener, struct archiving, listener);
    struct worker *worker = archiving->worker;
    if (status != 0)
        return;
    struct client *client = memory_new(sizeof *client);
    uv_pipe_init(worker->loop, &client->pipe, 0);
    client->pipe.data = archiving;
    const char *refusal = archiving->client  ? "Another backup is under way."
                          : worker->stopping ? "It is stopping."
                                             : NULL;
    if (uv_accept(listener, (uv_stream_t *)&client->pipe) != 0 || refusal) {
        /* So few bytes are written at once. */
        send_answer(client, json_pack("{ss?}", "error", refusal));
        uv_close((uv_handle_t *)&client->pipe, on_client_closed);
        return;
    }
    log_info("saving %zu sessions for `kernelgate backup`", table_size(&worker->sessions));
    archiving->client = client;
    archiving->round = save_round_new(worker);
    checkpoints_hold_deletions(worker->checkpoints, true);
    uv_read_start((uv_stream_t *)&client->pipe, on_allocate, on_input);
    uv_timer_start(&archiving->poll, on_poll, 0, POLL_MS);
}

static int listen_in_folder(struct archiving *archiving)
{
    char path[64];
    snprintf(path, sizeof path, ARCHIVING_SOCKET_FORMAT, archiving->folder);
    unlink(path);
    int rv = uv_pipe_bind(&archiving->listener, path);
    if (rv == 0 && chmod(path, 0600) != 0)
        return -errno;
    return rv != 0 ? rv : uv_listen((uv_stream_t *)&archiving->listener, BACKLOG, on_connection);
}

struct archiving *archiving_start(struct worker *worker)
{
    struct archiving *archiving = memory_new(sizeof *archiving);
    archiving->worker = worker;
    uv_pipe_init(worker->loop, &archiving->listener, 0);
    uv_timer_init(worker->loop, &archiving->poll);
    char *folder = text_format("%s/worker", settings_text(worker->settings, "state.dir"));
    archiving->folder = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int rv = archiving->folder < 0 ? -errno : listen_in_folder(archiving);
    if (rv != 0) {
        log_warning("cannot make a socket in %s (%s), so `kernelgate backup` works only after a stop", folder,
                    strerror(-rv));
        archiving_stop(archiving);
    }
    free(folder);
    return rv == 0 ? archiving : NULL;
}

static void on_poll_closed(uv_handle_t *timer)
{
    free(CONTAINER_OF(timer, struct archiving, poll));
}

static void on_listener_closed(uv_handle_t *listener)
{
    struct archiving *archiving = CONTAINER_OF(listener, struct archiving, listener);
    if (archiving->folder >= 0)
        close(archiving->folder);
    uv_close((uv_handle_t *)&archiving->poll, on_poll_closed);
}

void archiving_stop(struct archiving *archiving)
{
    if (!archiving)
        return;
    dismiss(archiving);
    uv_close((uv_handle_t *)&archiving->listener, on_listener_closed);
}
