/* Prompts as input_request. Jupyter knows only a line of text, so the other kinds are spelt out and read
 * back. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "gateway/doors/jupyter/socket.h"
#include "kernelgate/json.h"
#include "kernelgate/long_numbers.h"
#include "kernelgate/text.h"

#define END_OF_FILE "\x04"

enum {
    MAX_OPTIONS = 1000
};

static bool is_kind(const json_t *prompt, const char *kind)
{
    return text_equal(json_get_text(prompt, "kind"), kind);
}

/* Clients show one input box at a time, so only the oldest prompt is asked. */
static void ask_first(struct jupyter_socket *socket)
{
    json_t *prompt = json_array_get(socket->prompts, 0), *question = json_object_get(prompt, "question"),
           *option;
    if (!prompt)
        return;
    struct buffer text = {0};
    size_t index;
    buffer_append(&text, json_string_value(question), json_string_length(question));
    json_array_foreach(json_object_get(prompt, "options"), index, option)
    {
        buffer_printf(&text, "%s%s", index ? ", " : " [", json_string_value(option));
    }
    if (json_object_get(prompt, "options"))
        buffer_append_text(&text, is_kind(prompt, "multi") ? "; separate them with commas] " : "] ");
    else if (is_kind(prompt, "confirm"))
        buffer_append_text(&text, " [y/n] ");
    send_json(socket, "stdin", "input_request", json_get_text(prompt, "parent"),
              json_pack("{so sb}", "prompt", json_from_bytes(text.size ? text.data : "", text.size),
                        "password", is_kind(prompt, "secret")));
    buffer_free(&text);
    json_object_del(prompt, "replied");
}

void input_open(struct jupyter_socket *socket, json_t *execution, json_t *prompt)
{
    if (is_kind(prompt, "approval"))
        send_note(socket, json_get_text(execution, "parent"),
                  "This cell waits for approval in kernelgate's notebook.");
    if (is_kind(prompt, "approval") || is_kind(prompt, "tool"))
        return;
    json_object_set(prompt, "parent", json_object_get(execution, "parent"));
    json_array_append(socket->prompts, prompt);
    if (json_array_size(socket->prompts) == 1)
        ask_first(socket);
}

void input_close(struct jupyter_socket *socket, const char *id)
{
    json_t *prompt;
    size_t index;
    json_array_foreach(socket->prompts, index, prompt)
    {
        if (text_equal(json_get_text(prompt, "prompt"), id)) {
            json_array_remove(socket->prompts, index);
            if (index == 0)
                ask_first(socket);
            return;
        }
    }
}

static bool holds(const json_t *prompts, const json_t *prompt)
{
    for (size_t i = 0; i < json_array_size(prompts); i++)
        if (json_equal(json_object_get(json_array_get(prompts, i), "prompt"),
                       json_object_get(prompt, "prompt")))
            return true;
    return false;
}

/* Only prompts up to the gap's end are in doubt: later ones come and go as events. */
static void on_prompts_listed(struct jupyter_socket *socket, json_t *gap_end, json_t *listing,
                              const struct failure *failure)
{
    if (failure)
        return;
    json_t *open = json_object_get(listing, "prompts"), *prompt;
    /* Close the newest first. Closing the oldest shows the next to the client, and that may be stale too. */
    for (size_t i = json_array_size(socket->prompts); i-- > 0;) {
        prompt = json_array_get(socket->prompts, i);
        if (json_get_integer(prompt, "seq", 0) <= json_integer_value(gap_end) && !holds(open, prompt))
            input_close(socket, json_get_text(prompt, "prompt"));
    }
    size_t index;
    json_array_foreach(open, index, prompt)
    {
        json_t *execution = json_object_get(socket->executions, json_get_text(prompt, "execution"));
        if (json_get_flag(execution, "mine", false) && !holds(socket->prompts, prompt) &&
            json_get_integer(prompt, "seq", 0) <= json_integer_value(gap_end))
            input_open(socket, execution, prompt);
    }
}

void input_recover(struct jupyter_socket *socket)
{
    socket_list_prompts(socket, on_prompts_listed);
}

/* It stops once there are more items than a prompt can have options, which the worker then refuses. */
static json_t *split_at_commas(const char *text)
{
    json_t *items = json_array();
    while (json_array_size(items) <= MAX_OPTIONS && *(text += strspn(text, ", "))) {
        size_t length = strcspn(text, ","), kept = length;
        while (text[kept - 1] == ' ')
            kept--;
        json_array_append_new(items, json_stringn(text, kept));
        text += length;
    }
    return items;
}

/* What cannot be read is passed on as it is, for the worker to refuse with its reason. */
static json_t *typed_value(const json_t *prompt, json_t *line)
{
    const char *text = json_string_value(line);
    json_t *number;
    struct failure ignored;
    if (!*text && json_object_get(prompt, "default"))
        return json_incref(json_object_get(prompt, "default"));
    if (is_kind(prompt, "multi"))
        return split_at_commas(text);
    if (is_kind(prompt, "number") && (number = json_parse(text, strlen(text), &ignored)))
        return number;
    if (is_kind(prompt, "confirm") && (!strcasecmp(text, "y") || !strcasecmp(text, "yes")))
        return json_true();
    if (is_kind(prompt, "confirm") && (!strcasecmp(text, "n") || !strcasecmp(text, "no")))
        return json_false();
    return json_incref(line);
}

static void on_answer_ended(struct jupyter_socket *socket, json_t *prompt, json_t *result,
                            const struct failure *failure)
{
    if (!failure || failure->code == FAILURE_CONFLICT || prompt != json_array_get(socket->prompts, 0))
        return;
    send_note(socket, json_get_text(prompt, "parent"), failure->message);
    if (failure->code != FAILURE_FORBIDDEN)
        ask_first(socket);
}

void input_reply(struct jupyter_socket *socket, json_t *message)
{
    json_t *prompt = json_array_get(socket->prompts, 0);
    json_t *line = json_object_get(json_object_get(message, "content"), "value");
    if (!prompt || !json_is_string(line) || json_object_get(prompt, "replied"))
        return;
    json_object_set_new(prompt, "replied", json_true());
    json_t *request = json_pack("{ss sO}", "type", "answer", "prompt", json_object_get(prompt, "prompt"));
    if (text_equal(json_string_value(line), END_OF_FILE))
        json_object_set_new(request, "decline", json_true());
    else if (is_kind(prompt, "number") && long_number_is(json_string_value(line)))
        json_object_set(request, "value_json", line);
    else
        json_object_set_new(request, "value", typed_value(prompt, line));
    socket_call(socket, request, prompt, on_answer_ended);
}
