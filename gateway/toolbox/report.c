#include "gateway/toolbox/report.h"

#include <stdlib.h>
#include <string.h>

#include "gateway/toolbox/output.h"
#include "gateway/toolbox/screen.h"
#include "gateway/toolbox/urls.h"
#include "kernelgate/events.h"
#include "kernelgate/memory.h"
#include "kernelgate/offload.h"
#include "kernelgate/text.h"

enum {
    MAX_FILES = 30,
    MAX_ERROR_BYTES = 1000,
};

const struct field report_fields[] = {
    {"status", FIELD_TEXT,
     "ok, error, interrupted, timeout, crashed, lost, cancelled or denied once the cell has ended. Otherwise "
     "queued, running or waiting (for a person): call wait."},
    {"session", FIELD_TEXT, "The session in which it ran."},
    {"execution", FIELD_TEXT, "The cell's id, for wait, read_output and interrupt."},
    {"output", FIELD_TEXT,
     "Everything in order: printed text, values and any traceback. Images follow the first content item as "
     "{type: image, data (base64), mimeType}."},
    {"stdout", FIELD_TEXT, "Only what was printed to standard output."},
    {"stderr", FIELD_TEXT, "Only what was printed to standard error."},
    {"result", FIELD_TEXT, "The value of the last expression, as text."},
    {"truncated", FIELD_FLAG, "Whether the text was cut; read_output gives the rest."},
    {"variables", FIELD_TEXT, "What became of the session's variables: kept, rolled_back or lost."},
    {"undone", FIELD_LIST, "Earlier cells that a rollback also undid.", .item = ITEM(.type = FIELD_TEXT)},
    {"files", FIELD_LIST, "Paths that were made or changed; pass one to read_file or open it in later code.",
     .item = ITEM(.type = FIELD_TEXT)},
    {"usage", FIELD_OBJECT, "wall_ms, cpu_ms and memory_mb."},
    {"problems", FIELD_LIST, "What a dry run found: line and message.", .item = ITEM(.type = FIELD_OBJECT)},
    REPORT_PROMPT_FIELD,
    REPORT_NOTEBOOK_FIELD,
    {"answer", FIELD_ANY, "The person's answer, after waiting for ask_user."},
    {"artifacts", FIELD_LIST, "After waiting for run_temp_code: the files that were kept.",
     .item = ITEM(.type = FIELD_OBJECT)},
    {"note", FIELD_TEXT, "What else you should know, in plain words."},
    {0},
};

static const struct ending {
    const char *status, *code, *message, *hint;
    bool retryable;
} endings[] = {
    {"error", "exception", "The code failed.", "Correct the code and run it again."},
    {"interrupted", "interrupted", "The cell was interrupted.", "Run it again only if that is still wanted."},
    {"timeout", "timeout", "The cell ran past its time limit and was stopped.",
     "Do less in one cell, or pass a larger timeout_s to execute_code."},
    {"crashed", "crashed", "Python crashed while running the cell.",
     "The same code will probably crash again: use less memory, or avoid the call that failed."},
    {"lost", "lost", "The worker that ran the cell died, so the cell may have run in part.",
     "Call resume_session for the last saved state, or restart_session; then run it again.", true},
    {"cancelled", "cancelled", "The cell was cancelled before it started.", "Run it again if it is wanted.",
     true},
    {"denied", "denied", "A person refused to approve this code, so it did not run.",
     "Ask them what they would like instead."},
};

/* Sets `key` to `text`, cut to fit, and empties `text`. */
static bool set_cut(json_t *object, const char *key, struct buffer *text, size_t max_bytes,
                    const char *advice)
{
    struct buffer kept = {0};
    bool cut = screen_append_cut(&kept, text->data, text->size, max_bytes, advice);
    json_object_set_new(object, key, json_from_bytes(kept.data, kept.size));
    buffer_free(&kept);
    buffer_free(text);
    return cut;
}

static bool add_output(const struct tool_user *user, json_t *structured, const json_t *result,
                       size_t max_bytes, bool linkable)
{
    const char *session = json_get_text(result, "session"), *execution = json_get_text(result, "execution");
    char *link = url_of_output(session, execution);
    char *advice = text_format("For the rest, call read_output with %sexecution \"%s\"%s%s",
                               tool_session_words(user, session).text, execution,
                               user->core ? "" : ", or read ", user->core ? "" : link);
    struct buffer text = {0};
    output_render(&text, result, NULL);
    bool cut = set_cut(structured, "output", &text, max_bytes, linkable ? advice : "");
    output_render(&text, result, "stdout");
    set_cut(structured, "stdout", &text, max_bytes, "");
    output_render(&text, result, "stderr");
    set_cut(structured, "stderr", &text, max_bytes / 4, "");
    size_t index;
    json_t *output;
    json_array_foreach(json_object_get(result, "outputs"), index, output)
    {
        if (event_type_of(output) == EVENT_RESULT) {
            output_append_bundle(&text, json_object_get(output, "data"));
            set_cut(structured, "result", &text, max_bytes, "");
        }
    }
    json_object_set_new(structured, "truncated", json_boolean(cut));
    free(advice);
    free(link);
    return cut;
}

static void add_files(json_t *structured, json_t *items, const json_t *result, struct buffer *note)
{
    const json_t *files = json_object_get(result, "files");
    json_t *shown = json_array();
    for (size_t i = 0; i < json_array_size(files) && i < MAX_FILES; i++) {
        const char *path = json_string_value(json_array_get(files, i));
        buffer_printf(note, "%s%s", i ? ", " : "Files made or changed: ", path);
        json_array_append_new(items, url_file_item(json_get_text(result, "session"), path));
        json_array_append(shown, json_array_get(files, i));
    }
    if (json_array_size(files) > MAX_FILES)
        buffer_printf(note, " and %zu more", json_array_size(files) - MAX_FILES);
    output_start_line(note);
    if (json_get_flag(result, "files_truncated", false))
        buffer_append_text(
            note, "The workspace is too large to search whole, so unlisted files may have changed.\n");
    json_object_set_new(structured, "files", shown);
}

static void explain_variables(struct buffer *note, const json_t *result)
{
    const char *variables = json_get_text(result, "variables");
    size_t undone = json_array_size(json_object_get(result, "undone"));
    if (text_equal(variables, "rolled_back") && undone)
        buffer_printf(note,
                      "The session recovered, but its variables went back to an earlier state: this cell and "
                      "the %zu before it are undone, so run those again. Files were not rolled back.\n",
                      undone);
    else if (text_equal(variables, "rolled_back"))
        buffer_append_text(note, "The session recovered: its variables are as they were before this cell. "
                                 "Files were not rolled back.\n");
    else if (text_equal(variables, "lost"))
        buffer_append_text(note, "The session's variables are gone, so run the earlier cells again.\n");
}

void report_open_prompt(const struct tool_user *user, json_t *prompt, json_t *structured, struct buffer *text)
{
    const char *session = json_get_text(prompt, "session"), *execution = json_get_text(prompt, "execution");
    const char *id = json_get_text(prompt, "prompt"), *kind = json_get_text(prompt, "kind");
    const char *question = json_get_text(prompt, "question");
    json_t *link = url_of_notebook(user, session);
    buffer_printf(text, "Waiting for %s (prompt %s): %.2000s\n",
                  text_equal(kind, "approval") ? "a person's approval"
                  : text_equal(kind, "tool")   ? "the program that supplies this session's tools"
                                               : "a person to answer",
                  id, question ? question : "");
    if (json_array_size(json_object_get(prompt, "options"))) {
        buffer_append_text(text, "Options: ");
        json_append(text, json_object_get(prompt, "options"));
        buffer_append_text(text, "\n");
    }
    buffer_printf(text,
                  "They can answer at %s\nGive them that link, then call wait with %s%s "
                  "\"%s\". Do not repeat the call that asked.\n",
                  json_string_value(link), tool_session_words(user, session).text,
                  execution ? "execution" : "prompt", execution ? execution : id);
    json_t *shown = json_copy(prompt);
    /* The agent knows what it submitted, and a file's content would fill its context. */
    if (json_object_del(shown, "details") == 0 && !execution)
        json_object_set(shown, "question", json_object_get(prompt, "headline"));
    json_object_set_new(structured, "prompt", shown);
    json_object_set_new(structured, "notebook_url", link);
}

json_t *report_open_approval(const struct tool_user *user, json_t *prompt, const char *id)
{
    struct buffer text = {0};
    json_t *structured = json_pack("{ss ss ss}", "status", "waiting", "session",
                                   json_get_text(prompt, "session"), "execution", id);
    json_object_set_new(prompt, "execution", json_string(id));
    report_open_prompt(user, prompt, structured, &text);
    json_t *result = tool_result(structured, text.data);
    buffer_free(&text);
    return result;
}

static void explain_dry_run(struct buffer *note, const json_t *result)
{
    size_t index;
    json_t *entry;
    buffer_printf(note, "Dry run: nothing was run. Problems found: %zu.\n",
                  json_array_size(json_object_get(result, "problems")));
    json_array_foreach(json_object_get(result, "problems"), index, entry) buffer_printf(
        note, "Line %d: %s\n", (int)json_get_integer(entry, "line", 0), json_get_text(entry, "message"));
    json_array_foreach(json_object_get(result, "installs"), index, entry)
        buffer_printf(note, "It would install %s.\n", json_string_value(entry));
}

static json_t *exception_message(const json_t *result)
{
    size_t index;
    json_t *output, *message = NULL;
    json_array_foreach(json_object_get(result, "outputs"), index, output)
    {
        if (message || event_type_of(output) != EVENT_ERROR)
            continue;
        struct buffer raw = {0}, plain = {0};
        output_append_string(&raw, json_object_get(output, "ename"));
        buffer_append_text(&raw, ": ");
        output_append_string(&raw, json_object_get(output, "evalue"));
        screen_render(&plain, raw.data, raw.size < MAX_ERROR_BYTES ? raw.size : MAX_ERROR_BYTES);
        message = json_from_bytes(plain.data, utf8_whole_length(plain.data, plain.size));
        buffer_free(&plain);
        buffer_free(&raw);
    }
    return message;
}

/* The error of a cell that did not end well, or NULL. Its message goes into `note` unless the output has it.
 */
static json_t *explain_ending(struct buffer *note, const json_t *result)
{
    const struct ending *ending = endings;
    while (!text_equal(ending->status, json_get_text(result, "status")))
        if (++ending == endings + COUNT_OF(endings))
            return NULL;
    json_t *cause = json_object_get(result, "error");
    bool is_error = ending == endings;
    if (is_error && cause) {
        buffer_printf(note, "Error: %s\n", json_get_text(cause, "message"));
        return json_incref(cause);
    }
    json_t *message = is_error ? exception_message(result) : NULL;
    if (!message) {
        message = json_sprintf("%s%s%s", ending->message, cause ? " " : "",
                               cause ? json_get_text(cause, "message") : "");
        buffer_printf(note, "%s\n", json_string_value(message));
    }
    return json_pack("{ss so sb ss}", "code",
                     json_get_flag(result, "dry_run", false) ? "problems" : ending->code, "message", message,
                     "retryable", ending->retryable, "hint", ending->hint);
}

static void explain_state(const struct tool_user *user, json_t *result, json_t *structured,
                          struct buffer *note)
{
    const char *status = json_get_text(result, "status");
    if (json_get_integer(result, "truncated_bytes", 0))
        buffer_printf(note, "%lld bytes past the session's output limit were dropped.\n",
                      (long long)json_get_integer(result, "truncated_bytes", 0));
    if (json_get_flag(result, "incomplete", false))
        buffer_append_text(note, "Some of the output is too old and is no longer kept.\n");
    if (text_equal(status, "waiting"))
        report_open_prompt(user, json_object_get(result, "prompt"), structured, note);
    else if (text_equal(status, "running") || text_equal(status, "queued"))
        buffer_printf(note,
                      "The cell is still %s. Do not run it again: call wait with %s"
                      "execution \"%s\", or interrupt to stop it.\n",
                      status, tool_session_words(user, json_get_text(result, "session")).text,
                      json_get_text(result, "execution"));
    else if (json_get_flag(result, "dry_run", false))
        explain_dry_run(note, result);
    if (text_equal(status, "queued"))
        buffer_append_text(note, "An earlier cell may be waiting for a person: wait, given no execution, "
                                 "shows any open question.\n");
}

struct report {
    struct offload offload;
    struct tool_call *call;
    json_t *result, *structured, *items;
    struct report_options options; /* With its own copy of the remark. */
    size_t max_bytes;
    struct buffer note;
};

static void render_outputs(struct offload *offload)
{
    struct report *report = CONTAINER_OF(offload, struct report, offload);
    const json_t *result = report->result;
    bool linkable = !report->options.throw_away;
    output_add_images(report->items, result, &report->note);
    if (add_output(report->call->user, report->structured, result, report->max_bytes, linkable) && linkable)
        json_array_append_new(report->items, url_output_item(json_get_text(result, "session"),
                                                             json_get_text(result, "execution")));
}

/* Takes the report's `structured`, `items` and `note`. */
static json_t *make_reply(const struct report *report)
{
    const struct tool_user *user = report->call->user;
    json_t *result = report->result, *structured = report->structured, *items = report->items;
    struct report_options options = report->options;
    struct buffer note = report->note, text = {0};
    explain_state(user, result, structured, &note);
    json_t *error = explain_ending(&note, result);
    if (options.throw_away) {
        static const char *const gone[] = {"session", "execution", "files", "variables", "undone"};
        for (size_t i = 0; i < COUNT_OF(gone); i++)
            json_object_del(structured, gone[i]);
    } else {
        explain_variables(&note, result);
        add_files(structured, items, result, &note);
    }
    if (options.remark)
        buffer_printf(&note, "%s\n", options.remark);
    if (note.size)
        json_object_set_new(structured, "note", json_from_bytes(note.data, note.size - 1));

    output_append_string(&text, json_object_get(structured, "output"));
    if (note.size || error)
        output_start_line(&text);
    output_append_string(&text, json_object_get(structured, "note"));
    if (error) {
        output_start_line(&text);
        tool_append_advice(&text, error);
        json_object_set_new(structured, "error", error);
    }
    json_t *reply = tool_result(structured, text.size ? text.data : "No output.");
    json_array_extend(json_object_get(reply, "content"), items);
    json_decref(items);
    buffer_free(&note);
    buffer_free(&text);
    return reply;
}

static void on_rendered(struct offload *offload)
{
    struct report *report = CONTAINER_OF(offload, struct report, offload);
    json_t *reply = make_reply(report);
    json_array_extend(json_object_get(reply, "content"), report->options.links);
    tool_finish(report->call, reply);
    json_decref(report->options.links);
    free((char *)report->options.remark);
    json_decref(report->result);
    free(report);
}

void report_execution(struct tool_call *call, json_t *result, struct report_options options)
{
    const struct gateway *gateway = call->user->gateway;
    struct report *report = memory_new(sizeof *report);
    options.remark = text_copy(options.remark);
    *report = (struct report){.offload = {render_outputs, on_rendered},
                              .call = call,
                              .result = json_incref(result),
                              .structured = tool_pick(report_fields, result),
                              .items = json_array(),
                              .options = options,
                              .max_bytes = (size_t)settings_integer(gateway->settings, "mcp.output_bytes")};
    offload_run(gateway->loop, &report->offload, json_rough_size(result, OFFLOAD_BYTES));
}
