/* Executions from their acceptance until they start, and the one place where each of them ends. */
#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/machine/internal.h"

enum {
    MAX_CLIENT_BYTES = 4096
};

void machine_defer_dependencies(struct machine *machine, json_t *dependencies)
{
    json_decref(machine->deferred_dependencies);
    machine->deferred_dependencies = json_incref(dependencies);
}

bool machine_has_deferred_dependencies(const struct machine *machine)
{
    return machine->deferred_dependencies != NULL;
}

static size_t count_bytes(const json_t *value)
{
    size_t total = 32 + json_string_length(value);
    const char *key;
    json_t *member;
    for (size_t i = 0; i < json_array_size(value); i++)
        total += count_bytes(json_array_get(value, i));
    json_object_foreach((json_t *)value, key, member)
    {
        total += strlen(key) + count_bytes(member);
    }
    return total;
}

int machine_check_timeout(const struct machine *machine, const json_t *request, struct failure *failure)
{
    double ceiling_s = machine->config.max_timeout_s;
    if (ceiling_s > 0 && json_get_number(request, "timeout_s", 0) > ceiling_s) {
        failure_set(failure, FAILURE_BAD_REQUEST, "`timeout_s` can be at most %g here.", ceiling_s);
        return failure_hint(failure, "The operator can raise limits.max_timeout_s.");
    }
    return 0;
}

static int check_admission(const struct machine *machine, const json_t *request, size_t bytes,
                           struct failure *failure)
{
    if (machine_check_timeout(machine, request, failure) != 0)
        return failure->code;
    if (json_text_size(json_object_get(request, "client")) > MAX_CLIENT_BYTES)
        return failure_set(failure, FAILURE_TOO_LARGE, "`client` can be at most %d bytes.", MAX_CLIENT_BYTES);
    bool unseen_code = json_object_size(json_object_get(request, "user_expressions")) > 0 ||
                       json_object_get(request, "comm");
    if (unseen_code && machine_needs_approval(machine, request))
        return failure_set(failure, FAILURE_FORBIDDEN,
                           "`user_expressions` and `comm` run code that an approver would not see.");
    size_t waiting = machine->queue_length - (cell_execution(machine) ? 1 : 0);
    if (waiting >= MACHINE_MAX_WAITING || machine->queue_bytes + bytes > MACHINE_MAX_WAITING_BYTES) {
        failure_set(failure, FAILURE_RATE_LIMITED,
                    "The session's queue is full: it holds %d executions or %d MB.", MACHINE_MAX_WAITING,
                    MACHINE_MAX_WAITING_BYTES / 1000000);
        return failure_hint(failure, "Wait for some of them to end, or interrupt them.");
    }
    return 0;
}

json_t *machine_execute(struct machine *machine, struct moment now, json_t *request, struct failure *failure)
{
    const char *id = json_get_text(request, "id");
    json_t *code = json_object_get(request, "code");
    char digest[SHA256_HEX_SIZE];
    crypto_sha256_hex(json_string_value(code), json_string_length(code), digest);
    const struct ledger_entry *earlier = ledger_find(&machine->ledger, id);
    if (earlier)
        return ledger_repeat(earlier, digest, false, failure);
    size_t bytes = count_bytes(request);
    if (check_admission(machine, request, bytes, failure) != 0)
        return NULL;

    struct effect *queued =
        event_add(machine, now, EVENT_QUEUED,
                  json_pack("{ss sO sO* sO* sO*}", "execution", id, "code", code, "by",
                            json_object_get(request, "by"), "silent", json_object_get(request, "silent"),
                            "client", json_object_get(request, "client")));
    memcpy(queued->digest, digest, sizeof digest);

    struct execution *execution = memory_new(sizeof *execution);
    json_t *dependencies = json_object_get(request, "dependencies");
    execution->request = json_incref(request);
    execution->dependencies = json_array_size(dependencies) > 0 ? json_copy(dependencies) : NULL;
    execution->entry = ledger_add(&machine->ledger, id, digest, false, machine->seq);
    execution->bytes = bytes;
    execution->approved = !machine_needs_approval(machine, request);
    double usual_s = machine->config.timeout_s > 0 ? machine->config.timeout_s
                                                   : json_get_number(request, "fallback_timeout_s", 0);
    execution->timeout_s = json_get_number(request, "timeout_s", usual_s);
    TAILQ_INSERT_TAIL(&machine->queue, execution, order);
    machine->queue_length++;
    machine->queue_bytes += bytes;
    return json_pack("{sI}", "seq", (json_int_t)execution->entry->seq);
}

static void take_deferred_dependencies(struct machine *machine, struct execution *execution)
{
    if (!machine->deferred_dependencies)
        return;
    if (!execution->dependencies)
        execution->dependencies = json_array();
    json_array_extend(execution->dependencies, machine->deferred_dependencies);
    execution->approved = false;
}

static json_t *with_error(enum failure_code code, const char *message, const char *hint)
{
    struct failure failure;
    failure_set(&failure, code, "%s", message);
    failure_hint(&failure, "%s", hint);
    return json_pack("{so}", "error", failure_to_json(&failure));
}

void queue_decided(struct machine *machine, struct moment now, bool approved)
{
    struct execution *first = TAILQ_FIRST(&machine->queue);
    first->phase = PHASE_WAITING;
    first->approved = approved;
    if (approved)
        machine_defer_dependencies(machine, NULL);
    else
        queue_finish(machine, now, first, "denied",
                     with_error(FAILURE_FORBIDDEN, "The code was not approved, so it did not run.",
                                "Ask the approver what they would accept."));
}

void execution_free(struct execution *execution)
{
    json_decref(execution->request);
    json_decref(execution->dependencies);
    free(execution);
}

static void end_one(struct machine *machine, struct moment now, struct execution *execution,
                    const char *status, json_t *details)
{
    /* Or a late answer would reach the next execution. */
    if (execution == TAILQ_FIRST(&machine->queue))
        prompts_cancel_of_cell(machine, now);
    json_t *fields =
        json_pack("{ss ss ss}", "execution", execution->entry->id, "status", status, "variables", "kept");
    json_object_update(fields, details);
    json_decref(details);
    if (!json_object_get(fields, "usage"))
        json_object_update_new(fields, json_pack("{s{si si si} s[]}", "usage", "wall_ms", 0, "cpu_ms", 0,
                                                 "memory_mb", 0, "files"));
    struct effect *done = event_add(machine, now, EVENT_DONE, fields);
    done->subject = json_incref(execution->request);
    memcpy(done->digest, execution->entry->digest, sizeof done->digest);
    ledger_end(execution->entry, done->event);
    done->end = text_copy(execution->entry->end);
    TAILQ_REMOVE(&machine->queue, execution, order);
    machine->queue_length--;
    machine->queue_bytes -= execution->bytes;
    execution_free(execution);
}

static void cancel(struct machine *machine, struct moment now, struct execution *execution,
                   const char *reason)
{
    end_one(machine, now, execution, "cancelled",
            with_error(FAILURE_CONFLICT, reason, "The code did not run. To run it, send it with a new id."));
}

static bool lacks_requirement(const struct machine *machine, const struct execution *execution)
{
    const char *id = json_get_text(execution->request, "requires");
    const struct ledger_entry *required = id ? ledger_find(&machine->ledger, id) : NULL;
    return required && required->failed;
}

void queue_advance(struct machine *machine, struct moment now)
{
    struct execution *first = TAILQ_FIRST(&machine->queue);
    for (struct execution *next; first && lacks_requirement(machine, first); first = next) {
        next = TAILQ_NEXT(first, order);
        cancel(machine, now, first, "The execution that it requires did not succeed.");
    }
    /* Until `queued` is stored, a retry after this worker's death could run the code a second time. */
    if (!first || first->phase != PHASE_WAITING || first->entry->seq > machine->stored_seq)
        return;
    take_deferred_dependencies(machine, first);
    if (!first->approved || machine->setup) {
        first->phase = PHASE_APPROVING;
        prompts_ask_for_execution(machine, now, first);
    } else if (machine->available) {
        cell_start(machine, now);
    }
}

void queue_cancel_waiting(struct machine *machine, struct moment now, const char *reason)
{
    for (struct execution *execution = TAILQ_FIRST(&machine->queue), *next; execution; execution = next) {
        next = TAILQ_NEXT(execution, order);
        if (execution->phase < PHASE_INSTALLING)
            cancel(machine, now, execution, reason);
    }
}

static const char *sender_of(const json_t *request)
{
    return json_get_text(json_object_get(request, "by"), "token_id");
}

/* Only what the same token sent: one client's failure says nothing about another's work. */
static void cancel_followers(struct machine *machine, struct moment now, const json_t *failed)
{
    for (struct execution *execution = TAILQ_FIRST(&machine->queue), *next; execution; execution = next) {
        next = TAILQ_NEXT(execution, order);
        if (execution->phase < PHASE_INSTALLING &&
            text_equal(sender_of(execution->request), sender_of(failed)))
            cancel(machine, now, execution, "An earlier execution with stop_on_error failed.");
    }
}

void queue_finish(struct machine *machine, struct moment now, struct execution *execution, const char *status,
                  json_t *details)
{
    json_t *request = json_incref(execution->request);
    end_one(machine, now, execution, status, details);
    if (json_get_flag(request, "stop_on_error", false) && !text_equal(status, "ok"))
        cancel_followers(machine, now, request);
    json_decref(request);
}

static const char not_started[] = "It was interrupted before it started.";

void machine_stop_work_of(struct machine *machine, struct moment now, const char *token_id)
{
    for (struct execution *execution = TAILQ_FIRST(&machine->queue), *next; execution; execution = next) {
        next = TAILQ_NEXT(execution, order);
        if (!text_equal(sender_of(execution->request), token_id))
            continue;
        if (execution->phase < PHASE_INSTALLING)
            cancel(machine, now, execution, not_started);
        else
            cell_interrupt(machine, now);
    }
    prompts_cancel_calls_of(machine, now, token_id);
    queue_advance(machine, now);
}

json_t *machine_interrupt(struct machine *machine, struct moment now, json_t *request,
                          struct failure *failure)
{
    const char *id = json_get_text(request, "execution");
    if (!id && !json_get_flag(request, "keep_queue", false))
        queue_cancel_waiting(machine, now, not_started);
    struct execution *execution = TAILQ_FIRST(&machine->queue);
    while (id && execution && !text_equal(execution->entry->id, id))
        execution = TAILQ_NEXT(execution, order);
    if (execution && execution->phase < PHASE_INSTALLING)
        cancel(machine, now, execution, not_started);
    else if (execution)
        cell_interrupt(machine, now);
    queue_advance(machine, now);
    return json_object();
}
