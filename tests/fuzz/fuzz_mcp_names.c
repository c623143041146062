/* The names that MCP's clients send back: a question's id, and a resource's address. */
#include <assert.h>

/* What the readers call with what they have read only notes it here. */
#define elicitation_deliver took_answer
#define rpc_drop dropped
#define rpc_error refused
#define hub_get_session took_session
#define hub_list_sessions took_all
#define run_peek took_execution
#define transfer_read took_file
#define catalog_offers offers_all

/* NOLINTBEGIN(bugprone-suspicious-include) */
#include "gateway/doors/mcp/legacy.c"
#include "gateway/doors/mcp/resources.c"
/* NOLINTEND(bugprone-suspicious-include) */

#include "tests/fuzz/choice.h"

/* Written out again. Empty for a refusal. */
static char *taken;

static void take(char *text)
{
    assert(!taken);
    taken = text;
}

void took_answer(struct rpc *rpc, struct elicited asked, const json_t *answer, elicitation_callback *callback)
{
    take(text_format(".%s.%s", asked.session, asked.prompt));
}

void dropped(struct rpc *rpc)
{
    take(text_copy(""));
}

void refused(struct rpc *rpc, int code, json_t *data, const char *format, ...)
{
    json_decref(data);
    take(text_copy(""));
}

struct hub_call *took_session(struct hub *hub, const struct caller *caller, const char *session,
                              bus_callback *callback, void *context)
{
    assert(schema_is_id(session));
    take(text_format("%s/", session));
    return NULL;
}

struct hub_call *took_all(struct hub *hub, const struct caller *caller, const char *after, int limit,
                          bus_callback *callback, void *context)
{
    abort();
}

struct run *took_execution(struct gateway *gateway, const struct caller *caller, const char *session,
                           const char *execution, const struct run_options *options,
                           const struct run_handlers *handlers, void *arg)
{
    assert(schema_is_id(session) && schema_is_id(execution));
    take(text_format("%s/executions/%s", session, execution));
    return NULL;
}

struct transfer *took_file(const struct transfer_target *target, size_t max_bytes, transfer_content done,
                           void *context)
{
    assert(schema_is_id(target->session) && utf8_is_valid(target->path, strlen(target->path)));
    take(text_format("%s/files/%s", target->session, target->path));
    return NULL;
}

bool offers_all(const struct tool_user *user, const char *name)
{
    return true;
}

/* An answer is dropped, or goes to the session and the prompt that its id names. */
static void check_question_id(const char *text, size_t size)
{
    struct rpc rpc = {.id = json_string_nocheck(text)};
    legacy_take_response(&rpc);
    assert(taken && (!taken[0] || text_starts_with(strchr(text, '.'), taken)));
    json_decref(rpc.id);
    free(taken);
    taken = NULL;
}

/* An address is refused, or all of it is read: no name is cut short to another's. */
static void check_address(const char *text, size_t size)
{
    char *uri = text_format(SESSION_SCHEME "%s", text), *closed = text_format("%s/", text);
    char *decoded = curl_easy_unescape(NULL, text, 0, NULL);
    struct mcp_post post = {.user.gateway = &(struct gateway){0}};
    struct rpc rpc = {.post = &post, .params = json_pack("{so}", "uri", json_string_nocheck(uri))};
    resources_read(&rpc);
    assert(taken && (!taken[0] || text_equal(taken, decoded) || text_equal(taken, closed)));
    assert(taken[0] || !schema_is_id(text));
    json_decref(rpc.params);
    curl_free(decoded);
    free(closed);
    free(uri);
    free(taken);
    taken = NULL;
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    static fuzz_check *const checks[] = {check_question_id, check_address};
    return check_chosen(checks, COUNT_OF(checks), data, size);
}
