/* Keeps each session's commands by number, and hands requests to them. */
#include "worker/commands/commands.h"

#include <stdlib.h>
#include <string.h>

#include "kernelgate/crypto.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/commands/command.h"
#include "worker/commands/jobs.h"
#include "worker/commands/terminals.h"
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
    json_t *notices_told;
    struct jobs jobs;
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

char *commands_approval_question(const struct call *call)
{
    return text_copy("Run this command?");
}

json_t *commands_approval_details(const struct call *call)
{
    static const char *const shown[][2] = {{"command", "The command"},
                                           {"argv", "The program and its arguments"},
                                           {"cwd", "Its folder"},
                                           {"env", "Its environment"},
                                           {"stdin", "Its standard input"}};
    json_t *details = json_array();
    for (size_t i = 0; i < COUNT_OF(shown); i++) {
        json_t *value = json_object_get(call->request, shown[i][0]);
        /* command_start's `stdin` is a flag. The input itself is approved when it comes. */
        if (!value || json_is_boolean(value))
            continue;
        char *text = json_is_string(value) ? NULL : json_to_text(value);
        json_array_append_new(details, json_pack("{ss so}", "title", shown[i][1], "text",
                                                 text ? json_string(text) : json_incref(value)));
        free(text);
    }
    return details;
}

static char *ask_to_give_input(const struct call *call)
{
    return call->payload_size == 0 ? NULL
                                   : text_format("Give this input to command %lld?",
                                                 (long long)json_get_integer(call->request, "pid", 0));
}

static json_t *show_input(const struct call *call)
{
    return json_pack("[{ss so}]", "title", "The input", "text",
                     json_from_bytes(call->payload, call->payload_size));
}

/* The text that is hashed stays as it was released, so that a command's digest does too. */
static void audit_start(const struct call *call)
{
    json_t *request = call->request;
    json_t *command = json_pack("{sO sO* sO*}", "argv", json_object_get(request, "argv"), "env",
                                json_object_get(request, "env"), "cwd", json_object_get(request, "cwd"));
    struct buffer text = {0};
    buffer_append_text(&text, "Run the command ");
    json_append(&text, command);
    json_decref(command);
    char hash[SHA256_HEX_SIZE];
    crypto_sha256_hex(text.data, text.size, hash);
    buffer_free(&text);
    call_audit(call, "command", json_pack("{ss}", "code_sha256", hash));
}

static struct commands *commands_of(struct session *session)
{
    void **slot = session_data(session, &commands_module);
    if (!*slot)
        *slot = memory_new(sizeof(struct commands));
    return *slot;
}

uv_loop_t *commands_loop(void)
{
    return loop;
}

struct jobs *commands_jobs(struct session *session)
{
    return &commands_of(session)->jobs;
}

struct command *commands_start(struct call *call, json_t *spec, int64_t *number)
{
    struct commands *commands = commands_of(call->session);
    struct failure failure;
    struct command *command = NULL;
    if (make_room(commands))
        command = command_start(loop, call->session, spec, &failure);
    else
        failure_set(&failure, FAILURE_RATE_LIMITED, "The session is running %d commands already.",
                    COMMANDS_MAX);
    if (!command) {
        call_refuse(call, &failure);
        return NULL;
    }
    *number = FIRST_NUMBER + started_count++ % (INT32_MAX - FIRST_NUMBER);
    commands->slots[commands->count].number = *number;
    commands->slots[commands->count++].command = command;
    return command;
}

struct command *commands_find(struct session *session, int64_t number)
{
    const struct commands *commands = *session_data(session, &commands_module);
    for (int i = 0; commands && i < commands->count; i++)
        if (commands->slots[i].number == number)
            return commands->slots[i].command;
    return NULL;
}

struct command *commands_find_named(struct session *session, const char *name, int64_t *number)
{
    const struct commands *commands = *session_data(session, &commands_module);
    for (int i = 0; commands && i < commands->count; i++) {
        struct command *command = commands->slots[i].command;
        if (command_is_running(command) && text_equal(json_get_text(command_spec(command), "name"), name)) {
            *number = commands->slots[i].number;
            return command;
        }
    }
    return NULL;
}

/* They are left waiting for the next cell too, since they may concern its variables. */
char *commands_take_notices(struct session *session)
{
    struct commands *commands = commands_of(session);
    json_t *notices = session_notices(session);
    struct buffer text = {0};
    for (size_t i = 0; i < json_array_size(notices); i++) {
        const char *notice = json_string_value(json_array_get(notices, i));
        if (!json_array_has_text(commands->notices_told, notice))
            buffer_printf(&text, "%s\n", notice);
    }
    json_decref(commands->notices_told);
    commands->notices_told = notices;
    return text.data ? buffer_take(&text) : NULL;
}

void commands_start_argv(struct call *call, json_t *spec)
{
    int64_t number;
    if (!commands_start(call, spec, &number))
        return;
    audit_start(call);
    call_reply(call, json_pack("{sI}", "pid", (json_int_t)number));
}

static void handle_start(struct call *call)
{
    commands_start_argv(call, call->request);
}

static void pass_on(struct call *call, bool even_if_ended, void (*handle)(struct command *, struct call *))
{
    int64_t number = json_get_integer(call->request, "pid", 0);
    struct command *command = commands_find(call->session, number);
    if (command && (even_if_ended || command_is_running(command))) {
        handle(command, call);
        return;
    }
    struct failure failure;
    failure_set(&failure, FAILURE_NOT_FOUND, "No command with the pid %lld is running.", (long long)number);
    call_refuse(call, &failure);
}

/* What is typed there, passwords included, is in no log, and so not for those who may only watch. */
static bool refuse_to_show_terminal(struct call *call)
{
    const struct command *command = commands_find(call->session, json_get_integer(call->request, "pid", 0));
    if (!command || !json_get_flag(command_spec(command), "terminal", false) || call_may_execute(call))
        return false;
    struct failure failure;
    failure_set(&failure, FAILURE_FORBIDDEN, "Reading a terminal needs the scope 'execute'.");
    call_refuse(call, &failure);
    return true;
}

static void handle_read(struct call *call)
{
    if (!refuse_to_show_terminal(call) && !released_gateway_take(call))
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
        json_t *request = command_spec(commands->slots[i].command);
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
    terminals_configure(settings);
    return 0;
}

static void release(struct session *session)
{
    struct commands *commands = *session_data(session, &commands_module);
    if (!commands)
        return;
    while (commands->count > 0)
        remove_slot(commands, commands->count - 1);
    jobs_free(&commands->jobs);
    json_decref(commands->notices_told);
    free(commands);
}

static const struct request_handler handlers[] = {
    {"command_start", NEEDS_SETUP | NEEDS_POLICY, handle_start, commands_approval_question,
     commands_approval_details},
    {"command_read", NEEDS_NO_TURN, handle_read},
    {"command_input", 0, handle_input, ask_to_give_input, show_input},
    {"command_signal", NEEDS_NO_TURN, handle_signal},
    {"command_list", NEEDS_NO_TURN, handle_list},
    {"terminal_start", NEEDS_SETUP | NEEDS_KERNEL, terminals_handle_start, terminals_describe_start,
     commands_approval_details},
    {"terminal_attach", NEEDS_SETUP | NEEDS_KERNEL, terminals_handle_attach, terminals_describe_attach},
    {"terminal_resize", NEEDS_NO_TURN, terminals_handle_resize},
    {"exec", NEEDS_SETUP | NEEDS_KERNEL | NEEDS_POLICY, jobs_handle_exec, jobs_approval_question,
     jobs_approval_details},
    {"jobs", 0, jobs_handle_list},
    {"kill", 0, jobs_handle_kill},
    {0},
};

const struct worker_module commands_module = {.handlers = handlers, .start = start, .release = release};
