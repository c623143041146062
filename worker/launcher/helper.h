/* A program that reports on a packet socket and ends when that is hung up: a template, bubblewrap or pasta.
 */
#ifndef WORKER_LAUNCHER_HELPER_H
#define WORKER_LAUNCHER_HELPER_H

#include "kernelgate/buffer.h"
#include "worker/sandbox/confinement.h"
#include "worker/sandbox/reports.h"

struct helper {
    pid_t pid;
    struct reports *reports; /* NULL unless it runs. */
    struct buffer output;    /* The end of what it wrote that was no report: the reason, if it fails. */
};

/* False with errno if it has no socket. If the program cannot be run, `ended` follows, and `output` has why.
 */
bool helper_start(struct helper *helper, uv_loop_t *loop, const struct report_events *events, void *context,
                  const json_t *argv, const json_t *env, const char *folder,
                  const struct confinement *mounts);
/* Adds to `output`. */
void helper_note(struct helper *helper, const char *text);
/* For `ended`: collects the process, and gives the last line of its output, to free(). */
char *helper_finish(struct helper *helper, uv_loop_t *loop);

#endif
