/* The fields of an ask_user request on one line, then an answer as it is typed at a terminal. */
#include <assert.h>
#include <string.h>

#include "cli/run/question.h"
#include "kernelgate/json.h"
#include "kernelgate/requests.h"
#include "worker/machine/question.h"

static void answer(const json_t *question, const char *line, size_t size)
{
    struct failure failure;
    struct buffer shown = {0};
    question_render(&shown, question);
    json_t *typed = question_interpret(question, line, size);
    json_t *value = question_check_answer(question, typed, &failure);
    assert(value || failure.code != FAILURE_NONE);
    if (value) {
        json_t *again = question_check_answer(question, value, &failure);
        assert(json_equal(again, value));
        json_decref(again);
    }
    json_decref(value);
    json_decref(typed);
    buffer_free(&shown);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    const char *line_end = memchr(data, '\n', size);
    if (!line_end)
        return 0;
    struct failure failure;
    json_t *asked = json_parse(data, line_end - data, &failure), *question = NULL;
    json_object_update_new(asked, json_pack("{ss ss ss}", "type", "ask_user", "id", "a", "session", "s"));
    if (request_check(asked, &failure) && (question = question_make(asked, &failure)))
        answer(question, line_end + 1, data + size - line_end - 1);
    json_decref(question);
    json_decref(asked);
    return 0;
}
