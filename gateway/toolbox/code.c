/* The tools that run a cell and follow it. */
#include "gateway/run/run.h"
#include "gateway/toolbox/catalog.h"
#include "gateway/toolbox/file_write.h"
#include "gateway/toolbox/jobs.h"
#include "gateway/toolbox/output.h"
#include "gateway/toolbox/report.h"
#include "gateway/toolbox/sessions.h"
#include "gateway/toolbox/temp_code.h"
#include "gateway/toolbox/text_page.h"
#include "gateway/toolbox/tracker.h"
#include "kernelgate/crypto.h"
#include "kernelgate/text.h"

static void execute_code(struct tool_call *call)
{
    char id[17];
    crypto_random_hex(id, sizeof id);
    json_t *request = json_pack("{ss ss sb}", "id", call->cell_id ? call->cell_id : id, "session",
                                tool_session(call), "interactive", !call->user->caller.delegated);
    json_object_update_missing(request, call->arguments);
    run_default_timeout(call->user->gateway, request);
    tracker_execute(call, request);
    json_decref(request);
}

static void wait_for(struct tool_call *call, const char *id)
{
    double wait_s = json_get_number(call->arguments, "wait_s", 0);
    /* A sub-agent's worker stops what it left in its own session, but knows of no throw-away one. */
    bool is_owner = call->user->is_operators_model && temp_code_owns(tool_session(call), id);
    if (text_starts_with(id, FILE_WRITE_ID_PREFIX))
        file_write_wait(call, id, wait_s);
    else if (text_starts_with(id, JOB_ID_PREFIX))
        jobs_wait(call, id, wait_s);
    else
        tracker_existing(call, tool_session(call), id, is_owner, wait_s);
}

static void on_prompts_listed(void *context, json_t *listing, const struct failure *failure)
{
    struct tool_call *call = context;
    const char *wanted = tool_text(call, "prompt");
    size_t index;
    json_t *prompt;
    if (tool_failed(call, failure))
        return;
    json_array_foreach(json_object_get(listing, "prompts"), index, prompt)
    {
        const char *id = json_get_text(prompt, "prompt"), *execution = json_get_text(prompt, "execution");
        if (text_equal(json_get_text(prompt, "session"), tool_session(call)) &&
            (!wanted || text_equal(id, wanted)) && (execution || text_starts_with(id, QUESTION_ID_PREFIX))) {
            wait_for(call, execution ? execution : id);
            return;
        }
    }
    tool_refuse(call, FAILURE_NOT_FOUND,
                call->user->core ? "Pass the execution that the earlier result named."
                                 : "Pass the session and the execution that the earlier result named.",
                "No such question is open in the session %s.", tool_session(call));
}

static void wait_on(struct tool_call *call)
{
    if (tool_text(call, "execution"))
        wait_for(call, tool_text(call, "execution"));
    else if (text_starts_with(tool_text(call, "prompt"), QUESTION_ID_PREFIX))
        wait_for(call, tool_text(call, "prompt"));
    else
        hub_list_prompts(call->user->gateway->hub, &call->user->caller, on_prompts_listed, call);
}

static void on_output_read(void *context, json_t *result, const struct failure *failure)
{
    struct tool_call *call = context;
    if (tool_failed(call, failure))
        return;
    struct buffer output = {0};
    output_render(&output, result, NULL);
    tool_finish(call, text_page_result(call, output.data, output.size, json_object()));
    buffer_free(&output);
}

static void read_output(struct tool_call *call)
{
    static const struct run_handlers handlers = {.on_end = on_output_read};
    run_peek(call->user->gateway, &call->user->caller, tool_session(call), tool_text(call, "execution"),
             &(struct run_options){.collect_outputs = true, .apply_clears = true}, &handlers, call);
}

const struct tool code_tools[] = {
    {"execute_code", "Run Python",
     "Runs Python in a sandboxed session that keeps its variables, imports and files between calls. Use it "
     "to calculate, analyse data, plot or try code. It returns what was printed, the last expression's "
     "value, any traceback, images, and the names of files that were written. IPython's %magics, !commands "
     "and top-level await work. The code can ask a person with input() or ask_user(question, options). There "
     "is no network unless the operator allows it. If the status is queued, running or waiting, call wait: "
     "never send the code again.",
     FIELDS(
         {"code", FIELD_CONTENT, "The Python source of one cell.", .required = true, .max = CODE_MAX_BYTES},
         {"dependencies", FIELD_LIST,
          "Packages to install first, as pip names them, such as \"xarray\" or \"polars>=1\". A first "
          "install can take 10 to 30 seconds; they then stay in the session.",
          .max = 100, .item = ITEM(.type = FIELD_TEXT, .min = 1, .max = 200)},
         {"session", FIELD_ID,
          "The session to run in, which is started if it does not exist. Leave it out to use your default "
          "one; name one to keep separate work apart."},
         {"timeout_s", FIELD_NUMBER,
          "Stops the cell after this many seconds, not counting time spent waiting for a person. The "
          "server's default is 300 unless its operator changed it.",
          .min = 0.01, .max = 86400},
         {"dry_run", FIELD_FLAG,
          "Only check the syntax, the operator's policy and the packages; run and install nothing. Use it "
          "before code with side effects.",
          .default_json = "false"}),
     report_fields, HINT_DESTRUCTIVE | HINT_OPEN_WORLD, DELEGATE_BY_DEFAULT, execute_code},
    {"wait", "Go on waiting",
     "Goes on waiting for a cell or a question. Use it when a result's status is queued, running or waiting, "
     "as often as needed. It never runs code again, and it returns all the output so far.",
     FIELDS(SESSION_ARGUMENT, {"execution", FIELD_ID, "The cell's id, from the earlier result."},
            {"prompt", FIELD_ID,
             "In place of `execution`: the question's id. With neither, the session's oldest open question."},
            {"wait_s", FIELD_NUMBER, "Return after at most this many seconds. The default suits most hosts.",
             .min = 0.05, .max = 3600}),
     report_fields, HINT_READ_ONLY | HINT_IDEMPOTENT, DELEGATE_ALWAYS, wait_on},
    {"read_output", "Read a cell's whole output",
     "Reads a cell's output a page at a time. Use it when a result says that some of it was left out.",
     FIELDS(SESSION_ARGUMENT,
            {"execution", FIELD_ID, "The cell's id, from the earlier result.", .required = true},
            TEXT_PAGE_OFFSET_ARGUMENT),
     FIELDS(TEXT_PAGE_FIELDS), HINT_READ_ONLY | HINT_IDEMPOTENT, DELEGATE_ALWAYS, read_output},
    {0},
};
