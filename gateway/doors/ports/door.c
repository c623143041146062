/* /v1/sessions/S/ports, and the hosts that those URLs name. */
#include "gateway/doors/door.h"

#include <stdlib.h>
#include <sys/param.h>

#include "gateway/auth/port_grants.h"
#include "gateway/doors/replies.h"
#include "gateway/hub/hub.h"
#include "gateway/ports/origin.h"
#include "gateway/ports/proxy.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

/* A request about a session's grants. */
struct job {
    struct http_request *request;
    struct caller holder; /* Once the session has been found. */
    void (*on_found)(struct job *job);
    char *domain;
};

static void job_end(void *context, json_t *reply, const struct failure *failure)
{
    struct job *job = context;
    door_reply(job->request, reply, failure);
    free(job->domain);
    free(job);
}

static void on_session_found(void *context, json_t *session, const struct failure *failure)
{
    struct job *job = context;
    if (failure) {
        job_end(job, NULL, failure);
        return;
    }
    job->holder = caller_for_port(job->request->caller, json_get_text(session, "session"),
                                  json_get_text(session, "incarnation"),
                                  (int)json_get_integer(job->request->json, "port", 0));
    job->on_found(job);
}

/* Takes `domain`. */
static void find_session(struct http_request *request, void (*on_found)(struct job *job), char *domain)
{
    struct job *job = memory_new(sizeof *job);
    *job = (struct job){.request = request, .on_found = on_found};
    job->domain = domain;
    hub_get_session(request->gateway->hub, request->caller, http_param(request, "session"), on_session_found,
                    job);
}

static void on_created(void *context, json_t *grant, const struct failure *failure)
{
    struct job *job = context;
    if (grant) {
        json_object_set_new(grant, "url",
                            json_sprintf("%s://%s.%s", port_origin_scheme(job->request),
                                         json_get_text(grant, "label"), job->domain));
        json_object_del(grant, "label");
    }
    job_end(job, grant, failure);
}

static double lifetime_s(const struct http_request *request)
{
    const struct settings *settings = request->gateway->settings;
    const json_t *asked = json_object_get(request->json, "expires_in_s");
    return json_is_number(asked) ? json_number_value(asked)
                                 : MIN(settings_number(settings, "ports.expires_in_s"),
                                       settings_number(settings, "ports.max_expires_in_s"));
}

static void on_allowed(void *context, json_t *result, const struct failure *failure)
{
    struct job *job = context;
    struct http_request *request = job->request;
    struct failure refusal;
    if (failure && text_starts_with(failure->message, "This worker does not know")) {
        failure_set(&refusal, FAILURE_CONFLICT, "This session's worker runs a release that has no ports.");
        failure_hint(&refusal, "The operator can upgrade that worker.");
        failure = &refusal;
    } else if (!failure && http_is_gone(request)) {
        /* Its token may have been revoked while it waited for approval. */
        failure_set(&refusal, FAILURE_UNAVAILABLE, "The client has gone.");
        failure = &refusal;
    }
    if (failure)
        job_end(job, NULL, failure);
    else
        port_grant_create(request->gateway, request->caller, &job->holder,
                          (int64_t)(lifetime_s(request) * 1000), on_created, job);
}

static void ask_worker(struct job *job)
{
    json_t *open = json_pack("{ss ss si}", "type", "port_open", "session", job->holder.session, "port",
                             job->holder.port);
    hub_request(job->request->gateway->hub, &job->holder, open, on_allowed, job);
    json_decref(open);
}

static void handle_create(struct http_request *request)
{
    struct failure failure;
    double most_s = settings_number(request->gateway->settings, "ports.max_expires_in_s");
    if (lifetime_s(request) > most_s) {
        http_refuse(request, FAILURE_BAD_REQUEST,
                    "`expires_in_s` can be %.0f at most (ports.max_expires_in_s).", most_s);
        return;
    }
    char *domain = port_origin_domain(request, &failure);
    if (domain)
        find_session(request, ask_worker, domain);
    else
        http_fail(request, &failure);
}

static void list(struct job *job)
{
    port_grant_list(job->request->gateway, &job->holder, job_end, job);
}

static void handle_list(struct http_request *request)
{
    find_session(request, list, NULL);
}

static void revoke_grant(struct job *job)
{
    port_grant_revoke(job->request->gateway, &job->holder, http_param(job->request, "id"), job_end, job);
}

static void handle_revoke(struct http_request *request)
{
    find_session(request, revoke_grant, NULL);
}

static bool is_port_host(const struct gateway *gateway, const char *host)
{
    return port_label_starts(host);
}

static void on_grant_identified(void *request, const struct auth_result *identity)
{
    if (identity->failure.code != FAILURE_NONE)
        http_fail(request, &identity->failure);
    else
        guard_admit(request, &identity->caller);
}

static void guard_label(struct http_request *request)
{
    struct auth_result identity;
    if (port_grant_identify(request->gateway, http_header(request, "host"), &identity, on_grant_identified,
                            request))
        on_grant_identified(request, &identity);
}

/* A visitor has no token to mend, and is not told the session's name. */
static void refuse_visitor(struct http_request *request, const struct failure *failure)
{
    struct failure ended;
    failure_set(&ended, FAILURE_NOT_FOUND,
                "This URL has expired or was revoked, or the session that it led to has ended.");
    failure_hint(&ended, "Ask for a new one.");
    bool has_ended = failure->code == FAILURE_UNAUTHORIZED || failure->code == FAILURE_NOT_FOUND;
    port_proxy_refuse(request, has_ended ? &ended : failure);
}

/* clang-format off */
#define GRANT_FIELDS \
    {"id", FIELD_ID, "Names it in listings and DELETE.", .required = true}, \
    {"port", FIELD_INTEGER, "The port that it opens.", .required = true}, \
    {"made_by", FIELD_ID, "The id of the token that made it, and with which it ends.", .required = true}, \
    {"created_at", FIELD_INTEGER, "When it was made, in Unix milliseconds.", .required = true}, \
    {"expires_at", FIELD_INTEGER, "When it ends, in Unix milliseconds.", .required = true}
/* clang-format on */

static const struct route routes[] = {
    {"POST", "/v1/sessions/{session}/ports", handle_create, BODY_JSON, .scopes = SCOPE_EXECUTE,
     .fields = FIELDS({"port", FIELD_INTEGER, "Where a server in the session listens, or will.",
                       .required = true, .min = 1, .max = 65535},
                      {"expires_in_s", FIELD_NUMBER, "How long the URL lasts; a day by default.", .min = 0.1,
                       .max = 31536000}),
     .doc = {"open_port", "Make a URL that opens one of the session's ports for whoever has it.",
             .reply =
                 FIELDS({"url", FIELD_TEXT, "It is a secret, and is never shown again.", .required = true},
                        GRANT_FIELDS)}},
    {"GET", "/v1/sessions/{session}/ports", handle_list, .scopes = SCOPE_EXECUTE | SCOPE_WATCH,
     .doc = {"list_ports", "List the live URLs of the session's ports, without their secrets.",
             .reply = FIELDS({"ports", FIELD_LIST, "All of them.", .required = true,
                              .item = ITEM(.type = FIELD_OBJECT, .fields = FIELDS(GRANT_FIELDS))})}},
    {"DELETE", "/v1/sessions/{session}/ports/{id}", handle_revoke, .scopes = SCOPE_EXECUTE,
     .doc = {"revoke_port", "End a port's URL, and the connections that use it.", .reply = NO_FIELDS}},
    {"*", "/", port_proxy_serve, BODY_STREAM, .owns_host = is_port_host, .authenticate = guard_label,
     .refuse = refuse_visitor},
    {0},
};

static int open_door(struct gateway *gateway, void **state, struct failure *failure)
{
    return port_origin_check_settings(gateway->settings, failure);
}

const struct door ports_door = {.name = "ports", .routes = routes, .open = open_door};
