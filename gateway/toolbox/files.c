/* The tools for a session's files. */
#include "gateway/toolbox/files.h"

#include <stdlib.h>
#include <string.h>

#include "gateway/toolbox/catalog.h"
#include "gateway/toolbox/file_write.h"
#include "gateway/toolbox/report.h"
#include "gateway/toolbox/sessions.h"
#include "gateway/toolbox/text_page.h"
#include "gateway/toolbox/urls.h"
#include "gateway/transfer/transfer.h"
#include "kernelgate/text.h"

enum {
    MAX_LISTED = 500,
    MAX_WRITE_BYTES = 14000000,
};

bool files_is_text(const char *data, size_t size)
{
    return size == 0 || (!memchr(data, '\0', size) && utf8_is_valid(data, size));
}

static struct transfer_target target_of(const struct tool_call *call)
{
    const char *path = tool_text(call, "path");
    return (struct transfer_target){call->user->gateway->hub, &call->user->caller, tool_session(call),
                                    path ? path : ""};
}

json_t *files_describe(const char *base_url, const char *session, const json_t *entry)
{
    const char *path = json_get_text(entry, "path");
    return json_pack("{ss sI so}", "path", path, "size", (json_int_t)json_get_integer(entry, "size", 0),
                     "url", url_of_download(base_url, session, path));
}

static json_t *describe(const struct tool_call *call, const json_t *entry)
{
    return files_describe(call->user->base_url, tool_session(call), entry);
}

static json_t *binary_result(const struct tool_call *call, const json_t *entry, const char *data, size_t size)
{
    const char *path = json_get_text(entry, "path"), *image_type = url_image_type(path);
    char *uri = url_of_file(tool_session(call), path);
    struct buffer encoded = {0};
    base64_append(&encoded, data, size);
    json_t *result = tool_result(describe(call, entry), NULL);
    if (image_type)
        tool_result_add(
            result, json_pack("{ss ss ss}", "type", "image", "data", encoded.data, "mimeType", image_type));
    else
        tool_result_add(result, json_pack("{ss s{ss ss ss}}", "type", "resource", "resource", "uri", uri,
                                          "mimeType", "application/octet-stream", "blob", encoded.data));
    buffer_free(&encoded);
    free(uri);
    return result;
}

static void on_read(void *context, json_t *entry, const char *data, size_t size,
                    const struct failure *failure)
{
    struct tool_call *call = context;
    if (failure && failure->code == FAILURE_TOO_LARGE)
        tool_refuse(call, FAILURE_TOO_LARGE, "Read the part that you need with execute_code.", "%s",
                    failure->message);
    else if (!tool_failed(call, failure))
        tool_finish(call, files_is_text(data, size)
                              ? text_page_result(call, data, size, describe(call, entry))
                              : binary_result(call, entry, data, size));
}

static void read_file(struct tool_call *call)
{
    struct transfer_target target = target_of(call);
    transfer_read(&target, FILES_MAX_READ_BYTES, on_read, call);
}

static void on_session_ready(void *context, json_t *session, const struct failure *failure)
{
    struct tool_call *call = context;
    if (tool_failed(call, failure))
        return;
    const json_t *content = json_object_get(call->arguments, "content");
    const char *data = json_string_value(content);
    size_t size = json_string_length(content);
    struct buffer decoded = {0};
    bool encoded = size && text_equal(tool_text(call, "encoding"), "base64");
    if (call->cancelled) {
        tool_finish(call, NULL);
    } else if (encoded && !base64_append_decoded(&decoded, data, size)) {
        tool_refuse(call, FAILURE_BAD_REQUEST, "Encode it, or leave `encoding` out for text.",
                    "content is not base64.");
    } else {
        file_write_start(call, encoded ? decoded.data : data, encoded ? decoded.size : size);
    }
    buffer_free(&decoded);
}

static void write_file(struct tool_call *call)
{
    sessions_ensure(call->user->gateway, &call->user->caller, tool_session(call), on_session_ready, call);
}

static const struct field entry_fields[] = {
    {"path", FIELD_TEXT, "Relative to the working folder."},
    {"type", FIELD_TEXT, "file, folder, link or other."},
    {"size", FIELD_INTEGER, "In bytes."},
    {0},
};

static void on_listed(void *context, json_t *ok, const struct failure *failure)
{
    struct tool_call *call = context;
    if (tool_failed(call, failure))
        return;
    const json_t *found = json_object_get(ok, "entries");
    json_t *entries = json_array();
    for (size_t i = 0; i < json_array_size(found) && i < MAX_LISTED; i++)
        json_array_append_new(entries, tool_pick(entry_fields, json_array_get(found, i)));
    tool_reply(call, json_pack("{so sb}", "entries", entries, "truncated",
                               json_array_size(found) > MAX_LISTED || json_get_flag(ok, "truncated", false)));
}

static void list_files(struct tool_call *call)
{
    struct transfer_target target = target_of(call);
    transfer_list(&target, (int)json_get_integer(call->arguments, "depth", 1), on_listed, call);
}

/* clang-format off */
#define PATH_ARGUMENT \
    {"path", FIELD_TEXT, "The file's path, relative to the session's working folder.", .required = true, \
     .min = 1, .max = 4000}
#define PLACE_FIELDS \
    {"path", FIELD_TEXT, "The file's path."}, {"url", FIELD_TEXT, "Where a signed-in person can download it."}
/* clang-format on */

const struct tool file_tools[] = {
    {"list_files", "List files",
     "Lists a folder of a session. Use it to see what code has written or a person has uploaded.",
     FIELDS({"path", FIELD_TEXT, "The folder. Leave it out for the working folder.", .max = 4000},
            SESSION_ARGUMENT,
            {"depth", FIELD_INTEGER, "How many levels to list.", .min = 1, .max = 10, .default_json = "1"}),
     FIELDS({"entries", FIELD_LIST, "By path.", .item = ITEM(.type = FIELD_OBJECT, .fields = entry_fields)},
            {"truncated", FIELD_FLAG, "Whether there are more than the 500 that one listing holds."}),
     HINT_READ_ONLY | HINT_IDEMPOTENT, DELEGATE_BY_DEFAULT, list_files},
    {"read_file", "Read a file",
     "Reads a session's file of up to 7 MB. Use it to look at something that code wrote. UTF-8 text comes a "
     "page at a time, a picture as an image item, and anything else as an embedded resource in base64.",
     FIELDS(PATH_ARGUMENT, SESSION_ARGUMENT, TEXT_PAGE_OFFSET_ARGUMENT),
     FIELDS(PLACE_FIELDS, TEXT_PAGE_FIELDS), HINT_READ_ONLY | HINT_IDEMPOTENT, DELEGATE_BY_DEFAULT,
     read_file},
    {"write_file", "Write a file",
     "Writes a file into a session, replacing any of that name and making its folders. Use it to give code "
     "its input. The session is started if it does not exist.",
     FIELDS(PATH_ARGUMENT,
            {"content", FIELD_CONTENT, "What the file is to hold.", .required = true, .max = MAX_WRITE_BYTES},
            {"encoding", FIELD_TEXT, "How `content` is given.", .choices = CHOICES("text", "base64"),
             .default_json = "\"text\""},
            SESSION_ARGUMENT),
     FIELDS(PLACE_FIELDS, {"size", FIELD_INTEGER, "In bytes."},
            {"status", FIELD_TEXT, "waiting, if a person must approve it first: call wait."},
            {"session", FIELD_TEXT, "While it is waiting: pass this to wait."},
            {"execution", FIELD_TEXT, "While it is waiting: pass this to wait."}, REPORT_PROMPT_FIELD,
            REPORT_NOTEBOOK_FIELD),
     HINT_DESTRUCTIVE | HINT_IDEMPOTENT, DELEGATE_BY_DEFAULT, write_file},
    {0},
};
