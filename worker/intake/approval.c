#include "worker/intake/approval.h"

#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

/* Takes `text`, and ignores NULL. */
static void add_detail(json_t *details, const char *title, json_t *text)
{
    if (text)
        json_array_append_new(details, json_pack("{ss so}", "title", title, "text", text));
}

static void add_file(json_t *details, const char *path, json_t *base64)
{
    struct buffer content = {0};
    bool is_text = base64_append_decoded(&content, json_string_value(base64), json_string_length(base64)) &&
                   utf8_is_valid(content.data, content.size);
    char *title = text_format("Its file %s%s", path, is_text ? "" : ", in base64");
    add_detail(details, title, is_text ? json_from_bytes(content.data, content.size) : json_incref(base64));
    free(title);
    buffer_free(&content);
}

static json_t *describe(const struct call *call)
{
    static const char *const texts[][2] = {
        {"code", "Its code"}, {"command", "Its command"}, {"stdin", "Its standard input"}};
    json_t *program = json_load_stored(call->payload, call->payload_size), *details = json_array(), *content;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        add_detail(details, texts[i][1], json_incref(json_object_get(program, texts[i][0])));
        json_object_del(program, texts[i][0]);
    }
    const char *path;
    json_object_foreach(json_object_get(program, "files"), path, content)
    {
        add_file(details, path, content);
    }
    json_object_del(program, "files");
    char *rest = json_to_text(program);
    add_detail(details, "Its options",
               json_object_size(program) > 0 ? json_from_bytes(rest, strlen(rest)) : NULL);
    free(rest);
    json_decref(program);
    return details;
}

static char *ask(const struct call *call)
{
    return text_copy("Run this program?");
}

static void handle_approved(struct call *call)
{
    call_reply(call, NULL);
}

static const struct request_handler handlers[] = {
    {"approve_program", .handle = handle_approved, .approval_question = ask, .approval_details = describe},
    {0},
};

const struct worker_module program_approval_module = {.handlers = handlers};
