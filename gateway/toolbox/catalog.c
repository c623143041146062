#include "gateway/toolbox/catalog.h"

#include <stdlib.h>
#include <string.h>

#include "gateway/toolbox/saved.h"
#include "gateway/toolbox/temp_code.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/records.h"

struct tool_group {
    const struct tool *tools;
    const char *setting; /* NULL: always on. */
    bool user_wide;      /* It concerns the user, so a token that is tied to one session lacks it. */
    unsigned scopes;     /* A scope that it needs besides the usual ones. */
    bool needs_model;
};

static const struct tool_group groups[] = {
    {code_tools},
    {job_tools},
    {session_tools},
    {variable_tools, .scopes = SCOPE_WATCH},
    {file_tools},
    {ask_tools, "toolbox.ask"},
    {temp_code_tools, "toolbox.temp_code", true},
    {saved_tool_tools, "toolbox.tools", true},
    {skill_tools, "toolbox.skills", true},
    {memory_tools, "toolbox.memory", true},
    {task_tools, "toolbox.tasks", true},
    {history_tools, "toolbox.history", true},
    {delegation_tools, "toolbox.delegation", true},
    {subagent_tools, "toolbox.delegation", true, .needs_model = true},
};

/* What `tools=core` offers. A host's own file tools would collide with ours, and code can do their work. */
static const char *const core_names[] = {
    "execute_code", "wait",           "read_output",     "exec",          "jobs", "kill_job", "interrupt",
    "undo",         "list_variables", "restart_session", "resume_session"};

/* Release 0.1 let users save tools under these names, and theirs come first. */
static const char *const newer_names[] = {"exec", "jobs",           "kill_job",
                                          "undo", "list_variables", "spawn_subagent"};

/* In one line, since every tool's output schema repeats it. */
static const struct field error_field = {"error", FIELD_OBJECT,
                                         "After a failure: code, message, retryable and hint."};

static struct metric calls_metric = {"kernelgate_tool_calls_total", "MCP tool calls, by the tool's group.",
                                     "group"};

static const struct tool *find(const char *name, const struct tool_group **group)
{
    for (*group = groups; *group < groups + COUNT_OF(groups); (*group)++)
        for (const struct tool *tool = (*group)->tools; tool->name; tool++)
            if (strcmp(tool->name, name) == 0)
                return tool;
    return NULL;
}

const struct tool *catalog_find(const char *name)
{
    const struct tool_group *group;
    return find(name, &group);
}

bool catalog_reserves(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(newer_names); i++)
        if (strcmp(newer_names[i], name) == 0)
            return false;
    return catalog_find(name) != NULL;
}

static bool is_on(const struct tool_user *user, const char *setting)
{
    return !setting || settings_flag(user->gateway->settings, setting);
}

static bool group_is_on(const struct tool_user *user, const struct tool_group *group)
{
    return is_on(user, group->setting) &&
           (!group->needs_model || settings_text(user->gateway->settings, "model.chat")[0] != '\0');
}

static bool is_chosen(const struct tool_user *user, const struct tool *tool)
{
    for (size_t i = 0; i < COUNT_OF(core_names); i++)
        if (strcmp(core_names[i], tool->name) == 0)
            return true;
    return !user->core;
}

/* A model that could name a session would think of the same name in two conversations, and mix them up. */
static bool takes(const struct tool_user *user, const char *parameter)
{
    return !user->core || strcmp(parameter, "session") != 0;
}

static bool is_delegated(const struct tool_user *user, const char *name, enum tool_delegation delegation)
{
    if (delegation == DELEGATE_NEVER || delegation == DELEGATE_ALWAYS)
        return delegation == DELEGATE_ALWAYS;
    if (json_array_size(user->allowed_tools) == 0)
        return delegation == DELEGATE_BY_DEFAULT;
    return json_array_has_text(user->allowed_tools, name);
}

static bool has_saved_tools(const struct tool_user *user)
{
    return !user->core && (is_on(user, "toolbox.tools") || is_on(user, "toolbox.skills")) &&
           (user->caller.scopes & SCOPE_EXECUTE) && (user->caller.delegated || !user->caller.session[0]);
}

bool catalog_offers_saved(const struct tool_user *user, const char *name)
{
    return !catalog_reserves(name) && has_saved_tools(user) &&
           (!user->caller.delegated || is_delegated(user, name, DELEGATE_BY_DEFAULT));
}

bool catalog_offers(const struct tool_user *user, const char *name)
{
    const struct caller *caller = &user->caller;
    const struct tool_group *group;
    const struct tool *tool = find(name, &group);
    if (!tool)
        return catalog_offers_saved(user, name);
    unsigned scopes = tool->hints & HINT_READ_ONLY ? SCOPE_EXECUTE | SCOPE_WATCH : SCOPE_EXECUTE;
    if (!group_is_on(user, group) || !(caller->scopes & scopes) || (group->scopes & ~caller->scopes))
        return false;
    if (caller->delegated)
        return is_delegated(user, name, tool->delegation);
    return !group->user_wide || !caller->session[0];
}

/* Takes `input`. */
static json_t *describe(const struct tool *tool, json_t *input)
{
    json_t *output = schema_to_json(tool->output);
    json_object_set_new(json_object_get(output, "properties"), "error", schema_field_to_json(&error_field));
    return json_pack("{ss ss ss so so s{sb sb sb sb}}", "name", tool->name, "title", tool->title,
                     "description", tool->description, "inputSchema", input, "outputSchema", output,
                     "annotations", "readOnlyHint", tool->hints & HINT_READ_ONLY, "destructiveHint",
                     tool->hints & HINT_DESTRUCTIVE, "idempotentHint", tool->hints & HINT_IDEMPOTENT,
                     "openWorldHint", tool->hints & HINT_OPEN_WORLD);
}

static json_t *describe_built_in(const struct tool_user *user, const struct tool *tool)
{
    json_t *input = schema_to_json(tool->input), *described = describe(tool, input);
    json_object_set_new(input, "additionalProperties", json_false());
    if (!takes(user, "session") || user->is_operators_model)
        json_object_del(json_object_get(input, "properties"), "session");
    if (user->core) /* Its results have no `structuredContent`. */
        json_object_del(described, "outputSchema");
    return described;
}

static json_t *describe_saved(const json_t *saved)
{
    struct tool tool = {
        .name = json_get_text(saved, "name"),
        .title = json_get_text(saved, "display_name"),
        .description = json_get_text(saved, "description"),
        .output = temp_code_output,
    };
    json_t *declared = json_object_get(saved, "parameters");
    return describe(&tool, declared ? json_incref(declared) : json_pack("{ss}", "type", "object"));
}

struct listing {
    const struct tool_user *user;
    bus_callback *callback;
    void *context;
};

static void on_saved_listed(void *context, json_t *page, const struct failure *failure)
{
    struct listing listing = *(struct listing *)context;
    free(context);
    if (failure) {
        listing.callback(listing.context, NULL, failure);
        return;
    }
    json_t *tools = json_array(), *saved = json_array(), *saved_names = json_array(), *record;
    size_t index;
    json_array_foreach(json_object_get(page, "records"), index, record)
    {
        if (!catalog_offers_saved(listing.user, json_get_text(record, "key")))
            continue;
        json_array_append(saved_names, json_object_get(record, "key"));
        json_array_append_new(saved, describe_saved(json_object_get(record, "value")));
    }
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        for (const struct tool *tool = groups[i].tools; tool->name; tool++) {
            if (is_chosen(listing.user, tool) && catalog_offers(listing.user, tool->name) &&
                !json_array_has_text(saved_names, tool->name))
                json_array_append_new(tools, describe_built_in(listing.user, tool));
        }
    }
    json_array_extend(tools, saved);
    json_decref(saved);
    json_decref(saved_names);
    json_t *result = json_pack("{so}", "tools", tools);
    listing.callback(listing.context, result, NULL);
    json_decref(result);
}

void catalog_list(const struct tool_user *user, bus_callback *callback, void *context)
{
    struct listing *listing = memory_new(sizeof *listing);
    *listing = (struct listing){user, callback, context};
    if (has_saved_tools(user))
        records_list(user->gateway->bus, SAVED_TOOL_KIND, user->caller.user, NULL, SAVED_TOOLS_MAX,
                     on_saved_listed, listing);
    else
        on_saved_listed(listing, NULL, NULL);
}

/* A misspelt `dry_run` or `session` that was passed over would run the code, and in the wrong place. */
static int check_names(const struct tool *tool, const struct tool_call *call, struct failure *failure)
{
    const char *name;
    json_t *value;
    json_object_foreach(call->arguments, name, value)
    {
        if (schema_find(tool->input, name) && takes(call->user, name))
            continue;
        struct buffer known = {0};
        for (const struct field *field = tool->input; field->name; field++)
            if (takes(call->user, field->name))
                buffer_printf(&known, "%s%s", known.size ? ", " : "", field->name);
        failure_set(failure, FAILURE_BAD_REQUEST, "%s has no parameter called %.80s.", tool->name, name);
        failure_hint(failure, "Its parameters are: %s.", known.size ? known.data : "none");
        buffer_free(&known);
        return failure->code;
    }
    return 0;
}

static void call_built_in(struct tool_call *call, void (*unknown)(struct tool_call *call))
{
    const struct tool_user *user = call->user;
    const struct tool_group *group;
    const struct tool *tool = find(call->name, &group);
    struct failure failure;
    if (tool
            ? !group_is_on(user, group) || !is_chosen(user, tool)
            : !has_saved_tools(user) || !schema_is_id(call->name) || catalog_offers_saved(user, call->name)) {
        unknown(call);
    } else if (!tool || !catalog_offers(user, call->name)) {
        tool_refuse(call, FAILURE_FORBIDDEN, "Use one of the tools that you are offered.",
                    user->caller.delegated ? "%s was not delegated to you." : "This token may not call %s.",
                    call->name);
    } else if (check_names(tool, call, &failure) || schema_check(tool->input, call->arguments, &failure)) {
        tool_fail(call, &failure);
    } else {
        metric_add(&calls_metric, group->setting ? strchr(group->setting, '.') + 1 : "sessions", 1);
        tool->run(call);
    }
}

struct saved_lookup {
    struct tool_call *call;
    void (*unknown)(struct tool_call *call);
};

static void on_saved_found(void *context, json_t *record, const struct failure *failure)
{
    struct saved_lookup lookup = *(struct saved_lookup *)context;
    free(context);
    if (failure && failure->code == FAILURE_NOT_FOUND) {
        call_built_in(lookup.call, lookup.unknown);
    } else if (!tool_failed(lookup.call, failure)) {
        metric_add(&calls_metric, "saved", 1);
        saved_call(lookup.call, json_object_get(record, "value"));
    }
}

void catalog_call(struct tool_call *call, void (*unknown)(struct tool_call *call))
{
    const struct tool_user *user = call->user;
    if (!schema_is_id(call->name) || !catalog_offers_saved(user, call->name)) {
        call_built_in(call, unknown);
        return;
    }
    struct saved_lookup *lookup = memory_new(sizeof *lookup);
    *lookup = (struct saved_lookup){call, unknown};
    records_get(user->gateway->bus, (struct record_id){SAVED_TOOL_KIND, user->caller.user, call->name},
                on_saved_found, lookup);
}
