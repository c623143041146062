/* An agent's to-do list. Tasks are only records: nothing runs. */
#include <stdio.h>

#include "gateway/toolbox/catalog.h"
#include "gateway/toolbox/deadline.h"
#include "gateway/toolbox/keywords.h"
#include "gateway/toolbox/tool_records.h"
#include "kernelgate/clock.h"
#include "kernelgate/text.h"

#define KIND "task"
#define STATUSES CHOICES("pending", "in_progress", "completed", "deleted")
#define DELETED_TTL_MS (7 * 86400000LL)

enum {
    MAX_TASKS = 5000,
    MAX_LINKS = 100,
    KEY_SIZE = 24,
};

/* clang-format off */
#define TASK_ID_ITEM ITEM(.type = FIELD_INTEGER, .min = 1, .max = 1e15)
#define TASK_ID_ARGUMENT {"task_id", FIELD_INTEGER, "The task's id.", .required = true, .min = 1, .max = 1e15}
#define DETAIL_ARGUMENTS \
    {"description", FIELD_TEXT, "What has to be done, and how to tell that it is.", .max = 4000}, \
    {"active_form", FIELD_TEXT, "A label for while it is in progress, such as \"Cleaning the data\".", .max = 200}, \
    {"deadline", FIELD_TEXT, "When it is due, as 2030-01-31 or 2030-01-31T17:00:00+01:00; UTC unless it has an " \
     "offset. An empty string means none.", .max = 40}, \
    {"add_blocks", FIELD_LIST, "Ids to add to the tasks that must wait for this one.", .max = MAX_LINKS, \
     .item = TASK_ID_ITEM}, \
    {"add_blocked_by", FIELD_LIST, "Ids to add to the tasks for which this one waits.", .max = MAX_LINKS, \
     .item = TASK_ID_ITEM}
/* clang-format on */

static const struct field task_fields[] = {
    {"id", FIELD_INTEGER, "Pass it as task_id."},
    {"title", FIELD_TEXT, "What is to be done."},
    {"status", FIELD_TEXT, "pending, in_progress, completed or deleted."},
    {"description", FIELD_TEXT, "The details."},
    {"active_form", FIELD_TEXT, "Its label while in progress."},
    {"deadline", FIELD_TEXT, "When it is due, as it was given."},
    {"overdue", FIELD_FLAG, "Whether it is unfinished and past its deadline."},
    {"parent_id", FIELD_INTEGER, "The task of which it is a part."},
    {"add_blocks", FIELD_LIST, "The tasks that wait for it.", .item = ITEM(.type = FIELD_INTEGER)},
    {"add_blocked_by", FIELD_LIST, "The tasks for which it waits.", .item = ITEM(.type = FIELD_INTEGER)},
    {"session_id", FIELD_TEXT, "The session or conversation to which it belongs."},
    {"created_at", FIELD_TEXT, "When it was made, in UTC."},
    TOOL_RECORDS_UPDATED_FIELD,
    {0},
};

/* Padded, so that keys sort as ids do. */
static const char *key_of(char key[KEY_SIZE], const json_t *object, const char *member)
{
    snprintf(key, KEY_SIZE, "%016lld", (long long)json_get_integer(object, member, 0));
    return key;
}

static void mark_overdue(json_t *task)
{
    const char *deadline = json_get_text(task, "deadline"), *status = json_get_text(task, "status");
    int64_t due_ms;
    if (deadline && deadline_parse(deadline, &due_ms))
        json_object_set_new(task, "overdue",
                            json_boolean(due_ms < clock_unix_ms() && (text_equal(status, "pending") ||
                                                                      text_equal(status, "in_progress"))));
}

static void reply_task(struct tool_call *call, json_t *task)
{
    mark_overdue(task);
    tool_reply(call, tool_pick(task_fields, task));
}

static bool refused_details(struct tool_call *call)
{
    const char *title = tool_text(call, "title"), *deadline = tool_text(call, "deadline");
    int64_t due_ms;
    if (title && keywords_is_blank(title))
        tool_refuse(call, FAILURE_BAD_REQUEST, "Say in a few words what is to be done.", "title is blank.");
    else if (deadline && *deadline && !deadline_parse(deadline, &due_ms))
        tool_refuse(call, FAILURE_BAD_REQUEST, "Write it as 2030-01-31 or 2030-01-31T17:00:00+01:00.",
                    "deadline is not a date that exists, in ISO 8601.");
    else
        return false;
    return true;
}

static bool add_links(json_t *links, const json_t *added)
{
    size_t index, at;
    json_t *id;
    json_array_foreach(added, index, id)
    {
        for (at = 0; at < json_array_size(links) && !json_equal(json_array_get(links, at), id); at++)
            ;
        if (at == json_array_size(links))
            json_array_append(links, id);
    }
    return json_array_size(links) <= MAX_LINKS;
}

static void task_update(struct tool_call *call);

static void on_stored(void *context, json_t *stored, const struct failure *failure)
{
    struct tool_call *call = context;
    if (failure && failure->code == FAILURE_CONFLICT && json_object_get(call->arguments, "task_id"))
        task_update(call); /* Another call changed it first: apply this one on top. */
    else if (failure && failure->code == FAILURE_TOO_LARGE)
        tool_refuse(call, FAILURE_TOO_LARGE, "Set old ones to deleted; they are removed a week later.",
                    "You have %d tasks already.", MAX_TASKS);
    else if (!tool_failed(call, failure))
        reply_task(call, json_object_get(call->notes, "task"));
}

static void change_and_store(struct tool_call *call, json_t *task, int64_t version)
{
    const char *name;
    json_t *value;
    char key[KEY_SIZE];
    json_object_foreach(call->arguments, name, value)
    {
        if (json_is_array(value) && !add_links(json_object_get(task, name), value)) {
            tool_refuse(call, FAILURE_TOO_LARGE, "Group the tasks under a parent.",
                        "%s would have more than %d tasks.", name, MAX_LINKS);
            return;
        }
        if (text_equal(json_string_value(value), ""))
            json_object_del(task, name);
        else if (!json_is_array(value) && schema_find(task_fields, name))
            json_object_set(task, name, value);
    }
    bool deleted = text_equal(json_get_text(task, "status"), "deleted");
    struct record_write write = {version, deleted ? DELETED_TTL_MS : 0, MAX_TASKS};
    json_object_set(call->notes, "task", task);
    tool_records_put(call, KIND, key_of(key, task, "id"), task, write, on_stored);
}

static void on_numbered(void *context, json_t *counter, const struct failure *failure)
{
    struct tool_call *call = context;
    char now[CLOCK_ISO_SIZE];
    if (tool_failed(call, failure))
        return;
    clock_format_iso(clock_unix_ms(), now);
    json_t *task = json_pack("{sO ss ss ss s[] s[]}", "id", json_object_get(counter, "value"), "status",
                             "pending", "session_id", call->user->default_session, "created_at", now,
                             "add_blocks", "add_blocked_by");
    change_and_store(call, task, RECORD_ABSENT);
    json_decref(task);
}

static bool refused_lookup(struct tool_call *call, const char *argument, const struct failure *failure)
{
    if (!failure || failure->code != FAILURE_NOT_FOUND)
        return tool_failed(call, failure);
    tool_refuse(call, FAILURE_NOT_FOUND, "task_list shows your tasks.", "%s: you have no task %lld.",
                argument, (long long)json_get_integer(call->arguments, argument, 0));
    return true;
}

static void on_parent_found(void *context, json_t *record, const struct failure *failure)
{
    if (!refused_lookup(context, "parent_id", failure))
        tool_records_next_id(context, KIND, on_numbered);
}

static void task_create(struct tool_call *call)
{
    char key[KEY_SIZE];
    if (refused_details(call))
        return;
    if (json_object_get(call->arguments, "parent_id"))
        tool_records_get(call, KIND, key_of(key, call->arguments, "parent_id"), on_parent_found);
    else
        tool_records_next_id(call, KIND, on_numbered);
}

static void on_found_to_update(void *context, json_t *record, const struct failure *failure)
{
    if (!refused_lookup(context, "task_id", failure))
        change_and_store(context, json_object_get(record, "value"), json_get_integer(record, "version", 0));
}

static void task_update(struct tool_call *call)
{
    char key[KEY_SIZE];
    if (!refused_details(call))
        tool_records_get(call, KIND, key_of(key, call->arguments, "task_id"), on_found_to_update);
}

static void on_found(void *context, json_t *record, const struct failure *failure)
{
    if (!refused_lookup(context, "task_id", failure))
        reply_task(context, json_object_get(record, "value"));
}

static void task_get(struct tool_call *call)
{
    char key[KEY_SIZE];
    tool_records_get(call, KIND, key_of(key, call->arguments, "task_id"), on_found);
}

static void reply_listed(struct tool_call *call, json_t *tasks)
{
    const char *wanted = tool_text(call, "status"), *session = tool_text(call, "session_id");
    json_t *shown = json_array(), *task;
    size_t index;
    json_array_foreach(tasks, index, task)
    {
        const char *status = json_get_text(task, "status");
        mark_overdue(task);
        if ((wanted ? text_equal(status, wanted) : !text_equal(status, "deleted")) &&
            (!session || text_equal(session, json_get_text(task, "session_id"))))
            json_array_append(shown, task);
    }
    tool_records_reply_page(call, "tasks", shown, task_fields);
}

static void task_list(struct tool_call *call)
{
    tool_records_load(call, KIND, reply_listed);
}

const struct tool task_tools[] = {
    {"task_create", "Add a task",
     "Adds a pending task to your lasting to-do list. Use it to plan work of several steps, or to note what "
     "is left for later. Nothing is run.",
     FIELDS(
         {"title", FIELD_TEXT, "What is to be done, in a few words.", .required = true, .min = 1, .max = 300},
         DETAIL_ARGUMENTS,
         {"parent_id", FIELD_INTEGER, "The existing task of which this is a part.", .min = 1, .max = 1e15},
         {"session_id", FIELD_ID,
          "The session or conversation that it is for; by default your default session."}),
     task_fields, 0, DELEGATE_NEVER, task_create},
    {"task_get", "Read a task", "Returns one task, even a deleted one. Use it before starting on that task.",
     FIELDS(TASK_ID_ARGUMENT), task_fields, HINT_READ_ONLY | HINT_IDEMPOTENT, DELEGATE_IF_NAMED, task_get},
    {"task_update", "Change a task",
     "Changes the fields that you give and leaves the others. Use it when you start, finish or drop a task, "
     "or when its deadline moves.",
     FIELDS(TASK_ID_ARGUMENT,
            {"status", FIELD_TEXT, "The new status. A deleted task is removed a week later.",
             .choices = STATUSES},
            {"title", FIELD_TEXT, "The new title.", .min = 1, .max = 300}, DETAIL_ARGUMENTS),
     task_fields, HINT_DESTRUCTIVE | HINT_IDEMPOTENT, DELEGATE_NEVER, task_update},
    {"task_list", "List tasks", "Lists your tasks by id. Use it to see what is left or overdue.",
     FIELDS({"status", FIELD_TEXT, "Only tasks with this status. By default, all but deleted ones.",
             .choices = STATUSES},
            {"session_id", FIELD_ID, "Only tasks for this session or conversation."},
            TOOL_RECORDS_PAGE_ARGUMENTS),
     FIELDS(TOOL_RECORDS_COUNT_FIELD,
            {"tasks", FIELD_LIST, "By id.", .item = ITEM(.type = FIELD_OBJECT, .fields = task_fields)}),
     HINT_READ_ONLY | HINT_IDEMPOTENT, DELEGATE_IF_NAMED, task_list},
    {0},
};
