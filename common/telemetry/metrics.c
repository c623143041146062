#include "kernelgate/metrics.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <uv.h>

#include "kernelgate/json.h"

static struct metric *used_metrics;

static struct metric memory_metric = {"kernelgate_process_resident_bytes", "The process's resident memory."};
static struct metric cpu_metric = {"kernelgate_process_cpu_seconds_total",
                                   "CPU time that the process has used."};
static struct metric descriptors_metric = {"kernelgate_process_descriptors",
                                           "The process's open descriptors."};

/* Once a metric has all the series that it may, further label values are counted in its last one. */
static double *series_value(struct metric *metric, const char *label_value)
{
    if (!label_value)
        label_value = "";
    if (metric->series_count == 0) {
        metric->next = used_metrics;
        used_metrics = metric;
    }
    for (int i = 0; i < metric->series_count; i++) {
        if (strcmp(metric->series[i].label_value, label_value) == 0)
            return &metric->series[i].value;
    }
    if (metric->series_count < METRIC_MAX_SERIES) {
        int added = metric->series_count++;
        snprintf(metric->series[added].label_value, sizeof metric->series[added].label_value, "%s",
                 metric->series_count < METRIC_MAX_SERIES ? label_value : "other");
    }
    return &metric->series[metric->series_count - 1].value;
}

void metric_add(struct metric *metric, const char *label_value, double amount)
{
    *series_value(metric, label_value) += amount;
}

void metric_set(struct metric *metric, const char *label_value, double value)
{
    *series_value(metric, label_value) = value;
}

static void measure_process(void)
{
    size_t resident;
    if (uv_resident_set_memory(&resident) == 0)
        metric_set(&memory_metric, NULL, (double)resident);
    metric_set(&cpu_metric, NULL, (double)clock() / CLOCKS_PER_SEC);

    DIR *folder = opendir("/proc/self/fd");
    if (folder) {
        int count = -3; /* ".", ".." and the folder's own descriptor. */
        while (readdir(folder))
            count++;
        closedir(folder);
        metric_set(&descriptors_metric, NULL, count);
    }
}

json_t *metrics_snapshot(void)
{
    measure_process();
    json_t *snapshot = json_object();
    for (const struct metric *metric = used_metrics; metric; metric = metric->next) {
        json_t *values = json_object();
        for (int i = 0; i < metric->series_count; i++)
            json_object_set_new(values, metric->series[i].label_value, json_real(metric->series[i].value));
        json_object_set_new(
            snapshot, metric->name,
            json_pack("{ss ss* so}", "help", metric->help, "label", metric->label, "values", values));
    }
    return snapshot;
}

static void render_series(struct buffer *out, const char *name, const char *worker, const json_t *metric)
{
    const char *label = json_get_text(metric, "label"), *label_value;
    json_t *value;
    json_object_foreach(json_object_get(metric, "values"), label_value, value)
    {
        buffer_append_text(out, name);
        const char *separator = "{";
        if (worker[0] != '\0') {
            buffer_append_text(out, "{worker=");
            json_append_string(out, worker, strlen(worker));
            separator = ",";
        }
        if (label) {
            buffer_printf(out, "%s%s=", separator, label);
            json_append_string(out, label_value, strlen(label_value));
        }
        buffer_printf(out, "%s %.15g\n", label || worker[0] != '\0' ? "}" : "", json_number_value(value));
    }
}

void metrics_render(struct buffer *out, const json_t *snapshots)
{
    /* The format wants all of a metric's series together, whichever process they come from. */
    json_t *families = json_object(), *snapshot, *family;
    const char *worker, *name;
    json_object_foreach((json_t *)snapshots, worker, snapshot) json_object_update_missing(families, snapshot);

    json_object_foreach(families, name, family)
    {
        const char *suffix = strrchr(name, '_'), *help = json_get_text(family, "help");
        buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help ? help : "", name,
                      suffix && strcmp(suffix, "_total") == 0 ? "counter" : "gauge");
        json_object_foreach((json_t *)snapshots, worker, snapshot)
            render_series(out, name, worker, json_object_get(snapshot, name));
    }
    json_decref(families);
}
