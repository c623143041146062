#include "gateway/doors/mcp/resources.h"

#include <curl/curl.h>
#include <stdio.h>
#include <string.h>

#include "gateway/hub/hub.h"
#include "gateway/run/run.h"
#include "gateway/toolbox/catalog.h"
#include "gateway/toolbox/files.h"
#include "gateway/toolbox/output.h"
#include "gateway/toolbox/urls.h"
#include "gateway/transfer/transfer.h"
#include "kernelgate/clock.h"
#include "kernelgate/text.h"

#define ALL_SESSIONS "sessions://"

enum {
    LISTED_PER_PAGE = 100,
    MOST_DESCRIBED = 1000,
};

static const char *uri_of(const struct rpc *rpc)
{
    return json_get_text(rpc->params, "uri");
}

static void on_page(void *context, json_t *page, const struct failure *failure)
{
    struct rpc *rpc = context;
    if (failure) {
        rpc_fail(rpc, failure);
        return;
    }
    json_t *resources = json_array(), *session;
    size_t index;
    if (!json_get_text(rpc->params, "cursor"))
        json_array_append_new(resources, json_pack("{ss ss ss ss}", "uri", ALL_SESSIONS, "name", "sessions",
                                                   "description", "All of your Python sessions.", "mimeType",
                                                   "text/plain"));
    json_array_foreach(json_object_get(page, "sessions"), index, session)
    {
        const char *name = json_get_text(session, "session");
        json_array_append_new(resources,
                              json_pack("{ss+ ss ss ss}", "uri", SESSION_SCHEME, name, "name", name,
                                        "description", "A Python session.", "mimeType", "text/plain"));
    }
    rpc_reply_uncached(
        rpc, json_pack("{so ss*}", "resources", resources, "nextCursor", json_get_text(page, "next")));
}

void resources_list(struct rpc *rpc)
{
    const struct tool_user *user = &rpc->post->user;
    const char *cursor = json_get_text(rpc->params, "cursor");
    if (cursor && !schema_is_id(cursor))
        rpc_error(rpc, RPC_INVALID_PARAMS, NULL, "The cursor is not one that this server gave.");
    else
        hub_list_sessions(user->gateway->hub, &user->caller, cursor, LISTED_PER_PAGE, on_page, rpc);
}

static json_t *describe_template(const char *pattern, const char *name, const char *description)
{
    return json_pack("{ss ss ss}", "uriTemplate", pattern, "name", name, "description", description);
}

void resources_list_templates(struct rpc *rpc)
{
    rpc_reply_uncached(rpc, json_pack("{s[o o o]}", "resourceTemplates",
                                      describe_template(SESSION_SCHEME "{session_id}", "session",
                                                        "A session's times and state."),
                                      describe_template(SESSION_SCHEME "{session_id}/files/{+path}", "file",
                                                        "A file in a session's working folder."),
                                      describe_template(SESSION_SCHEME "{session_id}/executions/{execution}",
                                                        "output", "A cell's whole output, as text.")));
}

/* Takes `content`. */
static void reply_content(struct rpc *rpc, const char *media_type, const char *form, json_t *content)
{
    rpc_reply_uncached(rpc, json_pack("{s[{ss ss so}]}", "contents", "uri", uri_of(rpc), "mimeType",
                                      media_type, form, content));
}

/* Frees `text`. */
static void reply_text(struct rpc *rpc, struct buffer *text)
{
    reply_content(rpc, "text/plain", "text", json_from_bytes(text->data, text->size));
    buffer_free(text);
}

static void refuse_missing(struct rpc *rpc, const char *message)
{
    rpc_error(rpc, rpc->post->revision == MCP_MODERN ? RPC_INVALID_PARAMS : RPC_LEGACY_RESOURCE_NOT_FOUND,
              json_pack("{ss}", "uri", uri_of(rpc)), "Resource not found. %s", message);
}

static bool failed(struct rpc *rpc, const struct failure *failure)
{
    if (failure && failure->code == FAILURE_NOT_FOUND)
        refuse_missing(rpc, failure->message);
    else if (failure)
        rpc_fail(rpc, failure);
    return failure != NULL;
}

/* The first four lines are worded as CodeBox-AI's, which its users' prompts may rely on. */
static void describe_session(struct buffer *out, const json_t *session)
{
    char created[CLOCK_ISO_SIZE], used[CLOCK_ISO_SIZE];
    const json_t *dependencies = json_object_get(json_object_get(session, "options"), "dependencies");
    size_t index;
    json_t *dependency;
    clock_format_iso(json_get_integer(session, "created_at", 0), created);
    clock_format_iso(json_get_integer(session, "active_at", 0), used);
    buffer_printf(out, "Session ID: %s\nCreated: %s\nLast Used: %s\nDependencies: %s",
                  json_get_text(session, "session"), created, used,
                  json_array_size(dependencies) ? "" : "None");
    json_array_foreach(dependencies, index, dependency)
        buffer_printf(out, "%s%s", index ? ", " : "", json_string_value(dependency));
    buffer_printf(out, "\nState: %s\n", json_get_text(session, "state"));
}

static void on_all_sessions(void *context, json_t *page, const struct failure *failure)
{
    const json_t *sessions = json_object_get(page, "sessions");
    struct buffer text = {0};
    size_t index;
    json_t *session;
    if (failed(context, failure))
        return;
    buffer_append_text(&text, json_array_size(sessions) ? "Active Sessions:\n" : "No active sessions");
    json_array_foreach(sessions, index, session)
    {
        buffer_append_text(&text, "\n");
        describe_session(&text, session);
    }
    if (json_get_text(page, "next"))
        buffer_append_text(&text, "\nThere are more; the list_sessions tool gives them all.\n");
    reply_text(context, &text);
}

static void on_session(void *context, json_t *session, const struct failure *failure)
{
    struct rpc *rpc = context;
    struct buffer text = {0};
    if (failure && failure->code == FAILURE_NOT_FOUND)
        buffer_printf(&text, "Session %s not found", uri_of(rpc) + strlen(SESSION_SCHEME));
    else if (failed(rpc, failure))
        return;
    else
        describe_session(&text, session);
    reply_text(rpc, &text);
}

static void on_output(void *context, json_t *result, const struct failure *failure)
{
    struct buffer text = {0};
    if (failed(context, failure))
        return;
    output_render(&text, result, NULL);
    if (text.size > FILES_MAX_READ_BYTES) {
        buffer_truncate(&text, utf8_whole_length(text.data, FILES_MAX_READ_BYTES));
        buffer_printf(&text, "\n[For the rest, call read_output with offset %zu.]", text.size);
    }
    reply_text(context, &text);
}

static void on_file(void *context, json_t *entry, const char *data, size_t size,
                    const struct failure *failure)
{
    struct buffer encoded = {0};
    if (failed(context, failure))
        return;
    if (files_is_text(data, size)) {
        reply_content(context, "text/plain", "text", json_from_bytes(data, size));
        return;
    }
    const char *image_type = url_image_type(json_get_text(entry, "path"));
    base64_append(&encoded, data, size);
    reply_content(context, image_type ? image_type : "application/octet-stream", "blob",
                  json_from_bytes(encoded.data, encoded.size));
    buffer_free(&encoded);
}

static void read_file(struct rpc *rpc, const char *session, const char *encoded_path)
{
    const struct tool_user *user = &rpc->post->user;
    struct failure failure;
    int size = 0;
    char *path = curl_easy_unescape(NULL, encoded_path, 0, &size);
    if (!catalog_offers(user, "read_file")) {
        failure_set(&failure, FAILURE_FORBIDDEN, "This token may not read files.");
        rpc_fail(rpc, &failure);
    } else if (!path || !files_is_text(path, (size_t)size)) {
        refuse_missing(rpc, "The path is not UTF-8 text.");
    } else {
        transfer_read(&(struct transfer_target){user->gateway->hub, &user->caller, session, path},
                      FILES_MAX_READ_BYTES, on_file, rpc);
    }
    curl_free(path);
}

void resources_read(struct rpc *rpc)
{
    static const struct run_handlers output_handlers = {.on_end = on_output};
    const struct tool_user *user = &rpc->post->user;
    const char *uri = uri_of(rpc);
    char session[ID_SIZE];
    int length = 0;
    if (!uri) {
        rpc_error(rpc, RPC_INVALID_PARAMS, NULL, "resources/read needs `uri`.");
        return;
    }
    bool named = sscanf(uri, SESSION_SCHEME "%64[^/]%n", session, &length) == 1 && schema_is_id(session);
    const char *rest = uri + length;
    if (text_equal(uri, ALL_SESSIONS))
        hub_list_sessions(user->gateway->hub, &user->caller, NULL, MOST_DESCRIBED, on_all_sessions, rpc);
    else if (named && (!*rest || text_equal(rest, "/")))
        hub_get_session(user->gateway->hub, &user->caller, session, on_session, rpc);
    else if (named && text_starts_with(rest, "/files/"))
        read_file(rpc, session, rest + strlen("/files/"));
    else if (named && text_starts_with(rest, "/executions/") && schema_is_id(rest + strlen("/executions/")))
        run_peek(user->gateway, &user->caller, session, rest + strlen("/executions/"),
                 &(struct run_options){.collect_outputs = true, .apply_clears = true}, &output_handlers, rpc);
    else
        refuse_missing(rpc, "resources/templates/list gives the forms that exist.");
}
