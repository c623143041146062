#include "worker/commands/terminals.h"

#include <stdlib.h>

#include "kernelgate/json.h"
#include "kernelgate/text.h"
#include "worker/commands/command.h"
#include "worker/commands/commands.h"
#include "worker/policy/policy.h"

/* A policy reads whole commands, and keys make none until the shell has edited and expanded them. */
static bool forbidden_by_policy;

void terminals_configure(const struct settings *settings)
{
    forbidden_by_policy =
        policy_reads_commands(settings) && !settings_flag(settings, "policy.allow_terminals");
}

static bool refuse_for_policy(struct call *call)
{
    if (!forbidden_by_policy)
        return false;
    struct failure failure;
    failure_set(&failure, FAILURE_POLICY,
                "Terminals are off, because the operator's policy cannot check what is typed in one.");
    failure_hint(&failure, "Use `exec`, or have the operator set policy.allow_terminals.");
    call_audit(call, "terminal", json_pack("{ss ss}", "outcome", "refused", "refusal", "policy"));
    call_refuse(call, &failure);
    return true;
}

void terminals_handle_start(struct call *call)
{
    if (refuse_for_policy(call))
        return;
    json_t *spec = json_copy(call->request);
    json_object_set_new(spec, "terminal", json_true());
    commands_start_argv(call, spec);
    json_decref(spec);
}

char *terminals_describe_start(const struct call *call)
{
    return forbidden_by_policy ? NULL : commands_approval_question(call);
}

static const char *token_of(const struct call *call)
{
    return json_get_text(json_object_get(call->request, "by"), "token_id");
}

static struct command *find_shell(const struct call *call, int64_t *number)
{
    const char *name = json_get_text(call->request, "name");
    if (!(*number = json_get_integer(call->request, "pid", 0)))
        return commands_find_named(call->session, name, number);
    struct command *shell = commands_find(call->session, *number);
    return shell && text_equal(json_get_text(command_spec(shell), "name"), name) ? shell : NULL;
}

static json_t *tokens_let_in(const struct command *shell)
{
    return json_object_get(command_spec(shell), "tokens");
}

/* A token is asked about once for each shell, so that a reconnection waits for nobody. */
char *terminals_describe_attach(const struct call *call)
{
    int64_t number;
    const struct command *shell = find_shell(call, &number);
    if (forbidden_by_policy || (shell ? json_array_has_text(tokens_let_in(shell), token_of(call)) : number))
        return NULL;
    return text_format("Open the terminal '%s'? Whatever is typed there will run with no further approval.",
                       json_get_text(call->request, "name"));
}

static void let_token_in(struct command *shell, const struct call *call)
{
    enum {
        TOKENS_MAX = 64
    };
    json_t *tokens = tokens_let_in(shell);
    if (!json_array_has_text(tokens, token_of(call)))
        json_array_append_new(tokens, json_string(token_of(call)));
    if (json_array_size(tokens) > TOKENS_MAX)
        json_array_remove(tokens, 0);
}

static struct command *start_shell(struct call *call, int64_t *number)
{
    /* An empty HISTFILE keeps what was typed out of the working folder, which others may read. */
    json_t *spec = json_pack("{s[s] s{ss ss} sO* sb sO s[]}", "argv", "bash", "env", "PS1", "\\u@\\h:\\w\\$ ",
                             "HISTFILE", "", "cwd", json_object_get(session_options(call->session), "cwd"),
                             "terminal", true, "name", json_object_get(call->request, "name"), "tokens");
    struct command *shell = commands_start(call, spec, number);
    json_decref(spec);
    char *notices = shell ? commands_take_notices(call->session) : NULL;
    if (notices)
        command_say(shell, notices);
    free(notices);
    return shell;
}

static void resize(struct command *command, const json_t *request)
{
    int64_t cols = json_get_integer(request, "cols", 0), rows = json_get_integer(request, "rows", 0);
    if (cols > 0 && rows > 0)
        command_resize(command, (int)cols, (int)rows);
}

void terminals_handle_attach(struct call *call)
{
    if (refuse_for_policy(call))
        return;
    int64_t number;
    struct command *shell = find_shell(call, &number);
    bool created = !shell, comes_back = json_object_get(call->request, "pid");
    if (!shell && comes_back) {
        struct failure failure;
        failure_set(&failure, FAILURE_NOT_FOUND,
                    "That shell has ended: it exited, or its session was paused or moved.");
        failure_hint(&failure, "Connect without `pid` to start another.");
        call_refuse(call, &failure);
        return;
    }
    if (!shell && !(shell = start_shell(call, &number)))
        return;
    let_token_in(shell, call);
    resize(shell, call->request);
    call_audit(call, "terminal",
               json_pack("{sO ss}", "terminal", json_object_get(call->request, "name"), "outcome",
                         created ? "opened" : "attached"));
    command_attach(shell, call, comes_back ? json_get_integer(call->request, "offset", -1) : -1,
                   json_pack("{sI sb}", "pid", (json_int_t)number, "created", created));
}

void terminals_handle_resize(struct call *call)
{
    int64_t number = json_get_integer(call->request, "pid", 0);
    struct command *command = commands_find(call->session, number);
    if (command && command_is_running(command) && json_get_flag(command_spec(command), "terminal", false)) {
        resize(command, call->request);
        call_reply(call, NULL);
        return;
    }
    struct failure failure;
    failure_set(&failure, FAILURE_NOT_FOUND, "No terminal with the pid %lld is running.", (long long)number);
    call_refuse(call, &failure);
}
