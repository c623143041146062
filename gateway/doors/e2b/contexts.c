/* A context is a kernel. The default one is the sandbox's own session; any other is its child,
 * SANDBOX-CONTEXT. */
#include "gateway/doors/e2b/e2b.h"

#include <strings.h>

#define DEFAULT_CONTEXT "default"
#define BASH_CONTEXT "bash-" /* How such a context's id begins. */

enum {
    CONTEXT_ID_SIZE = 17,
    CONTEXTS_MAX = 1000,
};

const struct field e2b_context_fields[] = {{"language", FIELD_TEXT}, {"cwd", FIELD_TEXT}, {0}};

static bool is_bash_context(const char *id)
{
    return text_starts_with(id, BASH_CONTEXT);
}

bool e2b_wants_bash(const struct http_request *request)
{
    const char *language = json_get_text(request->json, "language");
    return language ? strcasecmp(language, "bash") == 0
                    : is_bash_context(json_get_text(request->json, "context_id"));
}

bool e2b_check_language(struct http_request *request)
{
    const char *language = json_get_text(request->json, "language");
    if (!language || strcasecmp(language, "python") == 0 || e2b_wants_bash(request))
        return true;
    http_refuse(request, FAILURE_BAD_REQUEST, "kernelgate runs only Python and bash, not %.40s.", language);
    return false;
}

void e2b_refuse_context(struct http_request *request, const char *context)
{
    http_refuse(request, FAILURE_NOT_FOUND,
                "There is no context %.80s. Contexts other than the default one end when their sandbox "
                "pauses or moves to another worker; create it again.",
                context);
}

bool e2b_context_session(struct http_request *request, const char *context, char session[ID_SIZE])
{
    bool own = !context || text_equal(context, DEFAULT_CONTEXT);
    int length =
        snprintf(session, ID_SIZE, "%s%s%s", e2b_sandbox_id(request), own ? "" : "-", own ? "" : context);
    if (length < ID_SIZE && schema_is_id(session) &&
        (own || strspn(context + (is_bash_context(context) ? strlen(BASH_CONTEXT) : 0), "0123456789abcdef") ==
                    CONTEXT_ID_SIZE - 1))
        return true;
    e2b_refuse_context(request, context ? context : DEFAULT_CONTEXT);
    return false;
}

static json_t *context_new(const char *id, const char *cwd)
{
    return json_pack("{ss ss ss}", "id", id, "language", is_bash_context(id) ? "bash" : "python", "cwd",
                     cwd && *cwd ? cwd : E2B_HOME);
}

static void on_created(void *context, json_t *result, const struct failure *failure)
{
    struct http_request *request = context;
    const char *cwd = json_get_text(request->json, "cwd");
    if (failure) {
        struct failure shown = *failure;
        if (failure->code == FAILURE_CONFLICT && cwd && *cwd)
            failure_hint(&shown, "Perhaps its cwd cannot be made: choose a folder beneath " E2B_HOME ".");
        http_fail(request, &shown);
        return;
    }
    const char *id = json_get_text(result, "session") + strlen(e2b_sandbox_id(request)) + 1;
    http_reply_json(request, 200, context_new(id, cwd));
}

void e2b_create_context(struct http_request *request)
{
    char id[ID_SIZE] = BASH_CONTEXT, session[ID_SIZE];
    crypto_random_hex(id + (e2b_wants_bash(request) ? strlen(BASH_CONTEXT) : 0), CONTEXT_ID_SIZE);
    if (!e2b_check_language(request) || !e2b_context_session(request, id, session))
        return;
    const char *cwd = json_get_text(request->json, "cwd");
    e2b_ask(request,
            json_pack("{ss ss ss sb ss*}", "type", "create", "session", session, "parent",
                      e2b_sandbox_id(request), "rich_results", true, "cwd", cwd && *cwd ? cwd : NULL),
            on_created, request);
}

static void on_listed(void *context, json_t *listing, const struct failure *failure)
{
    struct http_request *request = context;
    if (failure) {
        http_fail(request, failure);
        return;
    }
    const char *sandbox = e2b_sandbox_id(request);
    json_t *sessions = json_object_get(listing, "sessions"), *children = json_array(), *session;
    size_t index;
    json_array_foreach(sessions, index, session)
    {
        const char *name = json_get_text(session, "session");
        if (!text_starts_with(name, sandbox) || name[strlen(sandbox)] != '-' ||
            !text_equal(json_get_text(json_object_get(session, "options"), "parent"), sandbox))
            continue;
        size_t at = json_array_size(children);
        while (at > 0 && json_get_integer(json_array_get(children, at - 1), "created_at", 0) >
                             json_get_integer(session, "created_at", 0))
            at--;
        json_array_insert(children, at, session);
    }
    json_t *contexts = json_pack("[o]", context_new(DEFAULT_CONTEXT, NULL));
    json_array_foreach(children, index, session)
    {
        json_array_append_new(contexts,
                              context_new(json_get_text(session, "session") + strlen(sandbox) + 1,
                                          json_get_text(json_object_get(session, "options"), "cwd")));
    }
    json_decref(children);
    http_reply_json(request, 200, contexts);
}

/* Sessions are listed by name, so a sandbox's children come straight after it. */
void e2b_list_contexts(struct http_request *request)
{
    hub_list_sessions(request->gateway->hub, request->caller, e2b_sandbox_id(request), CONTEXTS_MAX,
                      on_listed, request);
}

static void on_context_changed(void *context, json_t *result, const struct failure *failure)
{
    if (failure && failure->code == FAILURE_NOT_FOUND)
        e2b_refuse_context(context, http_param(context, "context"));
    else
        e2b_on_no_content(context, result, failure);
}

static void send_to_context(struct http_request *request, const char *type)
{
    char session[ID_SIZE];
    if (e2b_context_session(request, http_param(request, "context"), session))
        e2b_ask(request, json_pack("{ss ss}", "type", type, "session", session), on_context_changed, request);
}

void e2b_restart_context(struct http_request *request)
{
    send_to_context(request, "restart");
}

/* The default context is made again whenever it is used, so removing it comes to a restart. */
void e2b_remove_context(struct http_request *request)
{
    send_to_context(request,
                    text_equal(http_param(request, "context"), DEFAULT_CONTEXT) ? "restart" : "close");
}
