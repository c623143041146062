/* Writes a session's events to its log. Output can be large, so it is rendered here without jansson. */
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/metrics.h"
#include "kernelgate/text.h"
#include "worker/link/link.h"
#include "worker/session/keeping.h"
#include "worker/session/session.h"

static struct metric event_bytes = {"kernelgate_event_bytes_total",
                                    "Bytes of events written to sessions' logs."};
static struct metric dropped_bytes = {"kernelgate_output_dropped_bytes_total",
                                      "Bytes of output dropped past the output limit."};

static const char *const stream_names[] = {[LINK_STDOUT] = "stdout", [LINK_STDERR] = "stderr"};

static const char *current_execution(const struct session *session)
{
    return session->cell.id[0] ? session->cell.id : NULL;
}

static void pace_reading(struct session *session)
{
    bool congested = session->link && bus_session_congested(session->bus);
    if (congested != session->reading_paused && session->link)
        link_pause_reading(session->link, congested);
    session->reading_paused = congested;
}

static void append(struct session *session, struct bus_event event, struct buffer *text)
{
    if (session->bus) {
        event.json = text->data;
        event.size = text->size;
        event.holder = text;
        bus_session_append(session->bus, &event);
        metric_add(&event_bytes, NULL, (double)event.size);
        pace_reading(session);
    }
    buffer_free(text);
}

void events_append(struct session *session, const json_t *event, const char *memo)
{
    struct buffer text = {0};
    json_append(&text, event);
    /* A job's events are filed under its id, as a cell's are. */
    const char *job = json_get_text(event, "job");
    append(session,
           (struct bus_event){.type = event_type_of(event),
                              .execution = job ? job : json_get_text(event, "execution"),
                              .prompt = json_get_text(event, "prompt"),
                              .state = json_get_text(event, "state"),
                              .memo = memo},
           &text);
}

/* Ids and type names need no escaping. */
static void begin_event(struct session *session, struct buffer *text, enum event_type type)
{
    buffer_printf(text, "{\"type\":\"%s\",\"session\":\"%s\",\"seq\":%lld,\"time\":%lld,",
                  event_type_name(type), session->name, (long long)machine_take_seq(session->machine),
                  (long long)session_now(session).unix_ms);
    if (current_execution(session))
        buffer_printf(text, "\"execution\":\"%s\",", session->cell.id);
    else
        buffer_append_text(text, "\"execution\":null,");
}

static void on_text(void *context, int stream, const char *data, size_t size)
{
    struct session *session = context;
    if (current_execution(session))
        excerpt_add(&session->cell.excerpt, data, size);
    if (machine_has_effects(session->machine)) {
        /* Events with earlier numbers are still to be written, so this one goes behind them. */
        machine_emit(session->machine, session_now(session), EVENT_STREAM,
                     json_pack("{ss? ss so}", "execution", current_execution(session), "name",
                               stream_names[stream], "text", json_from_bytes(data, size)));
        return;
    }
    struct buffer text = {0};
    begin_event(session, &text, EVENT_STREAM);
    buffer_printf(&text, "\"name\":\"%s\",\"text\":", stream_names[stream]);
    json_append_string(&text, data, size);
    buffer_append_text(&text, "}");
    append(session, (struct bus_event){.type = EVENT_STREAM, .execution = current_execution(session)}, &text);
}

static void on_dropped(void *context, int64_t bytes)
{
    struct session *session = context;
    metric_add(&dropped_bytes, NULL, (double)bytes);
    machine_emit(
        session->machine, session_now(session), EVENT_TRUNCATED,
        json_pack("{ss? sI so}", "execution", current_execution(session), "bytes", (json_int_t)bytes,
                  "message",
                  json_sprintf("Output passed its limit of %g MB, so only the newest lines are shown. "
                               "Raise limits.output_mb when creating the session, or write to a file.",
                               (double)session->output.limit_bytes / 1e6)));
}

const struct output_sink events_sink = {on_text, on_dropped};

void events_stream(struct session *session, int stream, const char *text, size_t size)
{
    int64_t flush_at_ms = session->output.flush_at_ms;
    output_write(&session->output, session_now(session).ms, stream, text, size);
    if (session->output.flush_at_ms != flush_at_ms)
        session_step(session);
}

/* False if the output limit has no room for it. */
static bool send_output(struct session *session, enum event_type type, const char *members, size_t size)
{
    bool ending = type == EVENT_RESULT || type == EVENT_ERROR;
    if (!output_admit(&session->output, session_now(session).ms, size, ending)) {
        session_wake(session);
        return false;
    }
    effects_run(session);
    if (ending && current_execution(session))
        excerpt_add_output(&session->cell.excerpt, members, size);
    struct buffer text = {0};
    begin_event(session, &text, type);
    buffer_append(&text, members, size);
    buffer_append_text(&text, "}");
    append(session, (struct bus_event){.type = type, .execution = current_execution(session)}, &text);
    return true;
}

void events_output(struct session *session, const char *type_name, const char *members, size_t size)
{
    enum event_type type = event_type_find(type_name);
    if (send_output(session, type, members, size) || type != EVENT_ERROR)
        return;
    /* Without its error, a failed cell would not even say what was raised. */
    struct buffer shortened = {0};
    output_shorten_error(&shortened, members, size);
    if (shortened.size < size)
        send_output(session, type, shortened.data, shortened.size);
    buffer_free(&shortened);
}

json_t *events_expiry(const struct session *session)
{
    return json_integer(session_now(session).unix_ms + (int64_t)(keeping_ttl_s(session) * 1000));
}

void events_status(struct session *session, const char *state, const char *reason, json_t *fields)
{
    json_t *status = json_pack("{ss}", "state", state);
    if (text_equal(state, "paused") || text_equal(state, "lost"))
        json_object_set_new(status, "expires_at", events_expiry(session));
    else if (!session_has_ended(session))
        json_object_set_new(status, "worker", json_string(bus_worker_name(session->worker->bus)));
    if (reason)
        json_object_set_new(status, "reason", json_from_bytes(reason, strlen(reason)));
    json_object_update(status, fields);
    machine_emit(session->machine, session_now(session), EVENT_STATUS, status);
    effects_run(session);
}

void events_stored(struct session *session)
{
    pace_reading(session);
    machine_stored(session->machine, session_now(session), session->bus->stored_seq);
    session_step(session);
}
