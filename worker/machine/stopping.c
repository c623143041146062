/* Stopping the running cell: an interrupt or a timeout, then a grace, then perhaps a kill. */
#include <stdlib.h>

#include "kernelgate/text.h"
#include "worker/machine/internal.h"

enum {
    LONG_CELL_MS = 10000
};

static void kill_kernel(struct machine *machine)
{
    machine->cell.killing = true;
    effect_add(machine, EFFECT_KILL);
}

static void signal_cell(struct machine *machine, struct moment now)
{
    struct cell *cell = &machine->cell;
    if (cell_in_phase(machine, PHASE_INSTALLING)) {
        effect_add(machine, EFFECT_CANCEL_INSTALL);
        cell_raise_error(machine, now, "KeyboardInterrupt", "Interrupted while installing packages.", NULL);
        cell_conclude(machine, now, "interrupted");
    }
    if (!cell_in_phase(machine, PHASE_RUNNING) || cell->killing)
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
    if (cell_in_phase(machine, PHASE_RUNNING) && cell->interrupted && !cell->killing &&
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
    cell_explain(&machine->cell, failure);
    machine->cell.must_end = true;
    signal_cell(machine, now);
}

void machine_wind_down(struct machine *machine, struct moment now, const char *reason)
{
    queue_cancel_waiting(machine, now, reason);
    prompts_cancel_of_asker(machine, now, ASKER_CALL);
    if (!cell_execution(machine) || cell_in_phase(machine, PHASE_MEASURING))
        return;
    struct failure failure;
    failure_set(&failure, FAILURE_CONFLICT, "%s", reason);
    failure_hint(&failure, "Run the code again.");
    force_end(machine, now, &failure);
}

void machine_note_activity(struct machine *machine, struct moment now, int64_t cpu_ms, bool sleeping)
{
    timeout_note_activity(&machine->cell.timeout, now.ms, cpu_ms, sleeping);
}

int64_t cell_deadline(const struct machine *machine)
{
    const struct cell *cell = &machine->cell;
    if (!cell_in_phase(machine, PHASE_RUNNING) || cell->killing)
        return NEVER;
    int64_t grace = cell->interrupted && !cell->grace_over ? cell->grace_ends_ms : NEVER;
    int64_t timeout = timeout_deadline(&cell->timeout);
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
    machine->cell.status = "timeout";
    force_end(machine, now, &failure);
}

/* A rollback undoes the whole cell, and one interrupt must not cost much work. */
static bool was_long_when_interrupted(const struct machine *machine)
{
    int64_t interrupted_ms = machine->cell.grace_ends_ms - machine->config.grace_ms;
    return interrupted_ms - machine->cell.started_ms > LONG_CELL_MS;
}

static void explain_waiting(struct machine *machine, struct moment now, bool standby_is_current)
{
    char *text = text_format(
        "The cell is in native code, which has not taken the interrupt; it stops when that code returns. "
        "Interrupt again to kill it now, which %s.\n",
        standby_is_current ? "undoes all that this cell has done to the variables" : "may lose variables");
    cell_say(machine, now, text);
    free(text);
}

void cell_tick(struct machine *machine, struct moment now, bool standby_is_current)
{
    struct cell *cell = &machine->cell;
    if (now.ms < cell_deadline(machine))
        return;
    if (timeout_take_expiry(&cell->timeout, now.ms))
        time_out(machine, now);
    if (!cell->interrupted || cell->grace_over || now.ms < cell->grace_ends_ms)
        return;
    cell->grace_over = true;
    bool stuck = !cell->interrupt_taken;
    if (cell->must_end || (stuck && standby_is_current && !was_long_when_interrupted(machine)))
        kill_kernel(machine);
    else if (stuck)
        explain_waiting(machine, now, standby_is_current);
}
