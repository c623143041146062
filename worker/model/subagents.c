/*
 * A sub-agent is a job of its session, whose process is worker/kernel/model/subagent.py. Tools belong to the
 * gateways, so its calls go to them as signals (kernelgate/subagent.h). The worker adds whose calls they are,
 * so that the process can act as nobody else.
 */
#include <stdio.h>
#include <stdlib.h>

#include "kernelgate/crypto.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/records.h"
#include "kernelgate/subagent.h"
#include "kernelgate/table.h"
#include "kernelgate/text.h"
#include "worker/commands/jobs.h"
#include "worker/model/client.h"

struct subagent {
    struct session *session;
    char *user;
    char id[ID_SIZE], token_id[ID_SIZE];
    struct job *job;
    struct model_client *client;
    json_int_t steps, tokens;
};

static struct model_parts parts;
static char reply_topic[33];
static struct table running; /* By the id of each one's token. */

/* `failure` is NULL for a conclusion, and then `remark` may say something about it. */
static void end(struct subagent *agent, const char *status, const struct failure *failure, const char *remark)
{
    table_remove(&running, agent->token_id);
    model_client_close(agent->client);
    json_t *ended = json_pack("{ss sb}", "token_id", agent->token_id, "ended", true);
    signal_send(parts.bus, SUBAGENT_TOPIC, ended);
    json_decref(ended);
    jobs_end(agent->job, json_pack("{ss si ss* so* sI sI}", "status", status, "exit_code", failure != NULL,
                                   "reason", failure ? failure->message : remark, "error",
                                   failure ? failure_to_json(failure) : NULL, "steps", agent->steps, "tokens",
                                   agent->tokens));
    session_unhold(agent->session);
    free(agent->user);
    free(agent);
}

/* What it started ends with it. */
static void end_with_its_work(struct subagent *agent, const char *status, const struct failure *failure,
                              const char *remark)
{
    jobs_kill_of_token(agent->session, agent->token_id);
    session_stop_work_of(agent->session, agent->token_id);
    end(agent, status, failure, remark);
}

static void on_stopped(void *agent, const char *status, const struct failure *reason)
{
    end_with_its_work(agent, status, reason, NULL);
}

static void on_failure(void *agent, const struct failure *failure)
{
    end_with_its_work(agent, "error", failure, NULL);
}

static void take_end(struct subagent *agent, json_t *message)
{
    const char *reason = json_get_text(message, "reason");
    struct failure failure;
    if (!json_get_text(message, "code")) {
        end_with_its_work(agent, "ok", NULL, reason);
        return;
    }
    json_object_set(message, "message", json_object_get(message, "reason"));
    failure_from_json(&failure, message);
    on_failure(agent, &failure);
}

static void on_message(void *context, json_t *message)
{
    struct subagent *agent = context;
    const char *type = json_get_text(message, "type");
    agent->steps = json_get_integer(message, "steps", agent->steps);
    agent->tokens = json_get_integer(message, "tokens", agent->tokens);
    if (text_equal(type, "end")) {
        take_end(agent, message);
    } else if (text_equal(type, "output")) {
        json_t *fields = json_pack("{ss sO sO}", "job", agent->id, "name", json_object_get(message, "name"),
                                   "text", json_object_get(message, "text"));
        if (fields)
            session_log_job(agent->session, EVENT_JOB_OUTPUT, fields);
    } else if (text_equal(type, "tool")) {
        json_t *request = json_object_get(message, "request");
        json_t *signal =
            json_pack("{ss ss ss* sO*}", "token_id", agent->token_id, "reply_to", reply_topic, "call",
                      json_get_text(message, "call"), "request", json_is_string(request) ? request : NULL);
        signal_send(parts.bus, SUBAGENT_TOPIC, signal);
        json_decref(signal);
    }
}

static void on_gateway_replied(void *context, json_t *message)
{
    const char *token_id = json_get_text(message, "token_id");
    struct subagent *agent = token_id ? table_get(&running, token_id) : NULL;
    if (agent)
        model_client_send(agent->client, message);
}

struct tally {
    const char *user;
    int64_t count;
};

static void count_if_users(void *value, void *context)
{
    struct tally *tally = context;
    tally->count += text_equal(((struct subagent *)value)->user, tally->user);
}

static int check_room(const struct call *call, struct failure *failure)
{
    if (!settings_text(parts.settings, "model.chat")[0]) {
        failure_set(failure, FAILURE_UNAVAILABLE, "The sub-agent's worker has no chat model.");
        return failure_hint(failure, "The operator must give model.url and model.chat to every worker.");
    }
    struct tally tally = {call_user(call)};
    table_each(&running, count_if_users, &tally);
    if (tally.count < settings_integer(parts.settings, "model.subagents"))
        return 0;
    failure_set(failure, FAILURE_RATE_LIMITED,
                "You are running as many sub-agents as model.subagents allows on one worker: %lld.",
                (long long)tally.count);
    return failure_hint(failure, "Wait for one to end, or stop one with kill_job.");
}

static struct model_client *start_client(const struct call *call, struct subagent *agent,
                                         struct failure *failure)
{
    static const struct model_client_events events = {on_message, on_failure};
    const struct settings *settings = parts.settings;
    json_t *job =
        json_pack("{sO sO* ss sI sI sI sf}", "task", json_object_get(call->request, "command"), "context",
                  json_object_get(call->request, "context"), "model", settings_text(settings, "model.chat"),
                  "max_steps", (json_int_t)settings_integer(settings, "model.subagent_steps"), "max_tokens",
                  (json_int_t)settings_integer(settings, "model.subagent_tokens"), "reply_tokens",
                  (json_int_t)settings_integer(settings, "model.reply_tokens"), "gateway_timeout_s",
                  settings_number(settings, "bus.request_timeout_s"));
    struct model_client *client = model_client_start(
        &parts, &(struct online_task){"subagent", call_user(call), job}, &events, agent, failure);
    json_decref(job);
    return client;
}

static void handle_subagent(struct call *call)
{
    struct failure failure;
    if (!call_admit_job(call, &(double){0}))
        return;
    struct subagent *agent = memory_new(sizeof *agent);
    if (check_room(call, &failure) != 0 || !(agent->client = start_client(call, agent, &failure))) {
        free(agent);
        call_refuse(call, &failure);
        return;
    }
    agent->session = call->session;
    agent->user = text_copy(call_user(call));
    snprintf(agent->id, sizeof agent->id, "%s", json_get_text(call->request, "id"));
    snprintf(agent->token_id, sizeof agent->token_id, "%s", json_get_text(call->request, "token_id"));
    table_put(&running, agent->token_id, agent);
    session_hold(agent->session);
    agent->job = jobs_add(call, json_get_number(call->request, "time_limit_s", 0), on_stopped, agent);
    call_begin_job(call, json_pack("{ss sO sb sO*}", "job", agent->id, "command",
                                   json_object_get(call->request, "command"), "subagent", true, "by",
                                   json_object_get(call->request, "by")));
}

static void end_if_in(void *value, void *session)
{
    struct subagent *agent = value;
    if (agent->session != session)
        return;
    struct failure failure;
    failure_set(&failure, FAILURE_UNAVAILABLE, "The sub-agent's session was %s.",
                session_has_ended(session) ? "closed" : "paused, or moved to another worker");
    end(agent, "killed", &failure, NULL);
}

static void release(struct session *session)
{
    table_each(&running, end_if_in, session);
}

static void stop(void)
{
    table_free(&running);
}

void subagents_open(const struct model_parts *given)
{
    parts = *given;
    crypto_random_hex(reply_topic, sizeof reply_topic);
    if (settings_text(parts.settings, "model.chat")[0])
        signal_listen(parts.bus, reply_topic, on_gateway_replied, NULL);
}

static const struct request_handler handlers[] = {{"subagent", 0, handle_subagent}, {0}};

const struct worker_module subagents_module = {.handlers = handlers, .stop = stop, .release = release};
