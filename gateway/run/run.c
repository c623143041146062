/*
 * A run makes its session if asked, submits the execution (or looks an earlier one up), and follows the log
 * from its `queued` to its `done`. If that `done` may have fallen into a gap, it asks the hub, which
 * remembers endings longer.
 */
#include "gateway/run/run.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gateway/deferred.h"
#include "gateway/hub/hub.h"
#include "gateway/run/collector.h"
#include "kernelgate/crypto.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    RANDOM_ID_SIZE = 25
};

struct run {
    struct gateway *gateway;
    struct caller caller;
    struct run_options options;
    const struct run_handlers *handlers;
    void *arg;
    char session[ID_SIZE], execution[ID_SIZE];

    json_t *request; /* Until it is submitted. */
    struct hub_call *call;
    struct hub_follower *follower;
    struct collector *collector;
    json_t *known_done; /* Learnt from the hub, ahead of the log. */
    int64_t cursor;
    uv_timer_t timer; /* Its closing frees the run, so a handler can never do that under our feet. */
    struct deferred refusal;
    struct failure *refused;

    bool dry_run;
    bool submitted;    /* By this run, so that its code may be running. */
    bool owns_session; /* A throw-away session exists, or may. */
    bool started, caught_up, paused;
    bool out_of_time;
    bool ended;
};

static void on_timer_closed(uv_handle_t *timer)
{
    struct run *run = CONTAINER_OF(timer, struct run, timer);
    collector_free(run->collector);
    json_decref(run->request);
    json_decref(run->known_done);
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
    deferred_cancel(run->gateway, &run->refusal);
    if (run->owns_session)
        send_and_forget(run, json_pack("{ss ss}", "type", "close", "session", run->session));
    uv_close((uv_handle_t *)&run->timer, on_timer_closed);
}

void run_cancel(struct run *run, bool interrupt)
{
    if (run->ended)
        return;
    if (interrupt && run->request == NULL && !run->owns_session)
        send_and_forget(run, json_pack("{ss ss ss}", "type", "interrupt", "session", run->session,
                                       "execution", run->execution));
    release(run);
}

static void fail(struct run *run, const struct failure *failure)
{
    release(run);
    run->handlers->on_end(run->arg, NULL, failure);
}

/* Once code may have run, a failure must not claim that nothing happened. */
static void lose_track(struct run *run, const char *reason)
{
    struct failure failure;
    failure_set(&failure, FAILURE_UNAVAILABLE,
                "The execution `%s` was accepted, but its outcome is unknown. %s", run->execution, reason);
    failure_hint(&failure, "Send it again with the same id; it will not run twice in this session.");
    fail(run, &failure);
}

/* `fields` is borrowed, and may be NULL. */
static json_t *make_result(const struct run *run, const char *status, json_t *fields)
{
    json_t *result =
        json_pack("{ss ss ss}", "session", run->session, "execution", run->execution, "status", status);
    json_object_update(result, fields);
    json_object_del(result, "type");
    collector_report(run->collector, result);
    return result;
}

json_t *run_snapshot(const struct run *run)
{
    return make_result(run, run->started ? "running" : "queued", NULL);
}

/* Takes `result`. */
static void succeed(struct run *run, json_t *result)
{
    release(run);
    run->handlers->on_end(run->arg, result, NULL);
    json_decref(result);
}

static void end_waiting(struct run *run, json_t *prompt)
{
    json_t *result = make_result(run, "waiting", NULL);
    json_object_set(result, "prompt", prompt);
    run->owns_session = false;
    succeed(run, result);
}

static void emit(struct run *run, const struct run_event *event)
{
    if (run->handlers->on_event != NULL)
        run->handlers->on_event(run->arg, event);
}

static void end_if_done_was_missed(struct run *run)
{
    int64_t seq = json_get_integer(run->known_done, "seq", 0);
    if (run->ended || run->known_done == NULL || seq > run->cursor)
        return;
    struct buffer text = {0};
    json_append(&text, run->known_done);
    emit(run, &(struct run_event){"done", seq, text.data, text.size});
    buffer_free(&text);
    if (!run->ended)
        succeed(run, make_result(run, "", run->known_done));
}

static void note_done(struct run *run, json_t *done)
{
    if (run->known_done == NULL && json_is_object(done))
        run->known_done = json_incref(done);
}

static void on_gap_looked_up(void *context, json_t *found, const struct failure *failure)
{
    struct run *run = context;
    run->call = NULL;
    if (failure != NULL) {
        lose_track(run, "Part of the session's log is gone.");
        return;
    }
    note_done(run, json_object_get(found, "end"));
    end_if_done_was_missed(run);
}

static void take_event(struct run *run, const struct hub_event *event, bool is_gap)
{
    bool is_done = strcmp(event->type, "done") == 0;
    bool stops = strcmp(event->type, "ask_user") == 0 && run->options.stop_at_prompt && run->caught_up;
    run->started |= strcmp(event->type, "started") == 0;

    json_t *parsed = NULL;
    if (is_done || is_gap || stops || run->options.collect || run->options.collect_outputs)
        parsed = json_load_stored(event->json, event->size);
    collector_add(run->collector, parsed);
    emit(run, &(struct run_event){event->type, is_gap ? 0 : event->seq, event->json, event->size});
    if (!run->ended && is_done)
        succeed(run, make_result(run, "", parsed));
    else if (!run->ended && stops)
        end_waiting(run, parsed);
    json_decref(parsed);
}

static void on_event(void *context, const struct hub_event *event)
{
    struct run *run = context;
    bool is_gap = strcmp(event->type, "gap") == 0;
    run->cursor = event->seq;
    if (is_gap || text_equal(event->execution, run->execution))
        take_event(run, event, is_gap);
    end_if_done_was_missed(run);
    if (is_gap && !run->ended && run->known_done == NULL) {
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
    if (run->out_of_time)
        succeed(run, run_snapshot(run));
}

static void on_follow_end(void *context, const struct failure *failure)
{
    struct run *run = context;
    run->follower = NULL;
    if (failure != NULL && !run->submitted)
        fail(run, failure);
    else
        lose_track(run, failure != NULL ? failure->message : "Its session was closed.");
}

static void follow(struct run *run, const json_t *found)
{
    static const struct hub_follow_handlers handlers = {on_event, on_caught_up, on_follow_end};
    int64_t seq = json_get_integer(found, "seq", 0);
    run->cursor = seq > 0 ? seq - 1 : run->options.after;
    run->follower = hub_follow(run->gateway->hub, &run->caller, run->session, run->cursor,
                               json_get_text(found, "incarnation"), &handlers, run);
    if (run->paused)
        hub_follower_pause(run->follower);
}

static void on_submitted(void *context, json_t *ok, const struct failure *failure)
{
    struct run *run = context;
    run->call = NULL;
    if (failure != NULL) {
        fail(run, failure);
        return;
    }
    if (run->dry_run) {
        json_t *result =
            make_result(run, json_array_size(json_object_get(ok, "problems")) > 0 ? "error" : "ok", ok);
        json_object_set_new(result, "dry_run", json_true());
        succeed(run, result);
        return;
    }
    run->submitted = true;
    note_done(run, json_object_get(ok, "done"));
    follow(run, ok);
    if (run->handlers->on_accepted != NULL)
        run->handlers->on_accepted(run->arg, ok);
}

static void submit(struct run *run)
{
    run->call = hub_request(run->gateway->hub, &run->caller, run->request, on_submitted, run);
    json_decref(run->request);
    run->request = NULL;
}

static void on_created(void *context, json_t *ok, const struct failure *failure)
{
    struct run *run = context;
    run->call = NULL;
    if (failure == NULL) {
        submit(run);
        return;
    }
    run->owns_session &= failure->code == FAILURE_UNAVAILABLE;
    fail(run, failure);
}

static void on_time_up(uv_timer_t *timer)
{
    struct run *run = CONTAINER_OF(timer, struct run, timer);
    run->out_of_time = true;
    if (run->caught_up)
        succeed(run, run_snapshot(run));
}

static struct run *run_new(struct gateway *gateway, const struct caller *caller,
                           const struct run_options *options, const struct run_handlers *handlers, void *arg)
{
    struct run *run = memory_new(sizeof *run);
    *run = (struct run){
        .gateway = gateway, .caller = *caller, .options = *options, .handlers = handlers, .arg = arg};
    run->collector = collector_new(options->collect, options->collect_outputs, options->apply_clears);
    uv_timer_init(gateway->loop, &run->timer);
    if (options->wait_ms > 0)
        uv_timer_start(&run->timer, on_time_up, options->wait_ms, 0);
    return run;
}

static void on_refusal(struct deferred *deferred)
{
    struct run *run = CONTAINER_OF(deferred, struct run, refusal);
    fail(run, run->refused);
}

static void refuse_later(struct run *run, const struct failure *failure)
{
    run->refused = (struct failure *)memory_copy(failure, sizeof *failure);
    deferred_start(run->gateway, &run->refusal, on_refusal);
}

static void name_at_random(json_t *request, const char *key)
{
    char name[RANDOM_ID_SIZE];
    if (json_object_get(request, key) != NULL && !json_is_null(json_object_get(request, key)))
        return;
    crypto_random_hex(name, sizeof name);
    json_object_set_new(request, key, json_string(name));
}

struct run *run_start(struct gateway *gateway, const struct caller *caller, json_t *request,
                      const struct run_options *options, const struct run_handlers *handlers, void *arg)
{
    struct run *run = run_new(gateway, caller, options, handlers, arg);
    run->request = json_copy(request);
    json_object_set_new(run->request, "type", json_string("execute"));
    name_at_random(run->request, "id");
    if (options->create != NULL)
        name_at_random(run->request, "session");

    /* Checked here too, so that no session is made for a request that must be refused. */
    struct failure failure;
    if (request_check(run->request, &failure) == NULL) {
        refuse_later(run, &failure);
        return run;
    }
    snprintf(run->session, sizeof run->session, "%s", json_get_text(run->request, "session"));
    snprintf(run->execution, sizeof run->execution, "%s", json_get_text(run->request, "id"));
    run->dry_run = json_get_flag(run->request, "dry_run", false);
    if (options->create == NULL) {
        submit(run);
        return run;
    }
    json_t *create = json_pack("{ss ss}", "type", "create", "session", run->session);
    json_object_update_missing(create, options->create);
    run->owns_session = options->throw_away;
    run->call = hub_request(gateway->hub, caller, create, on_created, run);
    json_decref(create);
    return run;
}

static void on_found(void *context, json_t *found, const struct failure *failure)
{
    struct run *run = context;
    run->call = NULL;
    if (failure != NULL) {
        fail(run, failure);
        return;
    }
    json_t *end = json_object_get(found, "end");
    if (end != NULL && !text_equal(json_get_text(end, "type"), "done")) {
        struct failure mistaken;
        failure_set(&mistaken, FAILURE_NOT_FOUND, "`%s` is a prompt, not an execution.", run->execution);
        fail(run, &mistaken);
        return;
    }
    run->owns_session = run->options.throw_away;
    note_done(run, end);
    follow(run, found);
}

struct run *run_join(struct gateway *gateway, const struct caller *caller, const char *session,
                     const char *execution, const struct run_options *options,
                     const struct run_handlers *handlers, void *arg)
{
    struct run *run = run_new(gateway, caller, options, handlers, arg);
    if (!schema_is_id(session) || !schema_is_id(execution)) {
        struct failure failure;
        failure_set(&failure, FAILURE_BAD_REQUEST,
                    "A session's name and an execution's id are 1 to 64 letters, digits, _ or -.");
        refuse_later(run, &failure);
        return run;
    }
    snprintf(run->session, sizeof run->session, "%s", session);
    snprintf(run->execution, sizeof run->execution, "%s", execution);
    run->call = hub_find_execution(gateway->hub, caller, session, execution, on_found, run);
    return run;
}

struct run *run_peek(struct gateway *gateway, const struct caller *caller, const char *session,
                     const char *execution, const struct run_options *options,
                     const struct run_handlers *handlers, void *arg)
{
    struct run *run = run_join(gateway, caller, session, execution, options, handlers, arg);
    run->out_of_time = true;
    return run;
}

const char *run_session(const struct run *run)
{
    return run->session;
}

const char *run_execution(const struct run *run)
{
    return run->execution;
}

void run_pause(struct run *run)
{
    if (!run->paused && run->follower != NULL)
        hub_follower_pause(run->follower);
    run->paused = true;
}

void run_resume(struct run *run)
{
    if (run->paused && run->follower != NULL)
        hub_follower_resume(run->follower);
    run->paused = false;
}

void run_default_timeout(const struct gateway *gateway, json_t *request)
{
    json_object_set_new(request, "fallback_timeout_s",
                        json_real(settings_number(gateway->settings, "gateway.execute_timeout_s")));
}
