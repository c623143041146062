#include "worker/commands/jobs.h"

#include <assert.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/clock.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/text.h"
#include "worker/commands/command.h"
#include "worker/commands/commands.h"
#include "worker/commands/job_output.h"

enum {
    LISTED_MAX = 256, /* More than can run at once. */
    LISTED_COMMAND_BYTES = 1000,
};

static struct metric jobs_ended = {"kernelgate_jobs_total", "Jobs that have ended.", "status"};

struct job {
    LIST_ENTRY(job) link;
    struct session *session;
    json_t *request; /* Without its `stdin`. */
    json_t *listed;
    job_stop *stop;
    void *context;
    struct command *command; /* These two are NULL for a job that is no command. */
    struct job_output *output;
    uv_timer_t timer;
    uint64_t started_ms;
    double timeout_s;
    const char *stopped_as; /* The status that its command was killed for, or NULL. */
};

void jobs_free(struct jobs *jobs)
{
    assert(LIST_EMPTY(&jobs->running));
    json_decref(jobs->listed);
}

static void on_timer_closed(uv_handle_t *timer)
{
    struct job *job = timer->data;
    json_decref(job->request);
    json_decref(job->listed);
    free(job);
}

static void on_timeout(uv_timer_t *timer)
{
    struct job *job = timer->data;
    struct failure reason;
    failure_set(&reason, FAILURE_TOO_LARGE, "It passed its time limit of %g s.", job->timeout_s);
    job->stop(job->context, "timeout", &reason);
}

static void kill_command(void *context, const char *status, const struct failure *reason)
{
    struct job *job = context;
    if (command_is_running(job->command))
        job->stopped_as = status;
    command_kill(job->command, reason);
}

void jobs_end(struct job *job, json_t *done)
{
    json_object_set(done, "job", json_object_get(job->request, "id"));
    json_object_set_new(done, "wall_ms",
                        json_integer((json_int_t)(uv_now(job->timer.loop) - job->started_ms)));
    json_object_update(job->listed, done);
    metric_add(&jobs_ended, json_get_text(done, "status"), 1);
    LIST_REMOVE(job, link);
    uv_close((uv_handle_t *)&job->timer, on_timer_closed);
    session_end_job(job->session, job->request, done);
}

static void on_output(void *context, int stream, const char *data, size_t size)
{
    job_output_add(((struct job *)context)->output, stream, data, size);
}

static void on_end(void *context, json_t *exit)
{
    struct job *job = context;
    job_output_close(job->output);
    json_int_t signal = json_get_integer(exit, "signal", 0),
               code = json_get_integer(exit, "code", 128 + signal);
    const char *status = job->stopped_as ? job->stopped_as : signal ? "killed" : code ? "error" : "ok";
    jobs_end(job, json_pack("{ss sI sO* sO*}", "status", status, "exit_code", code, "signal",
                            json_object_get(exit, "signal"), "reason", json_object_get(exit, "reason")));
}

static json_t *add_to_list(struct jobs *jobs, const json_t *request)
{
    if (!jobs->listed)
        jobs->listed = json_object();
    const char *id, *command = json_get_text(request, "command");
    json_t *listed;
    json_object_foreach(jobs->listed, id, listed)
    {
        if (json_object_size(jobs->listed) < LISTED_MAX)
            break;
        if (!text_equal(json_get_text(listed, "status"), "running")) {
            json_object_del(jobs->listed, id);
            break;
        }
    }
    listed = json_pack(
        "{sO so sb ss sI}", "job", json_object_get(request, "id"), "command",
        json_from_bytes(command, utf8_whole_length(command, strnlen(command, LISTED_COMMAND_BYTES))),
        "background", json_get_flag(request, "background", false), "status", "running", "started_at",
        (json_int_t)clock_unix_ms());
    json_object_set(jobs->listed, json_get_text(request, "id"), listed);
    return listed;
}

struct job *jobs_add(const struct call *call, double timeout_s, job_stop *stop, void *context)
{
    uv_loop_t *loop = commands_loop();
    struct jobs *jobs = commands_jobs(call->session);
    struct job *job = memory_new(sizeof *job);
    *job = (struct job){.session = call->session,
                        .request = json_copy(call->request),
                        .listed = add_to_list(jobs, call->request),
                        .stop = stop,
                        .context = context,
                        .timer.data = job,
                        .started_ms = uv_now(loop),
                        .timeout_s = timeout_s};
    json_object_del(job->request, "stdin");
    LIST_INSERT_HEAD(&jobs->running, job, link);
    uv_timer_init(loop, &job->timer);
    if (timeout_s > 0)
        uv_timer_start(&job->timer, on_timeout, (uint64_t)(timeout_s * 1000), 0);
    return job;
}

static struct command *start_command(struct call *call)
{
    json_t *request = call->request, *input = json_object_get(request, "stdin");
    json_t *cwd = json_object_get(request, "cwd");
    json_t *spec =
        json_pack("{s[s s s O] sO* sO* sb}", "argv", "bash", "-c", "--", json_object_get(request, "command"),
                  "env", json_object_get(request, "env"), "cwd",
                  cwd ? cwd : json_object_get(session_options(call->session), "cwd"), "stdin", input != NULL);
    struct command *command = commands_start(call, spec, &(int64_t){0});
    json_decref(spec);
    if (command && input)
        command_give_input(command, json_string_value(input), json_string_length(input));
    return command;
}

void jobs_handle_exec(struct call *call)
{
    static const struct command_observer observer = {on_output, on_end};
    double timeout_s;
    struct command *command = call_admit_job(call, &timeout_s) ? start_command(call) : NULL;
    if (!command)
        return;
    json_t *request = call->request;
    struct job *job = jobs_add(call, timeout_s, kill_command, NULL);
    job->context = job;
    job->command = command;
    job->output = job_output_open(commands_loop(), call->session, json_get_text(request, "id"), command);
    command_observe(command, &observer, job);
    char *notices = commands_take_notices(call->session);
    call_begin_job(call,
                   json_pack("{sO sO sO* sb sO* ss*}", "job", json_object_get(request, "id"), "command",
                             json_object_get(request, "command"), "cwd", json_object_get(request, "cwd"),
                             "background", json_get_flag(request, "background", false), "by",
                             json_object_get(request, "by"), "notice", notices));
    free(notices);
}

char *jobs_approval_question(const struct call *call)
{
    return session_knows_id(call->session, json_get_text(call->request, "id"))
               ? NULL
               : commands_approval_question(call);
}

json_t *jobs_approval_details(const struct call *call)
{
    json_t *details = commands_approval_details(call);
    json_array_append_new(details, json_pack("{ss sO}", "title", JOB_DETAIL_TITLE, "text",
                                             json_object_get(call->request, "id")));
    return details;
}

void jobs_handle_list(struct call *call)
{
    json_t *list = json_array(), *listed;
    const char *id;
    json_object_foreach(commands_jobs(call->session)->listed, id, listed)
    {
        json_array_append(list, listed);
    }
    call_reply(call, json_pack("{so}", "jobs", list));
}

void jobs_kill_of_token(struct session *session, const char *token_id)
{
    struct failure reason;
    failure_set(&reason, FAILURE_CONFLICT, "The sub-agent that started it has ended.");
    for (struct job *job = LIST_FIRST(&commands_jobs(session)->running), *next; job; job = next) {
        next = LIST_NEXT(job, link);
        if (job->command &&
            text_equal(json_get_text(json_object_get(job->request, "by"), "token_id"), token_id))
            kill_command(job, "killed", &reason);
    }
}

void jobs_handle_kill(struct call *call)
{
    const char *id = json_get_text(call->request, "job"), *signal = json_get_text(call->request, "signal");
    struct job *job = LIST_FIRST(&commands_jobs(call->session)->running);
    while (job && !text_equal(json_get_text(job->request, "id"), id))
        job = LIST_NEXT(job, link);
    struct failure failure;
    if (!job && !session_knows_job(call->session, id)) {
        failure_set(&failure, FAILURE_NOT_FOUND, "The session has no job '%s'.", id);
        failure_hint(&failure, "`jobs` lists them. To stop a cell, send `interrupt`.");
        call_refuse(call, &failure);
        return;
    }
    failure_set(&failure, FAILURE_CONFLICT, "It was killed on request.");
    if (job && (!job->command || !signal || text_equal(signal, "kill")))
        job->stop(job->context, "killed", &failure);
    else if (job)
        command_signal_tree(job->command, text_equal(signal, "terminate") ? SIGTERM : SIGINT);
    call_reply(call, NULL);
}
