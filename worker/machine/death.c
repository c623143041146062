/* What becomes of the running cell, and of those before it, when the kernel is gone. */
#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/text.h"
#include "worker/machine/internal.h"

static const char *fate_of_variables(const struct kernel_death *death)
{
    if (death->rebuilding)
        return "The variables were rolled back to how they stood after an earlier cell, through a "
               "checkpoint. The "
               "next cell names any that could not be kept.";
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
    cell_explain(cell, death->limit ? death->limit : &failure);

    /* Native code that ends the process on SIGINT has been interrupted, too. */
    bool interrupted = cell->interrupted && !death->limit && (cell->killing || !cell->interrupt_taken);
    const char *name = text_equal(cell->status, "timeout") ? "TimeoutError"
                       : interrupted                       ? "KeyboardInterrupt"
                       : death->limit                      ? "LimitExceeded"
                                                           : "KernelCrashed";
    cell_raise_error(machine, now, name, json_get_text(cell->error, "message"), death->trace);
    cell_conclude(machine, now, interrupted ? "interrupted" : "crashed");
}

/* No result that the user reads has told of this death, so the next cell's does. */
static void leave_notice(struct machine *machine, const char *news, const struct kernel_death *death,
                         const json_t *undone)
{
    struct buffer text = {0};
    buffer_append_text(&text, news);
    buffer_append_text(&text, death->rolled_back ? " The files were not, and any threads have ended."
                                                 : " Run again the code that made the variables you need.");
    for (size_t i = 0; i < json_array_size(undone); i++)
        buffer_printf(&text, "%s%s%s",
                      i == 0 ? " These executions were undone, so run them again if you need them: " : "",
                      json_string_value(json_array_get(undone, i)),
                      i + 1 < json_array_size(undone) ? ", " : ".");
    machine_add_notice(machine, NOTICE_OF_KERNEL, text.data);
    buffer_free(&text);
}

static char *describe_death(const struct kernel_death *death)
{
    return text_format("The kernel died between cells. %s %s",
                       death->limit ? death->limit->message : death->cause, fate_of_variables(death));
}

static void report_idle_death(struct machine *machine, struct moment now, const struct kernel_death *death,
                              const char *news, json_t *undone)
{
    event_add(machine, now, EVENT_STATUS,
              json_pack("{ss so ss sO* so*}", "state", "ready", "reason", json_from_bytes(news, strlen(news)),
                        "variables", death->rolled_back ? "rolled_back" : "lost", "undone",
                        json_array_size(undone) > 0 ? undone : NULL, "exact",
                        death->rebuilding ? json_false() : NULL));
}

void machine_kernel_died(struct machine *machine, struct moment now, const struct kernel_death *death)
{
    struct cell *cell = &machine->cell;
    json_t *undone = death->undone ? json_copy(death->undone) : json_array();
    /* A cell that ended just as it was killed says so in its own `done`. */
    size_t last = json_array_size(undone) - 1;
    if (cell_in_phase(machine, PHASE_RUNNING) &&
        text_equal(json_string_value(json_array_get(undone, last)), machine_running(machine)))
        json_array_remove(undone, last);
    if (!death->rolled_back || death->rebuilding)
        machine->available = false;
    prompts_cancel_of_asker(machine, now, ASKER_KERNEL);
    if (cell_in_phase(machine, PHASE_INSTALLING))
        effect_add(machine, EFFECT_CANCEL_INSTALL);

    if (cell_execution(machine) && (!death->rolled_back || !cell_in_phase(machine, PHASE_MEASURING))) {
        cell->variables = death->rolled_back ? "rolled_back" : "lost";
        cell->inexact = death->rebuilding;
        json_decref(cell->undone);
        cell->undone = json_incref(undone);
    }
    char *news = describe_death(death);
    bool under_cell = cell_execution(machine) && !cell_in_phase(machine, PHASE_MEASURING);
    if (!under_cell || json_get_flag(machine_running_request(machine), "silent", false))
        leave_notice(machine, news, death, undone);
    if (under_cell)
        end_by_death(machine, now, death);
    else
        report_idle_death(machine, now, death, news, undone);
    free(news);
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
        if (!cell_in_phase(machine, PHASE_MEASURING)) {
            struct failure failure;
            failure_set(&failure, FAILURE_CONFLICT, "%s", reason);
            failure_hint(&failure, "The variables are lost.");
            cell_explain(cell, &failure);
            cell_raise_error(machine, now, "KeyboardInterrupt", reason, NULL);
            cell_execution(machine)->phase = PHASE_MEASURING;
            cell->ended_ms = now.ms;
            cell->status = "interrupted";
        }
        cell->variables = "lost";
        machine_measured(machine, now, &(struct measurement){0});
    }
}
