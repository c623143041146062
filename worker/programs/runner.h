/*
 * Runs programs, each in a sandbox of its own, with the verdict and output that `python FILE` gives. It has
 * no queue: it starts whatever it is given, so ask how many cores are free. No callback is made from inside
 * the call that asked for it, and any of these may be called from any callback.
 */
#ifndef KERNELGATE_PROGRAMS_RUNNER_H
#define KERNELGATE_PROGRAMS_RUNNER_H

#include <jansson.h>
#include <uv.h>

#include "kernelgate/failure.h"
#include "kernelgate/settings.h"

struct launcher;
struct runner;
struct run;

/*
 * Call it once the launcher is ready. `core_freed` is called whenever runner_free_cores may have gone up for
 * another reason than a run's `done`, such as a cancelled run having been cleared away.
 */
struct runner *runner_start(uv_loop_t *loop, const struct settings *settings, struct launcher *launcher,
                            void (*core_freed)(void *context), void *context);
/* Cancels every run, and frees itself. Call it before launcher_stop. */
void runner_stop(struct runner *runner);

int runner_cores(const struct runner *runner);
/* Its cores less its runs, which may be below 0. In `done`, the run that has ended no longer counts. */
int runner_free_cores(const struct runner *runner);

/*
 * Exactly one of the two is NULL. `result` is borrowed: {status, exit_code, stdout, stderr, usage {wall_ms,
 * cpu_ms, memory_mb}, files}, as in the protocol. A `failure` is never the program's verdict: it is
 * `bad_request` or `too_large` for `files` or `fetch` that cannot be served, and otherwise `unavailable`.
 */
typedef void run_callback(void *context, json_t *result, const struct failure *failure);

/*
 * Starts one case of `request`, which has the protocol's fields, unfolded: `code` or `command`, and
 * optionally `stdin` or `cases`, `files`, `fetch`, `timeout_s`, `memory_mb` and `environment`. Without
 * `cases`, `index` is 0. The caller has applied the ceilings; without `memory_mb` it gets limits.memory_mb,
 * and without a positive `timeout_s` it has no time limit. Output, disk and processes are bounded by
 * limits.output_mb, limits.disk_mb and limits.processes. `request` is needed only during this call.
 *
 * Either returns NULL with `failure`, or calls `done` once, after which the run is gone.
 */
struct run *runner_run(struct runner *runner, const json_t *request, size_t index, run_callback *done,
                       void *context, struct failure *failure);
/* Kills all that it started, and frees it. There is no `done` after this. */
void runner_cancel(struct run *run);

#endif
