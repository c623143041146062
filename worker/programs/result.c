/* A run's verdict, in the protocol's words. */
#include "worker/programs/internal.h"

#include <sys/wait.h>

#include "kernelgate/json.h"

/* The protocol has fewer statuses than there are limits, so the message says which it was. */
static const char *const limit_statuses[] = {[LIMIT_TIME] = "timeout",
                                             [LIMIT_MEMORY] = "memory",
                                             [LIMIT_PROCESSES] = "memory",
                                             [LIMIT_OUTPUT] = "output",
                                             [LIMIT_DISK] = "output"};

static json_t *describe_limit(enum limit limit, const struct limits *limits)
{
    switch (limit) {
    case LIMIT_TIME:
        return json_sprintf("The program ran for more than %g s (timeout_s).",
                            (double)limits->timeout_ms / 1000);
    case LIMIT_MEMORY:
        return json_sprintf("The program used more than %g MB of memory (memory_mb).",
                            (double)limits->memory_bytes / MB);
    case LIMIT_PROCESSES:
        return json_sprintf("The program had more than %lld processes and threads (limits.processes).",
                            (long long)limits->processes);
    case LIMIT_OUTPUT:
        return json_sprintf("The program printed more than %g MB (limits.output_mb).",
                            (double)limits->output_bytes / MB);
    case LIMIT_DISK:
        return json_sprintf("The program's files came to more than %g MB (limits.disk_mb).",
                            (double)limits->disk_bytes / MB);
    case LIMIT_NONE:
        break;
    }
    return NULL;
}

static json_t *text_of(const struct buffer *bytes)
{
    return json_from_bytes(bytes->data ? bytes->data : "", bytes->size);
}

json_t *result_make(const struct run *run, struct failure *failure)
{
    if (run->failure) {
        *failure = *run->failure;
        return NULL;
    }
    json_t *files = task_unpack_fetched(run, failure);
    if (!files)
        return NULL;
    const char *status = WIFSIGNALED(run->status) ? "signal" : "exited";
    int code = WIFSIGNALED(run->status) ? -WTERMSIG(run->status) : WEXITSTATUS(run->status);
    bool is_past_limit = run->passed != LIMIT_NONE;
    return json_pack(
        "{ss so so so s{sI sI sI} so so*}", "status", is_past_limit ? limit_statuses[run->passed] : status,
        "exit_code", is_past_limit ? json_null() : json_integer(code), "stdout",
        text_of(&run->pipes[0].bytes), "stderr", text_of(&run->pipes[1].bytes), "usage", "wall_ms",
        (json_int_t)(run->ended_ms - run->started_ms), "cpu_ms", (json_int_t)run->cpu_ms, "memory_mb",
        (json_int_t)((run->peak_memory_bytes + MB - 1) / MB), "files", files, "message",
        describe_limit(run->passed, &run->limits));
}
