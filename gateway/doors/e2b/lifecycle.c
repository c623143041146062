/* Creating, connecting, pausing, forking and killing sandboxes. */
#include "gateway/doors/e2b/e2b.h"

#include "kernelgate/clock.h"
#include "kernelgate/crypto.h"
#include "kernelgate/memory.h"

enum {
    DEFAULT_TIMEOUT_S = 300,
    MAX_TIMEOUT_S = 30 * 24 * 3600,
    SANDBOX_ID_SIZE = 22,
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
    char sandbox[ID_SIZE];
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

static json_t *message_new(const char *type, const char *sandbox)
{
    return json_pack("{ss ss}", "type", type, "session", sandbox);
}

static json_t *with_lifetime(json_t *message, const struct http_request *request)
{
    json_object_set_new(message, "lifetime_s", json_real(lifetime_s(request)));
    return message;
}

/* Follows each request that starts a sandbox, to note for e2b_is_running how long it is meant to run. */
static void set_lifetime(struct http_request *request, const char *sandbox, bus_callback *done, void *context)
{
    json_t *configure = with_lifetime(message_new("configure", sandbox), request);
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

/* A create that is sent again with its Idempotency-Key names the same session, and so makes no second one. */
static void make_sandbox_id(char id[ID_SIZE], const char *idempotency_key, const char *user)
{
    char digits[SHA256_HEX_SIZE];
    if (idempotency_key)
        crypto_hmac_hex(user, idempotency_key, strlen(idempotency_key), digits);
    else
        crypto_random_hex(digits, sizeof digits);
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
    const char *template = json_get_text(body, "templateID");
    if (template && !text_equal(template, E2B_TEMPLATE) && !text_equal(template, "base"))
        return "custom templates: leave the template out, and the operator's Python environment is used";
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
    return labels;
}

void e2b_create(struct http_request *request)
{
    json_t *body = request->json;
    bool network = settings_flag(request->gateway->settings, "e2b.internet") &&
                   json_get_flag(body, "allow_internet_access", true);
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
    make_sandbox_id(operation->sandbox, http_header(request, "idempotency-key"), request->caller->user);
    json_t *memory = json_object_get(body, "memoryMB");
    json_t *create = json_pack("{ss ss sb sb ss so sO* so*}", "type", "create", "session", operation->sandbox,
                               "rich_results", true, "network", network, "on_expiry",
                               json_get_flag(body, "autoPause", false) ? "pause" : "close", "labels",
                               labels_new(body), "env", json_object_get(body, "envVars"), "limits",
                               memory ? json_pack("{sO}", "memory_mb", memory) : NULL);
    operation->session = json_pack("{sO}", "labels", json_object_get(create, "labels"));
    e2b_ask(request, with_lifetime(create, request), on_running, operation);
}

static void on_resumed(void *context, json_t *result, const struct failure *failure)
{
    struct operation *operation = context;
    if (failure || json_get_flag(operation->request->json, "memory", true))
        on_running(operation, result, failure);
    else
        e2b_ask(operation->request, message_new("restart", operation->sandbox), on_running, operation);
}

static void on_found_to_connect(void *context, json_t *session, const struct failure *failure)
{
    struct operation *operation = context;
    struct http_request *request = operation->request;
    operation->session = json_incref(session);
    if (!failure && !e2b_is_running(session)) {
        operation->status = 201;
        e2b_ask(request, with_lifetime(message_new("resume", operation->sandbox), request), on_resumed,
                operation);
    } else if (!failure && json_get_integer(session, "expires_at", INT64_MAX) < end_ms(request)) {
        on_running(operation, session, NULL);
    } else {
        grant_and_end(operation, session, failure);
    }
}

void e2b_connect(struct http_request *request)
{
    struct operation *operation = operation_new(request, 200);
    snprintf(operation->sandbox, sizeof operation->sandbox, "%s", e2b_sandbox_id(request));
    hub_get_session(request->gateway->hub, request->caller, operation->sandbox, on_found_to_connect,
                    operation);
}

static void on_killed(void *context, json_t *result, const struct failure *failure)
{
    if (!failure || failure->code == FAILURE_NOT_FOUND)
        e2b_withdraw(context, e2b_sandbox_id(context));
    e2b_on_no_content(context, result, failure);
}

void e2b_kill(struct http_request *request)
{
    e2b_ask(request, message_new("close", e2b_sandbox_id(request)), on_killed, request);
}

void e2b_set_timeout(struct http_request *request)
{
    set_lifetime(request, e2b_sandbox_id(request), e2b_on_no_content, request);
}

static void mark_runs_until(struct operation *operation, const char *until, bus_callback *done, void *context)
{
    json_t *mark = message_new("configure", e2b_sandbox_id(operation->request));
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
    json_t *pause = message_new("pause", e2b_sandbox_id(request));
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
    if (failure)
        on_copy_made(operation, NULL, failure);
    else
        e2b_grant(operation->request, operation->sandbox, NULL, on_copy_made, operation);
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
    json_t *fork = with_lifetime(message_new("fork", e2b_sandbox_id(request)), request);
    json_object_set_new(fork, "into", json_string(operation->sandbox));
    e2b_ask(request, fork, on_forked, operation);
}

void e2b_fork(struct http_request *request)
{
    struct operation *operation = operation_new(request, 201);
    operation->copies = json_array();
    fork_next(operation);
}
