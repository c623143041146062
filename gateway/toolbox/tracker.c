#include "gateway/toolbox/tracker.h"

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

struct tracker {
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

static void follow(struct tracker *tracker);

static void release(struct tracker *tracker)
{
    if (--tracker->references > 0)
        return;
    json_decref(tracker->request);
    json_decref(tracker->waiting);
    progress_free(&tracker->progress);
    asking_free(&tracker->asking);
    free(tracker);
}

static void on_timer_closed(uv_handle_t *timer)
{
    release(timer->data);
}

static void stop_following(struct tracker *tracker)
{
    if (tracker->run)
        run_cancel(tracker->run, false);
    hub_cancel(tracker->lookup);
    hub_unfollow(tracker->follower);
    if (tracker->showing)
        tracker->call->host->withdraw(tracker->call);
    tracker->run = NULL;
    tracker->lookup = NULL;
    tracker->follower = NULL;
    tracker->showing = false;
}

/* Hands back the call, for ending it. The tracker stays readable until the loop's next turn. */
static struct tool_call *leave(struct tracker *tracker)
{
    struct tool_call *call = tracker->call;
    stop_following(tracker);
    call->on_cancel = NULL;
    tracker->call = NULL;
    uv_close((uv_handle_t *)&tracker->timer, on_timer_closed);
    return call;
}

static bool is_question(const struct tracker *tracker)
{
    return text_starts_with(tracker->id, QUESTION_ID_PREFIX);
}

static void present(struct tracker *tracker, json_t *result)
{
    struct tool_call *call = leave(tracker);
    if (is_question(tracker)) {
        ask_present(call, result);
    } else if (temp_code_owns(tracker->session, tracker->id)) {
        temp_code_present(call, result);
    } else {
        /* Say that the session is new only after an error, which missing variables may have caused. */
        bool remark = tracker->new_session && text_equal(json_get_text(result, "status"), "error");
        struct report_options options = {.remark =
                                             remark ? "This session did not exist before this call." : NULL};
        report_execution(call, result, options);
    }
}

static void fail(struct tracker *tracker, const struct failure *failure)
{
    struct failure told = *failure;
    if (failure->code == FAILURE_UNAVAILABLE && !is_question(tracker))
        failure_hint(&told, "The code may be running. Call wait with %sexecution \"%s\" first.",
                     tool_session_words(tracker->call->user, tracker->session).text, tracker->id);
    else if (failure->code == FAILURE_CONFLICT && tracker->request)
        failure_hint(&told, "If the session was lost, call resume_session, then try again. restart_session "
                            "would give up its variables.");
    if (tracker->request && temp_code_owns(tracker->session, tracker->id))
        temp_code_discard(tracker->call, tracker->session);
    tool_fail(leave(tracker), &told);
}

static json_t *open_prompt(const struct tracker *tracker)
{
    return json_object_get(tracker->waiting, "prompt");
}

static const char *open_prompt_id(const struct tracker *tracker)
{
    return json_get_text(open_prompt(tracker), "prompt");
}

static void on_told(void *context, json_t *stored, const struct failure *failure)
{
    struct tracker *tracker = context;
    bool told_before = failure && failure->code == FAILURE_CONFLICT;
    if (tracker->call && tracker->waiting && !tracker->showing && !told_before)
        present(tracker, tracker->waiting);
    release(tracker);
}

/* Returns the prompt to the agent, unless an earlier call did: then the agent is here to wait for it. */
static void tell_once(struct tracker *tracker)
{
    char *key = text_format("%s/%s", tracker->session, open_prompt_id(tracker));
    tracker->references++;
    records_put(tracker->gateway->bus, (struct record_id){"told_prompt", tracker->caller.user, key},
                json_true(), &(struct record_write){.if_version = RECORD_ABSENT, .ttl_ms = TOLD_TTL_MS},
                on_told, tracker);
    free(key);
}

static void park(struct tracker *tracker)
{
    json_t *state =
        json_pack("{ss ss sb}", "session", tracker->session, "id", tracker->id, "owner", tracker->owner);
    asking_save(&tracker->asking, state);
    struct tool_call *call = leave(tracker);
    call->host->park(call, open_prompt(tracker), tracker->asking.problem, state);
}

static void reach_person(struct tracker *tracker)
{
    switch (asking_next(&tracker->asking, tracker->call, open_prompt(tracker))) {
    case ASKING_WAIT:
        break;
    case ASKING_SHOW:
        tracker->showing = true;
        tracker->call->host->ask(tracker->call, open_prompt(tracker), tracker->asking.problem);
        break;
    case ASKING_PARK:
        park(tracker);
        break;
    case ASKING_TELL_ONCE:
        tell_once(tracker);
        break;
    case ASKING_RETURN:
        present(tracker, tracker->waiting);
        break;
    }
}

void tracker_replied(struct tool_call *call, enum asking_reply reply, const char *problem)
{
    struct tracker *tracker = call->work;
    tracker->showing = false;
    asking_take_reply(&tracker->asking, reply, problem);
    reach_person(tracker);
}

static void on_log_event(void *context, const struct hub_event *event)
{
    struct tracker *tracker = context;
    bool answered = event->type == EVENT_ANSWERED, gap = event->type == EVENT_GAP;
    if (!answered && !gap && event->type != EVENT_ASK_USER)
        return;
    json_t *parsed = json_load_stored(event->json, event->size);
    const char *prompt = json_get_text(parsed, "prompt");
    if (gap && !tracker->waiting) {
        struct failure failure;
        failure_set(&failure, FAILURE_NOT_FOUND,
                    "The question is too old: the session's log no longer has it.");
        fail(tracker, &failure);
    } else if (answered && text_equal(prompt, tracker->id)) {
        present(tracker, parsed);
    } else if (gap || (answered && text_equal(prompt, open_prompt_id(tracker)))) {
        follow(tracker);
    } else if (!tracker->waiting && text_equal(prompt, tracker->id)) {
        tracker->waiting = json_pack("{ss sO}", "status", "waiting", "prompt", parsed);
        reach_person(tracker);
    }
    json_decref(parsed);
}

static void on_log_end(void *context, const struct failure *failure)
{
    struct tracker *tracker = context;
    struct failure closed;
    failure_set(&closed, FAILURE_NOT_FOUND, "The session %s was closed.", tracker->session);
    tracker->follower = NULL;
    fail(tracker, failure ? failure : &closed);
}

static void follow_log(struct tracker *tracker, int64_t after)
{
    static const struct hub_follow_handlers handlers = {.on_event = on_log_event, .on_end = on_log_end};
    tracker->follower = hub_follow(tracker->gateway->hub, &tracker->caller, tracker->session, after, NULL,
                                   &handlers, tracker);
}

static void on_question_found(void *context, json_t *found, const struct failure *failure)
{
    struct tracker *tracker = context;
    json_t *end = json_object_get(found, "end");
    /* The hub remembers only short answers. A long one must be read from the log. */
    bool lacks_answer =
        text_equal(json_get_text(end, "outcome"), "answered") && !json_object_get(end, "value");
    tracker->lookup = NULL;
    if (failure)
        fail(tracker, failure);
    else if (end && !lacks_answer)
        present(tracker, end);
    else
        follow_log(tracker, json_get_integer(end ? end : found, "seq", 1) - 1);
}

static void on_run_event(void *context, const struct run_event *event)
{
    struct tracker *tracker = context;
    progress_note(&tracker->progress, tracker->call, event);
}

static void on_accepted(void *context, json_t *ok)
{
    struct tracker *tracker = context;
    json_decref(tracker->request);
    tracker->request = NULL;
}

static void on_session_made(void *context, json_t *made, const struct failure *failure)
{
    struct tracker *tracker = context;
    tracker->lookup = NULL;
    if (failure)
        tool_fail(leave(tracker), failure);
    else
        follow(tracker);
}

static void on_run_end(void *context, json_t *result, const struct failure *failure)
{
    struct tracker *tracker = context;
    tracker->run = NULL;
    if (failure && failure->code == FAILURE_NOT_FOUND && tracker->request && !tracker->new_session) {
        tracker->new_session = true;
        tracker->lookup =
            sessions_ensure(tracker->gateway, &tracker->caller, tracker->session, on_session_made, tracker);
    } else if (failure) {
        fail(tracker, failure);
    } else if (text_equal(json_get_text(result, "status"), "waiting")) {
        tracker->waiting = json_incref(result);
        follow_log(tracker, json_get_integer(open_prompt(tracker), "seq", 0));
        reach_person(tracker);
    } else {
        present(tracker, result);
    }
}

static void follow(struct tracker *tracker)
{
    static const struct run_handlers handlers = {on_accepted, on_run_event, on_run_end};
    uint64_t now_ms = uv_now(tracker->gateway->loop);
    stop_following(tracker);
    json_decref(tracker->waiting);
    tracker->waiting = NULL;
    /* Even past the deadline, the log needs a moment to be read. */
    struct run_options options = {
        .collect_outputs = true,
        .apply_clears = true,
        .stop_at_prompt = true,
        .wait_ms = tracker->deadline_ms > now_ms + TICK_MS ? tracker->deadline_ms - now_ms : TICK_MS,
    };
    if (is_question(tracker))
        tracker->lookup = hub_find_execution(tracker->gateway->hub, &tracker->caller, tracker->session,
                                             tracker->id, on_question_found, tracker);
    else if (tracker->request)
        tracker->run =
            run_start(tracker->gateway, &tracker->caller, tracker->request, &options, &handlers, tracker);
    else
        tracker->run = run_join(tracker->gateway, &tracker->caller, tracker->session, tracker->id, &options,
                                &handlers, tracker);
}

static void on_tick(uv_timer_t *timer)
{
    struct tracker *tracker = timer->data;
    uint64_t now_ms = uv_now(timer->loop);
    if (tracker->waiting && now_ms >= tracker->deadline_ms)
        present(tracker, tracker->waiting);
    else
        progress_tick(&tracker->progress, tracker->call);
}

static void on_cancel(struct tool_call *call)
{
    struct tracker *tracker = call->work;
    bool stop = call->stop_work && tracker->owner;
    if (stop && temp_code_owns(tracker->session, tracker->id)) {
        temp_code_discard(call, tracker->session);
    } else if (stop && tracker->run) {
        run_cancel(tracker->run, true);
        tracker->run = NULL;
    } else if (stop) {
        json_t *request = is_question(tracker)
                              ? json_pack("{ss ss ss sb}", "type", "answer", "session", tracker->session,
                                          "prompt", tracker->id, "decline", true)
                              : json_pack("{ss ss ss}", "type", "interrupt", "session", tracker->session,
                                          "execution", tracker->id);
        hub_request(tracker->gateway->hub, &tracker->caller, request, NULL, NULL);
        json_decref(request);
    }
    tool_finish(leave(tracker), NULL);
}

static struct tracker *tracker_new(struct tool_call *call, const char *session, const char *id, bool owner,
                                   double wait_s)
{
    struct tracker *tracker = memory_new(sizeof *tracker);
    struct gateway *gateway = call->user->gateway;
    *tracker = (struct tracker){.call = call, .gateway = gateway, .owner = owner, .references = 1};
    tracker->caller = call->user->caller;
    /* A sub-agent's saved tool runs in a throw-away session, outside the one to which its token is tied. */
    if (tracker->caller.delegated && temp_code_owns(session, id))
        tracker->caller.session[0] = '\0';
    snprintf(tracker->session, sizeof tracker->session, "%s", session);
    snprintf(tracker->id, sizeof tracker->id, "%s", id);
    tracker->progress.sent_at_ms = uv_now(gateway->loop);
    tracker->deadline_ms = tool_deadline_ms(call, wait_s);
    uv_timer_init(gateway->loop, &tracker->timer);
    tracker->timer.data = tracker;
    uv_timer_start(&tracker->timer, on_tick, TICK_MS, TICK_MS);
    call->work = tracker;
    call->on_cancel = on_cancel;
    return tracker;
}

/* The call may have been cancelled during the steps that led here. */
static void begin(struct tracker *tracker)
{
    if (tracker->call->cancelled)
        on_cancel(tracker->call);
    else
        follow(tracker);
}

void tracker_execute(struct tool_call *call, json_t *request)
{
    struct tracker *tracker =
        tracker_new(call, json_get_text(request, "session"), json_get_text(request, "id"), true, 0);
    tracker->request = json_incref(request);
    begin(tracker);
}

void tracker_existing(struct tool_call *call, const char *session, const char *id, bool owner, double wait_s)
{
    begin(tracker_new(call, session, id, owner, wait_s));
}

void tracker_resume(struct tool_call *call, const json_t *state, enum asking_reply reply, const char *problem)
{
    struct tracker *tracker = tracker_new(call, json_get_text(state, "session"), json_get_text(state, "id"),
                                          json_get_flag(state, "owner", false), 0);
    asking_load(&tracker->asking, state);
    asking_take_reply(&tracker->asking, reply, problem);
    begin(tracker);
}
