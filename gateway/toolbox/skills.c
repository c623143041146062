/* Skills: saved instructions for an agent to read, or code, which is saved as a tool too. */
#include "gateway/toolbox/catalog.h"
#include "gateway/toolbox/keywords.h"
#include "gateway/toolbox/saved.h"
#include "kernelgate/text.h"

#define KIND "skill"

enum {
    MAX_SKILLS = 500
};

/* clang-format off */
#define LISTED_FIELDS \
    SAVED_LABEL_FIELDS, {"skill_type", FIELD_TEXT, "method, or code: then it is also a tool of this name."}, \
    {"when_to_use", FIELD_TEXT, "The situations that it is for."}
#define SKILL_NAME_ARGUMENT {"name", FIELD_ID, "The skill's name.", .required = true}
/* clang-format on */

static const struct field listed_fields[] = {LISTED_FIELDS, {0}};

static const struct field skill_fields[] = {
    LISTED_FIELDS,
    {"instructions", FIELD_TEXT, "The steps to follow."},
    {"rules", FIELD_TEXT, "What must or must not be done meanwhile."},
    {"allowed_tools", FIELD_LIST, "The tools to keep to.", .item = ITEM(.type = FIELD_TEXT)},
    {"code", FIELD_TEXT, "A code skill's source."},
    {0},
};

static bool is_code_skill(const json_t *skill)
{
    return text_equal(json_get_text(skill, "skill_type"), "code");
}

static void on_stored(void *context, json_t *stored, const struct failure *failure)
{
    struct tool_call *call = context;
    if (!saved_write_failed(call, failure))
        tool_reply(call, tool_pick(listed_fields, call->arguments));
}

static void store(struct tool_call *call)
{
    json_t *skill = tool_pick(skill_fields, call->arguments), *summary = tool_pick(listed_fields, skill);
    tool_records_put(call, KIND, tool_text(call, "name"), skill, saved_write(call, summary, MAX_SKILLS),
                     on_stored);
    json_decref(summary);
    json_decref(skill);
}

/* The name is looked up before anything is saved, or a refused code skill would leave its tool behind. */
static void on_earlier_found(void *context, json_t *record, const struct failure *failure)
{
    struct tool_call *call = context;
    if (failure && failure->code != FAILURE_NOT_FOUND) {
        tool_fail(call, failure);
    } else if (record && !json_get_flag(call->arguments, "replace", false)) {
        saved_write_failed(call, &(struct failure){.code = FAILURE_CONFLICT});
    } else if (is_code_skill(call->arguments)) {
        saved_create(call, store);
    } else {
        if (is_code_skill(json_object_get(record, "value"))) {
            tool_records_discard(call, SAVED_TOOL_KIND, tool_text(call, "name"), NULL);
            saved_announce_change(call);
        }
        store(call);
    }
}

static void create_skill(struct tool_call *call)
{
    if (!tool_text(call, "skill_type"))
        json_object_set_new(call->arguments, "skill_type", json_string("method"));
    const char *needed = is_code_skill(call->arguments) ? "code" : "instructions";
    if (keywords_is_blank(tool_text(call, needed)))
        tool_refuse(call, FAILURE_BAD_REQUEST, "Give it, or change skill_type.", "A %s skill needs `%s`.",
                    tool_text(call, "skill_type"), needed);
    else if (!saved_refused_labels(call))
        tool_records_get(call, KIND, tool_text(call, "name"), on_earlier_found);
}

static void reply_listed(struct tool_call *call, json_t *skills)
{
    json_t *found = tool_records_search(
        call, skills,
        CHOICES("name", "display_name", "description", "trigger_words", "when_to_use", "category"));
    tool_records_reply_page(call, "skills", found, listed_fields);
}

static void list_available_skills(struct tool_call *call)
{
    tool_records_load(call, KIND, reply_listed);
}

static void on_found(void *context, json_t *record, const struct failure *failure)
{
    struct tool_call *call = context;
    if (failure && failure->code == FAILURE_NOT_FOUND)
        tool_refuse(call, FAILURE_NOT_FOUND, "list_available_skills shows them.",
                    "You have no skill called %s.", tool_text(call, "name"));
    else if (!tool_failed(call, failure))
        tool_reply(call, tool_pick(skill_fields, json_object_get(record, "value")));
}

static void read_skill(struct tool_call *call)
{
    tool_records_get(call, KIND, tool_text(call, "name"), on_found);
}

static void on_tool_deleted(void *context, json_t *record, const struct failure *failure)
{
    struct tool_call *call = context;
    if (failure && failure->code != FAILURE_NOT_FOUND) {
        tool_fail(call, failure);
        return;
    }
    saved_announce_change(call);
    on_found(call, json_object_get(call->notes, "skill"), NULL);
}

/* The reply waits for the tool to go too, since the next call may reach another gateway. */
static void on_deleted(void *context, json_t *record, const struct failure *failure)
{
    struct tool_call *call = context;
    if (!is_code_skill(json_object_get(record, "value"))) {
        on_found(call, record, failure);
        return;
    }
    json_object_set(call->notes, "skill", record);
    tool_records_discard(call, SAVED_TOOL_KIND, tool_text(call, "name"), on_tool_deleted);
}

static void delete_skill(struct tool_call *call)
{
    tool_records_discard(call, KIND, tool_text(call, "name"), on_deleted);
}

const struct tool skill_tools[] = {
    {"create_skill", "Save a skill",
     "Saves a way of doing something for later conversations. Use it when you and the person have worked out "
     "a procedure worth repeating. A method skill needs `instructions`. A code skill needs `code`, and can "
     "then be called as a tool by its name.",
     FIELDS(SAVED_NAME_ARGUMENT, SAVED_LABEL_ARGUMENTS,
            {"skill_type", FIELD_TEXT, "method needs `instructions`; code needs `code`.",
             .choices = CHOICES("method", "code"), .default_json = "\"method\""},
            {"instructions", FIELD_TEXT, "The steps to follow. Required for a method skill.", .max = 50000},
            {"code", FIELD_TEXT, "Required for a code skill. " SAVED_CODE_RULES, .max = 200000},
            {"when_to_use", FIELD_TEXT, "The situations that it is for.", .max = 2000},
            {"rules", FIELD_TEXT, "What must or must not be done while following it, as plain text.",
             .max = 10000},
            {"allowed_tools", FIELD_LIST,
             "The names of the tools to keep to while following it. This is advice; to enforce it, pass the "
             "list to delegate_session.",
             .max = 100, .item = ITEM(.type = FIELD_ID)}),
     listed_fields, HINT_DESTRUCTIVE, DELEGATE_NEVER, create_skill},
    {"list_available_skills", "List skills",
     "Lists your saved skills. Use it at the start of a job to see whether one applies, then call "
     "read_skill.",
     FIELDS(KEYWORD_ARGUMENT("the names, descriptions, category or trigger words"),
            TOOL_RECORDS_PAGE_ARGUMENTS),
     FIELDS(TOOL_RECORDS_COUNT_FIELD, {"skills", FIELD_LIST, "Newest first.",
                                       .item = ITEM(.type = FIELD_OBJECT, .fields = listed_fields)}),
     HINT_READ_ONLY | HINT_IDEMPOTENT, DELEGATE_IF_NAMED, list_available_skills},
    {"read_skill", "Read a skill",
     "Returns a skill's instructions, rules and code. Use it before following that skill.",
     FIELDS(SKILL_NAME_ARGUMENT), skill_fields, HINT_READ_ONLY | HINT_IDEMPOTENT, DELEGATE_IF_NAMED,
     read_skill},
    {"delete_skill", "Delete a skill",
     "Deletes a skill for good, and returns what it held. Use it when the skill is wrong or no longer "
     "wanted.",
     FIELDS(SKILL_NAME_ARGUMENT), skill_fields, HINT_DESTRUCTIVE | HINT_IDEMPOTENT, DELEGATE_NEVER,
     delete_skill},
    {0},
};
