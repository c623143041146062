#include "worker/machine/ledger.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    MAX_END_BYTES = 8000,
    MAX_MEMBER_BYTES = 2000
};

void ledger_init(struct ledger *ledger)
{
    *ledger = (struct ledger){0};
    TAILQ_INIT(&ledger->entries);
}

void ledger_free(struct ledger *ledger)
{
    struct ledger_entry *next;
    for (struct ledger_entry *entry = TAILQ_FIRST(&ledger->entries); entry; entry = next) {
        next = TAILQ_NEXT(entry, order);
        free(entry->end);
        free(entry);
    }
    table_free(&ledger->by_id);
}

struct ledger_entry *ledger_find(const struct ledger *ledger, const char *id)
{
    return table_get(&ledger->by_id, id);
}

static void forget_oldest(struct ledger *ledger)
{
    struct ledger_entry *entry = TAILQ_FIRST(&ledger->entries);
    while (entry && !entry->end)
        entry = TAILQ_NEXT(entry, order);
    if (!entry)
        return;
    TAILQ_REMOVE(&ledger->entries, entry, order);
    table_remove(&ledger->by_id, entry->id);
    free(entry->end);
    free(entry);
}

struct ledger_entry *ledger_add(struct ledger *ledger, const char *id, const char *digest, bool is_prompt,
                                int64_t seq)
{
    struct ledger_entry *entry = memory_new(sizeof *entry);
    snprintf(entry->id, sizeof entry->id, "%s", id);
    snprintf(entry->digest, sizeof entry->digest, "%s", digest);
    entry->is_prompt = is_prompt;
    entry->seq = seq;
    table_put(&ledger->by_id, id, entry);
    TAILQ_INSERT_TAIL(&ledger->entries, entry, order);
    if (table_size(&ledger->by_id) > LEDGER_SIZE)
        forget_oldest(ledger);
    return entry;
}

static bool is_short(const json_t *value)
{
    struct buffer text = {.max_size = MAX_MEMBER_BYTES};
    bool fits = json_append(&text, value);
    buffer_free(&text);
    return fits;
}

void ledger_end(struct ledger_entry *entry, json_t *event)
{
    entry->failed = !entry->is_prompt && !text_equal(json_get_text(event, "status"), "ok");
    struct buffer text = {.max_size = MAX_END_BYTES};
    if (!json_append(&text, event)) {
        /* The log has the whole event. */
        static const char *const unbounded[] = {"files", "undone", "user_expressions", "value"};
        json_t *brief = json_copy(event);
        for (size_t i = 0; i < COUNT_OF(unbounded); i++)
            json_object_del(brief, unbounded[i]);
        const char *name;
        json_t *member;
        json_object_foreach(event, name, member)
        {
            if (!is_short(member))
                json_object_del(brief, name);
        }
        json_object_set_new(brief, "abridged", json_true());
        buffer_free(&text);
        text.max_size = 0;
        json_append(&text, brief);
        json_decref(brief);
    }
    entry->end = memory_copy(text.data, text.size);
    buffer_free(&text);
}

json_t *ledger_repeat(const struct ledger_entry *entry, const char *digest, bool is_prompt,
                      struct failure *failure)
{
    if (entry->is_prompt != is_prompt || strcmp(entry->digest, digest) != 0) {
        failure_set(failure, FAILURE_CONFLICT, "The id '%s' was already used in this session, for %s.",
                    entry->id, entry->is_prompt ? "another question" : "other code");
        failure_hint(failure, "Give each request a new, random id.");
        return NULL;
    }
    json_t *reply = json_pack("{sb sI}", "duplicate", true, "seq", (json_int_t)entry->seq);
    if (entry->end)
        json_object_set_new(reply, is_prompt ? "answered" : "done",
                            json_loads(entry->end, JSON_ALLOW_NUL, NULL));
    return reply;
}
