/* The machine's life, its effects and its log. The rules are in the files beside this one. */
#include <stdio.h>
#include <stdlib.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/machine/internal.h"

struct machine *machine_new(const struct machine_config *config)
{
    struct machine *machine = memory_new(sizeof *machine);
    machine->config = *config;
    machine->config.session = machine->config.incarnation = NULL;
    machine->session = json_string(config->session);
    snprintf(machine->prompt_prefix, sizeof machine->prompt_prefix, "p%.10s-", config->incarnation);
    machine->seq = machine->stored_seq = config->seq;
    machine->notices = json_array();
    ledger_init(&machine->ledger);
    TAILQ_INIT(&machine->queue);
    TAILQ_INIT(&machine->prompts);
    STAILQ_INIT(&machine->effects);
    return machine;
}

void machine_free(struct machine *machine)
{
    struct effect effect;
    while (machine_take_effect(machine, &effect))
        effect_clear(&effect);
    for (struct prompt *prompt = TAILQ_FIRST(&machine->prompts), *next; prompt; prompt = next) {
        next = TAILQ_NEXT(prompt, order);
        prompt_free(prompt);
    }
    for (struct execution *execution = TAILQ_FIRST(&machine->queue), *next; execution; execution = next) {
        next = TAILQ_NEXT(execution, order);
        execution_free(execution);
    }
    cell_clear(&machine->cell);
    ledger_free(&machine->ledger);
    json_decref(machine->deferred_dependencies);
    json_decref(machine->setup);
    json_decref(machine->session);
    json_decref(machine->notices);
    free(machine);
}

struct effect *effect_add(struct machine *machine, enum effect_type type)
{
    struct pending_effect *pending = memory_new(sizeof *pending);
    pending->effect.type = type;
    STAILQ_INSERT_TAIL(&machine->effects, pending, order);
    return &pending->effect;
}

bool machine_take_effect(struct machine *machine, struct effect *effect)
{
    struct pending_effect *pending = STAILQ_FIRST(&machine->effects);
    if (!pending)
        return false;
    STAILQ_REMOVE_HEAD(&machine->effects, order);
    *effect = pending->effect;
    free(pending);
    return true;
}

bool machine_has_effects(const struct machine *machine)
{
    return !STAILQ_EMPTY(&machine->effects);
}

void effect_clear(struct effect *effect)
{
    json_decref(effect->event);
    json_decref(effect->subject);
    json_decref(effect->value);
    free(effect->end);
}

struct effect *event_add(struct machine *machine, struct moment now, enum event_type type, json_t *fields)
{
    struct effect *effect = effect_add(machine, EFFECT_EVENT);
    effect->event = json_pack("{ss sO sI sI}", "type", event_type_name(type), "session", machine->session,
                              "seq", (json_int_t)machine_take_seq(machine), "time", (json_int_t)now.unix_ms);
    json_object_update_missing(effect->event, fields);
    json_decref(fields);
    return effect;
}

void machine_emit(struct machine *machine, struct moment now, enum event_type type, json_t *fields)
{
    event_add(machine, now, type, fields);
}

void machine_continue_log(struct machine *machine, int64_t seq)
{
    machine->seq = machine->stored_seq = seq;
}

int64_t machine_last_seq(const struct machine *machine)
{
    return machine->seq;
}

int64_t machine_take_seq(struct machine *machine)
{
    return ++machine->seq;
}

void machine_stored(struct machine *machine, struct moment now, int64_t seq)
{
    machine->stored_seq = seq;
    queue_advance(machine, now);
}

void machine_set_available(struct machine *machine, struct moment now, bool available)
{
    machine->available = available;
    queue_advance(machine, now);
}

int64_t machine_deadline(const struct machine *machine)
{
    int64_t cell = cell_deadline(machine), prompts = prompts_deadline(machine);
    return cell < prompts ? cell : prompts;
}

void machine_tick(struct machine *machine, struct moment now, bool standby_is_current)
{
    prompts_tick(machine, now);
    cell_tick(machine, now, standby_is_current);
    queue_advance(machine, now);
}

void machine_set_count(struct machine *machine, int64_t count)
{
    machine->count = count;
}

int64_t machine_running_seq(const struct machine *machine)
{
    return cell_execution(machine)->entry->seq;
}

const char *machine_running(const struct machine *machine)
{
    const struct execution *execution = cell_execution(machine);
    return execution ? execution->entry->id : NULL;
}

size_t machine_open_executions(const struct machine *machine)
{
    return machine->queue_length;
}

size_t machine_open_prompts(const struct machine *machine)
{
    return machine->prompt_count;
}

int64_t machine_count(const struct machine *machine)
{
    return machine->count;
}

bool machine_knows_id(const struct machine *machine, const char *id)
{
    return ledger_find(&machine->ledger, id) != NULL;
}

void machine_remember(struct machine *machine, const json_t *remembered)
{
    for (size_t i = 0; i < json_array_size(remembered); i++) {
        const json_t *item = json_array_get(remembered, i);
        const char *id = json_get_text(item, "id"), *digest = json_get_text(item, "digest");
        if (!id || !digest || machine_knows_id(machine, id))
            continue;
        struct ledger_entry *entry =
            ledger_add(&machine->ledger, id, digest, event_type_of(item) == EVENT_ASK_USER,
                       json_get_integer(item, "seq", 0));
        entry->is_job = event_type_of(item) == EVENT_JOB_STARTED;
        if (json_is_object(json_object_get(item, "end")))
            ledger_end(entry, json_object_get(item, "end"));
    }
}
