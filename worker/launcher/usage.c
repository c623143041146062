#include "worker/launcher/usage.h"

#include <stdlib.h>
#include <sys/param.h>

#include "kernelgate/clock.h"
#include "kernelgate/memory.h"
#include "worker/launcher/inspection.h"
#include "worker/launcher/program_template.h"

enum {
    PERIOD_MS = 5000,
    PERIODS_KEPT = 720,
    SHORTEST_SPAN_MS = 1000, /* CPU time comes in steps, which would swamp a shorter one. */
};

struct sample {
    int64_t period; /* Counted from 1970. */
    int64_t cpu_ms, memory_bytes, disk_bytes;
};

static size_t count_of(const struct usage_history *history)
{
    return history->samples.size / sizeof(struct sample);
}

static struct sample *sample_at(const struct usage_history *history, size_t index)
{
    return (struct sample *)history->samples.data + index;
}

static void record(const struct inspection *inspection, int64_t disk_bytes)
{
    struct usage_history *history = &inspection->sandbox->usage;
    int64_t period = clock_unix_ms() / PERIOD_MS;
    if (inspection->began_ms < history->measured_ms)
        return;
    if (count_of(history) == 0 || sample_at(history, count_of(history) - 1)->period < period)
        buffer_append(&history->samples, &(struct sample){period}, sizeof(struct sample));
    if (count_of(history) > PERIODS_KEPT)
        buffer_consume(&history->samples, sizeof(struct sample));
    struct sample *sample = sample_at(history, count_of(history) - 1);
    /* The sum falls when a command ends, and takes its time with it. */
    sample->cpu_ms += MAX(inspection->cpu_ms - history->cpu_ms, 0);
    sample->memory_bytes = inspection->total_memory_bytes;
    sample->disk_bytes = disk_bytes;
    history->cpu_ms = inspection->cpu_ms;
    history->measured_ms = inspection->began_ms;
}

void usage_note(const struct inspection *inspection)
{
    record(inspection, inspection->sandbox->watchdog.disk_bytes);
}

static json_t *describe(const struct sandbox *sandbox)
{
    const struct usage_history *history = &sandbox->usage;
    int64_t now_ms = clock_unix_ms(), last = now_ms / PERIOD_MS;
    int64_t first =
        count_of(history) > 0 ? MAX(sample_at(history, 0)->period, last - PERIODS_KEPT + 1) : last + 1;
    int cpus = launcher_cpu_count(sandbox->launcher);
    json_t *samples = json_array();
    size_t index = 0;
    for (int64_t period = first; period <= last; period++) {
        while (index + 1 < count_of(history) && sample_at(history, index + 1)->period <= period)
            index++;
        const struct sample *sample = sample_at(history, index);
        int64_t end_ms = MIN((period + 1) * PERIOD_MS, now_ms),
                span_ms = MAX(end_ms - period * PERIOD_MS, SHORTEST_SPAN_MS);
        double used = sample->period == period ? (double)sample->cpu_ms / (double)span_ms : 0;
        json_array_append_new(samples,
                              json_pack("{sI sf sI sI}", "time", (json_int_t)end_ms, "cpus", MIN(used, cpus),
                                        "memory_bytes", (json_int_t)sample->memory_bytes, "disk_bytes",
                                        (json_int_t)sample->disk_bytes));
    }
    return json_pack("{si sI sI so}", "cpus", cpus, "memory_limit_bytes", (json_int_t)sandbox->memory_mb * MB,
                     "disk_limit_bytes", (json_int_t)sandbox->disk_mb * MB, "samples", samples);
}

struct query {
    void (*done)(void *context, json_t *history);
    void *context;
    bool measures; /* One at a time does, since that walks the folders. */
};

static void measure(struct pool_job *job)
{
    const struct inspection *inspection = inspection_of(job);
    if (((const struct query *)inspection->context)->measures) {
        inspect_disk(job);
        inspect_memory(job);
    }
}

static void on_measured(struct pool_job *job)
{
    struct inspection *inspection = inspection_of(job);
    struct sandbox *sandbox = inspection->sandbox;
    struct query *query = inspection->context;
    if (query->measures) {
        sandbox->usage.is_measuring = false;
        record(inspection, inspection->disk_bytes);
        /* Even if a later measurement came back first, since that was the quick sum, and of no files. */
        struct sample *newest = sample_at(&sandbox->usage, count_of(&sandbox->usage) - 1);
        newest->memory_bytes = inspection->total_memory_bytes;
        newest->disk_bytes = inspection->disk_bytes;
    }
    query->done(query->context, describe(sandbox));
    free(query);
    inspection_free(inspection);
}

void sandbox_usage_history(struct sandbox *sandbox, void (*done)(void *context, json_t *history),
                           void *context)
{
    struct inspection *inspection = inspection_new(sandbox);
    struct query *query = inspection->context = memory_new(sizeof *query);
    *query = (struct query){done, context, !sandbox->usage.is_measuring};
    sandbox->usage.is_measuring = true;
    /* Just after a cell, the quick sum would count the new standby as a second kernel. */
    inspection->wants_exact_memory = true;
    thread_pool_submit(sandbox->launcher->disk_threads, &inspection->job, measure, on_measured);
}
