/* Jobs run beside the cells, in no order. They share only the log, the ids and the limits on time. */
#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/text.h"
#include "worker/machine/internal.h"

/* With a prefix, so that a job is never taken for a repeat of a cell with the same text. */
static void digest_of(const json_t *request, char digest[SHA256_HEX_SIZE])
{
    char *text = text_format("exec %s", json_get_text(request, "command"));
    crypto_sha256_hex(text, strlen(text), digest);
    free(text);
}

json_t *machine_repeat_job(const struct machine *machine, const json_t *request, struct failure *failure)
{
    char digest[SHA256_HEX_SIZE];
    digest_of(request, digest);
    return ledger_repeat(ledger_find(&machine->ledger, json_get_text(request, "id")), digest, false, failure);
}

int machine_job_timeout(const struct machine *machine, const json_t *request, double *timeout_s,
                        struct failure *failure)
{
    double ceiling_s = machine->config.max_timeout_s, usual_s = machine->config.timeout_s;
    if (usual_s == 0)
        usual_s = json_get_number(request, "fallback_timeout_s", 0);
    if (json_get_flag(request, "background", false))
        usual_s = 0;
    if (ceiling_s > 0 && (usual_s == 0 || usual_s > ceiling_s))
        usual_s = ceiling_s;
    *timeout_s = json_get_number(request, "timeout_s", usual_s);
    return machine_check_timeout(machine, request, failure);
}

int64_t machine_job_started(struct machine *machine, struct moment now, const json_t *request, json_t *fields)
{
    struct effect *started = event_add(machine, now, EVENT_JOB_STARTED, fields);
    digest_of(request, started->digest);
    ledger_add(&machine->ledger, json_get_text(request, "id"), started->digest, false, machine->seq)->is_job =
        true;
    return machine->seq;
}

void machine_job_ended(struct machine *machine, struct moment now, json_t *fields)
{
    struct ledger_entry *entry = ledger_find(&machine->ledger, json_get_text(fields, "job"));
    struct effect *done = event_add(machine, now, EVENT_JOB_DONE, fields);
    ledger_end(entry, done->event);
    done->end = text_copy(entry->end);
}

bool machine_knows_job(const struct machine *machine, const char *id)
{
    const struct ledger_entry *entry = ledger_find(&machine->ledger, id);
    return entry && entry->is_job;
}

void machine_end_lost_jobs(struct machine *machine, struct moment now)
{
    for (struct ledger_entry *entry = TAILQ_FIRST(&machine->ledger.entries); entry;
         entry = TAILQ_NEXT(entry, order))
        if (entry->is_job && !entry->end)
            machine_job_ended(machine, now,
                              json_pack("{ss ss sn ss}", "job", entry->id, "status", "lost", "exit_code",
                                        "reason", JOB_LOST_REASON));
}
