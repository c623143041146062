/* The operator's limits on a call, beyond those that the runner sets on each case. */
#include <assert.h>
#include <sys/param.h>

#include "kernelgate/json.h"
#include "kernelgate/text.h"
#include "worker/intake/internal.h"

/* To lower what was asked for would change the verdict without a word, so it is refused. */
static int apply_limit(json_t *body, const char *name, double usual, double ceiling, struct failure *failure)
{
    double asked = json_get_number(body, name, 0);
    if (ceiling > 0 && asked > ceiling) {
        failure_set(failure, FAILURE_BAD_REQUEST, "`%s` is %.15g, but the operator's ceiling is %.15g.", name,
                    asked, ceiling);
        return failure_hint(failure, "Ask for less, or have the operator raise limits.max_%s.", name);
    }
    if (asked == 0)
        json_object_set_new(body, name, json_real(ceiling > 0 ? MIN(usual, ceiling) : usual));
    return 0;
}

int program_apply_limits(struct program *program, struct failure *failure)
{
    const struct settings *settings = program->intake->parts.settings;
    double timeout_s = settings_number(settings, "limits.timeout_s");
    if (timeout_s == 0)
        timeout_s = json_get_number(program->request, "fallback_timeout_s", 0);
    if (apply_limit(program->body, "timeout_s", timeout_s, settings_number(settings, "limits.max_timeout_s"),
                    failure) != 0)
        return failure->code;
    return apply_limit(program->body, "memory_mb", (double)settings_integer(settings, "limits.memory_mb"),
                       (double)settings_integer(settings, "limits.max_memory_mb"), failure);
}

/* How much of `text` fits in `max_bytes` of JSON, where a control character can take six. Adds its escapes'
 * bytes. */
static size_t fit_in_json(const char *text, size_t size, size_t max_bytes, size_t *escape_bytes)
{
    /* The extra bytes of each. */
    static const unsigned char extra[256] = {5, 5, 5, 5, 5, 5, 5, 5, 1,         1,         1, 5,
                                             1, 1, 5, 5, 5, 5, 5, 5, 5,         5,         5, 5,
                                             5, 5, 5, 5, 5, 5, 5, 5, ['"'] = 1, ['\\'] = 1};
    size_t at = 0, escapes = 0;
    while (at < size && at + escapes < max_bytes)
        escapes += extra[(unsigned char)text[at++]];
    *escape_bytes += escapes;
    return at < size ? utf8_whole_length(text, at) : size;
}

/* Gives the bytes that JSON's escapes add to what is left. */
static size_t cut_output(json_t *result, const char *name, size_t max_bytes)
{
    const json_t *output = json_object_get(result, name);
    size_t size = json_string_length(output), escape_bytes = 0;
    size_t kept = fit_in_json(json_string_value(output), size, max_bytes, &escape_bytes);
    if (kept < size) {
        json_int_t truncated = json_get_integer(result, "truncated_bytes", 0) + (json_int_t)(size - kept);
        json_object_set_new(result, "truncated_bytes", json_integer(truncated));
        json_object_set_new(result, name, json_stringn_nocheck(json_string_value(output), kept));
    }
    return escape_bytes;
}

int program_keep_result(struct program *program, size_t index, json_t *result, struct failure *failure)
{
    assert(index < program->cases);
    double max_mb = settings_number(program->intake->parts.settings, "limits.program_results_mb");
    size_t max_bytes = (size_t)(max_mb * 1e6);
    if (!program->results) {
        program->results = json_array();
        for (size_t i = 0; i < program->cases; i++)
            json_array_append_new(program->results, json_null());
    }
    json_t *kept = json_copy(result);
    json_array_set_new(program->results, index, kept);
    /* A case that passed a limit has its verdict whatever it printed. Endless output must not fail the call.
     */
    size_t share =
        json_is_null(json_object_get(kept, "exit_code")) ? max_bytes / 3 / program->cases : SIZE_MAX;
    program->result_bytes += cut_output(kept, "stdout", share);
    program->result_bytes += cut_output(kept, "stderr", share);
    program->result_bytes += json_rough_size(kept, SIZE_MAX);
    if (program->result_bytes <= max_bytes)
        return 0;
    failure_set(failure, FAILURE_TOO_LARGE,
                "The output and files of this call's cases pass %g MB in all, as JSON.", max_mb);
    return failure_hint(failure,
                        "Send fewer cases in a call, or have the operator raise limits.program_results_mb.");
}
