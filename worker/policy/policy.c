/* Checks go to the checker kernel one at a time, so code that crashes its parser fails only its own check. */
#include "worker/policy/policy.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "kernelgate/deferred.h"
#include "kernelgate/json.h"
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

struct policy {
    uv_loop_t *loop;
    struct deferred next_check;
    struct launcher *launcher;
    json_t *operator_rules; /* NULL if the operator has none. */
    struct sandbox *sandbox;
    struct link *link;
    STAILQ_HEAD(, policy_check) checks;
    bool asking; /* The first check is with the checker. */
};

static void send_first(struct deferred *deferred);

static void schedule(struct policy *policy)
{
    if (!policy->asking && !STAILQ_EMPTY(&policy->checks))
        deferred_start(policy->loop, &policy->next_check, send_first);
}

static struct policy_check take_first(struct policy *policy)
{
    struct policy_check *first = STAILQ_FIRST(&policy->checks), copy = *first;
    STAILQ_REMOVE_HEAD(&policy->checks, entry);
    json_decref(first->fields);
    free(first);
    return copy;
}

static void on_reply(void *argument, json_t *reply, const struct failure *failure)
{
    struct policy *policy = argument;
    assert(policy->asking);
    struct policy_check check = take_first(policy);
    policy->asking = false;
    schedule(policy);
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

static void stop_checker(struct policy *policy)
{
    if (policy->link)
        link_close(policy->link);
    if (policy->sandbox)
        sandbox_destroy(policy->sandbox);
    policy->link = NULL;
    policy->sandbox = NULL;
}

static void on_died(void *context, const struct link_death *death)
{
    stop_checker(context);
}

static int start_checker(struct policy *policy, struct failure *failure)
{
    static const struct sandbox_options options = {
        .memory_mb = CHECKER_MEMORY_MB, .disk_mb = CHECKER_DISK_MB, .processes = CHECKER_PROCESSES};
    static const struct link_callbacks callbacks = {.died = on_died};
    if ((policy->sandbox = sandbox_create(policy->launcher, &options, failure)))
        policy->link = link_open(policy->loop, policy->sandbox, NULL, &callbacks, policy, failure);
    if (policy->link)
        return 0;
    stop_checker(policy);
    return failure->code;
}

static void send_first(struct deferred *deferred)
{
    struct policy *policy = CONTAINER_OF(deferred, struct policy, next_check);
    assert(!policy->asking && !STAILQ_EMPTY(&policy->checks));
    struct failure failure;
    policy->asking = true;
    if (!policy->link && start_checker(policy, &failure))
        on_reply(policy, NULL, &failure);
    else
        link_query(policy->link, "check", STAILQ_FIRST(&policy->checks)->fields, -1, on_reply, policy);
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

struct policy *policy_new(uv_loop_t *loop, const struct settings *settings, struct launcher *launcher)
{
    struct policy *policy = memory_new(sizeof(*policy));
    policy->launcher = launcher;
    policy->operator_rules = read_operator_rules(settings);
    STAILQ_INIT(&policy->checks);
    policy->loop = loop;
    return policy;
}

void policy_free(struct policy *policy)
{
    stop_checker(policy);
    while (!STAILQ_EMPTY(&policy->checks))
        take_first(policy);
    json_decref(policy->operator_rules);
    deferred_cancel(&policy->next_check);
    free(policy);
}

bool policy_applies(const struct policy *policy, const json_t *request)
{
    return policy->operator_rules || json_get_flag(request, "dry_run", false) ||
           json_array_size(json_object_get(request, "rules"));
}

struct policy_check *policy_check(struct policy *policy, const json_t *request, policy_callback *callback,
                                  void *argument)
{
    static const char *const names[] = {"code",  "command",      "modules",
                                        "rules", "dependencies", "user_expressions"};
    struct policy_check *check = memory_new(sizeof(*check));
    *check = (struct policy_check){.fields = json_pack("{sO*}", "operator", policy->operator_rules),
                                   .callback = callback,
                                   .argument = argument};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (json_object_get(request, names[i]))
            json_object_set(check->fields, names[i], json_object_get(request, names[i]));
    STAILQ_INSERT_TAIL(&policy->checks, check, entry);
    schedule(policy);
    return check;
}

void policy_cancel(struct policy_check *check)
{
    if (!check)
        return;
    assert(check->callback);
    check->callback = NULL;
}
