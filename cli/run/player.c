/*
 * A request stays in `unanswered` until its reply, and all of those are sent again after a reconnect or an
 * `unavailable`: each names its execution or prompt, so none takes effect twice. Events resume from `cursor`.
 */
#include "cli/run/player.h"

#include <signal.h>
#include <unistd.h>

#include "cli/host/signals.h"
#include "cli/run/keyboard.h"
#include "cli/run/question.h"
#include "cli/run/socket.h"
#include "kernelgate/crypto.h"
#include "kernelgate/events.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    ID_LENGTH = 24,
    RESEND_MS = 500,
    PATIENCE_MS = 60000,
    SIGNALS_TO_LEAVE = 3
};
static const int STOP_SIGNALS[] = {SIGINT, SIGTERM, SIGHUP};

struct player {
    uv_loop_t loop;
    uv_timer_t resend;
    uv_signal_t signals[COUNT_OF(STOP_SIGNALS)];
    struct socket *socket;
    struct printer *printer;
    const char *session;
    const json_t *cells;
    json_t *written;

    size_t next_cell;
    char execution[ID_LENGTH + 1]; /* Empty until the first is sent. */
    json_t *unanswered;            /* By id. */
    json_t *prompts;               /* The open ones, by id, oldest first; the first is on show. */
    bool typing;
    int64_t cursor; /* -1 until attached. */
    uint64_t troubled_since_ms;
    int interrupts;
    bool finished;
    enum play_result result;
};

static void finish(struct player *player, enum play_result result)
{
    if (!player->finished)
        player->result = result;
    player->finished = true;
    uv_stop(&player->loop);
}

/* Takes `fields`, and returns the request's id. */
static const char *send_request(struct player *player, const char *type, json_t *fields)
{
    char id[ID_LENGTH + 1];
    crypto_random_hex(id, sizeof id);
    json_object_update_new(fields,
                           json_pack("{ss ss ss}", "type", type, "id", id, "session", player->session));
    json_object_set_new(player->unanswered, id, fields);
    socket_send(player->socket, fields);
    return json_get_text(fields, "id");
}

static void start_next_cell(struct player *player)
{
    json_t *code = json_array_get(player->cells, player->next_cell++);
    if (!code)
        finish(player, PLAY_OK);
    else if (player->interrupts > 0)
        finish(player, PLAY_INTERRUPTED);
    else
        snprintf(player->execution, sizeof player->execution, "%s",
                 send_request(player, "execute", json_pack("{sO}", "code", code)));
}

static void interrupt(struct player *player)
{
    if (player->execution[0] == '\0')
        finish(player, PLAY_FAILED);
    else if (++player->interrupts >= SIGNALS_TO_LEAVE)
        finish(player, PLAY_ABANDONED);
    else
        send_request(player, "interrupt", json_pack("{ss}", "execution", player->execution));
    if (player->interrupts == SIGNALS_TO_LEAVE - 1)
        printer_remark(player->printer, "Interrupting again. Another Ctrl-C leaves without waiting.");
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct player *player = handle->data;
    player->printer->mid_line |= isatty(STDERR_FILENO); /* The terminal has echoed ^C. */
    interrupt(player);
}

static json_t *shown_prompt(const struct player *player)
{
    return json_object_iter_value(json_object_iter(player->prompts));
}

static void ask(struct player *player)
{
    const json_t *prompt = shown_prompt(player);
    keyboard_hide(text_equal(json_get_text(prompt, "kind"), "secret"));
    player->typing = prompt != NULL;
    if (!prompt)
        return;
    struct buffer text = {0};
    question_render(&text, prompt);
    printer_prompt(player->printer, text.data, text.size);
    buffer_free(&text);
    keyboard_request();
}

static void on_line(void *context, const char *line, size_t size)
{
    struct player *player = context;
    if (!player->typing)
        return;
    player->typing = false;
    if (player->printer->mid_line && (!line || !isatty(STDIN_FILENO)))
        printer_prompt(player->printer, "\n", 1);
    player->printer->mid_line = false;
    const json_t *prompt = shown_prompt(player);
    json_t *answer = line ? question_answer(prompt, line, size) : json_pack("{sb}", "decline", true);
    json_object_set(answer, "prompt", json_object_get(prompt, "prompt"));
    send_request(player, "answer", answer);
}

static void open_prompt(struct player *player, json_t *event)
{
    const char *kind = json_get_text(event, "kind");
    if (text_equal(kind, "approval"))
        printer_remark(player->printer, "Waiting for a person to approve this code.");
    else if (text_equal(kind, "tool"))
        printer_remark(player->printer, "Waiting for the program that supplies the session's tools.");
    else if (json_object_set(player->prompts, json_get_text(event, "prompt"), event) == 0 &&
             shown_prompt(player) == event)
        ask(player);
}

static void close_prompt(struct player *player, const json_t *event)
{
    const char *id = json_get_text(event, "prompt"), *outcome = json_get_text(event, "outcome");
    bool was_shown = text_equal(id, json_get_text(shown_prompt(player), "prompt"));
    json_object_del(player->prompts, id);
    if (!was_shown)
        return;
    if (player->typing && !text_equal(outcome, "cancelled"))
        printer_remark(player->printer, text_equal(outcome, "timeout") ? "The time to answer ran out."
                                                                       : "Someone else answered.");
    ask(player);
}

static void end_cell(struct player *player, const json_t *done)
{
    const json_t *files = json_object_get(done, "files");
    for (size_t i = 0; i < json_array_size(files); i++)
        json_object_set_new(player->written, json_string_value(json_array_get(files, i)), json_true());
    const char *status = json_get_text(done, "status");
    if (text_equal(status, "ok"))
        start_next_cell(player);
    else
        finish(player,
               text_equal(status, "interrupted") || player->interrupts > 0 ? PLAY_INTERRUPTED : PLAY_FAILED);
}

static void take_event(struct player *player, json_t *event)
{
    enum event_type type = event_type_of(event);
    player->cursor =
        (int64_t)json_get_number(event, type == EVENT_GAP ? "to" : "seq", (double)player->cursor);
    if (type == EVENT_GAP) {
        printer_remark(player->printer, "Some output is missing here: the service no longer has it.");
        /* The cell's `done` may be in the gap. Repeating the request runs nothing, and its reply has that
         * event. */
        json_t *again =
            json_pack("{ss ss ss sO*}", "type", "execute", "id", player->execution, "session",
                      player->session, "code", json_array_get(player->cells, player->next_cell - 1));
        socket_send(player->socket, again);
        json_object_set_new(player->unanswered, player->execution, again);
    }
    if (!text_equal(json_get_text(event, "execution"), player->execution))
        return;
    printer_show(player->printer, event);
    if (type == EVENT_ASK_USER)
        open_prompt(player, event);
    else if (type == EVENT_ANSWERED)
        close_prompt(player, event);
    else if (type == EVENT_DONE)
        end_cell(player, event);
    else if (player->printer->broken && player->interrupts == 0)
        interrupt(player);
}

static void on_resend(uv_timer_t *timer)
{
    struct player *player = timer->data;
    const char *id;
    json_t *request;
    json_object_foreach(player->unanswered, id, request) socket_send(player->socket, request);
}

static void note_trouble(struct player *player, const char *reason)
{
    uint64_t now_ms = uv_now(&player->loop);
    if (player->troubled_since_ms == 0) {
        player->troubled_since_ms = now_ms;
        printer_remark(player->printer, "Lost touch with the service (%s); trying again.", reason);
    } else if (now_ms - player->troubled_since_ms > PATIENCE_MS) {
        printer_remark(player->printer, "Giving up: %s", reason);
        finish(player, PLAY_ABANDONED);
    }
}

static void take_success(struct player *player, const char *type, json_t *reply)
{
    player->troubled_since_ms = 0;
    json_t *done = json_object_get(reply, "done");
    if (text_equal(type, "attach") && player->cursor < 0)
        player->cursor = json_get_integer(reply, "seq", 0);
    if (text_equal(type, "attach") && player->next_cell == 0)
        start_next_cell(player);
    else if (json_is_object(done) && json_get_integer(done, "seq", 0) <= player->cursor &&
             text_equal(json_get_text(reply, "id"), player->execution))
        end_cell(player, done);
}

static void take_reply(struct player *player, const json_t *request, json_t *reply)
{
    const char *type = json_get_text(request, "type");
    if (text_equal(json_get_text(reply, "type"), "ok")) {
        json_object_del(player->unanswered, json_get_text(reply, "id"));
        take_success(player, type, reply);
        return;
    }
    struct failure failure;
    if (failure_retryable(failure_from_json(&failure, json_object_get(reply, "error")))) {
        note_trouble(player, failure.message);
        uv_timer_start(&player->resend, on_resend, RESEND_MS, 0);
        return;
    }
    json_object_del(player->unanswered, json_get_text(reply, "id"));
    bool is_answer = text_equal(type, "answer");
    if (is_answer && (failure.code == FAILURE_CONFLICT || failure.code == FAILURE_NOT_FOUND))
        return; /* The prompt closed meanwhile; its `answered` event says how. */
    if (is_answer && failure.code == FAILURE_BAD_REQUEST) {
        printer_remark(player->printer, "%s", failure.message);
        ask(player);
        return;
    }
    printer_remark(player->printer, "%s %s", failure.message, failure.hint);
    if (!is_answer)
        finish(player, PLAY_FAILED);
}

static void on_received(void *context, json_t *message)
{
    struct player *player = context;
    const char *type = json_get_text(message, "type"), *id = json_get_text(message, "id");
    if (player->finished)
        return;
    if (!text_equal(type, "ok") && !text_equal(type, "refused")) {
        take_event(player, message);
        return;
    }
    json_t *request = json_incref(id ? json_object_get(player->unanswered, id) : NULL);
    if (request)
        take_reply(player, request, message);
    json_decref(request);
}

static void on_opened(void *context)
{
    struct player *player = context;
    json_t *attach = json_pack("{ss ss ss}", "type", "attach", "id", "attach", "session", player->session);
    if (player->cursor >= 0)
        json_object_set_new(attach, "after", json_integer(player->cursor));
    json_object_set_new(player->unanswered, "attach", attach);
    on_resend(&player->resend);
}

static void on_lost(void *context, const char *reason)
{
    note_trouble(context, reason);
}

enum play_result player_run(const struct endpoint *endpoint, const char *session, const json_t *cells,
                            struct printer *printer, json_t *written)
{
    static const struct socket_callbacks CALLBACKS = {on_opened, on_received, on_lost};
    struct player player = {.printer = printer,
                            .session = session,
                            .cells = cells,
                            .written = written,
                            .unanswered = json_object(),
                            .prompts = json_object(),
                            .cursor = -1};
    uv_loop_init(&player.loop);
    uv_timer_init(&player.loop, &player.resend);
    player.resend.data = &player;
    for (size_t i = 0; i < COUNT_OF(STOP_SIGNALS); i++) {
        uv_signal_init(&player.loop, &player.signals[i]);
        player.signals[i].data = &player;
        if (STOP_SIGNALS[i] != SIGHUP || !hangup_is_ignored())
            uv_signal_start(&player.signals[i], on_signal, STOP_SIGNALS[i]);
    }
    keyboard_open(&player.loop, on_line, &player);
    player.socket = socket_open(&player.loop, endpoint, "/v1/ws", &CALLBACKS, &player);

    uv_run(&player.loop, UV_RUN_DEFAULT);

    keyboard_close();
    uv_close((uv_handle_t *)&player.resend, NULL);
    for (size_t i = 0; i < COUNT_OF(STOP_SIGNALS); i++)
        uv_close((uv_handle_t *)&player.signals[i], NULL);
    socket_free(player.socket);
    uv_loop_close(&player.loop);
    json_decref(player.unanswered);
    json_decref(player.prompts);
    return player.result;
}
