/*
 * The names that get_host gives: PORT-SANDBOX.DOMAIN. As at E2B, the sandbox's id is the secret, unless it
 * was created without public traffic. So only an id that this door has made up gets such names.
 *
 * A record says whose key the visitors use, and which ports have been approved and audited.
 */
#include "gateway/doors/e2b/e2b.h"

#include "gateway/auth/auth.h"
#include "gateway/ports/origin.h"
#include "gateway/ports/proxy.h"
#include "kernelgate/memory.h"
#include "kernelgate/records.h"

#define RECORD_KIND "e2b_host"
/* Without one, the SDK would make a name at E2B's own domain. */
#define NO_DOMAIN "the-operator-has-not-set-ports-url.invalid"

enum {
    ENVD_PORT = 49983,
    INTERPRETER_PORT = 49999,
    PORTS_REMEMBERED = 100,
};

/* The port, or 0 if this is no such name. */
static int parse_host(const char *host, char sandbox[ID_SIZE])
{
    size_t digits = strspn(host, "0123456789");
    long port = digits > 0 && digits <= 5 ? strtol(host, NULL, 10) : 0;
    if (port < 1 || port > UINT16_MAX || !text_starts_with(host + digits, "-i"))
        return 0;
    const char *id = host + digits + 1;
    if (strspn(id + 1, "0123456789abcdef") != SANDBOX_ID_SIZE - 2 || id[SANDBOX_ID_SIZE - 1] != '.')
        return 0;
    snprintf(sandbox, SANDBOX_ID_SIZE, "%.*s", SANDBOX_ID_SIZE - 1, id);
    return port == ENVD_PORT || port == INTERPRETER_PORT ? 0 : (int)port;
}

bool e2b_owns_host(const struct gateway *gateway, const char *host)
{
    char sandbox[ID_SIZE];
    return parse_host(host, sandbox) != 0;
}

json_t *e2b_domain(const struct http_request *request)
{
    struct failure failure;
    char *domain = port_origin_domain(request, &failure);
    json_t *name = json_string(domain ? domain : NO_DOMAIN);
    free(domain);
    return name;
}

static struct record_id record_of(const char *sandbox)
{
    return (struct record_id){RECORD_KIND, "", sandbox};
}

static void put(const struct http_request *request, const char *sandbox, const json_t *value,
                int64_t if_version)
{
    struct record_write write = {if_version, GRANT_LIFE_MS, .payer = json_get_text(value, "user")};
    records_put(request->gateway->bus, record_of(sandbox), value, &write, NULL, NULL);
}

void e2b_hosts_open(struct http_request *request, const char *sandbox, const json_t *session)
{
    json_t *domain = e2b_domain(request),
           *value = json_pack("{ss ss sb s[]}", "user", request->caller->user, "token_id",
                              request->caller->token_id, "private",
                              text_equal(e2b_label(session, LABEL_PRIVATE), "true"), "ports");
    if (!text_equal(json_string_value(domain), NO_DOMAIN))
        put(request, sandbox, value, RECORD_ABSENT);
    json_decref(value);
    json_decref(domain);
}

typedef void record_change(struct http_request *request, json_t *record);

struct update {
    struct http_request *request;
    record_change *change;
    http_handler next;
};

/* Another user may have a session of the same name. */
static void on_found_to_change(void *context, json_t *record, const struct failure *failure)
{
    struct update *update = context;
    if (text_equal(json_get_text(json_object_get(record, "value"), "user"), update->request->caller->user))
        update->change(update->request, record);
    update->next(update->request);
    free(update);
}

static void change_own(struct http_request *request, record_change *change, http_handler next)
{
    struct update *update = memory_new(sizeof *update);
    *update = (struct update){request, change, next};
    records_get(request->gateway->bus, record_of(e2b_sandbox_id(request)), on_found_to_change, update);
}

static void renew(struct http_request *request, json_t *record)
{
    const struct caller *caller = request->caller;
    json_t *value = json_object_get(record, "value");
    if (!(caller->scopes & SCOPE_EXECUTE) || *caller->session || caller->approval)
        return;
    json_object_set_new(value, "token_id", json_string(caller->token_id));
    put(request, e2b_sandbox_id(request), value, json_get_integer(record, "version", 0));
}

void e2b_hosts_renew(struct http_request *request, http_handler next)
{
    change_own(request, renew, next);
}

static void forget(struct http_request *request, json_t *record)
{
    records_delete(request->gateway->bus, record_of(e2b_sandbox_id(request)), NULL, NULL);
}

void e2b_hosts_close(struct http_request *request, http_handler next)
{
    change_own(request, forget, next);
}

struct visit {
    struct http_request *request;
    char sandbox[ID_SIZE];
    int port;
    json_t *record;
    struct caller caller;
};

static void visit_end(struct visit *visit, const struct failure *failure)
{
    if (failure)
        http_fail(visit->request, failure);
    else
        guard_admit(visit->request, &visit->caller);
    json_decref(visit->record);
    free(visit);
}

static void visit_refuse(struct visit *visit, enum failure_code code, const char *message)
{
    struct failure failure;
    failure_set(&failure, code, "%s", message);
    visit_end(visit, &failure);
}

static json_t *field_of(const struct visit *visit, const char *name)
{
    return json_object_get(json_object_get(visit->record, "value"), name);
}

static void on_port_opened(void *context, json_t *result, const struct failure *failure)
{
    struct visit *visit = context;
    json_t *ports = field_of(visit, "ports");
    if (!failure) {
        if (json_array_size(ports) >= PORTS_REMEMBERED)
            json_array_remove(ports, 0);
        json_array_append_new(ports, json_integer(visit->port));
        put(visit->request, visit->sandbox, json_object_get(visit->record, "value"),
            json_get_integer(visit->record, "version", 0));
    }
    visit_end(visit, failure);
}

static void on_session(void *context, json_t *session, const struct failure *failure)
{
    struct visit *visit = context;
    if (failure) {
        visit_end(visit, failure);
        return;
    }
    if (!e2b_is_running(session) && !e2b_wakes_on_use(session)) {
        visit_refuse(visit, FAILURE_UNAVAILABLE, "The sandbox is paused. Connect to resume it.");
        return;
    }
    visit->caller =
        caller_for_port(&visit->caller, visit->sandbox, json_get_text(session, "incarnation"), visit->port);
    const json_t *ports = field_of(visit, "ports");
    for (size_t i = 0; i < json_array_size(ports); i++) {
        if (json_integer_value(json_array_get(ports, i)) == visit->port) {
            visit_end(visit, NULL);
            return;
        }
    }
    json_t *open = e2b_message("port_open", visit->sandbox);
    json_object_set_new(open, "port", json_integer(visit->port));
    hub_request(visit->request->gateway->hub, &visit->caller, open, on_port_opened, visit);
    json_decref(open);
}

static void on_recalled(void *context, const struct auth_result *identity)
{
    struct visit *visit = context;
    visit->caller = identity->caller;
    if (identity->failure.code == FAILURE_UNAUTHORIZED)
        visit_refuse(visit, FAILURE_UNAVAILABLE, "The sandbox's API key has ended. Connect with another.");
    else if (identity->failure.code != FAILURE_NONE)
        visit_end(visit, &identity->failure);
    else if (!text_equal(visit->caller.user, json_string_value(field_of(visit, "user"))))
        visit_refuse(visit, FAILURE_FORBIDDEN, "This is not the sandbox's traffic access token.");
    else
        hub_get_session(visit->request->gateway->hub, &visit->caller, visit->sandbox, on_session, visit);
}

static void on_key_known(void *context, json_t *token_id, const struct failure *failure)
{
    struct visit *visit = context;
    struct auth_result identity;
    if (failure && failure->code == FAILURE_NOT_FOUND)
        visit_refuse(visit, FAILURE_FORBIDDEN, "This is not the sandbox's traffic access token.");
    else if (failure)
        visit_end(visit, failure);
    else if (auth_recall(visit->request->gateway, json_string_value(token_id), &identity, on_recalled, visit))
        on_recalled(visit, &identity);
}

static void on_record(void *context, json_t *record, const struct failure *failure)
{
    struct visit *visit = context;
    const char *token = http_header(visit->request, "e2b-traffic-access-token");
    visit->record = json_incref(record);
    if (failure)
        visit_end(visit, failure);
    else if (!json_is_true(field_of(visit, "private")) &&
             settings_flag(visit->request->gateway->settings, "e2b.public_ports"))
        on_key_known(visit, field_of(visit, "token_id"), NULL);
    else if (token)
        e2b_find_key(visit->request, visit->sandbox, token, on_key_known, visit);
    else
        visit_refuse(visit, FAILURE_FORBIDDEN,
                     "This sandbox takes no public traffic. Send its token in E2B-Traffic-Access-Token.");
}

void e2b_guard_host(struct http_request *request)
{
    struct visit *visit = memory_new(sizeof *visit);
    visit->request = request;
    visit->port = parse_host(http_header(request, "host"), visit->sandbox);
    records_get(request->gateway->bus, record_of(visit->sandbox), on_record, visit);
}

void e2b_refuse_visitor(struct http_request *request, const struct failure *failure)
{
    struct failure ended;
    failure_set(&ended, FAILURE_UNAVAILABLE,
                "The sandbox was not found: it was killed, or its time ran out.");
    port_proxy_refuse(request, failure->code == FAILURE_NOT_FOUND ? &ended : failure);
}
