#include "gateway/toolbox/temp_code.h"

#include <stdlib.h>
#include <string.h>

#include "gateway/hub/hub.h"
#include "gateway/toolbox/artifacts.h"
#include "gateway/toolbox/catalog.h"
#include "gateway/toolbox/report.h"
#include "gateway/toolbox/tracker.h"
#include "gateway/toolbox/urls.h"
#include "kernelgate/assets.h"
#include "kernelgate/crypto.h"
#include "kernelgate/text.h"

#define PREFIX "throw-away-"

enum {
    IDLE_TIMEOUT_S = 300,
    MAX_INPUT_BYTES = 100000,
};

const struct field temp_code_output[] = {
    {"status", FIELD_TEXT, "ok, error, timeout, crashed or denied; or running or waiting: call wait."},
    {"result", FIELD_TEXT, "What run(args) returned: a string as it is, and anything else as JSON."},
    {"output", FIELD_TEXT, "Everything in order: printed text, the result and any traceback."},
    {"stdout", FIELD_TEXT, "Only what was printed."},
    {"artifacts", FIELD_LIST, "The files that it left.",
     .item = ITEM(.type = FIELD_OBJECT,
                  .fields = FIELDS({"name", FIELD_TEXT, "The name that the code gave it."},
                                   {"path", FIELD_TEXT, "Its path in your default session, for read_file."},
                                   {"url", FIELD_TEXT, "Where a signed-in person can download it."},
                                   {"size", FIELD_INTEGER, "In bytes."},
                                   {"error", FIELD_TEXT, "Why it could not be kept."}))},
    {"session", FIELD_TEXT, "While it has not ended: pass this to wait."},
    {"execution", FIELD_TEXT, "While it has not ended: pass this to wait."},
    {"note", FIELD_TEXT, "What else you should know, in plain words."},
    {0},
};

bool temp_code_owns(const char *session, const char *execution)
{
    return text_starts_with(session, PREFIX) && text_equal(session, execution);
}

/* Takes `request`. */
static void send_internal(const struct tool_call *call, json_t *request, bus_callback *callback,
                          void *context)
{
    struct caller caller = tool_internal_caller(call);
    hub_request(call->user->gateway->hub, &caller, request, callback, context);
    json_decref(request);
}

void temp_code_open(struct tool_call *call, bus_callback *callback)
{
    char random[25];
    crypto_random_hex(random, sizeof random);
    send_internal(call,
                  json_pack("{ss ss+ sb si}", "type", "create", "session", PREFIX, random, "recovery", false,
                            "idle_timeout_s", IDLE_TIMEOUT_S),
                  callback, call);
}

void temp_code_discard(const struct tool_call *call, const char *session)
{
    send_internal(call, json_pack("{ss ss}", "type", "close", "session", session), NULL, NULL);
}

static void on_artifacts_copied(struct tool_call *call, json_t *files)
{
    json_t *args = json_object_get(call->notes, "args"), *code = json_object_get(call->notes, "code");
    json_t *paths = json_array(), *file;
    size_t index;
    json_array_foreach(files, index, file) json_array_append(paths, json_object_get(file, "path"));

    struct buffer cell = {0}, arguments = {0};
    json_t *given = json_pack("[O o]", args, paths);
    json_append(&arguments, given);
    json_decref(given);
    buffer_append(&cell, json_string_value(code), json_string_length(code));
    /* One cell, so that the operator's policy and an approver see the user's code as it is. The arguments are
     * a JSON string, which is a Python string too. */
    buffer_printf(&cell, "\n\n\n%s\n\n_call_run(", asset_find("gateway/toolbox/call_run.py")->data);
    json_append_string(&cell, arguments.data, arguments.size);
    buffer_append_text(&cell, ")\n");
    const char *session = json_get_text(call->notes, "session");
    json_t *request = json_pack("{ss ss ss% sb sf}", "session", session, "id", session, "code", cell.data,
                                cell.size, "interactive", false, "timeout_s",
                                settings_number(call->user->gateway->settings, "toolbox.temp_timeout_s"));
    buffer_free(&cell);
    buffer_free(&arguments);
    tracker_execute(call, request);
    json_decref(request);
}

static void on_opened(void *context, json_t *created, const struct failure *failure)
{
    struct tool_call *call = context;
    if (tool_failed(call, failure))
        return;
    json_object_set(call->notes, "session", json_object_get(created, "session"));
    artifacts_copy_in(call, json_get_text(created, "session"), on_artifacts_copied);
}

void temp_code_run(struct tool_call *call, json_t *code, json_t *args)
{
    json_object_set(call->notes, "code", code);
    json_object_set(call->notes, "args", args);
    temp_code_open(call, on_opened);
}

static void on_artifacts_kept(struct tool_call *call, json_t *files)
{
    const char *keeper = call->user->default_session;
    json_t *result = json_object_get(call->notes, "result"), *links = json_array(), *file;
    struct buffer remark = {0};
    size_t index;
    temp_code_discard(call, json_get_text(result, "session"));
    json_array_foreach(files, index, file)
    {
        const char *path = json_get_text(file, "path");
        buffer_append_text(&remark, index ? "\n" : "");
        if (!path) {
            buffer_printf(&remark, "Not kept: %s. %s", json_get_text(file, "name"),
                          json_get_text(file, "error"));
            continue;
        }
        json_t *url = url_of_download(call->user->base_url, keeper, path);
        buffer_printf(&remark, "Artifact: %s in the session %s (%s)", path, keeper, json_string_value(url));
        json_object_set_new(file, "url", url);
        json_array_append_new(links, url_file_item(keeper, path));
    }
    json_object_set(result, "artifacts", files);
    report_execution(call, result, (struct report_options){remark.data, .throw_away = true, .links = links});
    buffer_free(&remark);
}

void temp_code_present(struct tool_call *call, json_t *result)
{
    const char *status = json_get_text(result, "status");
    if (text_equal(status, "waiting") || text_equal(status, "running") || text_equal(status, "queued")) {
        report_execution(call, result, (struct report_options){0});
        return;
    }
    json_object_set(call->notes, "result", result);
    artifacts_keep(call, json_get_text(result, "session"), json_object_get(result, "files"),
                   on_artifacts_kept);
}

static void run_temp_code(struct tool_call *call)
{
    const char *input = tool_text(call, "input_text") ? tool_text(call, "input_text") : "";
    json_t *args = json_pack("{ss ss ss}", "text", input, "content", input, "input", input);
    temp_code_run(call, json_object_get(call->arguments, "code"), args);
    json_decref(args);
}

const struct tool temp_code_tools[] = {
    {"run_temp_code", "Run code once, apart",
     "Runs code once in a fresh sandbox that keeps no variables. Use it for a one-off job that must not "
     "touch a session, such as making a document; otherwise use execute_code. The code must define "
     "run(args). args[\"text\"] is input_text, and args[\"artifacts\"] lists copies of the ten latest "
     "artifacts. Files left in the working folder become artifacts, kept under artifacts/ in your default "
     "session. It cannot ask a person, and has 25 seconds unless the operator changed that.",
     FIELDS(
         {"code", FIELD_CONTENT, "Python that defines run(args).", .required = true, .min = 1, .max = 200000},
         {"input_text", FIELD_TEXT, "Text for the code to work on.", .max = MAX_INPUT_BYTES}),
     temp_code_output, 0, DELEGATE_IF_NAMED, run_temp_code},
    {0},
};
