/* Notes that an agent keeps from one conversation to the next. */
#include <stdlib.h>

#include "gateway/toolbox/catalog.h"
#include "gateway/toolbox/keywords.h"
#include "gateway/toolbox/tool_records.h"
#include "kernelgate/text.h"

#define KIND "memory"
#define TYPES CHOICES("preference", "project", "convention", "note")

enum {
    MAX_MEMORIES = 2000
};

static const struct field memory_fields[] = {
    {"mem_id", FIELD_INTEGER, "Its number, for forget_memory."},
    {"mem_key", FIELD_TEXT, "Its key, if it has one."},
    {"mem_type", FIELD_TEXT, "preference, project, convention or note."},
    {"content", FIELD_TEXT, "What was remembered."},
    TOOL_RECORDS_UPDATED_FIELD,
    {0},
};

/* The record's key: the user's own, or else the number. Free it. */
static char *key_of(const json_t *memory)
{
    const char *key = json_get_text(memory, "mem_key");
    return key ? text_format("key:%s", key)
               : text_format("id:%lld", (long long)json_get_integer(memory, "mem_id", 0));
}

static void on_saved(void *context, json_t *stored, const struct failure *failure)
{
    struct tool_call *call = context;
    if (failure && failure->code == FAILURE_TOO_LARGE)
        tool_refuse(call, FAILURE_TOO_LARGE, "Make room with forget_memory.", "You have %d memories already.",
                    MAX_MEMORIES);
    else if (!tool_failed(call, failure))
        tool_reply(call, tool_pick(memory_fields, call->arguments));
}

static void save_as(struct tool_call *call, json_t *id)
{
    json_object_set(call->arguments, "mem_id", id);
    char *key = key_of(call->arguments);
    tool_records_put(call, KIND, key, call->arguments,
                     (struct record_write){.if_version = RECORD_ANY_VERSION, .max_records = MAX_MEMORIES},
                     on_saved);
    free(key);
}

static void on_numbered(void *context, json_t *counter, const struct failure *failure)
{
    if (!tool_failed(context, failure))
        save_as(context, json_object_get(counter, "value"));
}

static void on_earlier_found(void *context, json_t *record, const struct failure *failure)
{
    if (failure && failure->code == FAILURE_NOT_FOUND)
        tool_records_next_id(context, KIND, on_numbered);
    else if (!tool_failed(context, failure))
        save_as(context, json_object_get(json_object_get(record, "value"), "mem_id"));
}

static void save_memory(struct tool_call *call)
{
    if (keywords_is_blank(tool_text(call, "content"))) {
        tool_refuse(call, FAILURE_BAD_REQUEST, "Say what to remember.", "content is blank.");
        return;
    }
    if (!tool_text(call, "mem_type"))
        json_object_set_new(call->arguments, "mem_type", json_string("note"));
    if (keywords_is_blank(tool_text(call, "mem_key"))) {
        json_object_del(call->arguments, "mem_key");
        tool_records_next_id(call, KIND, on_numbered);
        return;
    }
    char *key = key_of(call->arguments);
    tool_records_get(call, KIND, key, on_earlier_found);
    free(key);
}

static void refuse_unknown(struct tool_call *call)
{
    tool_refuse(call, FAILURE_NOT_FOUND, "recall_memory lists them.", "No such memory is kept.");
}

static void on_forgotten(void *context, json_t *record, const struct failure *failure)
{
    if (failure && failure->code == FAILURE_NOT_FOUND)
        refuse_unknown(context);
    else if (!tool_failed(context, failure))
        tool_reply(context, tool_pick(memory_fields, json_object_get(record, "value")));
}

static void forget(struct tool_call *call, const json_t *memory)
{
    char *key = key_of(memory);
    tool_records_discard(call, KIND, key, on_forgotten);
    free(key);
}

static void forget_by_id(struct tool_call *call, json_t *memories)
{
    size_t index;
    json_t *memory;
    json_array_foreach(memories, index, memory)
    {
        if (json_equal(json_object_get(memory, "mem_id"), json_object_get(call->arguments, "mem_id"))) {
            forget(call, memory);
            return;
        }
    }
    refuse_unknown(call);
}

static void forget_memory(struct tool_call *call)
{
    if (json_object_get(call->arguments, "mem_id"))
        tool_records_load(call, KIND, forget_by_id);
    else if (tool_text(call, "mem_key"))
        forget(call, call->arguments);
    else
        tool_refuse(call, FAILURE_BAD_REQUEST, "recall_memory shows both.", "Give mem_id or mem_key.");
}

static bool agrees(const struct tool_call *call, const json_t *memory, const char *member)
{
    return !tool_text(call, member) || text_equal(tool_text(call, member), json_get_text(memory, member));
}

static void reply_recalled(struct tool_call *call, json_t *memories)
{
    json_t *wanted = json_array(), *memory;
    size_t index;
    json_array_foreach(memories, index, memory)
    {
        if (agrees(call, memory, "mem_type") && agrees(call, memory, "mem_key"))
            json_array_append(wanted, memory);
    }
    tool_records_reply_page(call, "memories",
                            tool_records_search(call, wanted, CHOICES("mem_key", "content")), memory_fields);
    json_decref(wanted);
}

static void recall_memory(struct tool_call *call)
{
    tool_records_load(call, KIND, reply_recalled);
}

const struct tool memory_tools[] = {
    {"save_memory", "Remember something",
     "Keeps a note for later conversations. Use it when the person states a lasting preference, convention "
     "or fact about their project. Never store a secret.",
     FIELDS(
         {"content", FIELD_TEXT, "What to remember, worded to stand alone.", .required = true, .min = 1,
          .max = 8000},
         {"mem_type", FIELD_TEXT, "What sort of memory it is.", .choices = TYPES, .default_json = "\"note\""},
         {"mem_key", FIELD_TEXT, "A short name. Saving under a key that is in use replaces that memory.",
          .max = 200}),
     memory_fields, HINT_DESTRUCTIVE, DELEGATE_NEVER, save_memory},
    {"recall_memory", "Recall memories",
     "Returns saved memories, newest first. Use it at the start of a conversation, and before asking the "
     "person something that they may have said before.",
     FIELDS(KEYWORD_ARGUMENT("the key or the content"),
            {"mem_type", FIELD_TEXT, "Only memories of this sort.", .choices = TYPES},
            {"mem_key", FIELD_TEXT, "Only the memory with exactly this key.", .max = 200},
            TOOL_RECORDS_PAGE_ARGUMENTS),
     FIELDS(TOOL_RECORDS_COUNT_FIELD, {"memories", FIELD_LIST, "Newest first.",
                                       .item = ITEM(.type = FIELD_OBJECT, .fields = memory_fields)}),
     HINT_READ_ONLY | HINT_IDEMPOTENT, DELEGATE_IF_NAMED, recall_memory},
    {"forget_memory", "Forget a memory",
     "Deletes one memory and returns what it held. Use it when the memory is wrong or the person asks. Give "
     "mem_id or mem_key.",
     FIELDS({"mem_id", FIELD_INTEGER, "The memory's number. It wins over mem_key.", .min = 1, .max = 1e15},
            {"mem_key", FIELD_TEXT, "The memory's key.", .max = 200}),
     memory_fields, HINT_DESTRUCTIVE | HINT_IDEMPOTENT, DELEGATE_NEVER, forget_memory},
    {0},
};
