/* Gets a run to where it can follow the log: makes its session and submits it, or finds an earlier one. */
#include <stdio.h>

#include "gateway/run/internal.h"
#include "kernelgate/crypto.h"
#include "kernelgate/events.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    RANDOM_ID_SIZE = 25
};

static void on_submitted(void *context, json_t *ok, const struct failure *failure)
{
    struct run *run = context;
    run->call = NULL;
    if (failure) {
        run_fail(run, failure);
        return;
    }
    if (run->dry_run) {
        json_t *result =
            run_make_result(run, json_array_size(json_object_get(ok, "problems")) > 0 ? "error" : "ok", ok);
        json_object_set_new(result, "dry_run", json_true());
        run_succeed(run, result);
        return;
    }
    run->submitted = true;
    run_follow(run, ok, json_object_get(ok, "done"));
    if (run->handlers->on_accepted)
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
    if (!failure) {
        submit(run);
        return;
    }
    run->owns_session &= failure->code == FAILURE_UNAVAILABLE;
    run_fail(run, failure);
}

static void on_refusal(struct deferred *deferred)
{
    struct run *run = CONTAINER_OF(deferred, struct run, refusal);
    run_fail(run, run->refused);
}

static void refuse_later(struct run *run, const struct failure *failure)
{
    run->refused = (struct failure *)memory_copy(failure, sizeof *failure);
    deferred_start(run->gateway->loop, &run->refusal, on_refusal);
}

static void name_at_random(json_t *request, const char *key)
{
    char name[RANDOM_ID_SIZE];
    if (json_object_get(request, key) && !json_is_null(json_object_get(request, key)))
        return;
    crypto_random_hex(name, sizeof name);
    json_object_set_new(request, key, json_string(name));
}

struct run *run_start(struct gateway *gateway, const struct caller *caller, json_t *request,
                      const struct run_options *options, const struct run_handlers *handlers, void *arg)
{
    struct run *run = run_new(gateway, caller, options, handlers, arg);
    run->request = json_copy(request);
    json_object_set_new(run->request, "type", json_string(options->job ? "exec" : "execute"));
    name_at_random(run->request, "id");
    if (options->create)
        name_at_random(run->request, "session");

    /* Checked here too, so that no session is made for a request that must be refused. */
    struct failure failure;
    if (!request_check(run->request, &failure)) {
        refuse_later(run, &failure);
        return run;
    }
    snprintf(run->session, sizeof run->session, "%s", json_get_text(run->request, "session"));
    snprintf(run->execution, sizeof run->execution, "%s", json_get_text(run->request, "id"));
    run->dry_run = json_get_flag(run->request, "dry_run", false);
    if (!options->create) {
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
    struct failure mistaken;
    if (failure && failure->code == FAILURE_NOT_FOUND && run->options.job) {
        failure_set(&mistaken, FAILURE_NOT_FOUND, "There is no job `%s` in a session `%s`.", run->execution,
                    run->session);
        failure = &mistaken;
    }
    if (failure) {
        run_fail(run, failure);
        return;
    }
    json_t *end = json_object_get(found, "end");
    enum event_type type = event_type_of(found);
    if ((type == EVENT_JOB_STARTED) != run->options.job || (end && type == EVENT_ASK_USER)) {
        failure_set(&mistaken, FAILURE_NOT_FOUND, "`%s` is %s, not %s.", run->execution,
                    type == EVENT_JOB_STARTED ? "a job"
                    : type == EVENT_ASK_USER  ? "a prompt"
                                              : "an execution",
                    run->options.job ? "a job" : "an execution");
        run_fail(run, &mistaken);
        return;
    }
    run->owns_session = run->options.throw_away;
    run_follow(run, found, end);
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

void run_default_timeout(const struct gateway *gateway, json_t *request)
{
    json_object_set_new(request, "fallback_timeout_s",
                        json_real(settings_number(gateway->settings, "gateway.execute_timeout_s")));
}
