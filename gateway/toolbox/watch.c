#include "gateway/toolbox/watch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gateway/hub/hub.h"
#include "gateway/run/run.h"
#include "gateway/toolbox/ask.h"
#include "gateway/toolbox/progress.h"
#include "gateway/toolbox/report.h"
#include "gateway/toolbox/sessions.h"
#include "gateway/toolbox/temp_code.h"
#include "kernelgate/memory.h"
#include "kernelgate/records.h"
#include "kernelgate/text.h"

enum {
    TICK_MS = 500,
    TOLD_TTL_MS = 86400000,
};

struct watch {
    struct tool_call *call; /* NULL once it has ended. */
    struct gateway *gateway;
    struct caller caller;
    char session[ID_SIZE], id[ID_SIZE];
    bool owner;
    json_t *request; /* Until it has been accepted. */
    bool new_session;
    uint64_t deadline_ms;
    uv_timer_t timer;
    int references; /* The timer's, and one for each call to the bus that cannot be cancelled. */

    /* At most one of these three is set. */
    struct run *run;
    struct hub_call *lookup;
    struct hub_follower *follower;

    json_t *waiting; /* While at a prompt: the result so far, with its `prompt`. */
    bool showing;    /* The host is showing that prompt. */
    struct asking asking;
    struct progress progress;
};

static void follow(struct watch *watch);

static void release(struct watch *watch)
{
    if (--watch->references > 0)
        return;
    json_decref(watch->request);
    json_decref(watch->waiting);
    progress_free(&watch->progress);
    asking_free(&watch->asking);
    free(watch);
}

static void on_timer_closed(uv_handle_t *timer)
{
    release(timer->data);
}

static void stop_following(struct watch *watch)
{
    if (watch->run)
        run_cancel(watch->run, false);
    hub_cancel(watch->lookup);
    hub_unfollow(watch->follower);
    if (watch->showing)
        watch->call->host->withdraw(watch->call);
    watch->run = NULL;
    watch->lookup = NULL;
    watch->follower = NULL;
    watch->showing = false;
}

/* Hands back the call, for ending it. The watch stays readable until the loop's next turn. */
static struct tool_call *leave(struct watch *watch)
{
    struct tool_call *call = watch->call;
    stop_following(watch);
    call->on_cancel = NULL;
    watch->call = NULL;
    uv_close((uv_handle_t *)&watch->timer, on_timer_closed);
    return call;
}

static bool is_question(const struct watch *watch)
{
    return text_starts_with(watch->id, QUESTION_ID_PREFIX);
}

static void present(struct watch *watch, json_t *result)
{
    struct tool_call *call = leave(watch);
    if (is_question(watch)) {
        ask_present(call, result);
    } else if (temp_code_owns(watch->session, watch->id)) {
        temp_code_present(call, result);
    } else {
        /* Only where it could surprise: the code may have counted on earlier variables. */
        bool remark = watch->new_session && text_equal(json_get_text(result, "status"), "error");
        struct report_options options = {.remark =
                                             remark ? "This session did not exist before this call." : NULL};
        report_execution(call, result, options);
    }
}

static void fail(struct watch *watch, const struct failure *failure)
{
    struct failure told = *failure;
    if (failure->code == FAILURE_UNAVAILABLE && !is_question(watch))
        failure_hint(&told,
                     "The code may be running. Call wait with session \"%s\" and execution \"%s\" first.",
                     watch->session, watch->id);
    else if (failure->code == FAILURE_CONFLICT && watch->request)
        failure_hint(&told,
                     "If the session was lost, call resume_session or restart_session, then try again.");
    if (watch->request && temp_code_owns(watch->session, watch->id))
        temp_code_discard(watch->call, watch->session);
    tool_fail(leave(watch), &told);
}

static json_t *open_prompt(const struct watch *watch)
{
    return json_object_get(watch->waiting, "prompt");
}

static const char *open_prompt_id(const struct watch *watch)
{
    return json_get_text(open_prompt(watch), "prompt");
}

static void on_told(void *context, json_t *stored, const struct failure *failure)
{
    struct watch *watch = context;
    bool told_before = failure && failure->code == FAILURE_CONFLICT;
    if (watch->call && watch->waiting && !watch->showing && !told_before)
        present(watch, watch->waiting);
    release(watch);
}

/* Returns the prompt to the agent, unless an earlier call did: then the agent is here to wait for it. */
static void tell_once(struct watch *watch)
{
    char *key = text_format("%s/%s", watch->session, open_prompt_id(watch));
    watch->references++;
    records_put(watch->gateway->bus, (struct record_id){"told_prompt", watch->caller.user, key}, json_true(),
                &(struct record_write){.if_version = RECORD_ABSENT, .ttl_ms = TOLD_TTL_MS}, on_told, watch);
    free(key);
}

static void park(struct watch *watch)
{
    json_t *state =
        json_pack("{ss ss sb}", "session", watch->session, "id", watch->id, "owner", watch->owner);
    asking_save(&watch->asking, state);
    struct tool_call *call = leave(watch);
    call->host->park(call, open_prompt(watch), watch->asking.problem, state);
}

static void reach_person(struct watch *watch)
{
    switch (asking_next(&watch->asking, watch->call, open_prompt(watch))) {
    case ASKING_WAIT:
        break;
    case ASKING_SHOW:
        watch->showing = true;
        watch->call->host->ask(watch->call, open_prompt(watch), watch->asking.problem);
        break;
    case ASKING_PARK:
        park(watch);
        break;
    case ASKING_TELL_ONCE:
        tell_once(watch);
        break;
    case ASKING_RETURN:
        present(watch, watch->waiting);
        break;
    }
}

void watch_replied(struct tool_call *call, enum asking_reply reply, const char *problem)
{
    struct watch *watch = call->work;
    watch->showing = false;
    asking_take_reply(&watch->asking, reply, problem);
    reach_person(watch);
}

static void on_log_event(void *context, const struct hub_event *event)
{
    struct watch *watch = context;
    bool answered = event->type == EVENT_ANSWERED, gap = event->type == EVENT_GAP;
    if (!answered && !gap && event->type != EVENT_ASK_USER)
        return;
    json_t *parsed = json_load_stored(event->json, event->size);
    const char *prompt = json_get_text(parsed, "prompt");
    if (gap && !watch->waiting) {
        struct failure failure;
        failure_set(&failure, FAILURE_NOT_FOUND,
                    "The question is too old: the session's log no longer has it.");
        fail(watch, &failure);
    } else if (answered && text_equal(prompt, watch->id)) {
        present(watch, parsed);
    } else if (gap || (answered && text_equal(prompt, open_prompt_id(watch)))) {
        follow(watch);
    } else if (!watch->waiting && text_equal(prompt, watch->id)) {
        watch->waiting = json_pack("{ss sO}", "status", "waiting", "prompt", parsed);
        reach_person(watch);
    }
    json_decref(parsed);
}

static void on_log_end(void *context, const struct failure *failure)
{
    struct watch *watch = context;
    struct failure closed;
    failure_set(&closed, FAILURE_NOT_FOUND, "The session %s was closed.", watch->session);
    watch->follower = NULL;
    fail(watch, failure ? failure : &closed);
}

static void follow_log(struct watch *watch, int64_t after)
{
    static const struct hub_follow_handlers handlers = {.on_event = on_log_event, .on_end = on_log_end};
    watch->follower =
        hub_follow(watch->gateway->hub, &watch->caller, watch->session, after, NULL, &handlers, watch);
}

static void on_question_found(void *context, json_t *found, const struct failure *failure)
{
    struct watch *watch = context;
    json_t *end = json_object_get(found, "end");
    /* A long answer is only in the log. */
    bool lacks_answer =
        text_equal(json_get_text(end, "outcome"), "answered") && !json_object_get(end, "value");
    watch->lookup = NULL;
    if (failure)
        fail(watch, failure);
    else if (end && !lacks_answer)
        present(watch, end);
    else
        follow_log(watch, json_get_integer(end ? end : found, "seq", 1) - 1);
}

static void on_run_event(void *context, const struct run_event *event)
{
    struct watch *watch = context;
    progress_note(&watch->progress, watch->call, event);
}

static void on_accepted(void *context, json_t *ok)
{
    struct watch *watch = context;
    json_decref(watch->request);
    watch->request = NULL;
}

static void on_session_made(void *context, json_t *made, const struct failure *failure)
{
    struct watch *watch = context;
    watch->lookup = NULL;
    if (failure)
        tool_fail(leave(watch), failure);
    else
        follow(watch);
}

static void on_run_end(void *context, json_t *result, const struct failure *failure)
{
    struct watch *watch = context;
    watch->run = NULL;
    if (failure && failure->code == FAILURE_NOT_FOUND && watch->request && !watch->new_session) {
        watch->new_session = true;
        watch->lookup =
            sessions_ensure(watch->gateway, &watch->caller, watch->session, on_session_made, watch);
    } else if (failure) {
        fail(watch, failure);
    } else if (text_equal(json_get_text(result, "status"), "waiting")) {
        watch->waiting = json_incref(result);
        follow_log(watch, json_get_integer(open_prompt(watch), "seq", 0));
        reach_person(watch);
    } else {
        present(watch, result);
    }
}

static void follow(struct watch *watch)
{
    static const struct run_handlers handlers = {on_accepted, on_run_event, on_run_end};
    uint64_t now_ms = uv_now(watch->gateway->loop);
    stop_following(watch);
    json_decref(watch->waiting);
    watch->waiting = NULL;
    /* Even past the deadline, the log needs a moment to be read. */
    struct run_options options = {
        .collect_outputs = true,
        .apply_clears = true,
        .stop_at_prompt = true,
        .wait_ms = watch->deadline_ms > now_ms + TICK_MS ? watch->deadline_ms - now_ms : TICK_MS,
    };
    if (is_question(watch))
        watch->lookup = hub_find_execution(watch->gateway->hub, &watch->caller, watch->session, watch->id,
                                           on_question_found, watch);
    else if (watch->request)
        watch->run = run_start(watch->gateway, &watch->caller, watch->request, &options, &handlers, watch);
    else
        watch->run =
            run_join(watch->gateway, &watch->caller, watch->session, watch->id, &options, &handlers, watch);
}

static void on_tick(uv_timer_t *timer)
{
    struct watch *watch = timer->data;
    uint64_t now_ms = uv_now(timer->loop);
    if (watch->waiting && now_ms >= watch->deadline_ms)
        present(watch, watch->waiting);
    else
        progress_tick(&watch->progress, watch->call);
}

static void on_cancel(struct tool_call *call)
{
    struct watch *watch = call->work;
    bool stop = call->stop_work && watch->owner;
    if (stop && temp_code_owns(watch->session, watch->id)) {
        temp_code_discard(call, watch->session);
    } else if (stop && watch->run) {
        run_cancel(watch->run, true);
        watch->run = NULL;
    } else if (stop) {
        json_t *request = is_question(watch) ? json_pack("{ss ss ss sb}", "type", "answer", "session",
                                                         watch->session, "prompt", watch->id, "decline", true)
                                             : json_pack("{ss ss ss}", "type", "interrupt", "session",
                                                         watch->session, "execution", watch->id);
        hub_request(watch->gateway->hub, &watch->caller, request, NULL, NULL);
        json_decref(request);
    }
    tool_finish(leave(watch), NULL);
}

static struct watch *watch_new(struct tool_call *call, const char *session, const char *id, bool owner,
                               double wait_s)
{
    struct watch *watch = memory_new(sizeof *watch);
    struct gateway *gateway = call->user->gateway;
    *watch = (struct watch){.call = call, .gateway = gateway, .owner = owner, .references = 1};
    watch->caller = call->user->caller;
    /* A sub-agent's saved tool runs in a throw-away session, outside the one to which its token is tied. */
    if (watch->caller.delegated && temp_code_owns(session, id))
        watch->caller.session[0] = '\0';
    snprintf(watch->session, sizeof watch->session, "%s", session);
    snprintf(watch->id, sizeof watch->id, "%s", id);
    watch->progress.sent_at_ms = uv_now(gateway->loop);
    watch->deadline_ms = tool_deadline_ms(call, wait_s);
    uv_timer_init(gateway->loop, &watch->timer);
    watch->timer.data = watch;
    uv_timer_start(&watch->timer, on_tick, TICK_MS, TICK_MS);
    call->work = watch;
    call->on_cancel = on_cancel;
    return watch;
}

/* The call may have been cancelled during the steps that led here. */
static void begin(struct watch *watch)
{
    if (watch->call->cancelled)
        on_cancel(watch->call);
    else
        follow(watch);
}

void watch_execute(struct tool_call *call, json_t *request)
{
    struct watch *watch =
        watch_new(call, json_get_text(request, "session"), json_get_text(request, "id"), true, 0);
    watch->request = json_incref(request);
    begin(watch);
}

void watch_existing(struct tool_call *call, const char *session, const char *id, bool owner, double wait_s)
{
    begin(watch_new(call, session, id, owner, wait_s));
}

void watch_resume(struct tool_call *call, const json_t *state, enum asking_reply reply, const char *problem)
{
    struct watch *watch = watch_new(call, json_get_text(state, "session"), json_get_text(state, "id"),
                                    json_get_flag(state, "owner", false), 0);
    asking_load(&watch->asking, state);
    asking_take_reply(&watch->asking, reply, problem);
    begin(watch);
}
