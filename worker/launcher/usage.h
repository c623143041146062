/* A sandbox's recent use of CPU, memory and disk, put together from what the watchdog measures anyway. */
#ifndef WORKER_LAUNCHER_USAGE_H
#define WORKER_LAUNCHER_USAGE_H

#include <jansson.h>
#include <stdint.h>

#include "kernelgate/buffer.h"

struct inspection;
struct sandbox;

/* A zeroed one is empty. */
struct usage_history {
    struct buffer samples; /* Oldest first. There is none for a period in which nothing ran. */
    int64_t cpu_ms;        /* Its processes' sum, when last measured. */
    uint64_t measured_ms;
    bool is_measuring;
};

/* After its memory has been measured. */
void usage_note(const struct inspection *inspection);

/* Measures now, and later gives the reply of `usage_history`, which the callee owns. */
void sandbox_usage_history(struct sandbox *sandbox, void (*done)(void *context, json_t *history),
                           void *context);

#endif
