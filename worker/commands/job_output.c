#include "worker/commands/job_output.h"

#include <stdio.h>
#include <stdlib.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/requests.h"
#include "kernelgate/text.h"
#include "worker/machine/output.h"

enum {
    GATHER_MS = 10,
    GATHER_BYTES = 60000,
};

struct job_output {
    struct session *session;
    struct command *command;
    char job[ID_SIZE];
    struct buffer
        gathered[2]; /* Of the stream that is not the current one, at most the start of a character. */
    int current;
    struct output limit;
    uv_timer_t timer;
};

static void log_text(void *context, int stream, const char *text, size_t size)
{
    struct job_output *output = context;
    session_log_job(output->session, EVENT_JOB_OUTPUT,
                    json_pack("{ss ss so}", "job", output->job, "name", stream == 0 ? "stdout" : "stderr",
                              "text", json_stringn_nocheck(text, size)));
}

static void log_dropped(void *context, int64_t bytes)
{
    struct job_output *output = context;
    session_log_job(output->session, EVENT_JOB_TRUNCATED,
                    json_pack("{ss sI}", "job", output->job, "bytes", (json_int_t)bytes));
}

static void pass_on(struct job_output *output, int stream, bool is_last)
{
    struct buffer *bytes = &output->gathered[stream], text = {0};
    size_t size = is_last || bytes->size == 0 ? bytes->size : utf8_whole_length(bytes->data, bytes->size);
    if (size == 0)
        return;
    utf8_append_repaired(&text, bytes->data, size);
    buffer_consume(bytes, size);
    if (bytes->size == 0)
        buffer_free(bytes);
    output_write(&output->limit, (int64_t)uv_now(output->timer.loop), stream, text.data, text.size);
    buffer_free(&text);
}

static void on_timer(uv_timer_t *timer)
{
    struct job_output *output = timer->data;
    pass_on(output, output->current, false);
    if ((int64_t)uv_now(timer->loop) >= output->limit.flush_at_ms)
        output_flush(&output->limit);
    bool is_congested = session_log_is_congested(output->session);
    if (is_congested || output->limit.flush_at_ms)
        uv_timer_start(timer, on_timer, GATHER_MS, 0);
    command_set_observer_full(output->command, is_congested);
}

struct job_output *job_output_open(uv_loop_t *loop, struct session *session, const char *job,
                                   struct command *command)
{
    static const struct output_sink sink = {log_text, log_dropped};
    double limit_mb = json_get_number(json_object_get(session_options(session), "limits"), "output_mb", 0);
    struct job_output *output = memory_new(sizeof *output);
    *output = (struct job_output){.session = session,
                                  .command = command,
                                  .limit = {&sink, output, (int64_t)(limit_mb * 1e6)},
                                  .timer.data = output};
    snprintf(output->job, sizeof output->job, "%s", job);
    uv_timer_init(loop, &output->timer);
    return output;
}

void job_output_add(struct job_output *output, int stream, const char *data, size_t size)
{
    if (stream != output->current)
        pass_on(output, output->current, false);
    output->current = stream;
    buffer_append(&output->gathered[stream], data, size);
    if (output->gathered[stream].size >= GATHER_BYTES)
        pass_on(output, stream, false);
    if (!uv_is_active((uv_handle_t *)&output->timer))
        uv_timer_start(&output->timer, on_timer, GATHER_MS, 0);
    if (session_log_is_congested(output->session))
        command_set_observer_full(output->command, true);
}

static void on_timer_closed(uv_handle_t *timer)
{
    free(timer->data);
}

void job_output_close(struct job_output *output)
{
    pass_on(output, output->current, true);
    pass_on(output, !output->current, true);
    output_flush(&output->limit);
    uv_close((uv_handle_t *)&output->timer, on_timer_closed);
}
