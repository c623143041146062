/* Open prompts: who may answer one, and what its end means to whoever asked. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/machine/internal.h"
#include "worker/machine/question.h"

static const char *prompt_id(const struct prompt *prompt)
{
    return json_get_text(prompt->event, "prompt");
}

static bool has_kind(const json_t *question, const char *kind)
{
    return text_equal(json_get_text(question, "kind"), kind);
}

static bool is_own_id(const struct machine *machine, const char *id)
{
    return text_starts_with(id, machine->prompt_prefix);
}

void prompt_free(struct prompt *prompt)
{
    json_decref(prompt->event);
    json_decref(prompt->submission);
    json_decref(prompt->setup);
    free(prompt);
}

static struct prompt *prompt_add(struct machine *machine, struct prompt model)
{
    struct prompt *prompt = memory_new(sizeof *prompt);
    *prompt = model;
    prompt->bytes = json_rough_size(prompt->event, MACHINE_MAX_PROMPT_BYTES);
    TAILQ_INSERT_TAIL(&machine->prompts, prompt, order);
    machine->prompt_count++;
    return prompt;
}

/* Takes `question`. Unless a request has named the prompt, its id is made from the event's seq. */
static struct effect *prompt_open(struct machine *machine, struct moment now, struct prompt model,
                                  json_t *question, double timeout_s)
{
    char made_id[ID_SIZE];
    snprintf(made_id, sizeof made_id, "%s%lld", machine->prompt_prefix, (long long)machine->seq + 1);
    const char *execution = model.of_cell ? TAILQ_FIRST(&machine->queue)->entry->id : NULL;
    json_t *fields =
        json_pack("{ss ss*}", "prompt", model.entry ? model.entry->id : made_id, "execution", execution);
    json_object_update_new(fields, question);
    model.expires_ms = NEVER;
    if (timeout_s >= 0) {
        int64_t timeout_ms = (int64_t)ceil(fmin(timeout_s, 1e9) * 1000);
        model.expires_ms = now.ms + timeout_ms;
        json_object_set_new(fields, "expires_at", json_integer(now.unix_ms + timeout_ms));
    }
    struct effect *effect = event_add(machine, now, EVENT_ASK_USER, fields);
    model.event = json_incref(effect->event);
    if (prompt_add(machine, model)->stops_clock)
        timeout_count_prompt(&machine->cell.timeout, now.ms, model.by_thread, +1);
    return effect;
}

static void tell_kernel(struct machine *machine, int64_t token, const char *outcome, json_t *value)
{
    struct effect *effect = effect_add(machine, EFFECT_ANSWER);
    effect->number = token;
    effect->text = outcome;
    effect->value = json_incref(value);
}

bool machine_knows_secret(const struct machine *machine)
{
    return machine->knows_secret;
}

void machine_note_secret(struct machine *machine)
{
    machine->knows_secret = true;
}

/* `value` and `answer`, the request that ended it, are borrowed or NULL. */
static void prompt_close(struct machine *machine, struct moment now, struct prompt *prompt,
                         const char *outcome, json_t *value, const json_t *answer)
{
    TAILQ_REMOVE(&machine->prompts, prompt, order);
    machine->prompt_count--;
    if (prompt->stops_clock)
        timeout_count_prompt(&machine->cell.timeout, now.ms, prompt->by_thread, -1);
    json_t *reason = text_equal(outcome, "declined") ? json_object_get(answer, "reason") : NULL;
    json_t *exact = question_exact_value(prompt->event, value, answer);
    struct effect *answered =
        event_add(machine, now, EVENT_ANSWERED,
                  json_pack("{ss sO* ss sO* sO* sO* sO*}", "prompt", prompt_id(prompt), "execution",
                            json_object_get(prompt->event, "execution"), "outcome", outcome, "value",
                            has_kind(prompt->event, "secret") ? NULL : value, "value_json", exact, "reason",
                            reason, "by", json_object_get(answer, "by")));
    answered->subject = json_incref(prompt->event);
    machine->knows_secret |= has_kind(prompt->event, "secret") && text_equal(outcome, "answered");

    bool cancelled = text_equal(outcome, "cancelled"), approved = answer && json_is_true(value);
    if (approved && prompt->setup)
        machine_withhold_setup(machine, NULL);
    switch (prompt->asker) {
    case ASKER_REQUEST:
        ledger_end(prompt->entry, answered->event);
        answered->end = text_copy(prompt->entry->end);
        break;
    case ASKER_KERNEL:
        if (exact && answer)
            tell_kernel(machine, prompt->token, "answered_json", exact);
        else
            tell_kernel(machine, prompt->token, outcome, reason ? reason : value);
        break;
    case ASKER_EXECUTION:
        if (!cancelled)
            queue_decided(machine, now, approved);
        break;
    case ASKER_CALL: {
        struct effect *decision = effect_add(machine, EFFECT_DECISION);
        decision->number = prompt->token;
        decision->text = approved ? "approved" : answer ? "denied" : "cancelled";
    }
    }
    json_decref(exact);
    prompt_free(prompt);
}

static size_t open_bytes(const struct machine *machine)
{
    size_t total = 0;
    const struct prompt *prompt;
    TAILQ_FOREACH(prompt, &machine->prompts, order)
    total += prompt->bytes;
    return total;
}

/* Each `attach` reads all of a session's open prompts from Redis, which serves nobody else meanwhile. */
static int check_room(const struct machine *machine, const json_t *request, struct failure *failure)
{
    if (machine->prompt_count >= MACHINE_MAX_PROMPTS)
        failure_set(failure, FAILURE_RATE_LIMITED, "The session already has %d open prompts.",
                    MACHINE_MAX_PROMPTS);
    else if (open_bytes(machine) >= MACHINE_MAX_PROMPT_BYTES &&
             json_rough_size(request, MACHINE_SMALL_PROMPT_BYTES) >= MACHINE_SMALL_PROMPT_BYTES)
        failure_set(failure, FAILURE_RATE_LIMITED, "The session's open prompts already hold %d MB.",
                    MACHINE_MAX_PROMPT_BYTES / 1000000);
    else
        return 0;
    return failure_hint(failure, "Wait until some of them are answered, or decline them.");
}

json_t *machine_ask_user(struct machine *machine, struct moment now, json_t *request, struct failure *failure)
{
    const char *id = json_get_text(request, "id");
    json_t *text = json_object_get(request, "question");
    char digest[SHA256_HEX_SIZE];
    crypto_sha256_hex(json_string_value(text), json_string_length(text), digest);
    const struct ledger_entry *earlier = ledger_find(&machine->ledger, id);
    if (earlier)
        return ledger_repeat(earlier, digest, true, failure);
    if (is_own_id(machine, id)) {
        failure_set(failure, FAILURE_CONFLICT, "Ids that start with '%s' are the session's own.",
                    machine->prompt_prefix);
        return NULL;
    }
    json_t *question = check_room(machine, request, failure) == 0 ? question_make(request, failure) : NULL;
    if (!question)
        return NULL;
    json_object_set(question, "by", json_object_get(request, "by"));
    struct prompt model = {.asker = ASKER_REQUEST,
                           .entry = ledger_add(&machine->ledger, id, digest, true, machine->seq + 1)};
    struct effect *asked =
        prompt_open(machine, now, model, question, json_get_number(request, "timeout_s", -1));
    memcpy(asked->digest, digest, sizeof digest);
    return json_pack("{sI}", "seq", (json_int_t)machine->seq);
}

void machine_kernel_asked(struct machine *machine, struct moment now, int64_t token, json_t *prompt)
{
    const struct execution *execution = cell_execution(machine);
    bool of_cell = execution && execution->phase == PHASE_RUNNING, for_person = !has_kind(prompt, "tool");
    struct failure failure;
    json_t *question = NULL;
    if (of_cell && for_person && !json_get_flag(execution->request, "interactive", true))
        failure_set(&failure, FAILURE_CONFLICT, "The execution is not interactive.");
    else if (has_kind(prompt, "approval"))
        failure_set(&failure, FAILURE_FORBIDDEN, "Code cannot ask for an approval.");
    else if (check_room(machine, prompt, &failure) == 0)
        question = question_make(prompt, &failure);
    if (!question) {
        json_t *reason = json_string(failure.message);
        tell_kernel(machine, token, "declined", reason);
        json_decref(reason);
        return;
    }
    struct prompt model = {.asker = ASKER_KERNEL,
                           .token = token,
                           .of_cell = of_cell,
                           .stops_clock = of_cell && for_person,
                           .by_thread = json_get_flag(prompt, "thread", false)};
    prompt_open(machine, now, model, question, json_get_number(prompt, "timeout_s", -1));
}

void machine_kernel_withdrew(struct machine *machine, struct moment now, int64_t token)
{
    struct prompt *prompt = TAILQ_FIRST(&machine->prompts);
    while (prompt && (prompt->asker != ASKER_KERNEL || prompt->token != token))
        prompt = TAILQ_NEXT(prompt, order);
    if (prompt)
        prompt_close(machine, now, prompt, "cancelled", NULL, NULL);
}

void prompts_ask_for_execution(struct machine *machine, struct moment now, struct execution *execution)
{
    struct prompt model = {.asker = ASKER_EXECUTION,
                           .submission = json_incref(execution->request),
                           .setup = json_incref(machine->setup),
                           .of_cell = true};
    prompt_open(machine, now, model, approval_question_for_execution(execution, model.setup), -1);
}

int machine_ask_approval(struct machine *machine, struct moment now, const struct approval *approval,
                         struct failure *failure)
{
    if (check_room(machine, approval->request, failure) != 0)
        return failure->code;
    struct prompt model = {.asker = ASKER_CALL,
                           .token = approval->number,
                           .submission = json_incref(approval->request),
                           .setup = approval->starts_process ? json_incref(machine->setup) : NULL};
    prompt_open(machine, now, model, approval_question_for_call(approval, model.setup), approval->timeout_s);
    return 0;
}

static int check_answerer(const struct machine *machine, const struct prompt *prompt, const json_t *answer,
                          const json_t *value, struct failure *failure)
{
    const json_t *caller = json_object_get(answer, "caller");
    const char *scope = prompt->submission                ? "approve"
                        : has_kind(prompt->event, "tool") ? "execute"
                                                          : "answer";
    if (!(json_get_integer(caller, "scopes", 0) & scope_from_name(scope)))
        return failure_set(failure, FAILURE_FORBIDDEN, "Answering this %s prompt takes the scope '%s'.",
                           json_get_text(prompt->event, "kind"), scope);
    return prompt->submission && json_is_true(value)
               ? approval_check_approver(machine, prompt, answer, failure)
               : 0;
}

static void refuse_closed(const struct machine *machine, const char *id, struct failure *failure)
{
    const struct ledger_entry *entry = ledger_find(&machine->ledger, id);
    if ((entry && entry->is_prompt) || is_own_id(machine, id))
        failure_set(failure, FAILURE_CONFLICT, "The prompt '%s' is no longer open.", id);
    else
        failure_set(failure, FAILURE_NOT_FOUND, "The session has no prompt '%s'.", id);
    failure_hint(failure, "GET /v1/prompts lists those that are open.");
}

json_t *machine_answer(struct machine *machine, struct moment now, json_t *request, struct failure *failure)
{
    const char *id = json_get_text(request, "prompt");
    struct prompt *prompt = TAILQ_FIRST(&machine->prompts);
    while (prompt && !text_equal(prompt_id(prompt), id))
        prompt = TAILQ_NEXT(prompt, order);
    if (!prompt) {
        refuse_closed(machine, id, failure);
        return NULL;
    }
    json_t *given = question_given_value(request, failure), *value = NULL;
    if (!given && json_object_get(request, "value_json"))
        return NULL;
    bool declined = json_get_flag(request, "decline", false);
    int refused = check_answerer(machine, prompt, request, given, failure);
    if (!refused && declined && given)
        refused = failure_set(failure, FAILURE_BAD_REQUEST, "Give either `value` or `decline`, not both.");
    if (!refused && !declined)
        value = question_check_answer(prompt->event, given, failure);
    json_decref(given);
    if (refused || (!declined && !value))
        return NULL;
    prompt_close(machine, now, prompt, declined ? "declined" : "answered", value, request);
    json_decref(value);
    queue_advance(machine, now);
    return json_object();
}

void prompts_cancel_of_cell(struct machine *machine, struct moment now)
{
    for (struct prompt *prompt = TAILQ_FIRST(&machine->prompts), *next; prompt; prompt = next) {
        next = TAILQ_NEXT(prompt, order);
        if (prompt->of_cell)
            prompt_close(machine, now, prompt, "cancelled", NULL, NULL);
    }
}

void prompts_cancel_of_asker(struct machine *machine, struct moment now, enum asker asker)
{
    for (struct prompt *prompt = TAILQ_FIRST(&machine->prompts), *next; prompt; prompt = next) {
        next = TAILQ_NEXT(prompt, order);
        if (prompt->asker == asker)
            prompt_close(machine, now, prompt, "cancelled", NULL, NULL);
    }
}

void prompts_cancel_calls_of(struct machine *machine, struct moment now, const char *token_id)
{
    for (struct prompt *prompt = TAILQ_FIRST(&machine->prompts), *next; prompt; prompt = next) {
        next = TAILQ_NEXT(prompt, order);
        if (prompt->asker == ASKER_CALL &&
            text_equal(json_get_text(json_object_get(prompt->submission, "by"), "token_id"), token_id))
            prompt_close(machine, now, prompt, "cancelled", NULL, NULL);
    }
}

void machine_cancel_prompts(struct machine *machine, struct moment now)
{
    prompts_cancel_of_asker(machine, now, ASKER_REQUEST);
}

int64_t prompts_deadline(const struct machine *machine)
{
    int64_t deadline = NEVER;
    for (struct prompt *prompt = TAILQ_FIRST(&machine->prompts); prompt; prompt = TAILQ_NEXT(prompt, order))
        if (prompt->expires_ms < deadline)
            deadline = prompt->expires_ms;
    return deadline;
}

void prompts_tick(struct machine *machine, struct moment now)
{
    for (struct prompt *prompt = TAILQ_FIRST(&machine->prompts), *next; prompt; prompt = next) {
        next = TAILQ_NEXT(prompt, order);
        if (now.ms >= prompt->expires_ms)
            prompt_close(machine, now, prompt, "timeout", json_object_get(prompt->event, "default"), NULL);
    }
}

json_t *machine_export_prompts(const struct machine *machine)
{
    json_t *events = json_array();
    for (struct prompt *prompt = TAILQ_FIRST(&machine->prompts); prompt; prompt = TAILQ_NEXT(prompt, order))
        if (prompt->asker == ASKER_REQUEST)
            json_array_append(events, prompt->event);
    return events;
}

void machine_import_prompts(struct machine *machine, struct moment now, const json_t *events)
{
    for (size_t i = 0; i < json_array_size(events); i++) {
        json_t *event = json_array_get(events, i);
        struct ledger_entry *entry = ledger_find(&machine->ledger, json_get_text(event, "prompt"));
        if (!entry || entry->end)
            continue;
        int64_t expires_at = json_get_integer(event, "expires_at", 0);
        prompt_add(machine,
                   (struct prompt){.event = json_incref(event),
                                   .asker = ASKER_REQUEST,
                                   .entry = entry,
                                   .expires_ms = expires_at ? now.ms + expires_at - now.unix_ms : NEVER});
    }
}
