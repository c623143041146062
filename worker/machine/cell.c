/* The execution that has started, from `started` to `done`. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/text.h"
#include "worker/machine/internal.h"

struct execution *cell_execution(const struct machine *machine)
{
    struct execution *first = TAILQ_FIRST(&machine->queue);
    return first && first->phase >= PHASE_INSTALLING ? first : NULL;
}

bool cell_in_phase(const struct machine *machine, enum phase phase)
{
    const struct execution *execution = cell_execution(machine);
    return execution && execution->phase == phase;
}

void cell_clear(struct cell *cell)
{
    json_decref(cell->undone);
    json_decref(cell->extra);
    json_decref(cell->error);
    *cell = (struct cell){0};
}

void cell_say(struct machine *machine, struct moment now, const char *text)
{
    event_add(machine, now, EVENT_STREAM,
              json_pack("{ss? ss so}", "execution", machine_running(machine), "name", "stderr", "text",
                        json_from_bytes(text, strlen(text))));
}

void cell_raise_error(struct machine *machine, struct moment now, const char *name, const char *message,
                      const char *trace)
{
    char *last_line = text_format("%s: %s", name, message);
    json_t *traceback = json_array();
    if (trace && *trace)
        json_array_append_new(traceback, json_from_bytes(trace, strlen(trace)));
    json_array_append_new(traceback, json_from_bytes(last_line, strlen(last_line)));
    event_add(machine, now, EVENT_ERROR,
              json_pack("{ss ss so so}", "execution", machine_running(machine), "ename", name, "evalue",
                        json_from_bytes(message, strlen(message)), "traceback", traceback));
    free(last_line);
}

void cell_explain(struct cell *cell, const struct failure *failure)
{
    if (!cell->error)
        cell->error = failure_to_json(failure);
}

static bool is_counted(const json_t *request)
{
    return json_get_flag(request, "store_history", true) && !json_get_flag(request, "silent", false);
}

static void run(struct machine *machine, struct moment now, struct execution *execution)
{
    execution->phase = PHASE_RUNNING;
    if (execution->timeout_s > 0)
        timeout_start(&machine->cell.timeout, now.ms, (int64_t)ceil(execution->timeout_s * 1000));
    struct effect *effect = effect_add(machine, EFFECT_RUN);
    effect->subject = json_incref(execution->request);
    effect->number = machine->count;
}

void cell_start(struct machine *machine, struct moment now)
{
    struct execution *execution = TAILQ_FIRST(&machine->queue);
    machine->cell = (struct cell){.started_ms = now.ms, .variables = "kept"};
    machine->count += is_counted(execution->request);
    execution->phase = PHASE_INSTALLING;
    event_add(machine, now, EVENT_STARTED,
              json_pack("{ss sI}", "execution", execution->entry->id, "count", (json_int_t)machine->count));
    effect_add(machine, EFFECT_BEGIN)->subject = json_incref(execution->request);
    notices_tell(machine, now, execution->request);
    if (!execution->dependencies) {
        run(machine, now, execution);
        return;
    }
    struct effect *install = effect_add(machine, EFFECT_INSTALL);
    install->subject = json_incref(execution->request);
    install->value = json_incref(execution->dependencies);
}

void cell_conclude(struct machine *machine, struct moment now, const char *status)
{
    struct cell *cell = &machine->cell;
    cell_execution(machine)->phase = PHASE_MEASURING;
    cell->ended_ms = now.ms;
    if (!cell->status)
        cell->status = status;
    prompts_cancel_of_cell(machine, now);
    effect_add(machine, EFFECT_MEASURE)->text = cell->status;
}

void machine_installed(struct machine *machine, struct moment now, const struct failure *failure)
{
    if (!cell_in_phase(machine, PHASE_INSTALLING))
        return;
    if (!failure) {
        run(machine, now, cell_execution(machine));
        return;
    }
    cell_explain(&machine->cell, failure);
    cell_raise_error(machine, now, "InstallError", failure->message, NULL);
    cell_conclude(machine, now, "error");
}

void machine_cell_refused(struct machine *machine, struct moment now, const struct failure *limit)
{
    if (!cell_in_phase(machine, PHASE_RUNNING))
        return;
    cell_explain(&machine->cell, limit);
    cell_raise_error(machine, now, "LimitExceeded", limit->message, NULL);
    cell_conclude(machine, now, "error");
}

const json_t *machine_running_request(const struct machine *machine)
{
    return machine_running(machine) ? cell_execution(machine)->request : NULL;
}

void machine_cell_ended(struct machine *machine, struct moment now, const char *status, json_t *extra)
{
    /* A cell that ends just as it is killed is undone all the same, and its `done` must say so. */
    if (!cell_in_phase(machine, PHASE_RUNNING) || machine->cell.killing)
        return;
    machine->cell.extra = json_incref(extra);
    cell_conclude(machine, now, status);
}

void machine_measured(struct machine *machine, struct moment now, const struct measurement *measurement)
{
    struct cell *cell = &machine->cell;
    if (!cell_in_phase(machine, PHASE_MEASURING))
        return;
    if (measurement->limit)
        cell_explain(cell, measurement->limit);
    if (measurement->limit && text_equal(cell->status, "ok")) {
        cell_raise_error(machine, now, "LimitExceeded", measurement->limit->message, NULL);
        cell->status = "error";
    }
    json_t *files = measurement->files ? json_incref(measurement->files) : json_array();
    json_t *details = json_pack(
        "{ss sO* s{sI sI sI} so sO*}", "variables", cell->variables, "undone",
        json_array_size(cell->undone) > 0 ? cell->undone : NULL, "usage", "wall_ms",
        (json_int_t)(cell->ended_ms - cell->started_ms), "cpu_ms", (json_int_t)measurement->cpu_ms,
        "memory_mb", (json_int_t)ceil(measurement->memory_mb), "files", files, "error", cell->error);
    if (cell->inexact)
        json_object_set_new(details, "exact", json_false());
    if (measurement->files_truncated)
        json_object_set_new(details, "files_truncated", json_true());
    json_t *expressions = json_object_get(cell->extra, "user_expressions");
    if (expressions)
        json_object_set(details, "user_expressions", expressions);
    queue_finish(machine, now, cell_execution(machine), cell->status, details);
    cell_clear(cell);
    queue_advance(machine, now);
}
