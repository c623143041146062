#include "gateway/toolbox/saved.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "gateway/hub/hub.h"
#include "gateway/toolbox/catalog.h"
#include "gateway/toolbox/keywords.h"
#include "gateway/toolbox/temp_code.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    MAX_PARAMETERS_BYTES = 16000
};

static const struct field listed_fields[] = {
    SAVED_LABEL_FIELDS,
    {"parameters", FIELD_OBJECT, "The JSON Schema of its arguments, if it has one."},
    {0},
};

bool saved_refused_labels(struct tool_call *call)
{
    const char *name = tool_text(call, "name");
    if (isdigit((unsigned char)name[0]) || strchr(name, '-')) {
        tool_refuse(call, FAILURE_BAD_REQUEST, "Use letters, digits and _, and do not start with a digit.",
                    "%s cannot be used as a name.", name);
        return true;
    }
    if (keywords_is_blank(tool_text(call, "display_name")))
        json_object_set_new(call->arguments, "display_name", json_string(name));
    if (keywords_is_blank(tool_text(call, "category")))
        json_object_set_new(call->arguments, "category", json_string("general"));
    return false;
}

struct record_write saved_write(const struct tool_call *call, json_t *summary, int64_t max_records)
{
    bool replace = json_get_flag(call->arguments, "replace", false);
    return (struct record_write){replace ? RECORD_ANY_VERSION : RECORD_ABSENT, 0, max_records, summary};
}

bool saved_write_failed(struct tool_call *call, const struct failure *failure)
{
    if (failure && failure->code == FAILURE_CONFLICT)
        tool_refuse(call, FAILURE_CONFLICT, "Use that one, choose another name, or pass replace: true.",
                    "You have saved something called %s already.", tool_text(call, "name"));
    else if (failure && failure->code == FAILURE_TOO_LARGE)
        tool_refuse(call, FAILURE_TOO_LARGE, "Delete one that you no longer need.", "%s", failure->message);
    else
        return tool_failed(call, failure);
    return true;
}

void saved_announce_change(struct tool_call *call)
{
    if (call->host->tools_changed)
        call->host->tools_changed(call);
}

struct creation {
    void (*then)(struct tool_call *call);
};

/* Ends the creation, and returns what was to follow it. */
static struct creation take_creation(struct tool_call *call)
{
    struct creation creation = *(struct creation *)call->work;
    free(call->work);
    return creation;
}

static void on_stored(void *context, json_t *stored, const struct failure *failure)
{
    struct tool_call *call = context;
    struct creation creation = take_creation(call);
    if (saved_write_failed(call, failure))
        return;
    saved_announce_change(call);
    creation.then(call);
}

static void refuse_problems(struct tool_call *call, const json_t *problems)
{
    struct buffer text = {0};
    size_t index;
    json_t *problem;
    json_array_foreach(problems, index, problem) buffer_printf(
        &text, "\nLine %d: %s", (int)json_get_integer(problem, "line", 1), json_get_text(problem, "message"));
    tool_refuse(call, FAILURE_POLICY, SAVED_CODE_RULES, "The code was not saved.%s", text.data);
    buffer_free(&text);
}

static void on_scanned(void *context, json_t *report, const struct failure *failure)
{
    struct tool_call *call = context;
    const json_t *problems = json_object_get(report, "problems");
    temp_code_discard(call, json_get_text(call->notes, "session"));
    if (failure || json_array_size(problems)) {
        take_creation(call);
        if (!tool_failed(call, failure))
            refuse_problems(call, problems);
        return;
    }
    json_t *summary = tool_pick(listed_fields, call->arguments), *tool = json_copy(summary);
    json_object_set(tool, "code", json_object_get(call->arguments, "code"));
    tool_records_put(call, SAVED_TOOL_KIND, tool_text(call, "name"), tool,
                     saved_write(call, summary, SAVED_TOOLS_MAX), on_stored);
    json_decref(tool);
    json_decref(summary);
}

static void on_scanner_ready(void *context, json_t *created, const struct failure *failure)
{
    struct tool_call *call = context;
    if (failure) {
        take_creation(call);
        tool_fail(call, failure);
        return;
    }
    json_object_set(call->notes, "session", json_object_get(created, "session"));
    json_t *request =
        json_pack("{ss ss sO sb s[s]}", "type", "execute", "session", json_get_text(created, "session"),
                  "code", json_object_get(call->arguments, "code"), "dry_run", true, "rules", "saved_tool");
    hub_request(call->user->gateway->hub, &call->user->caller, request, on_scanned, call);
    json_decref(request);
}

void saved_create(struct tool_call *call, void (*then)(struct tool_call *call))
{
    if (catalog_reserves(tool_text(call, "name"))) {
        tool_refuse(call, FAILURE_CONFLICT, "Choose another name.", "%s is a built-in tool.",
                    tool_text(call, "name"));
    } else if (call->user->caller.approval) {
        /* The user's other tokens could run the saved code with no approval. */
        tool_refuse(call, FAILURE_FORBIDDEN, "Run it with execute_code or run_temp_code instead.",
                    "This token's code needs approval, so it cannot save code.");
    } else {
        struct creation *creation = call->work = memory_new(sizeof *creation);
        creation->then = then;
        temp_code_open(call, on_scanner_ready);
    }
}

/* JSON Schema's types. */
static const struct schema_type {
    const char *name;
    enum field_type type;
} schema_types[] = {{"string", FIELD_CONTENT}, {"integer", FIELD_INTEGER}, {"number", FIELD_NUMBER},
                    {"boolean", FIELD_FLAG},   {"array", FIELD_LIST},      {"object", FIELD_OBJECT},
                    {"null", FIELD_ANY}};

static const struct schema_type *find_type(const json_t *name)
{
    for (size_t i = 0; i < COUNT_OF(schema_types); i++)
        if (text_equal(json_string_value(name), schema_types[i].name))
            return &schema_types[i];
    return NULL;
}

/* Only where an argument's schema names one type; the rest of it is for the host and the code. */
static int check_types(json_t *properties, json_t *arguments, struct failure *failure)
{
    const char *name;
    json_t *schema;
    json_object_foreach(properties, name, schema)
    {
        const struct schema_type *declared = find_type(json_object_get(schema, "type"));
        if (declared && schema_check(FIELDS({name, declared->type, .opaque = true}), arguments, failure))
            return failure->code;
    }
    return 0;
}

void saved_call(struct tool_call *call, json_t *saved)
{
    size_t index;
    json_t *name, *parameters = json_object_get(saved, "parameters");
    struct failure failure;
    if (check_types(json_object_get(parameters, "properties"), call->arguments, &failure)) {
        tool_fail(call, &failure);
        return;
    }
    json_array_foreach(json_object_get(parameters, "required"), index, name)
    {
        if (!json_object_get(call->arguments, json_string_value(name))) {
            tool_refuse(call, FAILURE_BAD_REQUEST, "Call it again with that argument.", "%s needs %.100s.",
                        call->name, json_string_value(name));
            return;
        }
    }
    temp_code_run(call, json_object_get(saved, "code"), call->arguments);
}

static void reply_created(struct tool_call *call)
{
    tool_reply(call, json_pack("{ss so}", "name", tool_text(call, "name"), "note",
                               json_sprintf("Saved. Call it as the tool %s.", tool_text(call, "name"))));
}

/* MCP's own demands on an input schema: a host would refuse the whole list of tools over one that breaks
 * them. */
static const struct field parameters_fields[] = {
    {"type", FIELD_TEXT, "Always object.", .required = true, .choices = CHOICES("object")},
    {"properties", FIELD_MAP, "A schema for each argument.", .max = 50, .item = ITEM(.type = FIELD_OBJECT)},
    {"required", FIELD_LIST, "The arguments that must be given.", .max = 50,
     .item = ITEM(.type = FIELD_TEXT)},
    {0},
};

/* The first argument with a type, such as Python's `int`, that JSON Schema lacks; or NULL. */
static const char *find_mistyped(json_t *parameters)
{
    const char *name;
    json_t *schema;
    json_object_foreach(json_object_get(parameters, "properties"), name, schema)
    {
        const json_t *type = json_object_get(schema, "type");
        bool known = !type || find_type(type) || json_array_size(type);
        for (size_t i = 0; i < json_array_size(type); i++)
            known &= find_type(json_array_get(type, i)) != NULL;
        if (!known)
            return name;
    }
    return NULL;
}

static void create_tool(struct tool_call *call)
{
    json_t *parameters = json_object_get(call->arguments, "parameters");
    if (parameters)
        schema_drop_unknown(parameters_fields, parameters);
    if (parameters && json_text_size(parameters) > MAX_PARAMETERS_BYTES)
        tool_refuse(call, FAILURE_TOO_LARGE, "Describe the arguments more briefly.",
                    "parameters is over %d bytes.", MAX_PARAMETERS_BYTES);
    else if (find_mistyped(parameters))
        tool_refuse(call, FAILURE_BAD_REQUEST, "Use string, integer, number, boolean, array, object or null.",
                    "parameters: the type of %.100s is not one of JSON Schema's.", find_mistyped(parameters));
    else if (!saved_refused_labels(call))
        saved_create(call, reply_created);
}

static void reply_listed(struct tool_call *call, json_t *tools)
{
    for (size_t i = json_array_size(tools); i-- > 0;)
        if (!catalog_offers(call->user, json_get_text(json_array_get(tools, i), "name")))
            json_array_remove(tools, i);
    json_t *found = tool_records_search(
        call, tools, CHOICES("name", "display_name", "description", "trigger_words", "category"));
    tool_records_reply_page(call, "tools", found, listed_fields);
}

static void list_available_tools(struct tool_call *call)
{
    tool_records_load(call, SAVED_TOOL_KIND, reply_listed);
}

static void on_deleted(void *context, json_t *record, const struct failure *failure)
{
    struct tool_call *call = context;
    if (failure && failure->code == FAILURE_NOT_FOUND) {
        tool_refuse(call, FAILURE_NOT_FOUND, "list_available_tools shows them.",
                    "You have no saved tool called %s.", tool_text(call, "name"));
    } else if (!tool_failed(call, failure)) {
        saved_announce_change(call);
        tool_reply(call, json_pack("{ss ss}", "name", tool_text(call, "name"), "note", "Deleted."));
    }
}

static void delete_tool(struct tool_call *call)
{
    tool_records_discard(call, SAVED_TOOL_KIND, tool_text(call, "name"), on_deleted);
}

static const struct field changed_fields[] = {
    {"name", FIELD_TEXT, "The tool's name."},
    {"note", FIELD_TEXT, "What happened, in plain words."},
    {0},
};

const struct tool saved_tool_tools[] = {
    {"create_tool", "Save a tool",
     "Saves code as a lasting tool of your own, which you then call by its name. Use it for a job that will "
     "come again, once the code has worked in run_temp_code. The call's arguments become `args`, and each "
     "call runs in a fresh sandbox, as with run_temp_code.",
     FIELDS(SAVED_NAME_ARGUMENT,
            {"code", FIELD_CONTENT, "Python, which is scanned before it is saved. " SAVED_CODE_RULES,
             .required = true, .min = 1, .max = 200000},
            {"parameters", FIELD_OBJECT, "A JSON Schema for its arguments. Without one, it takes any.",
             .fields = parameters_fields},
            SAVED_LABEL_ARGUMENTS),
     changed_fields, HINT_DESTRUCTIVE, DELEGATE_NEVER, create_tool},
    {"list_available_tools", "List saved tools",
     "Lists the tools that you have saved. Use it before writing code for a job that you may have done "
     "before.",
     FIELDS(KEYWORD_ARGUMENT("the names, description, category or trigger words"),
            TOOL_RECORDS_PAGE_ARGUMENTS),
     FIELDS(TOOL_RECORDS_COUNT_FIELD, {"tools", FIELD_LIST, "Newest first.",
                                       .item = ITEM(.type = FIELD_OBJECT, .fields = listed_fields)}),
     HINT_READ_ONLY | HINT_IDEMPOTENT, DELEGATE_IF_NAMED, list_available_tools},
    {"delete_tool", "Delete a saved tool",
     "Deletes a saved tool for good. Use it when it is no longer wanted.",
     FIELDS({"name", FIELD_ID, "The tool's name.", .required = true}), changed_fields,
     HINT_DESTRUCTIVE | HINT_IDEMPOTENT, DELEGATE_NEVER, delete_tool},
    {0},
};
