/* What follows from the watchdog's measurements: whether a limit was passed, and the purge if it was. */
#ifndef WORKER_LAUNCHER_VERDICT_H
#define WORKER_LAUNCHER_VERDICT_H

#include "worker/launcher/survey.h"

/* What was measured before or during a purge says nothing about now, and gets no verdict. */
bool survey_is_current(const struct survey *survey);
/* True if a limit was passed, which `failure` then names. The first covers processes too. */
bool verdict_on_memory(const struct survey *survey, struct failure *failure);
bool verdict_on_disk(const struct survey *survey, struct failure *failure);
/* Reads the kernel's own memory, on the loop. */
void verdict_on_running_cell(struct sandbox *sandbox);
/* Kills what the sandbox's kernel and commands started, and the commands. Their exits give `failure`. */
void verdict_purge(struct sandbox *sandbox, const struct failure *failure, bool with_kernel);
/* Answers sandbox_check. */
void verdict_finish_check(struct sandbox *sandbox, const struct failure *passed);

bool sandbox_is_in_cell(const struct sandbox *sandbox);

#endif
