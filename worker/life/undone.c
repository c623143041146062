/* Which executions a session loses by going back to its checkpoint, and how that is said. */
#include "kernelgate/events.h"
#include "worker/life/internal.h"

enum {
    MAX_LISTED = 1000,
    MAX_NAMED = 10,
};

static bool came_after(const json_t *execution, const json_t *checkpoint)
{
    if (!checkpoint || json_object_get(checkpoint, "seq"))
        return json_get_integer(execution, "seq", 0) > json_get_integer(checkpoint, "seq", 0);
    /* A released worker's checkpoint tells only its time. It was made while nothing ran. */
    return json_get_integer(json_object_get(execution, "end"), "time", INT64_MAX) >
           json_get_integer(checkpoint, "created_at", 0);
}

static bool never_ran(const json_t *execution)
{
    const char *status = json_get_text(json_object_get(execution, "end"), "status");
    return text_equal(status, "cancelled") || text_equal(status, "denied");
}

json_t *undone_find(const json_t *remembered, const json_t *checkpoint)
{
    json_t *ids = json_array();
    for (size_t i = 0; i < json_array_size(remembered); i++) {
        const json_t *item = json_array_get(remembered, i);
        if (event_type_of(item) == EVENT_QUEUED && came_after(item, checkpoint) && !never_ran(item))
            json_array_append(ids, json_object_get(item, "id"));
    }
    return ids;
}

const char *undone_why_older_variables(const struct life *life)
{
    return json_get_text(life->checkpoint, "why_older_variables");
}

void undone_describe(struct life *life)
{
    json_t *listed = json_array();
    for (size_t i = 0; i < json_array_size(life->undone) && i < MAX_LISTED; i++)
        json_array_append(listed, json_array_get(life->undone, i));
    json_object_set_new(life->resumed, "undone", listed);
    json_object_set(life->resumed, "checkpoint_after", json_object_get(life->checkpoint, "after"));
}

char *undone_tell(const struct life *life)
{
    struct buffer text = {0};
    const char *after = json_get_text(life->checkpoint, "after");
    size_t count = json_array_size(life->undone);
    if (after)
        buffer_printf(&text, "Its variables are as they stood after cell %lld (execution %s). ",
                      (long long)json_get_integer(life->checkpoint, "count", 0), after);
    if (count == 0) /* Redis may have lost the record too. */
        buffer_append_text(&text, "No lost execution is on record.");
    else if (count == 1)
        buffer_append_text(&text, "The last execution was lost, so run it again: ");
    else
        buffer_printf(&text, "The last %zu executions were lost, so run them again: ", count);
    for (size_t i = 0; i < count && i < MAX_NAMED; i++)
        buffer_printf(&text, "%s%s", i > 0 ? ", " : "", json_string_value(json_array_get(life->undone, i)));
    if (count > 0)
        buffer_append_text(&text, count > MAX_NAMED ? " and those after them." : ".");
    if (count > 0 && json_get_flag(life->checkpoint, "background", false) && !life->config.has_last_files)
        buffer_append_text(&text, " The files may be newer than the variables, and hold some of that work.");
    return buffer_take(&text);
}
