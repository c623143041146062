/* Keeps each session's commands by number, and hands requests to them. */
#include "worker/commands/commands.h"

#include <stdlib.h>
#include <string.h>

#include "kernelgate/crypto.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/commands/command.h"
#include "worker/streams/released_gateway.h"

enum {
    COMMANDS_MAX = 128,
    FIRST_NUMBER = 1000,
};

struct commands {
    int count;
    struct {
        int64_t number;
        struct command *command;
    } slots[COMMANDS_MAX]; /* Oldest first. */
};

static uv_loop_t *loop;
/* Shared by all sessions, so that one that pauses and resumes here does not use a number again. */
static int64_t started_count;

static void remove_slot(struct commands *commands, int index)
{
    command_close(commands->slots[index].command);
    commands->count--;
    memmove(&commands->slots[index], &commands->slots[index + 1],
            (commands->count - index) * sizeof commands->slots[0]);
}

static bool make_room(struct commands *commands)
{
    for (int i = commands->count - 1; i >= 0; i--) {
        if (command_is_spent(commands->slots[i].command))
            remove_slot(commands, i);
    }
    for (int i = 0; i < commands->count && commands->count == COMMANDS_MAX; i++) {
        if (!command_is_running(commands->slots[i].command))
            remove_slot(commands, i);
    }
    return commands->count < COMMANDS_MAX;
}

/* All that decides what will run, since a person approves it by this text. */
static char *describe_start(const struct call *call)
{
    json_t *request = call->request;
    json_t *shown = json_pack("{sO sO* sO*}", "argv", json_object_get(request, "argv"), "env",
                              json_object_get(request, "env"), "cwd", json_object_get(request, "cwd"));
    struct buffer text = {0};
    buffer_append_text(&text, "Run the command ");
    json_append(&text, shown);
    json_decref(shown);
    return buffer_take(&text);
}

static char *describe_input(const struct call *call)
{
    if (call->payload_size == 0)
        return NULL;
    struct buffer text = {0};
    buffer_printf(&text, "Give command %lld the input ",
                  (long long)json_get_integer(call->request, "pid", 0));
    json_append_string(&text, call->payload, call->payload_size);
    return buffer_take(&text);
}

static void audit_start(const struct call *call)
{
    char hash[SHA256_HEX_SIZE];
    char *text = describe_start(call);
    crypto_sha256_hex(text, strlen(text), hash);
    free(text);
    call_audit(call, "command", json_pack("{ss}", "code_sha256", hash));
}

static void handle_start(struct call *call)
{
    void **slot = session_data(call->session, &commands_module);
    if (!*slot)
        *slot = memory_new(sizeof(struct commands));
    struct commands *commands = *slot;
    struct failure failure;
    struct command *command = NULL;
    if (make_room(commands))
        command = command_start(loop, call, &failure);
    else
        failure_set(&failure, FAILURE_RATE_LIMITED, "The session is running %d commands already.",
                    COMMANDS_MAX);
    if (!command) {
        call_refuse(call, &failure);
        return;
    }
    int64_t number = FIRST_NUMBER + started_count++ % (INT32_MAX - FIRST_NUMBER);
    commands->slots[commands->count].number = number;
    commands->slots[commands->count++].command = command;
    audit_start(call);
    call_reply(call, json_pack("{sI}", "pid", (json_int_t)number));
}

static void pass_on(struct call *call, bool even_if_ended, void (*handle)(struct command *, struct call *))
{
    const struct commands *commands = *session_data(call->session, &commands_module);
    int64_t number = json_get_integer(call->request, "pid", 0);
    for (int i = 0; commands && i < commands->count; i++) {
        struct command *command = commands->slots[i].command;
        if (commands->slots[i].number == number && (even_if_ended || command_is_running(command))) {
            handle(command, call);
            return;
        }
    }
    struct failure failure;
    failure_set(&failure, FAILURE_NOT_FOUND, "No command with the pid %lld is running.", (long long)number);
    call_refuse(call, &failure);
}

static void handle_read(struct call *call)
{
    if (!released_gateway_take(call))
        pass_on(call, json_object_get(call->request, "offset") != NULL, command_read);
}

static void handle_input(struct call *call)
{
    pass_on(call, false, command_input);
}

static void handle_signal(struct call *call)
{
    pass_on(call, false, command_signal);
}

static void handle_list(struct call *call)
{
    const struct commands *commands = *session_data(call->session, &commands_module);
    json_t *list = json_array();
    for (int i = 0; commands && i < commands->count; i++) {
        json_t *request = command_request(commands->slots[i].command);
        if (command_is_running(commands->slots[i].command))
            json_array_append_new(
                list, json_pack("{sI sO sO* sO*}", "pid", (json_int_t)commands->slots[i].number, "argv",
                                json_object_get(request, "argv"), "env", json_object_get(request, "env"),
                                "cwd", json_object_get(request, "cwd")));
    }
    call_reply(call, json_pack("{so}", "commands", list));
}

static int start(uv_loop_t *worker_loop, const struct settings *settings, struct failure *failure)
{
    loop = worker_loop;
    return 0;
}

static void release(struct session *session)
{
    struct commands *commands = *session_data(session, &commands_module);
    while (commands && commands->count > 0)
        remove_slot(commands, commands->count - 1);
    free(commands);
}

static const struct request_handler handlers[] = {
    {"command_start", NEEDS_SETUP, handle_start, describe_start},
    {"command_read", NEEDS_NO_TURN, handle_read},
    {"command_input", 0, handle_input, describe_input},
    {"command_signal", NEEDS_NO_TURN, handle_signal},
    {"command_list", NEEDS_NO_TURN, handle_list},
    {0},
};

const struct worker_module commands_module = {.handlers = handlers, .start = start, .release = release};
