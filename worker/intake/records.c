/* What the audit and the metrics keep of programs. */
#include <math.h>
#include <stdlib.h>

#include "kernelgate/crypto.h"
#include "kernelgate/journal.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/offload.h"
#include "kernelgate/text.h"
#include "worker/intake/internal.h"

static struct metric runs = {"kernelgate_program_runs_total", "Cases of programs that ran, by status.",
                             "status"};
static struct metric run_seconds = {"kernelgate_program_run_seconds_total", "How long those cases ran."};

void record_case(const json_t *result)
{
    metric_add(&runs, json_get_text(result, "status"), 1);
    metric_add(&run_seconds, NULL, json_get_number(json_object_get(result, "usage"), "wall_ms", 0) / 1000);
}

/* An entry for the audit that lacks only its digests. */
struct unhashed {
    struct offload offload;
    struct intake *intake;
    json_t *entry, *code, *files;
};

static json_t *digest_of(const char *data, size_t size)
{
    char digest[SHA256_HEX_SIZE];
    crypto_sha256_hex(data, size, digest);
    return json_string(digest);
}

static void add_digests(struct offload *offload)
{
    struct unhashed *record = CONTAINER_OF(offload, struct unhashed, offload);
    json_object_set_new(record->entry, "code_sha256",
                        digest_of(json_string_value(record->code), json_string_length(record->code)));
    if (json_object_size(record->files) == 0)
        return;
    struct buffer text = {0};
    json_append(&text, record->files);
    json_object_set_new(record->entry, "files_sha256", digest_of(text.data, text.size));
    buffer_free(&text);
}

static void on_hashed(struct offload *offload)
{
    struct unhashed *record = CONTAINER_OF(offload, struct unhashed, offload);
    journal_audit(bus_worker_bus(record->intake->parts.bus), record->entry);
    record->intake->unhashed_records--;
    intake_review_soon(record->intake);
    json_decref(record->code);
    json_decref(record->files);
    free(record);
}

/* Takes `entry`. */
static void audit(const struct program *program, json_t *entry)
{
    json_t *code = json_object_get(program->body, "code"), *files = json_object_get(program->body, "files");
    code = code ? code : json_object_get(program->body, "command");
    struct unhashed *record = memory_new(sizeof *record);
    *record = (struct unhashed){
        {add_digests, on_hashed}, program->intake, entry, json_incref(code), json_incref(files)};
    program->intake->unhashed_records++;
    offload_run(program->intake->parts.loop, &record->offload, json_rough_size(files, OFFLOAD_BYTES));
}

void record_program(const struct program *program, const char *outcome, const struct failure *failure)
{
    double wall_ms = 0, cpu_ms = 0, memory_mb = 0;
    for (size_t i = 0; i < json_array_size(program->results); i++) {
        const json_t *result = json_array_get(program->results, i), *usage = json_object_get(result, "usage");
        wall_ms += json_get_number(usage, "wall_ms", 0);
        cpu_ms += json_get_number(usage, "cpu_ms", 0);
        memory_mb = fmax(memory_mb, json_get_number(usage, "memory_mb", 0));
        if (!outcome && !text_equal(json_get_text(result, "status"), "exited"))
            outcome = json_get_text(result, "status");
    }
    struct bus_worker *bus = program->intake->parts.bus;
    json_t *entry =
        json_pack("{ss ss sO ss sO sI ss ss* sI sI sI}", "action", "run", "user", program->user, "token_id",
                  json_object_get(json_object_get(program->request, "by"), "token_id"), "worker",
                  bus_worker_name(bus), "program", json_object_get(program->request, "id"), "cases",
                  (json_int_t)program->cases, "outcome", outcome ? outcome : "exited", "refusal",
                  failure ? failure_code_name(failure->code) : NULL, "wall_ms", (json_int_t)ceil(wall_ms),
                  "cpu_ms", (json_int_t)ceil(cpu_ms), "memory_mb", (json_int_t)ceil(memory_mb));
    audit(program, entry);
}
