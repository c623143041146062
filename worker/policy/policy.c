/*
 * Checks go to a checker kernel one at a time, so code that crashes its parser fails only its own check. Each
 * environment has its own: syntax that only a newer Python knows would hide the rest of a cell from an older
 * one.
 */
#include "worker/policy/policy.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "kernelgate/deferred.h"
#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/launcher/launcher.h"
#include "worker/link/link.h"

enum {
    CHECKER_MEMORY_MB = 2048,
    CHECKER_DISK_MB = 16,
    CHECKER_PROCESSES = 64
};

struct policy_check {
    STAILQ_ENTRY(policy_check) entry;
    json_t *fields;
    policy_callback *callback; /* NULL once cancelled. */
    void *argument;
};

struct checker {
    LIST_ENTRY(checker) entry;
    struct policy *policy;
    char *environment;
    struct deferred next_check;
    struct sandbox *sandbox;
    struct link *link;
    STAILQ_HEAD(, policy_check) checks;
    bool asking; /* The first check is with its kernel. */
};

struct policy {
    uv_loop_t *loop;
    struct launcher *launcher;
    json_t *operator_rules; /* NULL if the operator has none. */
    bool checks_argv;
    LIST_HEAD(, checker) checkers;
};

static void send_first(struct deferred *deferred);

static void schedule(struct checker *checker)
{
    if (!checker->asking && !STAILQ_EMPTY(&checker->checks))
        deferred_start(checker->policy->loop, &checker->next_check, send_first);
}

static struct policy_check take_first(struct checker *checker)
{
    struct policy_check *first = STAILQ_FIRST(&checker->checks), copy = *first;
    STAILQ_REMOVE_HEAD(&checker->checks, entry);
    json_decref(first->fields);
    free(first);
    return copy;
}

static void on_reply(void *argument, json_t *reply, const struct failure *failure)
{
    struct checker *checker = argument;
    assert(checker->asking);
    struct policy_check check = take_first(checker);
    checker->asking = false;
    schedule(checker);
    struct failure refusal;
    const char *message = json_get_text(reply, "refusal");
    if (message) {
        failure_set(&refusal, FAILURE_POLICY, "%s", message);
        failure = &refusal;
        json_object_del(reply, "refusal");
    }
    if (check.callback)
        check.callback(check.argument, reply, failure);
}

static void stop_checker(struct checker *checker)
{
    if (checker->link)
        link_close(checker->link);
    if (checker->sandbox)
        sandbox_destroy(checker->sandbox);
    checker->link = NULL;
    checker->sandbox = NULL;
}

static void on_died(void *context, const struct link_death *death)
{
    stop_checker(context);
}

static int start_checker(struct checker *checker, struct failure *failure)
{
    const struct sandbox_options options = {.environment = checker->environment,
                                            .memory_mb = CHECKER_MEMORY_MB,
                                            .disk_mb = CHECKER_DISK_MB,
                                            .processes = CHECKER_PROCESSES};
    static const struct link_callbacks callbacks = {.died = on_died};
    if ((checker->sandbox = sandbox_create(checker->policy->launcher, &options, failure)))
        checker->link =
            link_open(checker->policy->loop, checker->sandbox, NULL, &callbacks, checker, failure);
    if (checker->link)
        return 0;
    stop_checker(checker);
    return failure->code;
}

static void send_first(struct deferred *deferred)
{
    struct checker *checker = CONTAINER_OF(deferred, struct checker, next_check);
    assert(!checker->asking && !STAILQ_EMPTY(&checker->checks));
    struct failure failure;
    checker->asking = true;
    if (!checker->link && start_checker(checker, &failure))
        on_reply(checker, NULL, &failure);
    else
        link_query(checker->link, "check", STAILQ_FIRST(&checker->checks)->fields, -1, on_reply, checker);
}

static json_t *read_operator_rules(const struct settings *settings)
{
    static const char *const lists[][2] = {{"imports", "policy.forbidden_imports"},
                                           {"builtins", "policy.forbidden_builtins"},
                                           {"commands", "policy.forbidden_commands"},
                                           {"patterns", "policy.forbidden_patterns"}};
    json_t *rules = json_object();
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        if (json_array_size(settings_list(settings, lists[i][1])))
            json_object_set(rules, lists[i][0], settings_list(settings, lists[i][1]));
    if (!text_equal(settings_text(settings, "policy.preset"), "none"))
        json_object_set_new(rules, "preset", json_string(settings_text(settings, "policy.preset")));
    if (json_object_size(rules))
        return rules;
    json_decref(rules);
    return NULL;
}

bool policy_reads_commands(const struct settings *settings)
{
    return json_array_size(settings_list(settings, "policy.forbidden_commands")) > 0 ||
           json_array_size(settings_list(settings, "policy.forbidden_patterns")) > 0 ||
           !text_equal(settings_text(settings, "policy.preset"), "none");
}

struct policy *policy_new(uv_loop_t *loop, const struct settings *settings, struct launcher *launcher)
{
    struct policy *policy = memory_new(sizeof(*policy));
    policy->launcher = launcher;
    policy->operator_rules = read_operator_rules(settings);
    policy->checks_argv = settings_flag(settings, "policy.check_e2b_commands");
    policy->loop = loop;
    if (policy_reads_commands(settings) && !policy->checks_argv)
        log_warning(
            "the policy does not check commands from E2B's SDK; set policy.check_e2b_commands if it should");
    return policy;
}

void policy_free(struct policy *policy)
{
    for (struct checker *checker = LIST_FIRST(&policy->checkers), *next; checker; checker = next) {
        next = LIST_NEXT(checker, entry);
        stop_checker(checker);
        while (!STAILQ_EMPTY(&checker->checks))
            take_first(checker);
        deferred_cancel(&checker->next_check);
        free(checker->environment);
        free(checker);
    }
    json_decref(policy->operator_rules);
    free(policy);
}

bool policy_applies(const struct policy *policy, const json_t *request)
{
    if (text_equal(json_get_text(request, "type"), "command_start") && !policy->checks_argv)
        return false;
    return policy->operator_rules || json_get_flag(request, "dry_run", false) ||
           json_array_size(json_object_get(request, "rules"));
}

static struct checker *checker_for(struct policy *policy, const char *environment)
{
    struct checker *checker;
    LIST_FOREACH(checker, &policy->checkers, entry)
    {
        if (text_equal(checker->environment, environment))
            return checker;
    }
    checker = memory_new(sizeof *checker);
    *checker = (struct checker){.policy = policy, .environment = text_copy(environment)};
    STAILQ_INIT(&checker->checks);
    LIST_INSERT_HEAD(&policy->checkers, checker, entry);
    return checker;
}

struct policy_check *policy_check(struct policy *policy, const char *environment, const json_t *request,
                                  policy_callback *callback, void *argument)
{
    static const char *const names[] = {"code",         "command",         "argv", "modules", "rules",
                                        "dependencies", "user_expressions"};
    struct policy_check *check = memory_new(sizeof(*check));
    *check = (struct policy_check){.fields = json_pack("{sO*}", "operator", policy->operator_rules),
                                   .callback = callback,
                                   .argument = argument};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (json_object_get(request, names[i]))
            json_object_set(check->fields, names[i], json_object_get(request, names[i]));
    struct checker *checker = checker_for(policy, environment);
    STAILQ_INSERT_TAIL(&checker->checks, check, entry);
    schedule(checker);
    return check;
}

void policy_cancel(struct policy_check *check)
{
    if (!check)
        return;
    assert(check->callback);
    check->callback = NULL;
}
