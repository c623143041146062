/*
 * Lists what a session has that no checkpoint holds: threads, tasks, processes, children and temporary files.
 * The lists go in the checkpoint's description, as `left_behind`, for the notice that its next cell gets.
 */
#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/launcher/strays.h"
#include "worker/link/link.h"
#include "worker/session/session.h"

enum {
    MAX_NAMES = 6,
    NAME_BYTES = 48
};

/* Users' code chose the names, and the kernel may send anything, so only the start of a few is kept. */
static void add_names(json_t *found, const char *kind, const json_t *names)
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (!name)
            continue;
        json_object_update_missing_new(found, json_pack("{s[]}", kind));
        json_t *kept = json_object_get(found, kind);
        if (json_array_size(kept) < MAX_NAMES)
            json_array_append_new(kept,
                                  json_from_bytes(name, utf8_whole_length(name, strnlen(name, NAME_BYTES))));
        else if (json_array_size(kept) == MAX_NAMES)
            json_array_append_new(kept, json_string("..."));
    }
}

static void on_answer(void *context, json_t *reply, const struct failure *failure)
{
    static const char *const kinds[] = {"threads", "tasks", "processes", "tmp"};
    struct census *census = context;
    census->query = NULL;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        add_names(census->found, kinds[i], json_object_get(reply, kinds[i]));
}

void census_list_programs(struct session *session)
{
    if (!session->census.programs)
        session->census.programs = sandbox_list_programs(session->sandbox);
}

static void add_children(struct session *session)
{
    json_t *names = json_array();
    for (struct session *child = LIST_FIRST(&session->children); child; child = LIST_NEXT(child, sibling))
        json_array_append_new(names, json_string(child->name));
    add_names(session->census.found, "children", names);
    json_decref(names);
}

/* The kernel answers in order, so this is answered before the variables have been saved. */
void census_begin(struct session *session, bool with_variables)
{
    struct census *census = &session->census;
    census_list_programs(session);
    json_t *programs = json_incref(census->programs);
    census_end(session, NULL);
    census->found = with_variables ? json_object() : json_pack("{sb}", "variables", true);
    add_names(census->found, "processes", programs);
    json_decref(programs);
    if (!session->fork.own)
        add_children(session);
    if (with_variables && kernel_is_ready(session))
        census->query = link_query(session->link, "census", NULL, -1, on_answer, census);
}

void census_end(struct session *session, json_t *description)
{
    struct census *census = &session->census;
    link_query_cancel(census->query);
    if (description && json_object_size(census->found) > 0)
        json_object_set(description, "left_behind", census->found);
    json_decref(census->found);
    json_decref(census->programs);
    *census = (struct census){0};
}

void census_step(struct session *session)
{
    struct failure cause;
    if (!session->sandbox || !session->bus || !sandbox_take_idle_purge(session->sandbox, &cause))
        return;
    char *text = text_format("Between cells, any commands and child processes were ended: %s. %s",
                             cause.message, cause.hint);
    machine_add_notice(session->machine, NOTICE_OF_KERNEL, text);
    free(text);
}
