/* The execution that has started: its clock, its interrupts, and each way in which it can end. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/text.h"
#include "worker/machine/internal.h"

enum {
    MIN_CPU_CHECK_MS = 250
};

struct execution *cell_execution(const struct machine *machine)
{
    struct execution *first = TAILQ_FIRST(&machine->queue);
    return first && first->phase >= PHASE_INSTALLING ? first : NULL;
}

static bool in_phase(const struct machine *machine, enum phase phase)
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

static void say(struct machine *machine, struct moment now, const char *text)
{
    event_add(machine, now, "stream",
              json_pack("{ss?ssso}", "execution", machine_running(machine), "name", "stderr", "text",
                        json_from_bytes(text, strlen(text))));
}

/* For a cell that Python could not end with a traceback of its own. */
static void raise_error(struct machine *machine, struct moment now, const char *name, const char *message,
                        const char *trace)
{
    char *last_line = text_format("%s: %s", name, message);
    json_t *traceback = json_array();
    if (trace && *trace)
        json_array_append_new(traceback, json_from_bytes(trace, strlen(trace)));
    json_array_append_new(traceback, json_from_bytes(last_line, strlen(last_line)));
    event_add(machine, now, "error",
              json_pack("{sssssoso}", "execution", machine_running(machine), "ename", name, "evalue",
                        json_from_bytes(message, strlen(message)), "traceback", traceback));
    free(last_line);
}

/* The first explanation stands, since later ones are its consequences. */
static void explain(struct cell *cell, const struct failure *failure)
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
        machine->cell.timeout_at_ms = now.ms + (int64_t)ceil(execution->timeout_s * 1000);
    struct effect *effect = effect_add(machine, EFFECT_RUN);
    effect->subject = json_incref(execution->request);
    effect->number = machine->count;
}

void cell_start(struct machine *machine, struct moment now)
{
    struct execution *execution = TAILQ_FIRST(&machine->queue);
    machine->cell = (struct cell){.started_ms = now.ms, .timeout_at_ms = NEVER, .variables = "kept"};
    machine->count += is_counted(execution->request);
    execution->phase = PHASE_INSTALLING;
    event_add(machine, now, "started",
              json_pack("{sssI}", "execution", execution->entry->id, "count", (json_int_t)machine->count));
    effect_add(machine, EFFECT_BEGIN)->subject = json_incref(execution->request);
    if (machine->notice && is_counted(execution->request)) {
        say(machine, now, machine->notice);
        free(machine->notice);
        machine->notice = NULL;
    }
    if (!execution->dependencies) {
        run(machine, now, execution);
        return;
    }
    struct effect *install = effect_add(machine, EFFECT_INSTALL);
    install->subject = json_incref(execution->request);
    install->value = json_incref(execution->dependencies);
}

static void conclude(struct machine *machine, struct moment now, const char *status)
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
    if (!in_phase(machine, PHASE_INSTALLING))
        return;
    if (!failure) {
        run(machine, now, cell_execution(machine));
        return;
    }
    explain(&machine->cell, failure);
    raise_error(machine, now, "InstallError", failure->message, NULL);
    conclude(machine, now, "error");
}

void machine_cell_refused(struct machine *machine, struct moment now, const struct failure *limit)
{
    if (!in_phase(machine, PHASE_RUNNING))
        return;
    explain(&machine->cell, limit);
    raise_error(machine, now, "LimitExceeded", limit->message, NULL);
    conclude(machine, now, "error");
}

const json_t *machine_running_request(const struct machine *machine)
{
    return machine_running(machine) ? cell_execution(machine)->request : NULL;
}

void machine_cell_ended(struct machine *machine, struct moment now, const char *status, json_t *extra)
{
    /* A cell that ends just as it is killed is undone all the same, and its `done` must say so. */
    if (!in_phase(machine, PHASE_RUNNING) || machine->cell.killing)
        return;
    struct execution *execution = cell_execution(machine);
    execution->entry->count = is_counted(execution->request) ? machine->count : 0;
    machine->cell.extra = json_incref(extra);
    conclude(machine, now, status);
}

void machine_measured(struct machine *machine, struct moment now, const struct measurement *measurement)
{
    struct cell *cell = &machine->cell;
    if (!in_phase(machine, PHASE_MEASURING))
        return;
    if (measurement->limit)
        explain(cell, measurement->limit);
    if (measurement->limit && text_equal(cell->status, "ok")) {
        raise_error(machine, now, "LimitExceeded", measurement->limit->message, NULL);
        cell->status = "error";
    }
    json_t *files = measurement->files ? json_incref(measurement->files) : json_array();
    json_t *details = json_pack(
        "{sssO*s{sIsIsI}sosO*}", "variables", cell->variables, "undone",
        json_array_size(cell->undone) > 0 ? cell->undone : NULL, "usage", "wall_ms",
        (json_int_t)(cell->ended_ms - cell->started_ms), "cpu_ms", (json_int_t)measurement->cpu_ms,
        "memory_mb", (json_int_t)ceil(measurement->memory_mb), "files", files, "error", cell->error);
    json_t *expressions = json_object_get(cell->extra, "user_expressions");
    if (expressions)
        json_object_set(details, "user_expressions", expressions);
    queue_finish(machine, now, cell_execution(machine), cell->status, details);
    cell_clear(cell);
    queue_advance(machine, now);
}

static void kill_kernel(struct machine *machine)
{
    machine->cell.killing = true;
    effect_add(machine, EFFECT_KILL);
}

static void signal_cell(struct machine *machine, struct moment now)
{
    struct cell *cell = &machine->cell;
    if (in_phase(machine, PHASE_INSTALLING)) {
        effect_add(machine, EFFECT_CANCEL_INSTALL);
        raise_error(machine, now, "KeyboardInterrupt", "Interrupted while installing packages.", NULL);
        conclude(machine, now, "interrupted");
    }
    if (!in_phase(machine, PHASE_RUNNING) || cell->killing)
        return;
    if (!cell->interrupted || cell->grace_over)
        cell->grace_ends_ms = now.ms + machine->config.grace_ms;
    cell->interrupted = true;
    cell->grace_over = false;
    effect_add(machine, EFFECT_INTERRUPT);
    prompts_cancel_of_cell(machine, now);
}

void cell_interrupt(struct machine *machine, struct moment now)
{
    struct cell *cell = &machine->cell;
    if (in_phase(machine, PHASE_RUNNING) && cell->interrupted && !cell->killing &&
        now.ms >= cell->grace_ends_ms)
        kill_kernel(machine);
    else
        signal_cell(machine, now);
}

void machine_interrupt_taken(struct machine *machine)
{
    machine->cell.interrupt_taken = machine->cell.interrupted;
}

static void force_end(struct machine *machine, struct moment now, const struct failure *failure)
{
    explain(&machine->cell, failure);
    machine->cell.must_end = true;
    signal_cell(machine, now);
}

void machine_wind_down(struct machine *machine, struct moment now, const char *reason)
{
    queue_cancel_waiting(machine, now, reason);
    prompts_cancel_of_asker(machine, now, ASKER_CALL);
    if (!cell_execution(machine) || in_phase(machine, PHASE_MEASURING))
        return;
    struct failure failure;
    failure_set(&failure, FAILURE_CONFLICT, "%s", reason);
    failure_hint(&failure, "Run the code again.");
    force_end(machine, now, &failure);
}

void cell_await_people(struct machine *machine, struct moment now, bool by_thread, int change)
{
    struct cell *cell = &machine->cell;
    cell->people_awaited += change;
    cell->threads_asking += by_thread ? change : 0;
    if (change > 0 && cell->people_awaited == 1) {
        cell->remaining_ms = cell->timeout_at_ms == NEVER ? NEVER : cell->timeout_at_ms - now.ms;
        cell->timeout_at_ms = NEVER;
    } else if (cell->people_awaited == 0 && cell->remaining_ms != NEVER) {
        cell->timeout_at_ms = now.ms + cell->remaining_ms;
    }
}

static bool runs_on_cpu_time(const struct cell *cell)
{
    return cell->people_awaited > 0 && cell->people_awaited == cell->threads_asking &&
           cell->remaining_ms != NEVER;
}

void machine_note_cpu(struct machine *machine, struct moment now, int64_t cpu_ms)
{
    struct cell *cell = &machine->cell;
    int64_t used_ms = cpu_ms - cell->cpu_ms, passed_ms = now.ms - cell->cpu_noted_ms;
    cell->cpu_ms = cpu_ms;
    cell->cpu_noted_ms = now.ms;
    if (!runs_on_cpu_time(cell) || used_ms <= 0)
        return;
    cell->remaining_ms -= used_ms < passed_ms ? used_ms : passed_ms;
    if (cell->remaining_ms <= 0) {
        cell->remaining_ms = NEVER;
        cell->timeout_at_ms = now.ms;
    }
}

int64_t cell_deadline(const struct machine *machine)
{
    const struct cell *cell = &machine->cell;
    if (!in_phase(machine, PHASE_RUNNING) || cell->killing)
        return NEVER;
    int64_t grace = cell->interrupted && !cell->grace_over ? cell->grace_ends_ms : NEVER;
    int64_t timeout = cell->timeout_at_ms;
    if (runs_on_cpu_time(cell))
        timeout = cell->cpu_noted_ms +
                  (cell->remaining_ms > MIN_CPU_CHECK_MS ? cell->remaining_ms : MIN_CPU_CHECK_MS);
    return grace < timeout ? grace : timeout;
}

static void time_out(struct machine *machine, struct moment now)
{
    struct failure failure;
    failure_set(&failure, FAILURE_TOO_LARGE,
                "The cell passed its time limit of %g s (timeout_s). Raise timeout_s in the request, or "
                "limits.timeout_s when creating the session.",
                cell_execution(machine)->timeout_s);
    failure_hint(&failure, "Give a larger timeout_s, or split the work into several cells.");
    machine->cell.timeout_at_ms = NEVER;
    machine->cell.status = "timeout";
    force_end(machine, now, &failure);
}

void cell_tick(struct machine *machine, struct moment now, bool standby_is_current)
{
    struct cell *cell = &machine->cell;
    if (now.ms < cell_deadline(machine))
        return;
    if (now.ms >= cell->timeout_at_ms)
        time_out(machine, now);
    if (!cell->interrupted || cell->grace_over || now.ms < cell->grace_ends_ms)
        return;
    cell->grace_over = true;
    if (cell->must_end || (!cell->interrupt_taken && standby_is_current))
        kill_kernel(machine);
    else if (!cell->interrupt_taken)
        say(machine, now,
            "The cell is in native code, which has not taken the interrupt; it stops when that code returns. "
            "Interrupt again to kill it now, which may lose variables.\n");
}

static const char *fate_of_variables(const struct kernel_death *death)
{
    return death->rolled_back ? "The variables were rolled back to how they stood after an earlier cell."
                              : "The variables are lost; the files are kept.";
}

static void end_by_death(struct machine *machine, struct moment now, const struct kernel_death *death)
{
    struct cell *cell = &machine->cell;
    struct failure failure;
    if (cell->killing)
        failure_set(&failure, FAILURE_CONFLICT, "The cell did not stop when interrupted, so it was killed.");
    else
        failure_set(&failure, FAILURE_CONFLICT, "%s", death->cause);
    failure_hint(&failure, "%s", fate_of_variables(death));
    explain(cell, death->limit ? death->limit : &failure);

    /* Native code that ends the process on SIGINT has been interrupted, too. */
    bool interrupted = cell->interrupted && !death->limit && (cell->killing || !cell->interrupt_taken);
    const char *name = text_equal(cell->status, "timeout") ? "TimeoutError"
                       : interrupted                       ? "KeyboardInterrupt"
                       : death->limit                      ? "LimitExceeded"
                                                           : "KernelCrashed";
    raise_error(machine, now, name, json_get_text(cell->error, "message"), death->trace);
    conclude(machine, now, interrupted ? "interrupted" : "crashed");
}

static void report_idle_death(struct machine *machine, struct moment now, const struct kernel_death *death,
                              json_t *undone)
{
    free(machine->notice);
    machine->notice =
        text_format("The kernel died between cells. %s %s\n",
                    death->limit ? death->limit->message : death->cause, fate_of_variables(death));
    event_add(machine, now, "status",
              json_pack("{sssosssO*}", "state", "ready", "reason",
                        json_from_bytes(machine->notice, strlen(machine->notice) - 1), "variables",
                        death->rolled_back ? "rolled_back" : "lost", "undone",
                        json_array_size(undone) > 0 ? undone : NULL));
}

void machine_kernel_died(struct machine *machine, struct moment now, const struct kernel_death *death)
{
    struct cell *cell = &machine->cell;
    json_t *undone = ledger_undo_after(&machine->ledger, death->rolled_back ? death->saved_count : 0);
    if (!death->rolled_back) {
        json_array_clear(undone);
        machine->available = false;
    }
    prompts_cancel_of_asker(machine, now, ASKER_KERNEL);
    if (in_phase(machine, PHASE_INSTALLING))
        effect_add(machine, EFFECT_CANCEL_INSTALL);

    if (cell_execution(machine) && (!death->rolled_back || !in_phase(machine, PHASE_MEASURING))) {
        cell->variables = death->rolled_back ? "rolled_back" : "lost";
        json_decref(cell->undone);
        cell->undone = json_incref(undone);
    }
    if (cell_execution(machine) && !in_phase(machine, PHASE_MEASURING))
        end_by_death(machine, now, death);
    else
        report_idle_death(machine, now, death, undone);
    json_decref(undone);
}

void machine_abort(struct machine *machine, struct moment now, const char *reason)
{
    struct cell *cell = &machine->cell;
    machine->available = false;
    queue_cancel_waiting(machine, now, reason);
    prompts_cancel_of_asker(machine, now, ASKER_KERNEL);
    prompts_cancel_of_asker(machine, now, ASKER_CALL);
    if (cell_execution(machine)) {
        if (!in_phase(machine, PHASE_MEASURING)) {
            struct failure failure;
            failure_set(&failure, FAILURE_CONFLICT, "%s", reason);
            failure_hint(&failure, "The variables are lost.");
            explain(cell, &failure);
            raise_error(machine, now, "KeyboardInterrupt", reason, NULL);
            cell_execution(machine)->phase = PHASE_MEASURING;
            cell->ended_ms = now.ms;
            cell->status = "interrupted";
        }
        cell->variables = "lost";
        machine_measured(machine, now, &(struct measurement){0});
    }
    json_decref(ledger_undo_after(&machine->ledger, 0));
    free(machine->notice);
    machine->notice = NULL;
}
