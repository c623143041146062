/* A sandbox's use of CPU, memory and disk over time. */
#include "gateway/doors/e2b/e2b.h"

static json_t *sample_new(const json_t *usage, const json_t *sample)
{
    json_int_t time_ms = json_get_integer(sample, "time", 0), cpus = json_get_integer(usage, "cpus", 1);
    return json_pack(
        "{so sI sI sf sO sO si sO sO}", "timestamp", json_from_time(time_ms), "timestampUnix", time_ms / 1000,
        "cpuCount", cpus, "cpuUsedPct", 100 * json_get_number(sample, "cpus", 0) / (double)cpus, "memUsed",
        json_object_get(sample, "memory_bytes"), "memTotal", json_object_get(usage, "memory_limit_bytes"),
        "memCache", 0, "diskUsed", json_object_get(sample, "disk_bytes"), "diskTotal",
        json_object_get(usage, "disk_limit_bytes"));
}

static void on_usage(void *context, json_t *usage, const struct failure *failure)
{
    struct http_request *request = context;
    struct failure bad;
    int64_t start_s = 0, end_s = INT64_MAX;
    if (failure || http_query_integer(request, "start", 0, INT64_MAX, &start_s, &bad) != 0 ||
        http_query_integer(request, "end", 0, INT64_MAX, &end_s, &bad) != 0) {
        http_fail(request, failure ? failure : &bad);
        return;
    }
    json_t *chosen = json_array(), *samples = json_object_get(usage, "samples");
    for (size_t i = 0; i < json_array_size(samples); i++) {
        int64_t time_s = json_get_integer(json_array_get(samples, i), "time", 0) / 1000;
        if (time_s >= start_s && time_s <= end_s)
            json_array_append_new(chosen, sample_new(usage, json_array_get(samples, i)));
    }
    http_reply_json(request, 200, chosen);
}

void e2b_get_metrics(struct http_request *request)
{
    e2b_ask(request, e2b_message("usage_history", e2b_sandbox_id(request)), on_usage, request);
}
