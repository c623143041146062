#include <stdlib.h>
#include <string.h>

#include "gateway/doors/codebox/codebox.h"
#include "gateway/run/ending.h"
#include "kernelgate/clock.h"
#include "kernelgate/events.h"
#include "kernelgate/json.h"
#include "kernelgate/text.h"

json_t *codebox_time(int64_t unix_ms)
{
    char text[CLOCK_ISO_SIZE];
    clock_format_iso(unix_ms, text);
    return json_stringn(text, strcspn(text, "Z"));
}

/* Takes `output`, `error` (NULL for none) and `files`. */
static json_t *make_result(json_t *output, json_t *error, json_t *files, int64_t completed_ms)
{
    return json_pack("{ss so so? so so}", "status", error ? "error" : "completed", "output", output, "error",
                     error, "files", files, "completed_at", codebox_time(completed_ms));
}

json_t *codebox_failed_result(const char *cause)
{
    return make_result(json_array(), json_sprintf("Execution error: %s", cause), json_array(),
                       clock_unix_ms());
}

json_t *codebox_result(const json_t *result)
{
    json_t *output = json_array(), *files = json_array();
    const json_t *raised = NULL;
    const json_t *events = json_object_get(result, "outputs");
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        const json_t *bundle = json_object_get(event, "data");
        if (event_type_of(event) == EVENT_ERROR)
            raised = event;
        if (json_get_text(event, "text"))
            json_array_append_new(
                output, json_pack("{ss sO}", "type", "stream", "content", json_object_get(event, "text")));
        if (json_get_text(bundle, "text/plain"))
            json_array_append_new(output, json_pack("{ss sO}", "type", "result", "content",
                                                    json_object_get(bundle, "text/plain")));
        if (json_get_text(bundle, "image/png"))
            json_array_append(files, json_object_get(bundle, "image/png"));
    }
    if (json_get_integer(result, "truncated_bytes", 0) > 0 || json_get_flag(result, "incomplete", false))
        json_array_append_new(
            output, json_pack("{ss ss}", "type", "stream", "content",
                              "[Some output is missing: there was more than the session keeps.]\n"));

    char *ending = ending_describe(result);
    json_t *error = NULL;
    if (ending)
        error = json_sprintf("Execution error: %s", ending);
    else if (raised)
        error =
            json_pack("{sO? sO? sO?}", "ename", json_object_get(raised, "ename"), "evalue",
                      json_object_get(raised, "evalue"), "traceback", json_object_get(raised, "traceback"));
    else if (!text_equal(json_get_text(result, "status"), "ok"))
        error = json_string("Execution error: the code failed; see its output.");
    free(ending);
    return make_result(output, error, files, json_get_integer(result, "time", clock_unix_ms()));
}
