/* The tool that lists a session's variables. */
#include "gateway/toolbox/catalog.h"
#include "gateway/toolbox/sessions.h"
#include "kernelgate/json_scan.h"

static const struct field variable_fields[] = {
    {"name", FIELD_TEXT, "Its name."},
    {"type", FIELD_TEXT, "The name of its class."},
    {"size", FIELD_INTEGER, "In bytes, without the objects that it refers to."},
    {"shape", FIELD_LIST, "Its dimensions, or its length.", .item = ITEM(.type = FIELD_ANY)},
    {"preview", FIELD_TEXT, "The start of its value."},
    {0},
};

/* Adds the items that lie within the first `max_bytes` of the JSON `list`, and returns how many others it
 * has. */
static int take_first(json_t *shown, const struct buffer *list, size_t max_bytes)
{
    struct json_scanner scanner = {.at = list->data + 1, .end = list->data + list->size};
    int others = 0;
    for (const char *start = scanner.at; json_scan_value(&scanner, JSON_MAX_DEPTH); start = scanner.at) {
        if ((size_t)(scanner.at - list->data) > max_bytes) {
            others++;
        } else {
            json_t *variable = json_load_stored(start, (size_t)(scanner.at - start));
            json_array_append_new(shown, tool_pick(variable_fields, variable));
            json_decref(variable);
        }
        json_scan_mark(&scanner, ',');
    }
    return others;
}

static void on_listed(void *context, json_t *ok, const struct failure *failure)
{
    struct tool_call *call = context;
    /* A session starts on first use, so one that does not exist is merely empty. */
    if (failure && failure->code != FAILURE_NOT_FOUND) {
        tool_fail(call, failure);
        return;
    }
    /* The list is still the kernel's text, and may be megabytes long, so only what is shown gets built. */
    struct buffer text = {0};
    json_t *found = json_object_get(ok, "variables"), *shown = json_array();
    json_int_t more = json_get_integer(ok, "more", 0) & INT32_MAX; /* The kernel is not trusted. */
    if (json_is_array(found) && json_append(&text, found))
        more += take_first(shown, &text,
                           (size_t)settings_integer(call->user->gateway->settings, "mcp.output_bytes"));
    buffer_free(&text);
    tool_reply(call, json_pack("{so sI}", "variables", shown, "more", more));
}

static void list_variables(struct tool_call *call)
{
    sessions_request(call, json_pack("{ss ss}", "type", "variables", "session", tool_session(call)),
                     on_listed);
}

const struct tool variable_tools[] = {
    {"list_variables", "List variables",
     "Lists a session's variables, each with its type, size and the start of its value. Use it to see what "
     "earlier cells left.",
     FIELDS(SESSION_ARGUMENT),
     FIELDS(
         {"variables", FIELD_LIST, "By name.", .item = ITEM(.type = FIELD_OBJECT, .fields = variable_fields)},
         {"more", FIELD_INTEGER, "How many did not fit."}),
     HINT_READ_ONLY | HINT_IDEMPOTENT, DELEGATE_IF_NAMED, list_variables},
    {0},
};
