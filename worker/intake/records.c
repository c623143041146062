/* What the audit and the metrics keep of programs. */
#include <math.h>

#include "kernelgate/crypto.h"
#include "kernelgate/journal.h"
#include "kernelgate/json.h"
#include "kernelgate/metrics.h"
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

static json_t *digest_of(const char *data, size_t size)
{
    char digest[SHA256_HEX_SIZE];
    crypto_sha256_hex(data, size, digest);
    return json_string(digest);
}

static void add_digests(json_t *entry, const json_t *body)
{
    const json_t *code = json_object_get(body, "code"), *files = json_object_get(body, "files");
    code = code ? code : json_object_get(body, "command");
    json_object_set_new(entry, "code_sha256", digest_of(json_string_value(code), json_string_length(code)));
    if (json_object_size(files) == 0)
        return;
    struct buffer text = {0};
    json_append(&text, files);
    json_object_set_new(entry, "files_sha256", digest_of(text.data, text.size));
    buffer_free(&text);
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
    add_digests(entry, program->body);
    journal_audit(bus_worker_bus(bus), entry);
}
