/* A session's or a workspace's files over plain HTTP. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "gateway/doors/door.h"
#include "gateway/doors/guard.h"
#include "gateway/transfer/serve.h"
#include "gateway/transfer/transfer.h"
#include "kernelgate/crypto.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/requests.h"
#include "kernelgate/text.h"

static const char PATH_IS_TAKEN[] = "The path exists, and If-None-Match: * forbids replacing it.";
static const char FILE_HAS_CHANGED[] = "The file does not have the content whose SHA-256 is in If-Match.";

/* While a handler other than that of PUT waits, `request->data` is its transfer. */

static struct transfer_target target_of(struct http_request *request)
{
    return (struct transfer_target){request->gateway->hub, request->caller, http_param(request, "session"),
                                    http_param(request, "path"), http_param(request, "workspace")};
}

static void on_gone(void *context)
{
    struct http_request *request = context;
    transfer_cancel(request->data);
    http_abort(request);
}

static void wait_for(struct http_request *request, struct transfer *transfer)
{
    request->data = transfer;
    http_on_gone(request, on_gone, request);
}

/* The entry's own members, with any others that the worker gave. */
static void on_done(void *context, json_t *ok, const struct failure *failure)
{
    if (failure) {
        http_fail(context, failure);
        return;
    }
    json_t *body = json_object();
    json_object_update(body, json_object_get(ok, "entry"));
    json_object_update(body, ok);
    json_object_del(body, "entry");
    http_reply_json(context, 200, body);
}

static void list_folder(struct http_request *request, const struct transfer_target *target)
{
    struct failure failure;
    int64_t depth = 1;
    if (http_query_integer(request, "depth", 1, 64, &depth, &failure) != 0)
        http_fail(request, &failure);
    else
        wait_for(request, transfer_list(target, (int)depth, on_done, request));
}

static void handle_get(struct http_request *request)
{
    struct failure failure;
    struct transfer_target target = target_of(request);
    bool wake = true, stat = false;
    int64_t depth;
    /* A session's route lets a bad `depth` pass where it lists nothing, as release 0.1 did. */
    if (http_query_flag(request, "wake", &wake, &failure) != 0 ||
        http_query_flag(request, "stat", &stat, &failure) != 0 ||
        (target.workspace && http_query_integer(request, "depth", 1, 64, &depth, &failure) != 0)) {
        http_fail(request, &failure);
        return;
    }
    target.leaves_paused = !wake;
    if (stat)
        wait_for(request, transfer_stat(&target, on_done, request));
    else if (!*target.path)
        list_folder(request, &target);
    else
        transfer_serve(request, &target, list_folder);
}

static bool ends_in_slash(const char *path)
{
    return path[0] != '\0' && path[strlen(path) - 1] == '/';
}

/* A PUT, with what its query and headers ask for. */
struct upload {
    struct http_request *request;
    struct transfer *transfer; /* The look at the path, and then the upload itself. */
    bool is_executable;
    bool has_if_match;
    bool needs_existing, needs_absent; /* If-Match: *, and If-None-Match: *. */
    char sha256[SHA256_HEX_SIZE];      /* From If-Match, or "". */
};

/* Frees the upload, and gives back the request to finish. */
static struct http_request *upload_end(struct upload *upload)
{
    struct http_request *request = upload->request;
    free(upload);
    return request;
}

static void on_uploader_gone(void *context)
{
    struct upload *upload = context;
    transfer_cancel(upload->transfer);
    http_abort(upload_end(upload));
}

static void on_body(void *context, const char *data, size_t size)
{
    struct upload *upload = context;
    if (!transfer_send(upload->transfer, data, size))
        http_pause_body(upload->request);
}

static void on_body_end(void *context)
{
    transfer_finish(((struct upload *)context)->transfer);
}

static void on_drained(void *context)
{
    http_resume_body(((struct upload *)context)->request);
}

static void read_conditions(struct upload *upload)
{
    const char *tag = http_header(upload->request, "if-match");
    upload->has_if_match = tag != NULL;
    upload->needs_existing = http_header_lists(upload->request, "if-match", "*");
    upload->needs_absent = http_header_lists(upload->request, "if-none-match", "*");
    if (tag && tag[0] == '"' && strspn(tag + 1, "0123456789abcdef") == SHA256_HEX_SIZE - 1 &&
        text_equal(tag + SHA256_HEX_SIZE, "\""))
        memcpy(upload->sha256, tag + 1, SHA256_HEX_SIZE - 1);
}

/* The router drops a final slash, and a part of a file would replace all of it. */
static int read_upload(struct upload *upload, struct failure *failure)
{
    const struct http_request *request = upload->request;
    if (ends_in_slash(request->path) || ends_in_slash(http_param(request, "path"))) {
        failure_set(failure, FAILURE_BAD_REQUEST,
                    "The path ends in a slash, so it names a folder, not a file.");
        return failure_hint(failure, "Add the file's name, or POST {\"folder\": true} to make a folder.");
    }
    if (http_header(request, "content-range"))
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "An upload cannot be resumed: send the whole file, with no Content-Range.");
    read_conditions(upload);
    return http_query_flag(request, "executable", &upload->is_executable, failure);
}

static void refuse_condition(struct upload *upload, const char *message)
{
    struct failure failure;
    failure_set(&failure, FAILURE_CONFLICT, "%s", message);
    failure_hint(&failure, "Nothing was written. Leave the header out to write the file in any case.");
    http_reply_json(upload_end(upload), 412, json_pack("{so}", "error", failure_to_json(&failure)));
}

static void on_uploaded(void *upload, json_t *ok, const struct failure *failure)
{
    if (json_get_flag(ok, "exists", false))
        refuse_condition(upload, PATH_IS_TAKEN);
    else if (json_get_flag(ok, "changed", false))
        refuse_condition(upload, FILE_HAS_CHANGED);
    else
        on_done(upload_end(upload), ok, failure);
}

static void begin_upload(struct upload *upload)
{
    static const struct upload_callbacks callbacks = {on_drained, on_uploaded};
    struct transfer_target target = target_of(upload->request);
    upload->transfer = transfer_upload(&target, http_content_length(upload->request), &callbacks, upload);
    if (upload->needs_absent)
        transfer_replace_nothing(upload->transfer);
    if (*upload->sha256)
        transfer_replace_only(upload->transfer, upload->sha256);
    if (upload->is_executable)
        transfer_make_executable(upload->transfer);
    http_read_body(upload->request, on_body, on_body_end, upload);
}

/* The worker looks again once the upload is whole. This look finds out whether it can. */
static void on_upload_digested(void *context, json_t *ok, const struct failure *failure)
{
    struct upload *upload = context;
    if (failure && failure->code != FAILURE_NOT_FOUND)
        http_fail(upload_end(upload), failure);
    else if (ok && !json_get_text(ok, "sha256"))
        http_refuse(upload_end(upload), FAILURE_CONFLICT,
                    "If-Match with a SHA-256 needs this session's worker to be upgraded.");
    else if (!text_equal(json_get_text(ok, "sha256"), upload->sha256))
        refuse_condition(upload, FILE_HAS_CHANGED);
    else
        begin_upload(upload);
}

static void on_upload_checked(void *context, json_t *ok, const struct failure *failure)
{
    struct upload *upload = context;
    if (failure && failure->code != FAILURE_NOT_FOUND)
        http_fail(upload_end(upload), failure);
    else if (upload->has_if_match && !(ok && upload->needs_existing))
        refuse_condition(upload,
                         "If-Match holds only for a path that exists, with * or its SHA-256 in quotes.");
    else if (ok && upload->needs_absent)
        refuse_condition(upload, PATH_IS_TAKEN);
    else
        begin_upload(upload);
}

static void handle_put(struct http_request *request)
{
    struct failure failure;
    struct upload *upload = memory_new(sizeof *upload);
    upload->request = request;
    if (read_upload(upload, &failure) != 0) {
        http_fail(upload_end(upload), &failure);
        return;
    }
    struct transfer_target target = target_of(request);
    bool has_if_none_match = http_header(request, "if-none-match") != NULL;
    http_on_gone(request, on_uploader_gone, upload);
    if (*upload->sha256 && !has_if_none_match)
        upload->transfer = transfer_digest(&target, on_upload_digested, upload);
    else if (http_header(request, "expect") || upload->has_if_match || has_if_none_match)
        upload->transfer =
            transfer_check_upload(&target, MAX(http_content_length(request), 0), on_upload_checked, upload);
    else
        begin_upload(upload);
}

static void handle_delete(struct http_request *request)
{
    struct transfer_target target = target_of(request);
    wait_for(request, transfer_delete(&target, on_done, request));
}

static void handle_post(struct http_request *request)
{
    struct transfer_target target = target_of(request);
    const char *to = json_get_text(request->json, "move_to");
    if ((to != NULL) == json_get_flag(request->json, "folder", false))
        http_refuse(request, FAILURE_BAD_REQUEST,
                    "Give either `move_to` or `folder: true`; PUT uploads a file.");
    else if (to && ends_in_slash(to))
        http_refuse(request, FAILURE_BAD_REQUEST,
                    "`move_to` must be the whole new path, with no final slash.");
    else if (to)
        wait_for(request,
                 transfer_move(&target, to, json_get_flag(request->json, "replace", true), on_done, request));
    else
        wait_for(request, transfer_make_folder(&target, on_done, request));
}

#define PATTERN "/v1/sessions/{session}/files/{path...}"
#define WORKSPACE_PATTERN "/v1/workspaces/{workspace}/files/{path...}"
#define ENTRY_FIELDS                                                                                         \
    {"name", FIELD_TEXT, "The path's last part."}, {"path", FIELD_TEXT, "Relative to the working folder."},  \
        {"type", FIELD_TEXT, "What it is.", .choices = CHOICES("file", "folder", "link", "other")},          \
        {"size", FIELD_INTEGER, "In bytes; 0 for a folder."},                                                \
        {"mode", FIELD_INTEGER, "The permission bits."},                                                     \
        {"modified_at", FIELD_INTEGER, "In Unix milliseconds."},                                             \
        {"leads_to", FIELD_OBJECT,                                                                           \
         "The path, type and mode of what a link reaches, if that is in the same folder tree."},             \
    {                                                                                                        \
        "target", FIELD_TEXT, "Where a link points."                                                         \
    }

static const struct field put_query[] = {
    {"executable", FIELD_FLAG, "Let whoever may read it also run it."},
    {0},
};

static const struct field get_query[] = {
    {"depth", FIELD_INTEGER, "How many levels of a folder to list.", .min = 1, .max = 64,
     .default_json = "1"},
    {"stat", FIELD_FLAG, "Describe the path instead of reading it."},
    {"download", FIELD_TEXT, "With any value, a browser saves the file instead of showing it."},
    WAKE_FIELD,
    {0},
};

static const struct field entry_reply[] = {ENTRY_FIELDS, {0}};

static const struct field listing_reply[] = {
    ENTRY_FIELDS,
    {"entries", FIELD_LIST, "What a folder holds, sorted by path.",
     .item = ITEM(.type = FIELD_OBJECT, .fields = entry_reply)},
    {"truncated", FIELD_FLAG, "Whether the folder holds more than one listing can."},
    {0},
};

static const struct field post_fields[] = {
    {"move_to", FIELD_TEXT, "Move or rename the path to this one.", .min = 1, .max = 4000},
    {"replace", FIELD_FLAG, "Whether a move may replace what is at `move_to`.", .default_json = "true"},
    {"folder", FIELD_FLAG, "Make the path a folder, with its parents."},
    {0},
};

static const struct route routes[] = {
    {"GET", PATTERN, handle_get, .authenticate = guard_file_address, .allows_delegated = true,
     .doc = {"read_file", "Download a file, or list a folder.", get_query, .reply = listing_reply,
             .media = CHOICES("*/*")}},
    {"PUT", PATTERN, handle_put, BODY_STREAM, .scopes = SCOPE_EXECUTE, .allows_delegated = true,
     .doc = {"write_file", "Upload a file; it replaces any other once it is whole.", put_query,
             .reply = entry_reply}},
    {"DELETE", PATTERN, handle_delete, .allows_delegated = true,
     .doc = {"delete_file", "Delete a file, or a folder with all that it holds.", .reply = NO_FIELDS}},
    {"POST", PATTERN, handle_post, BODY_JSON, .fields = post_fields, .allows_delegated = true,
     .doc = {"change_file", "Move a file or folder, or make a folder.", .reply = entry_reply}},
    {"GET", WORKSPACE_PATTERN, handle_get, .authenticate = guard_file_address,
     .doc = {"read_workspace_file", "Download a workspace's file, or list a folder.", get_query,
             .reply = listing_reply, .media = CHOICES("*/*")}},
    {"PUT", WORKSPACE_PATTERN, handle_put, BODY_STREAM, .scopes = SCOPE_EXECUTE,
     .doc = {"write_workspace_file", "Upload a file to a workspace, which is made on first use.", put_query,
             .reply = entry_reply}},
    {"DELETE", WORKSPACE_PATTERN, handle_delete,
     .doc = {"delete_workspace_file", "Delete a workspace's file, or a folder with all that it holds.",
             .reply = NO_FIELDS}},
    {"POST", WORKSPACE_PATTERN, handle_post, BODY_JSON, .fields = post_fields,
     .doc = {"change_workspace_file", "Move a workspace's file or folder, or make a folder.",
             .reply = entry_reply}},
    {0},
};

const struct door files_door = {.name = "files", .routes = routes};
