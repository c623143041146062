/* Notebooks with runs under way are listed in Redis, so that any gateway goes on after another has gone. */
#include "gateway/doors/notebooks/recorder.h"

#include <stdlib.h>
#include <sys/param.h>

#include "gateway/doors/notebooks/recording.h"
#include "kernelgate/clock.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/records.h"
#include "kernelgate/table.h"
#include "kernelgate/text.h"

/* Its value is {user, id, session, incarnation?, after, executions, saved_at}. */
#define KIND "notebook_runs"

enum {
    SWEEP_MS = 2000,
    MAX_RECORDINGS = 2000,
    MAX_RUNS = 500
};

struct recorder {
    struct gateway *gateway;
    uv_timer_t timer;
    struct table recordings; /* By their records' keys. */
    json_t *listed;          /* The keys that this sweep has met. */
    size_t held_bytes;       /* By all recordings. */
};

static void sweep(uv_timer_t *timer);
static void tend(struct recorder *recorder, const char *key, json_t *runs);

static json_t *describe_runs(const struct notebook_job *job)
{
    json_t *state =
        json_parse(json_string_value(job->state), json_string_length(job->state), &(struct failure){0});
    const json_t *cursor = json_object_get(state, "cursor"), *runs = json_object_get(state, "unfinished");
    json_t *executions = json_array(), *described = NULL;
    int64_t after = INT64_MAX;
    for (size_t i = 0; i < MIN(json_array_size(runs), MAX_RUNS); i++) {
        const json_t *run = json_array_get(runs, i);
        if (json_object_get(run, "ended") || !schema_is_id(json_get_text(run, "execution")))
            continue;
        json_array_append(executions, json_object_get(run, "execution"));
        after = MIN(after, json_get_integer(run, "after", 0));
    }
    const char *session = json_get_text(cursor, "session"),
               *incarnation = json_get_text(cursor, "incarnation");
    if (json_array_size(executions) > 0 && schema_is_id(session))
        described = json_pack("{ss ss ss ss* sI sO sI}", "user", job->caller.user, "id", job->id, "session",
                              session, "incarnation", schema_is_id(incarnation) ? incarnation : NULL, "after",
                              (json_int_t)MAX(after, 0), "executions", executions, "saved_at",
                              (json_int_t)clock_unix_ms());
    json_decref(executions);
    json_decref(state);
    return described;
}

void recorder_note_save(struct recorder *recorder, const struct notebook_job *job)
{
    if (recorder->gateway->stopping)
        return;
    json_t *runs = job->state ? describe_runs(job) : NULL;
    char *key = text_format("%s:%s", job->caller.user, job->id);
    struct record_id id = {KIND, "", key};
    struct record_write write = {.if_version = RECORD_ANY_VERSION, .payer = job->caller.user};
    if (runs) {
        records_put(recorder->gateway->bus, id, runs, &write, NULL, NULL);
        /* At once, since a session that closes can no longer be found. */
        tend(recorder, key, runs);
    } else {
        records_delete(recorder->gateway->bus, id, NULL, NULL);
        if (table_get(&recorder->recordings, key))
            recording_drop(table_remove(&recorder->recordings, key));
    }
    json_decref(runs);
    free(key);
}

static void on_saved(void *recorder, const struct notebook_job *job)
{
    recorder_note_save(recorder, job);
}

static void tend(struct recorder *recorder, const char *key, json_t *runs)
{
    struct recording *recording = table_get(&recorder->recordings, key);
    if (!recording && table_size(&recorder->recordings) >= MAX_RECORDINGS)
        return;
    if (!recording) {
        recording = recording_new(recorder->gateway, key, &recorder->held_bytes, on_saved, recorder);
        table_put(&recorder->recordings, key, recording);
    }
    json_object_set_new(recorder->listed, key, json_true());
    if (!recording_tend(recording, runs))
        records_delete(recorder->gateway->bus, (struct record_id){KIND, "", key}, NULL, NULL);
}

static void drop_unlisted(void *recording, void *context)
{
    struct recorder *recorder = context;
    if (!json_object_get(recorder->listed, recording_key(recording)))
        recording_drop(table_remove(&recorder->recordings, recording_key(recording)));
}

static void on_listed(void *context, json_t *page, const struct failure *failure)
{
    struct recorder *recorder = context;
    if (recorder->gateway->stopping)
        return;
    const json_t *records = json_object_get(page, "records");
    for (size_t i = 0; i < json_array_size(records); i++) {
        const json_t *record = json_array_get(records, i);
        tend(recorder, json_get_text(record, "key"), json_object_get(record, "value"));
    }
    if (json_get_text(page, "next")) {
        records_list(recorder->gateway->bus, KIND, "", json_get_text(page, "next"), RECORDS_MAX_PAGE,
                     on_listed, recorder);
        return;
    }
    if (!failure)
        table_each(&recorder->recordings, drop_unlisted, recorder);
    uv_timer_start(&recorder->timer, sweep, SWEEP_MS, 0);
}

static void sweep(uv_timer_t *timer)
{
    struct recorder *recorder = CONTAINER_OF(timer, struct recorder, timer);
    json_object_clear(recorder->listed);
    records_list(recorder->gateway->bus, KIND, "", NULL, RECORDS_MAX_PAGE, on_listed, recorder);
}

struct recorder *recorder_new(struct gateway *gateway)
{
    struct recorder *recorder = memory_new(sizeof *recorder);
    *recorder = (struct recorder){.gateway = gateway, .listed = json_object()};
    uv_timer_init(gateway->loop, &recorder->timer);
    uv_timer_start(&recorder->timer, sweep, 0, 0);
    return recorder;
}

void recorder_stop(struct recorder *recorder)
{
    uv_close((uv_handle_t *)&recorder->timer, NULL);
    json_object_clear(recorder->listed);
    table_each(&recorder->recordings, drop_unlisted, recorder);
}

void recorder_free(struct recorder *recorder)
{
    table_free(&recorder->recordings);
    json_decref(recorder->listed);
    free(recorder);
}
