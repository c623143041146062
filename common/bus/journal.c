#include "kernelgate/journal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/bus/internal.h"
#include "kernelgate/clock.h"
#include "kernelgate/crypto.h"
#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/text.h"

enum {
    MAX_QUEUED_BYTES = 16 << 20,
    MAX_BATCH_BYTES = 512 << 10,
    BATCH_GAP_MS = 20,
    GIVE_WAY_MS = 2,
    RETRY_MS = 250
};
enum {
    DAY_MS = 86400000
};

struct journal_kind {
    const char *days_setting, *records_setting;
};

static const struct journal_kind audit = {"journal.audit_days", "journal.audit_records"};
static const struct journal_kind history = {"journal.history_days", "journal.history_records"};

static struct metric dropped = {"kernelgate_journal_dropped_total",
                                "Audit and history entries that could not be kept."};

struct journal_entry {
    STAILQ_ENTRY(journal_entry) link;
    const struct journal_kind *kind;
    char *journal;
    char *json;
};

struct journal_writer {
    struct bus *bus;
    uv_timer_t timer;
    char id[17];
    STAILQ_HEAD(, journal_entry) entries;
    size_t queued_bytes;
    int64_t batch_number;
    int batch_count; /* The first entries, which stay one batch until Redis acknowledges them. */
    uint64_t sent_at_ms;
    bool sending;
};

static int64_t kept_ms(const struct bus *bus, const struct journal_kind *kind)
{
    return (int64_t)(settings_number(bus->settings, kind->days_setting) * DAY_MS);
}

static void drop_batch(struct journal_writer *writer)
{
    for (; writer->batch_count > 0; writer->batch_count--) {
        struct journal_entry *entry = STAILQ_FIRST(&writer->entries);
        STAILQ_REMOVE_HEAD(&writer->entries, link);
        writer->queued_bytes -= strlen(entry->json);
        free(entry->journal);
        free(entry->json);
        free(entry);
    }
    writer->batch_number++;
}

static void send_batch(struct journal_writer *writer, redis_callback *callback)
{
    struct redis_command command = bus_script(writer->bus, "journal_add");
    redis_add_text(&command, writer->id);
    redis_add_integer(&command, writer->batch_number);
    int count = 0;
    size_t bytes = 0;
    struct journal_entry *entry;
    STAILQ_FOREACH(entry, &writer->entries, link)
    {
        if (writer->batch_count > 0 ? count == writer->batch_count : bytes > MAX_BATCH_BYTES)
            break;
        redis_add_text(&command, entry->journal);
        redis_add_integer(&command, settings_integer(writer->bus->settings, entry->kind->records_setting));
        redis_add_integer(&command, kept_ms(writer->bus, entry->kind));
        redis_add_text(&command, entry->json);
        bytes += strlen(entry->json);
        count++;
    }
    writer->batch_count = count;
    bus_call(writer->bus, &command, callback, writer->bus);
}

static void on_due(uv_timer_t *timer);

/*
 * A busy writer sends a batch every BATCH_GAP_MS. After a quiet time it waits only for the events that came
 * with the entry, since Redis would hold those back until it had run both scripts.
 */
static void schedule(struct journal_writer *writer, uint64_t gap_ms)
{
    if (writer->sending || STAILQ_EMPTY(&writer->entries) || uv_is_active((uv_handle_t *)&writer->timer))
        return;
    uint64_t quiet_ms = uv_now(writer->bus->loop) - writer->sent_at_ms;
    uv_timer_start(&writer->timer, on_due, MAX(gap_ms - MIN(gap_ms, quiet_ms), MIN(gap_ms, GIVE_WAY_MS)), 0);
}

static void on_written(void *context, redisReply *reply)
{
    struct journal_writer *writer = ((struct bus *)context)->journal;
    if (!writer)
        return;
    bool is_written = reply && reply->type != REDIS_REPLY_ERROR;
    if (is_written)
        drop_batch(writer);
    writer->sending = false;
    schedule(writer, !is_written ? RETRY_MS : writer->queued_bytes > MAX_BATCH_BYTES ? 0 : BATCH_GAP_MS);
}

static void on_due(uv_timer_t *timer)
{
    struct journal_writer *writer = timer->data;
    writer->sending = true;
    writer->sent_at_ms = uv_now(timer->loop);
    send_batch(writer, on_written);
}

static struct journal_writer *writer_of(struct bus *bus)
{
    if (!bus->journal) {
        bus->journal = memory_new(sizeof *bus->journal);
        bus->journal->bus = bus;
        crypto_random_hex(bus->journal->id, sizeof bus->journal->id);
        STAILQ_INIT(&bus->journal->entries);
        uv_timer_init(bus->loop, &bus->journal->timer);
        bus->journal->timer.data = bus->journal;
    }
    return bus->journal;
}

/* Takes `journal`, and borrows `fields`. */
static void add(struct bus *bus, const struct journal_kind *kind, char *journal, json_t *fields)
{
    json_object_del(fields, "id");
    json_object_set_new(fields, "time", json_integer(clock_unix_ms()));
    char *json = json_to_text(fields);
    size_t size = strlen(json);
    if (size == 0 || size > JOURNAL_MAX_ENTRY_BYTES || bus->state == BUS_CLOSED ||
        writer_of(bus)->queued_bytes + size > MAX_QUEUED_BYTES) {
        if (size > JOURNAL_MAX_ENTRY_BYTES)
            log_warning("An entry of %zu bytes is too large for the journal %s.", size, journal);
        metric_add(&dropped, NULL, 1);
        free(json);
        free(journal);
        return;
    }
    struct journal_entry *entry = memory_new(sizeof *entry);
    *entry = (struct journal_entry){.kind = kind, .journal = journal, .json = json};
    STAILQ_INSERT_TAIL(&bus->journal->entries, entry, link);
    bus->journal->queued_bytes += size;
    schedule(bus->journal, BATCH_GAP_MS);
}

void journal_audit(struct bus *bus, json_t *entry)
{
    add(bus, &audit, text_copy("audit"), entry);
    json_object_del(entry, "time");
    log_write(LOG_LEVEL_INFO, entry, "audit");
}

void journal_history(struct bus *bus, const char *user, json_t *entry)
{
    if (settings_integer(bus->settings, history.records_setting) > 0)
        add(bus, &history, text_format("history:%s", user), entry);
    json_decref(entry);
}

static void audit_lost(struct bus *bus, const json_t *result)
{
    size_t i;
    json_t *execution;
    json_array_foreach(json_object_get(result, "lost"), i, execution)
    {
        json_t *entry = json_pack("{ss ss}", "action", "execute", "outcome", "lost");
        json_object_update(entry, execution);
        journal_audit(bus, entry);
    }
}

static void decode_lost(struct bus *bus, redisReply *reply, bus_any_callback *callback, void *context)
{
    struct failure failure;
    json_t *result = bus_reply_json(reply, &failure);
    audit_lost(bus, result);
    ((bus_callback *)callback)(context, result, result ? NULL : &failure);
    json_decref(result);
}

struct bus_call *bus_call_auditing_lost(struct bus *bus, struct redis_command *command,
                                        bus_callback *callback, void *context)
{
    return bus_call_decoded(bus, command, decode_lost, (bus_any_callback *)callback, context);
}

static struct bus_call *read_page(struct bus *bus, const struct journal_kind *kind, char *journal,
                                  struct journal_page page, bus_callback *callback, void *context)
{
    struct redis_command command = bus_script(bus, "journal_read");
    redis_add_owned(&command, journal);
    redis_add_integer(&command, kept_ms(bus, kind));
    redis_add_text(&command, page.after);
    redis_add_integer(&command, MAX(1, MIN(page.limit, JOURNAL_MAX_PAGE)));
    redis_add_integer(&command, page.newest_first);
    /* So that a process reads what it has just written itself. */
    if (bus->journal && uv_is_active((uv_handle_t *)&bus->journal->timer)) {
        uv_timer_stop(&bus->journal->timer);
        on_due(&bus->journal->timer);
    }
    return bus_call_json(bus, &command, callback, context);
}

struct bus_call *journal_read_audit(struct bus *bus, struct journal_page page, bus_callback *callback,
                                    void *context)
{
    return read_page(bus, &audit, text_copy("audit"), page, callback, context);
}

struct bus_call *journal_read_history(struct bus *bus, const char *user, struct journal_page page,
                                      bus_callback *callback, void *context)
{
    return read_page(bus, &history, text_format("history:%s", user), page, callback, context);
}

bool journal_is_flushed(const struct bus *bus)
{
    return !bus->journal || STAILQ_EMPTY(&bus->journal->entries);
}

static void on_timer_closed(uv_handle_t *timer)
{
    free(timer->data);
}

/* What is left is written to the socket without waiting for an answer. */
void journal_close(struct bus *bus)
{
    struct journal_writer *writer = bus->journal;
    if (!writer)
        return;
    if (writer->sending)
        drop_batch(writer);
    while (!STAILQ_EMPTY(&writer->entries)) {
        send_batch(writer, NULL);
        drop_batch(writer);
    }
    bus->journal = NULL;
    uv_close((uv_handle_t *)&writer->timer, on_timer_closed);
}
