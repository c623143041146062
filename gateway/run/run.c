/*
 * Follows the log from an execution's `queued` to its `done`. If that `done` may have fallen into a gap, the
 * run asks the hub, which remembers endings longer.
 */
#include <stdlib.h>
#include <string.h>

#include "gateway/run/internal.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

static void on_timer_closed(uv_handle_t *timer)
{
    struct run *run = CONTAINER_OF(timer, struct run, timer);
    collector_free(run->collector);
    json_decref(run->request);
    json_decref(run->known_done);
    json_decref(run->notice);
    free(run->refused);
    free(run);
}

/* Takes `request`. */
static void send_and_forget(struct run *run, json_t *request)
{
    hub_request(run->gateway->hub, &run->caller, request, NULL, NULL);
    json_decref(request);
}

static void release(struct run *run)
{
    run->ended = true;
    hub_cancel(run->call);
    hub_unfollow(run->follower);
    run->follower = NULL;
    deferred_cancel(&run->refusal);
    if (run->owns_session)
        send_and_forget(run, json_pack("{ss ss}", "type", "close", "session", run->session));
    uv_close((uv_handle_t *)&run->timer, on_timer_closed);
}

static const char *noun(const struct run *run)
{
    return run->options.job ? "job" : "execution";
}

void run_cancel(struct run *run, bool interrupt)
{
    if (run->ended)
        return;
    if (interrupt && !run->request && !run->owns_session)
        send_and_forget(run, json_pack("{ss ss ss}", "type", run->options.job ? "kill" : "interrupt",
                                       "session", run->session, noun(run), run->execution));
    release(run);
}

void run_fail(struct run *run, const struct failure *failure)
{
    release(run);
    run->handlers->on_end(run->arg, NULL, failure);
}

/* Once code may have run, a failure must not claim that nothing happened. */
static void lose_track(struct run *run, const char *reason)
{
    struct failure failure;
    failure_set(&failure, FAILURE_UNAVAILABLE, "The %s `%s` was accepted, but its outcome is unknown. %s",
                noun(run), run->execution, reason);
    failure_hint(&failure, "Send it again with the same id; it will not run twice in this session.");
    run_fail(run, &failure);
}

json_t *run_make_result(const struct run *run, const char *status, json_t *fields)
{
    json_t *result =
        json_pack("{ss ss ss}", "session", run->session, noun(run), run->execution, "status", status);
    json_object_update(result, fields);
    json_object_del(result, "type");
    collector_report(run->collector, result);
    if (run->options.job) {
        static const char *const of_cells[] = {"result", "displays", "exception"};
        for (size_t i = 0; i < COUNT_OF(of_cells); i++)
            json_object_del(result, of_cells[i]);
        json_object_update_missing_new(result, json_pack("{sn sI sO*}", "exit_code", "seq",
                                                         (json_int_t)run->cursor, "notice", run->notice));
    }
    return result;
}

static json_t *snapshot(const struct run *run)
{
    return run_make_result(run, run->started || run->options.job ? "running" : "queued", NULL);
}

void run_succeed(struct run *run, json_t *result)
{
    release(run);
    run->handlers->on_end(run->arg, result, NULL);
    json_decref(result);
}

static void end_waiting(struct run *run, json_t *prompt)
{
    json_t *result = run_make_result(run, "waiting", NULL);
    json_object_set(result, "prompt", prompt);
    run->owns_session = false;
    run_succeed(run, result);
}

static void emit(struct run *run, const struct run_event *event)
{
    if (run->handlers->on_event)
        run->handlers->on_event(run->arg, event);
}

static void end_if_done_was_missed(struct run *run)
{
    int64_t seq = json_get_integer(run->known_done, "seq", 0);
    if (run->ended || !run->known_done || seq > run->cursor)
        return;
    struct buffer text = {0};
    json_append(&text, run->known_done);
    emit(run, &(struct run_event){event_type_of(run->known_done), seq, text.data, text.size});
    buffer_free(&text);
    if (!run->ended)
        run_succeed(run, run_make_result(run, "", run->known_done));
}

static void note_done(struct run *run, json_t *done)
{
    if (!run->known_done && json_is_object(done))
        run->known_done = json_incref(done);
}

static void on_gap_looked_up(void *context, json_t *found, const struct failure *failure)
{
    struct run *run = context;
    run->call = NULL;
    if (failure) {
        lose_track(run, "Part of the session's log is gone.");
        return;
    }
    note_done(run, json_object_get(found, "end"));
    end_if_done_was_missed(run);
}

static void take_event(struct run *run, const struct hub_event *event, bool is_gap)
{
    bool is_done = event->type == EVENT_DONE || event->type == EVENT_JOB_DONE;
    bool stops = event->type == EVENT_ASK_USER && run->options.stop_at_prompt && run->caught_up;
    run->started |= event->type == EVENT_STARTED;

    struct hub_prepared prepared = *hub_prepared(event);
    json_t *parsed = json_incref(prepared.value);
    if (!parsed && (is_done || is_gap || stops))
        parsed = json_load_stored(event->json, event->size);
    if (event->type == EVENT_JOB_STARTED)
        run->notice = json_incref(json_object_get(parsed, "notice"));
    collector_add(run->collector, parsed);
    emit(run, &(struct run_event){event->type, is_gap ? 0 : event->seq, event->json, event->size, prepared});
    if (!run->ended && is_done)
        run_succeed(run, run_make_result(run, "", parsed));
    else if (!run->ended && stops)
        end_waiting(run, parsed);
    json_decref(parsed);
}

/* A job whose worker died gets its `job_done` only when the session next has a worker, which may be never. */
static void lose_job(struct run *run, int64_t seq)
{
    json_t *done = json_pack("{ss ss sI ss ss sn ss}", "type", "job_done", "session", run->session, "seq",
                             (json_int_t)seq, "job", run->execution, "status", "lost", "exit_code", "reason",
                             JOB_LOST_REASON);
    json_decref(run->known_done);
    run->known_done = done;
}

static bool says_lost(const struct hub_event *event)
{
    json_t *status = event->type == EVENT_STATUS ? json_load_stored(event->json, event->size) : NULL;
    bool is_lost = text_equal(json_get_text(status, "state"), "lost");
    json_decref(status);
    return is_lost;
}

static void on_event(void *context, const struct hub_event *event)
{
    struct run *run = context;
    bool is_gap = event->type == EVENT_GAP;
    run->cursor = event->seq;
    if (is_gap || text_equal(event->execution, run->execution))
        take_event(run, event, is_gap);
    else if (run->options.job && says_lost(event))
        lose_job(run, event->seq);
    end_if_done_was_missed(run);
    if (is_gap && !run->ended && !run->known_done) {
        hub_cancel(run->call);
        run->call = hub_find_execution(run->gateway->hub, &run->caller, run->session, run->execution,
                                       on_gap_looked_up, run);
    }
}

static void on_caught_up(void *context, json_t *attached)
{
    struct run *run = context;
    json_t *prompts = json_object_get(attached, "prompts");
    run->caught_up = true;
    for (size_t i = 0; run->options.stop_at_prompt && i < json_array_size(prompts); i++) {
        if (text_equal(json_get_text(json_array_get(prompts, i), "execution"), run->execution)) {
            end_waiting(run, json_array_get(prompts, i));
            return;
        }
    }
    if (run->options.job && !run->known_done && text_equal(json_get_text(attached, "state"), "lost"))
        lose_job(run, run->cursor);
    end_if_done_was_missed(run);
    if (run->out_of_time && !run->ended)
        run_succeed(run, snapshot(run));
}

static void on_follow_end(void *context, const struct failure *failure)
{
    struct run *run = context;
    run->follower = NULL;
    if (failure && !run->submitted)
        run_fail(run, failure);
    else
        lose_track(run, failure ? failure->message : "Its session was closed.");
}

void run_follow(struct run *run, const json_t *found, json_t *done)
{
    bool collects = run->options.collect || run->options.collect_outputs;
    struct hub_follow_handlers handlers = {on_event, on_caught_up, on_follow_end,
                                           collects ? hub_parse_event : run->handlers->prepare};
    int64_t seq = json_get_integer(found, "seq", 0);
    note_done(run, done);
    run->cursor = seq > run->options.after ? seq - 1 : run->options.after;
    run->follower = hub_follow(run->gateway->hub, &run->caller, run->session, run->cursor,
                               json_get_text(found, "incarnation"), &handlers, run);
    if (run->paused)
        hub_follower_pause(run->follower);
}

static void on_time_up(uv_timer_t *timer)
{
    struct run *run = CONTAINER_OF(timer, struct run, timer);
    run->out_of_time = true;
    if (run->caught_up)
        run_succeed(run, snapshot(run));
}

struct run *run_new(struct gateway *gateway, const struct caller *caller, const struct run_options *options,
                    const struct run_handlers *handlers, void *arg)
{
    struct run *run = memory_new(sizeof *run);
    *run = (struct run){
        .gateway = gateway, .caller = *caller, .options = *options, .handlers = handlers, .arg = arg};
    run->collector = collector_new(options->collect, options->collect_outputs, options->apply_clears);
    run->out_of_time = options->at_once;
    uv_timer_init(gateway->loop, &run->timer);
    if (options->wait_ms > 0)
        uv_timer_start(&run->timer, on_time_up, options->wait_ms, 0);
    return run;
}

const char *run_execution(const struct run *run)
{
    return run->execution;
}

void run_pause(struct run *run)
{
    if (!run->paused && run->follower)
        hub_follower_pause(run->follower);
    run->paused = true;
}

void run_resume(struct run *run)
{
    if (run->paused && run->follower)
        hub_follower_resume(run->follower);
    run->paused = false;
}
