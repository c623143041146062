/* Creating, connecting, pausing, forking and killing sandboxes. */
#include "gateway/doors/e2b/e2b.h"

#include "kernelgate/clock.h"
#include "kernelgate/memory.h"

enum {
    DEFAULT_TIMEOUT_S = 300,
    MAX_TIMEOUT_S = 30 * 24 * 3600,
};

#define TIMEOUT_FIELD                                                                                        \
    {                                                                                                        \
        "timeout", FIELD_NUMBER, .max = MAX_TIMEOUT_S                                                        \
    }
#define TEXT_MAP .item = ITEM(.type = FIELD_TEXT)

const struct field e2b_create_fields[] = {
    {"templateID", FIELD_TEXT, .max = 256},
    TIMEOUT_FIELD,
    {"envVars", FIELD_MAP, TEXT_MAP},
    {"metadata", FIELD_MAP, TEXT_MAP},
    {"memoryMB", FIELD_INTEGER},
    {"autoPause", FIELD_FLAG},
    {"allow_internet_access", FIELD_FLAG},
    {0},
};

const struct field e2b_change_fields[] = {
    TIMEOUT_FIELD,
    {"memory", FIELD_FLAG},
    {"count", FIELD_INTEGER, .min = 1, .max = 100},
    {0},
};

/* A request that takes several steps. */
struct operation {
    struct http_request *request;
    char sandbox[ID_SIZE], snapshot[ID_SIZE];
    json_t *session; /* The listing of the sandbox in the path. */
    int status;
    json_t *copies;
};

static struct operation *operation_new(struct http_request *request, int status)
{
    struct operation *operation = memory_new(sizeof *operation);
    operation->request = request;
    operation->status = status;
    return operation;
}

static void operation_free(struct operation *operation)
{
    json_decref(operation->session);
    json_decref(operation->copies);
    free(operation);
}

static void operation_end(void *context, json_t *body, const struct failure *failure)
{
    struct operation *operation = context;
    if (failure)
        http_fail(operation->request, failure);
    else
        http_reply_json(operation->request, operation->status, json_incref(body));
    operation_free(operation);
}

static void grant_and_end(void *context, json_t *result, const struct failure *failure)
{
    struct operation *operation = context;
    if (failure)
        operation_end(operation, NULL, failure);
    else
        e2b_grant(operation->request, operation->sandbox, operation->session, operation_end, operation);
}

static double lifetime_s(const struct http_request *request)
{
    double seconds = json_get_number(request->json, "timeout", DEFAULT_TIMEOUT_S);
    return seconds > 0.001 ? seconds : 0.001;
}

static int64_t end_ms(const struct http_request *request)
{
    return clock_unix_ms() + (int64_t)(lifetime_s(request) * 1000);
}

static json_t *with_lifetime(json_t *message, const struct http_request *request)
{
    json_object_set_new(message, "lifetime_s", json_real(lifetime_s(request)));
    return message;
}

/* Follows each request that starts a sandbox, to note for e2b_is_running how long it is meant to run. */
static void set_lifetime(struct http_request *request, const char *sandbox, bus_callback *done, void *context)
{
    json_t *configure = with_lifetime(e2b_message("configure", sandbox), request);
    json_t *until = json_sprintf("%lld", (long long)end_ms(request));
    json_object_set_new(configure, "labels", json_pack("{so}", LABEL_RUNS_UNTIL, until));
    e2b_ask(request, configure, done, context);
}

static void on_running(void *context, json_t *result, const struct failure *failure)
{
    struct operation *operation = context;
    if (failure)
        operation_end(operation, NULL, failure);
    else
        set_lifetime(operation->request, operation->sandbox, grant_and_end, operation);
}

/*
 * A create that is sent again with its Idempotency-Key names the same session, and so makes no second one.
 * The id opens the sandbox's ports, so a key that can be guessed must not give it away.
 */
static void make_sandbox_id(char id[ID_SIZE], const char *idempotency_key, const struct http_request *request)
{
    char digits[SHA256_HEX_SIZE];
    if (idempotency_key) {
        char *text = text_format("e2b id:%s:%s", request->caller->user, idempotency_key);
        crypto_hmac_hex(settings_text(request->gateway->settings, "auth.token"), text, strlen(text), digits);
        free(text);
    } else {
        crypto_random_hex(digits, sizeof digits);
    }
    snprintf(id, ID_SIZE, "i%.*s", SANDBOX_ID_SIZE - 2, digits);
}

/* Each of these confines or redirects traffic, so passing over one would leave the sandbox more open. */
static bool has_network_rules(const json_t *network)
{
    static const char *const names[] = {"allowOut", "denyOut", "dnsServers", "egressProxy", "rules"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const json_t *rule = json_object_get(network, names[i]);
        if (json_array_size(rule) > 0 || json_object_size(rule) > 0)
            return true;
    }
    return false;
}

static const char *unsupported_option(const json_t *body, bool network)
{
    if (json_is_object(json_object_get(body, "mcp")))
        return "MCP gateway";
    if (json_array_size(json_object_get(body, "volumeMounts")) > 0)
        return "volumes";
    if (json_object_size(json_object_get(json_object_get(body, "iam"), "tokens")) > 0)
        return "workload identity";
    if (network && has_network_rules(json_object_get(body, "network")))
        return "network rules";
    return NULL;
}

static json_t *labels_new(const json_t *body)
{
    const char *template = json_get_text(body, "templateID");
    json_t *labels = json_pack("{ss}", LABEL_TEMPLATE, template ? template : E2B_TEMPLATE);
    json_t *metadata = json_object_get(body, "metadata");
    if (json_object_size(metadata) > 0) {
        char *text = json_to_text(metadata);
        json_object_set_new(labels, LABEL_METADATA, json_string(text));
        free(text);
    }
    if (json_get_flag(json_object_get(body, "autoResume"), "enabled", false))
        json_object_set_new(labels, LABEL_AUTO_RESUME, json_string("true"));
    if (!json_get_flag(json_object_get(body, "network"), "allowPublicTraffic", true))
        json_object_set_new(labels, LABEL_PRIVATE, json_string("true"));
    return labels;
}

static bool wants_network(const struct http_request *request)
{
    return settings_flag(request->gateway->settings, "e2b.internet") &&
           json_get_flag(request->json, "allow_internet_access", true);
}

static const char *expiry_action(const json_t *body)
{
    return json_get_flag(body, "autoPause", false) ? "pause" : "close";
}

static void on_created(void *context, json_t *result, const struct failure *failure)
{
    struct operation *operation = context;
    if (!failure)
        e2b_hosts_open(operation->request, operation->sandbox, operation->session);
    on_running(operation, result, failure);
}

static void create_afresh(struct operation *operation, const char *environment)
{
    struct http_request *request = operation->request;
    json_t *body = request->json, *memory = json_object_get(body, "memoryMB");
    json_t *create = json_pack(
        "{ss ss ss* sb sb ss sO sO* so*}", "type", "create", "session", operation->sandbox, "environment",
        environment, "rich_results", true, "network", wants_network(request), "on_expiry",
        expiry_action(body), "labels", json_object_get(operation->session, "labels"), "env",
        json_object_get(body, "envVars"), "limits", memory ? json_pack("{sO}", "memory_mb", memory) : NULL);
    e2b_ask(request, with_lifetime(create, request), on_created, operation);
}

/* The copy has its snapshot's labels, and a label can be changed but not removed. */
static void relabel(void *context, json_t *result, const struct failure *failure)
{
    struct operation *operation = context;
    if (failure) {
        operation_end(operation, NULL, failure);
        return;
    }
    json_t *configure = e2b_message("configure", operation->sandbox),
           *labels = json_pack("{ss ss ss}", LABEL_METADATA, "{}", LABEL_PRIVATE, "false", LABEL_AUTO_RESUME,
                               "false");
    json_object_update(labels, json_object_get(operation->session, "labels"));
    json_object_set_new(configure, "labels", labels);
    e2b_ask(operation->request, configure, on_created, operation);
}

static void on_restored(void *context, json_t *result, const struct failure *failure)
{
    struct operation *operation = context;
    struct http_request *request = operation->request;
    struct failure ignored_env;
    e2b_ask(request, e2b_message("pause", operation->snapshot), NULL, NULL);
    if (result && json_object_size(json_object_get(request->json, "envVars")) > 0 &&
        !json_get_flag(result, "env_added", false)) {
        e2b_ask(request, e2b_message("close", operation->sandbox), NULL, NULL);
        failure_set(&ignored_env, FAILURE_BAD_REQUEST,
                    "The snapshot's worker cannot add environment variables until it is upgraded.");
        failure = &ignored_env;
    }
    relabel(operation, result, failure);
}

static void fork_snapshot(void *context, json_t *result, const struct failure *failure)
{
    struct operation *operation = context;
    const json_t *body = operation->request->json;
    if (failure) {
        operation_end(operation, NULL, failure);
        return;
    }
    json_t *fork = with_lifetime(e2b_message("fork", operation->snapshot), operation->request);
    json_object_update_new(fork, json_pack("{ss ss sO*}", "into", operation->sandbox, "on_expiry",
                                           expiry_action(body), "env", json_object_get(body, "envVars")));
    e2b_ask(operation->request, fork, on_restored, operation);
}

/* It is there if this create is a repeat. */
static void on_copy_sought(void *context, json_t *session, const struct failure *failure)
{
    if (failure && failure->code == FAILURE_NOT_FOUND)
        fork_snapshot(context, NULL, NULL);
    else
        relabel(context, NULL, failure);
}

static void create_from_snapshot(struct operation *operation, const json_t *snapshot)
{
    struct http_request *request = operation->request;
    bool has_network = json_get_flag(json_object_get(snapshot, "options"), "network", false);
    bool names_network = json_is_boolean(json_object_get(request->json, "allow_internet_access"));
    double memory_mb = json_get_number(json_object_get(snapshot, "limits"), "memory_mb", 0);
    snprintf(operation->snapshot, sizeof operation->snapshot, "%s", json_get_text(snapshot, "session"));
    if ((has_network != wants_network(request) && (has_network || names_network)) ||
        json_get_number(request->json, "memoryMB", memory_mb) != memory_mb) {
        struct failure failure;
        failure_set(&failure, FAILURE_BAD_REQUEST,
                    "A sandbox has the memory (%.0f MB) and the internet access (%s) of its snapshot.",
                    memory_mb, has_network ? "on" : "off");
        operation_end(operation, NULL, &failure);
        return;
    }
    /* Its worker may have died while it was awake to be forked. */
    request->caller->cannot_resume = true;
    hub_get_session(request->gateway->hub, request->caller, operation->sandbox, on_copy_sought, operation);
}

static void on_template(void *context, json_t *template, const struct failure *failure)
{
    if (failure)
        operation_end(context, NULL, failure);
    else if (json_object_get(template, "snapshot"))
        create_from_snapshot(context, json_object_get(template, "snapshot"));
    else
        create_afresh(context, json_get_text(template, "environment"));
}

void e2b_create(struct http_request *request)
{
    json_t *body = request->json;
    bool network = wants_network(request);
    const char *unsupported = unsupported_option(body, network);
    if (unsupported) {
        http_refuse(request, FAILURE_BAD_REQUEST, "kernelgate does not support E2B's %s.", unsupported);
        return;
    }
    /* Older SDKs, which use the unversioned route, ask for the internet even when their user did not. */
    if (!network && json_get_flag(body, "allow_internet_access", false) &&
        text_starts_with(request->path, "/v2/")) {
        http_refuse(request, FAILURE_BAD_REQUEST,
                    "Sandboxes here have no internet: leave out allow_internet_access, or ask the operator "
                    "to set e2b.internet.");
        return;
    }
    struct operation *operation = operation_new(request, 201);
    make_sandbox_id(operation->sandbox, http_header(request, "idempotency-key"), request);
    operation->session = json_pack("{so}", "labels", labels_new(body));
    e2b_resolve_template(request, json_get_text(body, "templateID"), on_template, operation);
}

static void on_resumed(void *context, json_t *result, const struct failure *failure)
{
    struct operation *operation = context;
    if (failure || json_get_flag(operation->request->json, "memory", true))
        on_running(operation, result, failure);
    else
        e2b_ask(operation->request, e2b_message("restart", operation->sandbox), on_running, operation);
}

static void on_found_to_connect(void *context, json_t *session, const struct failure *failure)
{
    struct operation *operation = context;
    struct http_request *request = operation->request;
    operation->session = json_incref(session);
    if (!failure && !e2b_is_running(session)) {
        operation->status = 201;
        e2b_ask(request, with_lifetime(e2b_message("resume", operation->sandbox), request), on_resumed,
                operation);
    } else if (!failure && json_get_integer(session, "expires_at", INT64_MAX) < end_ms(request)) {
        on_running(operation, session, NULL);
    } else {
        grant_and_end(operation, session, failure);
    }
}

static void connect_sandbox(struct http_request *request)
{
    struct operation *operation = operation_new(request, 200);
    snprintf(operation->sandbox, sizeof operation->sandbox, "%s", e2b_sandbox_id(request));
    hub_get_session(request->gateway->hub, request->caller, operation->sandbox, on_found_to_connect,
                    operation);
}

void e2b_connect(struct http_request *request)
{
    e2b_hosts_renew(request, connect_sandbox);
}

static void reply_killed(struct http_request *request)
{
    e2b_on_no_content(request, NULL, NULL);
}

static void on_killed(void *context, json_t *result, const struct failure *failure)
{
    if (!failure || failure->code == FAILURE_NOT_FOUND)
        e2b_withdraw(context, e2b_sandbox_id(context));
    if (failure)
        http_fail(context, failure);
    else
        e2b_hosts_close(context, reply_killed);
}

void e2b_kill(struct http_request *request)
{
    e2b_ask(request, e2b_message("close", e2b_sandbox_id(request)), on_killed, request);
}

static void on_found_timed(void *context, json_t *session, const struct failure *failure)
{
    if (session)
        e2b_allow_signing(context, e2b_sandbox_id(context), session);
    e2b_on_no_content(context, NULL, NULL);
}

static void on_timeout_set(void *context, json_t *result, const struct failure *failure)
{
    struct http_request *request = context;
    if (failure)
        http_fail(request, failure);
    else
        hub_get_session(request->gateway->hub, request->caller, e2b_sandbox_id(request), on_found_timed,
                        request);
}

void e2b_set_timeout(struct http_request *request)
{
    set_lifetime(request, e2b_sandbox_id(request), on_timeout_set, request);
}

static void mark_runs_until(struct operation *operation, const char *until, bus_callback *done, void *context)
{
    json_t *mark = e2b_message("configure", e2b_sandbox_id(operation->request));
    json_object_set_new(mark, "labels", json_pack("{ss}", LABEL_RUNS_UNTIL, until));
    e2b_ask(operation->request, mark, done, context);
}

static void on_paused(void *context, json_t *result, const struct failure *failure)
{
    struct operation *operation = context;
    const char *until = json_get_text(json_object_get(operation->session, "labels"), LABEL_RUNS_UNTIL);
    /* The pause failed. Restore the mark, or a later move between workers would look like this pause. */
    if (failure && failure->code != FAILURE_UNAVAILABLE && until)
        mark_runs_until(operation, until, NULL, NULL);
    /* To the SDKs, 409 means that it is paused already. */
    if (failure && failure->code == FAILURE_CONFLICT)
        e2b_reply_error(operation->request, 400, failure->message);
    else
        e2b_on_no_content(operation->request, result, failure);
    operation_free(operation);
}

static void on_marked_paused(void *context, json_t *result, const struct failure *failure)
{
    struct operation *operation = context;
    struct http_request *request = operation->request;
    if (failure) {
        on_paused(operation, NULL, failure);
        return;
    }
    json_t *pause = e2b_message("pause", e2b_sandbox_id(request));
    json_object_set_new(pause, "variables", json_boolean(json_get_flag(request->json, "memory", true)));
    e2b_ask(request, pause, on_paused, operation);
}

static void on_found_to_pause(void *context, json_t *session, const struct failure *failure)
{
    struct http_request *request = context;
    if (failure) {
        http_fail(request, failure);
    } else if (text_equal(json_get_text(session, "state"), "paused") && !e2b_is_running(session)) {
        e2b_reply_error(request, 409, "The sandbox is paused already.");
    } else {
        struct operation *operation = operation_new(request, 204);
        operation->session = json_incref(session);
        mark_runs_until(operation, "0", on_marked_paused, operation);
    }
}

void e2b_pause(struct http_request *request)
{
    hub_get_session(request->gateway->hub, request->caller, e2b_sandbox_id(request), on_found_to_pause,
                    request);
}

static void fork_next(struct operation *operation);

static void on_copy_made(void *context, json_t *description, const struct failure *failure)
{
    struct operation *operation = context;
    json_array_append_new(operation->copies, failure ? json_pack("{so}", "error", e2b_error(failure))
                                                     : json_pack("{sO}", "sandbox", description));
    fork_next(operation);
}

static void on_copy_timed(void *context, json_t *result, const struct failure *failure)
{
    struct operation *operation = context;
    if (failure) {
        on_copy_made(operation, NULL, failure);
        return;
    }
    e2b_hosts_open(operation->request, operation->sandbox, operation->session);
    e2b_grant(operation->request, operation->sandbox, operation->session, on_copy_made, operation);
}

static void on_forked(void *context, json_t *result, const struct failure *failure)
{
    struct operation *operation = context;
    if (failure && json_array_size(operation->copies) == 0)
        operation_end(operation, NULL, failure);
    else if (failure)
        on_copy_made(operation, NULL, failure);
    else
        set_lifetime(operation->request, operation->sandbox, on_copy_timed, operation);
}

static void fork_next(struct operation *operation)
{
    struct http_request *request = operation->request;
    if ((int64_t)json_array_size(operation->copies) == json_get_integer(request->json, "count", 1) ||
        http_is_gone(request)) {
        operation_end(operation, operation->copies, NULL);
        return;
    }
    make_sandbox_id(operation->sandbox, NULL, NULL);
    json_t *fork = with_lifetime(e2b_message("fork", e2b_sandbox_id(request)), request);
    json_object_set_new(fork, "into", json_string(operation->sandbox));
    e2b_ask(request, fork, on_forked, operation);
}

static void on_found_to_fork(void *context, json_t *session, const struct failure *failure)
{
    if (failure) {
        http_fail(context, failure);
        return;
    }
    struct operation *operation = operation_new(context, 201);
    operation->session = json_incref(session);
    operation->copies = json_array();
    fork_next(operation);
}

void e2b_fork(struct http_request *request)
{
    hub_get_session(request->gateway->hub, request->caller, e2b_sandbox_id(request), on_found_to_fork,
                    request);
}
