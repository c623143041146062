/* A process's Prometheus metrics. Define each as a static beside the code that it counts. */
#ifndef KERNELGATE_METRICS_H
#define KERNELGATE_METRICS_H

#include <jansson.h>
#include <stdbool.h>

#include "kernelgate/buffer.h"

enum {
    METRIC_MAX_SERIES = 24
};

struct metric {
    const char *name; /* Starts with kernelgate_. One that ends in _total is a counter, any other a gauge. */
    const char *help;
    const char *label; /* The name of its one label, or NULL. */

    /* The rest is filled in on first use. */
    struct metric *next;
    int series_count;
    struct {
        char label_value[32];
        double value;
    } series[METRIC_MAX_SERIES];
};

/* `label_value` is NULL without a label, and otherwise one of a few words of ours: never a user's text. */
void metric_add(struct metric *metric, const char *label_value, double amount);
void metric_set(struct metric *metric, const char *label_value, double value);

/* This process's metrics, with its memory, CPU time and descriptors, as JSON that can cross the bus. */
json_t *metrics_snapshot(void);
/* Renders the text format from {"": own snapshot, WORKER: its snapshot, ...}, adding the label `worker`. */
void metrics_render(struct buffer *out, const json_t *snapshots);

#endif
