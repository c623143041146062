#include "gateway/toolbox/job_report.h"

#include <stdlib.h>

#include "gateway/toolbox/output.h"
#include "gateway/toolbox/screen.h"
#include "gateway/toolbox/text_page.h"
#include "kernelgate/memory.h"
#include "kernelgate/offload.h"
#include "kernelgate/text.h"

struct job_report {
    struct offload offload;
    struct tool_call *call;
    json_t *result;
    struct buffer output, standard_output, standard_error;
};

static void render(struct offload *offload)
{
    struct job_report *report = CONTAINER_OF(offload, struct job_report, offload);
    output_render(&report->output, report->result, NULL);
    output_render(&report->standard_output, report->result, "stdout");
    output_render(&report->standard_error, report->result, "stderr");
}

static json_t *cut(const struct buffer *text, size_t max_bytes, const char *advice)
{
    struct buffer kept = {0};
    screen_append_cut(&kept, text->data, text->size, max_bytes, advice);
    json_t *string = json_from_bytes(kept.data, kept.size);
    buffer_free(&kept);
    return string;
}

static void append_outcome(struct buffer *text, const json_t *result)
{
    const char *status = json_get_text(result, "status"), *reason = json_get_text(result, "reason");
    const char *job = json_get_text(result, "job");
    if (json_get_integer(result, "truncated_bytes", 0) > 0)
        buffer_printf(text, "%lld bytes of output were dropped, past the session's output limit.\n",
                      (long long)json_get_integer(result, "truncated_bytes", 0));
    if (json_get_flag(result, "incomplete", false))
        buffer_append_text(text, "Some of the output is no longer kept.\n");
    if (text_equal(status, "running"))
        buffer_printf(
            text,
            "It is still running, as the job \"%s\" of the session \"%s\". Call jobs to see its output "
            "so far, wait (with that id as `execution`) to wait for its end, or kill_job. Do not run "
            "it again.",
            job, json_get_text(result, "session"));
    else if (json_is_integer(json_object_get(result, "exit_code")))
        buffer_printf(text, "Exit code %lld.", (long long)json_get_integer(result, "exit_code", 0));
    if (reason)
        buffer_printf(text, " %s", reason);
    if (text_equal(status, "timeout"))
        buffer_append_text(text, " Pass a larger timeout_s, or background: true.");
}

static json_t *make_result(const struct job_report *report)
{
    static const struct field kept[] = {{"session"}, {"job"},    {"status"}, {"exit_code"},
                                        {"reason"},  {"notice"}, {0}};
    const json_t *result = report->result;
    json_t *structured = tool_pick(kept, result);
    if (!json_is_integer(json_object_get(structured, "exit_code")))
        json_object_del(structured, "exit_code");
    if (json_object_get(report->call->arguments, "offset"))
        return text_page_result(report->call, report->output.data, report->output.size, structured);

    size_t max_bytes = (size_t)settings_integer(report->call->user->gateway->settings, "mcp.output_bytes");
    char *advice = text_format("For the rest, call jobs with %sjob \"%s\" and offset 0",
                               tool_session_words(report->call->user, json_get_text(result, "session")).text,
                               json_get_text(result, "job"));
    json_object_update_new(structured,
                           json_pack("{so so so}", "output", cut(&report->output, max_bytes, advice),
                                     "stdout", cut(&report->standard_output, max_bytes, ""), "stderr",
                                     cut(&report->standard_error, max_bytes / 4, "")));
    free(advice);
    struct buffer text = {0};
    output_append_string(&text, json_object_get(result, "notice"));
    output_append_string(&text, json_object_get(structured, "output"));
    output_start_line(&text);
    append_outcome(&text, result);
    /* A NUL in the output would end the text early. */
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] == '\0')
            text.data[i] = ' ';
    json_t *made = tool_result(structured, text.data);
    buffer_free(&text);
    return made;
}

static void on_rendered(struct offload *offload)
{
    struct job_report *report = CONTAINER_OF(offload, struct job_report, offload);
    json_t *result = make_result(report);
    const char *status = json_get_text(report->result, "status");
    /* To read about a job that failed is no failure. */
    if (!text_equal(report->call->name, "jobs") && !text_equal(status, "ok") &&
        !text_equal(status, "running"))
        json_object_set_new(result, "isError", json_true());
    tool_finish(report->call, result);
    buffer_free(&report->output);
    buffer_free(&report->standard_output);
    buffer_free(&report->standard_error);
    json_decref(report->result);
    free(report);
}

void job_report(struct tool_call *call, json_t *result)
{
    struct job_report *report = memory_new(sizeof *report);
    *report =
        (struct job_report){.offload = {render, on_rendered}, .call = call, .result = json_incref(result)};
    offload_run(call->user->gateway->loop, &report->offload, json_rough_size(result, OFFLOAD_BYTES));
}
