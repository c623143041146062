#include "gateway/toolbox/jobs.h"

#include <stdio.h>
#include <stdlib.h>

#include "gateway/toolbox/catalog.h"
#include "gateway/toolbox/job_report.h"
#include "gateway/toolbox/progress.h"
#include "gateway/toolbox/report.h"
#include "gateway/toolbox/sessions.h"
#include "gateway/toolbox/subagent.h"
#include "gateway/toolbox/text_page.h"
#include "kernelgate/crypto.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    TICK_MS = 250,
    BACKGROUND_WAIT_MS = 1000, /* Long enough to show that a server failed to start. */
    MAX_MISSES = 20,           /* Of ticks between a yes and the job's start. */
};

/* One call that follows one job. */
struct job_watch {
    struct tool_call *call;
    char id[ID_SIZE];
    bool is_owner;    /* This call starts the job. */
    bool is_accepted; /* The worker has started it. */
    bool saw_prompt;
    int misses; /* How often neither it nor a prompt for it was found. */
    uint64_t deadline_ms;
    struct run *run;
    struct hub_call *lookup;
    struct progress progress;
    uv_timer_t timer;
};

static void on_timer_closed(uv_handle_t *timer)
{
    free(timer->data);
}

/* Hands back the call, for ending it. */
static struct tool_call *leave(struct job_watch *watch)
{
    if (watch->run)
        run_cancel(watch->run, false);
    hub_cancel(watch->lookup);
    progress_free(&watch->progress);
    watch->call->on_cancel = NULL;
    uv_close((uv_handle_t *)&watch->timer, on_timer_closed);
    return watch->call;
}

/* `jobs` reads a sub-agent's output as it does any job's. */
static bool wants_conclusion(const struct job_watch *watch)
{
    return text_starts_with(watch->id, SUBAGENT_ID_PREFIX) && !text_equal(watch->call->name, "jobs");
}

static void send_kill(struct tool_call *call, const char *id, bus_callback *callback)
{
    sessions_request(call, json_pack("{ss ss ss}", "type", "kill", "session", tool_session(call), "job", id),
                     callback);
}

static void on_cancel(struct tool_call *call)
{
    struct job_watch *watch = call->work;
    bool stops = call->stop_work && watch->is_owner;
    if (stops && watch->is_accepted)
        send_kill(call, watch->id, NULL);
    if (watch->run)
        run_cancel(watch->run, stops && !watch->is_accepted);
    watch->run = NULL;
    tool_finish(leave(watch), NULL);
}

static void on_accepted(void *context, json_t *ok)
{
    ((struct job_watch *)context)->is_accepted = true;
}

static void on_event(void *context, const struct run_event *event)
{
    struct job_watch *watch = context;
    watch->is_accepted = true;
    progress_note(&watch->progress, watch->call, event);
}

static void look_for_prompt(struct job_watch *watch);

static void on_run_end(void *context, json_t *result, const struct failure *failure)
{
    struct job_watch *watch = context;
    watch->run = NULL;
    if (!failure && wants_conclusion(watch))
        subagent_report(leave(watch), result);
    else if (!failure)
        job_report(leave(watch), result);
    else if (failure->code == FAILURE_NOT_FOUND && !watch->is_owner)
        look_for_prompt(watch);
    else
        tool_fail(leave(watch), failure);
}

static const struct run_handlers handlers = {on_accepted, on_event, on_run_end};

static struct run_options run_options(const struct job_watch *watch)
{
    uint64_t now_ms = uv_now(watch->timer.loop);
    return (struct run_options){.job = true,
                                .collect = wants_conclusion(watch),
                                .collect_outputs = !wants_conclusion(watch),
                                .wait_ms = watch->deadline_ms > now_ms ? watch->deadline_ms - now_ms : 1};
}

static void join(struct job_watch *watch)
{
    const struct tool_user *user = watch->call->user;
    struct run_options options = run_options(watch);
    watch->run = run_join(user->gateway, &user->caller, tool_session(watch->call), watch->id, &options,
                          &handlers, watch);
}

static json_t *find_prompt(const struct job_watch *watch, const json_t *prompts)
{
    for (size_t i = 0; i < json_array_size(prompts); i++) {
        json_t *prompt = json_array_get(prompts, i), *details = json_object_get(prompt, "details");
        for (size_t j = 0; j < json_array_size(details); j++) {
            const json_t *detail = json_array_get(details, j);
            if (text_equal(json_get_text(prompt, "session"), tool_session(watch->call)) &&
                text_equal(json_get_text(detail, "title"), JOB_DETAIL_TITLE) &&
                text_equal(json_get_text(detail, "text"), watch->id))
                return prompt;
        }
    }
    return NULL;
}

/* The request stays with the worker, which starts the job after a yes. */
static void return_waiting(struct job_watch *watch, json_t *prompt)
{
    json_t *result = report_open_approval(watch->call->user, prompt, watch->id);
    json_object_set_new(json_object_get(result, "structuredContent"), "job", json_string(watch->id));
    tool_finish(leave(watch), result);
}

static void on_prompts_listed(void *context, json_t *listing, const struct failure *failure)
{
    struct job_watch *watch = context;
    watch->lookup = NULL;
    json_t *prompt = find_prompt(watch, json_object_get(listing, "prompts"));
    bool is_late = uv_now(watch->timer.loop) >= watch->deadline_ms;
    watch->saw_prompt |= prompt != NULL;
    if (prompt && (watch->is_owner || is_late))
        return_waiting(watch, prompt);
    else if (!watch->is_owner && failure)
        tool_fail(leave(watch), failure);
    /* A second look finds a job whose prompt was answered just before the first. */
    else if (!watch->is_owner && !prompt && ++watch->misses > (watch->saw_prompt ? MAX_MISSES : 2))
        tool_refuse(leave(watch), FAILURE_NOT_FOUND, "jobs lists those that there are.",
                    "The session %s has no job %s. If it needed approval, that was not given.",
                    tool_session(watch->call), watch->id);
}

static void look_for_prompt(struct job_watch *watch)
{
    const struct tool_user *user = watch->call->user;
    watch->lookup = hub_list_prompts(user->gateway->hub, &user->caller, on_prompts_listed, watch);
}

static void on_tick(uv_timer_t *timer)
{
    struct job_watch *watch = timer->data;
    progress_tick(&watch->progress, watch->call);
    if (watch->is_accepted || watch->lookup)
        return;
    if (watch->is_owner)
        look_for_prompt(watch);
    else if (!watch->run)
        join(watch);
}

static struct job_watch *watch_new(struct tool_call *call, const char *id, uint64_t deadline_ms)
{
    struct job_watch *watch = call->work = memory_new(sizeof *watch);
    *watch = (struct job_watch){.call = call, .deadline_ms = deadline_ms, .timer.data = watch};
    snprintf(watch->id, sizeof watch->id, "%s", id);
    uv_timer_init(call->user->gateway->loop, &watch->timer);
    uv_timer_start(&watch->timer, on_tick, TICK_MS, TICK_MS);
    call->on_cancel = on_cancel;
    return watch;
}

void jobs_wait(struct tool_call *call, const char *id, double wait_s)
{
    join(watch_new(call, id, tool_deadline_ms(call, wait_s)));
}

void jobs_follow_own(struct tool_call *call, const char *id)
{
    struct job_watch *watch = watch_new(call, id, tool_deadline_ms(call, 0));
    watch->is_owner = watch->is_accepted = true;
    if (call->cancelled)
        on_cancel(call);
    else
        join(watch);
}

static void start(struct tool_call *call)
{
    char random[17], id[ID_SIZE];
    crypto_random_hex(random, sizeof random);
    snprintf(id, sizeof id, JOB_ID_PREFIX "%s", random);
    json_t *request = json_pack("{ss ss}", "id", id, "session", tool_session(call));
    json_object_update_missing(request, call->arguments);
    run_default_timeout(call->user->gateway, request);
    double wait_s = json_get_flag(request, "background", false) ? BACKGROUND_WAIT_MS / 1000.0 : 0;
    struct job_watch *watch = watch_new(call, id, tool_deadline_ms(call, wait_s));
    struct run_options options = run_options(watch);
    options.create = json_object();
    watch->is_owner = true;
    watch->run = run_start(call->user->gateway, &call->user->caller, request, &options, &handlers, watch);
    json_decref(options.create);
    json_decref(request);
}

static void on_listed(void *call, json_t *ok, const struct failure *failure)
{
    if (!tool_failed(call, failure))
        tool_reply(call, json_incref(ok));
}

static void list_or_read(struct tool_call *call)
{
    if (tool_text(call, "job"))
        join(watch_new(call, tool_text(call, "job"), 0));
    else
        sessions_request(call, json_pack("{ss ss}", "type", "jobs", "session", tool_session(call)),
                         on_listed);
}

static void on_killed(void *call, json_t *ok, const struct failure *failure)
{
    if (!tool_failed(call, failure))
        tool_reply(call,
                   json_pack("{ss}", "note", "It is killed, unless it had ended. jobs shows its output."));
}

static void kill_job(struct tool_call *call)
{
    send_kill(call, tool_text(call, "job"), on_killed);
}

/* clang-format off */
#define JOB_RESULT_FIELDS \
    {"status", FIELD_TEXT, "ok, error, timeout, killed or lost; else running, or waiting for a person."}, \
    {"job", FIELD_TEXT, "Its id."}, \
    {"exit_code", FIELD_INTEGER, "Once it has ended."}, \
    {"output", FIELD_TEXT, "Both streams, in order."}

const struct tool job_tools[] = {
    {"exec", "Run a shell command",
     "Runs a bash command in the session's sandbox, among its files and packages, and returns the output and "
     "exit code. Use it for tests, builds, git and the like, and with background for a server. Each call has "
     "a new shell.",
     FIELDS({"command", FIELD_TEXT, "What bash is to run.", .required = true, .min = 1, .max = 131000},
            SESSION_ARGUMENT,
            {"cwd", FIELD_TEXT, "Where it starts; the working folder by default.", .max = 4000},
            {"env", FIELD_MAP, "More environment variables.", .max = 256,
             .item = ITEM(.type = FIELD_TEXT, .max = 65536)},
            {"stdin", FIELD_CONTENT, "Its standard input.", .max = 8000000},
            {"timeout_s", FIELD_NUMBER, "Kills it after this long. Usually 300, and none in the background.",
             .min = 0.01, .max = 86400},
            {"background", FIELD_FLAG, "Return after a second, and leave it running."}),
     FIELDS(JOB_RESULT_FIELDS, {"stdout", FIELD_TEXT, "Only standard output."},
            {"stderr", FIELD_TEXT, "Only standard error."}),
     HINT_DESTRUCTIVE | HINT_OPEN_WORLD, DELEGATE_IF_NAMED, start},
    {"jobs", "List or read jobs",
     "Lists the commands that exec has run in a session. Use it with a job for that one's status and output "
     "so far.",
     FIELDS(SESSION_ARGUMENT, {"job", FIELD_ID, "The id that exec gave."},
            {"offset", FIELD_INTEGER, "Read a page of its whole output, from this byte.", .max = 1e12}),
     FIELDS({"jobs", FIELD_LIST, "Oldest first.", .item = ITEM(.type = FIELD_OBJECT)}, JOB_RESULT_FIELDS,
            TEXT_PAGE_FIELDS),
     HINT_READ_ONLY | HINT_IDEMPOTENT, DELEGATE_IF_NAMED, list_or_read},
    {"kill_job", "Kill a job",
     "Kills a command that exec started, with all of its processes. Use it to stop a server or a hung job.",
     FIELDS(SESSION_ARGUMENT, {"job", FIELD_ID, "The id that exec gave.", .required = true}),
     FIELDS({"note", FIELD_TEXT, "What happened."}), HINT_DESTRUCTIVE | HINT_IDEMPOTENT, DELEGATE_IF_NAMED,
     kill_job},
    {0},
};
/* clang-format on */
