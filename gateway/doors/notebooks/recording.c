#include "gateway/doors/notebooks/recording.h"

#include <stdlib.h>

#include "gateway/doors/notebooks/job.h"
#include "gateway/doors/notebooks/outputs.h"
#include "gateway/doors/notebooks/splice.h"
#include "gateway/hub/hub.h"
#include "kernelgate/clock.h"
#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/table.h"
#include "kernelgate/text.h"

enum {
    /* An open page saves sooner than this, and then there is nothing to do. */
    GRACE_MS = 1500,
    /* How long after a save its runs may still be on their way to the session. */
    ARRIVAL_MS = 60000,
    RETRY_MS = 30000,
    GIVE_UP_MS = 7 * 86400 * 1000,
    RUN_MAX_BYTES = 40000000,
    ALL_MAX_BYTES = 400000000
};

struct run {
    char execution[ID_SIZE];
    struct outputs outputs;
    size_t bytes;
    bool was_seen, is_cut;
    bool lacks_start; /* The log had lost its first events. */
    bool is_left_out; /* The notebook had no room for its output, so the next save has a note instead. */
    json_t *done;     /* Its last event, or NULL. */
    uint64_t ended_ms;
};

struct recording {
    struct gateway *gateway;
    char *key;
    size_t *held_bytes;
    recording_saved *on_saved;
    void *context;

    struct caller caller;
    json_t *listed;    /* The value of its record. */
    struct table runs; /* By execution. */
    struct hub_follower *follower;
    bool is_caught_up, is_over;
    bool is_saving, is_dropped;
    uint64_t retry_at_ms;
};

struct recording *recording_new(struct gateway *gateway, const char *key, size_t *held_bytes,
                                recording_saved *on_saved, void *context)
{
    struct recording *recording = memory_new(sizeof *recording);
    *recording = (struct recording){gateway, text_copy(key), NULL, on_saved, context};
    recording->held_bytes = held_bytes;
    return recording;
}

const char *recording_key(const struct recording *recording)
{
    return recording->key;
}

static void drop_run(void *value, void *context)
{
    struct run *run = value;
    struct recording *recording = context;
    table_remove(&recording->runs, run->execution);
    *recording->held_bytes -= run->bytes;
    outputs_free(&run->outputs);
    json_decref(run->done);
    free(run);
}

static void stop_following(struct recording *recording)
{
    hub_unfollow(recording->follower);
    recording->follower = NULL;
    table_each(&recording->runs, drop_run, recording);
}

void recording_drop(struct recording *recording)
{
    stop_following(recording);
    recording->is_dropped = true;
    if (recording->is_saving)
        return;
    table_free(&recording->runs);
    json_decref(recording->listed);
    free(recording->key);
    free(recording);
}

static void note_gap(void *value, void *context)
{
    struct run *run = value;
    if (run->done)
        return;
    run->lacks_start = !run->was_seen;
    outputs_note(&run->outputs, "Some of this cell's output is missing: the server no longer keeps it.");
}

static bool admit_output(struct recording *recording, struct run *run, const struct hub_event *event)
{
    bool is_small_end = event->type != EVENT_STREAM && event->type != EVENT_DISPLAY && event->size < 100000;
    bool fits =
        run->bytes + event->size <= RUN_MAX_BYTES && *recording->held_bytes + event->size <= ALL_MAX_BYTES;
    if (!fits && !run->is_cut)
        outputs_note(&run->outputs, "Some output was dropped: it was too much to keep with no page open.");
    run->is_cut |= !fits;
    return fits || (is_small_end && event->type != EVENT_ASK_USER);
}

static void release_room(struct recording *recording, struct run *run)
{
    *recording->held_bytes -= run->bytes;
    run->bytes = 0;
    run->is_cut = false;
}

static void on_event(void *context, const struct hub_event *event)
{
    struct recording *recording = context;
    if (event->type == EVENT_GAP)
        table_each(&recording->runs, note_gap, NULL);
    struct run *run = event->execution ? table_get(&recording->runs, event->execution) : NULL;
    if (!run || run->done || event->type == EVENT_COMM)
        return;
    json_t *fields = hub_prepared(event)->value;
    /* A plot that is drawn again and again takes the room of one. */
    bool is_new_output = event->type == EVENT_STREAM || event->type == EVENT_RESULT ||
                         (event->type == EVENT_DISPLAY && !json_get_flag(fields, "update", false));
    if (run->outputs.clears_before_next && is_new_output)
        release_room(recording, run);
    if (!admit_output(recording, run, event))
        return;
    /* A gap from before the run began took nothing of it. */
    if (event->type == EVENT_QUEUED || event->type == EVENT_STARTED) {
        outputs_free(&run->outputs);
        run->lacks_start = false;
    }
    run->was_seen = true;
    run->bytes += event->size;
    *recording->held_bytes += event->size;
    outputs_add(&run->outputs, event->type, fields);
    if (event->type == EVENT_CLEAR && !run->outputs.clears_before_next)
        release_room(recording, run);
    if (event->type == EVENT_DONE) {
        run->done = json_incref(fields);
        run->ended_ms = uv_now(recording->gateway->loop);
    }
}

static void on_caught_up(void *recording, json_t *attached)
{
    ((struct recording *)recording)->is_caught_up = true;
}

static void on_end(void *context, const struct failure *failure)
{
    struct recording *recording = context;
    recording->follower = NULL;
    recording->is_over = !failure || failure->code == FAILURE_NOT_FOUND || failure->code == FAILURE_CONFLICT;
}

static void follow(struct recording *recording)
{
    static const struct hub_follow_handlers handlers = {on_event, on_caught_up, on_end, hub_parse_event};
    const json_t *listed = recording->listed, *executions = json_object_get(listed, "executions");
    stop_following(recording);
    for (size_t i = 0; i < json_array_size(executions); i++) {
        const char *execution = json_string_value(json_array_get(executions, i));
        if (table_get(&recording->runs, execution))
            continue;
        struct run *run = memory_new(sizeof *run);
        snprintf(run->execution, sizeof run->execution, "%s", execution);
        table_put(&recording->runs, run->execution, run);
    }
    recording->is_caught_up = recording->is_over = false;
    recording->follower = hub_follow(recording->gateway->hub, &recording->caller,
                                     json_get_text(listed, "session"), json_get_integer(listed, "after", 0),
                                     json_get_text(listed, "incarnation"), &handlers, recording);
}

/* The run that the record lists at `index`, or NULL. */
static struct run *listed_run(const struct recording *recording, size_t index)
{
    const json_t *executions = json_object_get(recording->listed, "executions");
    return table_get(&recording->runs, json_string_value(json_array_get(executions, index)));
}

static size_t count_listed(const struct recording *recording)
{
    return json_array_size(json_object_get(recording->listed, "executions"));
}

/* False if all were left out already. Then the next try is with all of them again, as there may be room by
 * then. */
static bool leave_out_largest(struct recording *recording)
{
    struct run *largest = NULL;
    for (size_t i = 0; i < count_listed(recording); i++) {
        struct run *run = listed_run(recording, i);
        if (run && run->done && !run->is_left_out && (!largest || run->bytes > largest->bytes))
            largest = run;
    }
    if (largest) {
        largest->is_left_out = true;
        return true;
    }
    for (size_t i = 0; i < count_listed(recording); i++) {
        if (listed_run(recording, i))
            listed_run(recording, i)->is_left_out = false;
    }
    return false;
}

static void end_saving(struct recording *recording, const struct failure *failure)
{
    recording->is_saving = false;
    if (recording->is_dropped) {
        recording_drop(recording);
    } else if (failure && failure->code != FAILURE_CONFLICT) {
        if (recording->retry_at_ms == 0)
            log_warning("Output cannot be saved in the notebook %s for now. %s", recording->key,
                        failure->message);
        recording->retry_at_ms = uv_now(recording->gateway->loop) + RETRY_MS;
    }
}

static void on_saved(struct notebook_job *job, const struct failure *failure)
{
    struct recording *recording = job->context;
    if (!failure)
        recording->on_saved(recording->context, job);
    else if (failure->code == FAILURE_TOO_LARGE && leave_out_largest(recording))
        failure = NULL; /* It is tried again when it is next tended. */
    end_saving(recording, failure);
}

static void splice_excuse(struct buffer *content, struct cell_results results)
{
    struct outputs note = {0};
    struct buffer text = {0};
    outputs_note(&note, "This cell's output was too large to keep in the notebook.");
    outputs_write(&note, &text);
    results.outputs = text.data;
    results.appends = true;
    splice_results(content, &results, NOTEBOOK_MAX_BYTES);
    buffer_free(&text);
    outputs_free(&note);
}

/* In the pool. Until this, the job's `state` is parsed, and each of its `results` has the `run` there that it
 * is for. */
static void splice_all(struct notebook_job *job)
{
    for (size_t i = 0; i < json_array_size(job->results); i++) {
        const json_t *result = json_array_get(job->results, i);
        json_t *run = json_object_get(result, "run");
        struct cell_results results = {json_get_text(run, "cell"),
                                       json_get_integer(run, "index", 0),
                                       json_get_text(run, "source"),
                                       json_get_text(result, "outputs"),
                                       json_get_flag(result, "appends", false),
                                       json_get_integer(result, "count", 0)};
        bool is_named = results.id && results.source;
        bool was_kept =
            is_named && results.outputs && splice_results(&job->content, &results, NOTEBOOK_MAX_BYTES);
        if (is_named && !was_kept)
            splice_excuse(&job->content, results);
        /* With no `done`, the page takes the run from the log, for as long as that has it. */
        json_object_set_new(run, "ended",
                            was_kept ? json_pack("{sO}", "done", json_object_get(result, "done"))
                                     : json_object());
    }
    struct buffer text = {0};
    json_append(&text, job->state);
    json_decref(job->state);
    job->state = json_stringn_nocheck(text.data, text.size);
    buffer_free(&text);
}

/* Shares nothing with the recording, which goes on while the pool works. */
static json_t *result_of(struct run *run, json_t *listed)
{
    struct buffer text = {0};
    if (!run->is_left_out)
        outputs_write(&run->outputs, &text);
    json_t *outputs = run->is_left_out ? NULL : json_stringn_nocheck(text.data, text.size);
    json_t *result = json_pack(
        "{sO so* sb sI so}", "run", listed, "outputs", outputs, "appends", run->lacks_start, "count",
        (json_int_t)(run->lacks_start ? json_get_integer(listed, "count", 0) : run->outputs.count), "done",
        json_deep_copy(run->done));
    buffer_free(&text);
    return result;
}

static void on_loaded(struct notebook_job *loaded, const struct failure *failure)
{
    struct recording *recording = loaded->context;
    if (failure || recording->is_dropped) {
        end_saving(recording, failure);
        return;
    }
    json_t *state = loaded->state ? json_parse(json_string_value(loaded->state),
                                               json_string_length(loaded->state), &(struct failure){0})
                                  : NULL;
    json_t *unfinished = json_object_get(state, "unfinished"), *results = json_array();
    json_t *taken = json_object(); /* A state that named one run many times would have it copied as often. */
    for (size_t i = 0; i < json_array_size(unfinished); i++) {
        json_t *listed = json_array_get(unfinished, i);
        const char *execution = json_get_text(listed, "execution");
        struct run *run = execution ? table_get(&recording->runs, execution) : NULL;
        if (!run || !run->done || json_object_get(listed, "ended"))
            continue;
        if (json_object_get(taken, execution))
            json_object_set_new(listed, "ended", json_object());
        else
            json_array_append_new(results, result_of(run, listed));
        json_object_set_new(taken, execution, json_true());
    }
    json_decref(taken);
    if (json_array_size(results) == 0) { /* Someone else has saved them, and the record is behind. */
        json_decref(results);
        json_decref(state);
        on_saved(loaded, NULL);
        return;
    }
    struct notebook_job *job =
        notebook_job_new(loaded->gateway, &loaded->caller, loaded->id, on_saved, recording);
    job->version = json_get_integer(loaded->summary, "version", 0);
    job->state = state;
    job->results = results;
    buffer_move(&job->content, &loaded->content);
    notebook_work(job, splice_all, notebook_save);
}

bool recording_tend(struct recording *recording, json_t *listed)
{
    json_decref(recording->listed);
    recording->listed = json_incref(listed);
    recording->caller = caller_make(json_get_text(listed, "user"), "notebooks", SCOPE_EXECUTE | SCOPE_WATCH);
    if (recording->is_saving)
        return true;

    uint64_t now_ms = uv_now(recording->gateway->loop), first_end_ms = UINT64_MAX;
    bool knows_all = true, saw_any = false;
    for (size_t i = 0; i < count_listed(recording); i++) {
        const struct run *run = listed_run(recording, i);
        knows_all &= run != NULL;
        saw_any |= run && run->was_seen;
        if (run && run->done && run->ended_ms < first_end_ms)
            first_end_ms = run->ended_ms;
    }
    if (first_end_ms != UINT64_MAX) {
        if (now_ms >= first_end_ms + GRACE_MS && now_ms >= recording->retry_at_ms) {
            recording->is_saving = true;
            notebook_load(notebook_job_new(recording->gateway, &recording->caller,
                                           json_get_text(listed, "id"), on_loaded, recording));
        }
        return now_ms < first_end_ms + GIVE_UP_MS;
    }
    bool is_old = clock_unix_ms() > json_get_integer(listed, "saved_at", 0) + ARRIVAL_MS;
    if (is_old && knows_all && (recording->is_over || (recording->is_caught_up && !saw_any)))
        return false;
    if (!knows_all || !recording->follower)
        follow(recording);
    return true;
}
