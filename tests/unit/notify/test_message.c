#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "kernelgate/json.h"
#include "kernelgate/text.h"
#include "worker/notify/message.h"

static const struct prompt_origin origin = {"ada+lab@example.org", "s", "0123456789abcdef"};

/* Takes `text`, which is both the event's question and its headline. */
static json_t *body_for(const char *kind, json_t *text)
{
    json_t *event = json_pack("{ss si ss sO so}", "prompt", "p", "seq", 7, "kind", kind, "question", text,
                              "headline", text);
    json_t *excerpt = message_excerpt(&origin, event);
    struct message message = message_for_prompt("https://example.org/python", excerpt);
    json_t *body = json_loads(message.body, 0, NULL);
    assert_non_null(body);
    message_free(&message);
    json_decref(excerpt);
    json_decref(event);
    return body;
}

static void expect_question(const char *kind, json_t *text, const char *expected)
{
    json_t *body = body_for(kind, text);
    assert_string_equal(json_get_text(body, "question"), expected);
    assert_string_equal(json_get_text(body, "link"),
                        "https://example.org/python/?inbox=ada%2Blab%40example.org/s/0123456789/7");
    json_decref(body);
}

static void a_question_loses_only_what_cannot_be_shown(void **state)
{
    expect_question("text", json_string("\n \x1b[1mName\x1b[0m {\"é\"}?\nReally? "),
                    "Name {\"é\"}?\nReally?");
    expect_question("text", json_stringn("a\0b\rc", 5), "a b c");
    expect_question("text", json_string(""), "Input");
    expect_question("secret", json_string(" \n"), "Input");
}

static void an_approval_gives_only_its_headline(void **state)
{
    json_t *event =
        json_pack("{ss ss ss ss}", "prompt", "p", "kind", "approval", "headline", "Write the file {a}.txt",
                  "question", "Write the file {a}.txt\n\nIts content: hunter2");
    json_t *excerpt = message_excerpt(&origin, event);
    assert_string_equal(json_get_text(excerpt, "question"), "Write the file {a}.txt");
    json_decref(excerpt);
    json_decref(event);
}

static void a_long_question_is_cut_between_characters_and_fits_a_block(void **state)
{
    struct buffer text = {0};
    for (int i = 0; i < 499; i++)
        buffer_append_text(&text, "&");
    for (int i = 0; i < 5000; i++)
        buffer_append_text(&text, "é");
    json_t *body = body_for("text", json_string(text.data));
    buffer_truncate(&text, 499);
    buffer_append_text(&text, "…");
    assert_string_equal(json_get_text(body, "question"), text.data);
    const json_t *block = json_array_get(json_object_get(body, "blocks"), 1);
    assert_in_range(strlen(json_get_text(json_object_get(block, "text"), "text")), 2495, 3000);
    json_decref(body);
    buffer_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_question_loses_only_what_cannot_be_shown),
        cmocka_unit_test(an_approval_gives_only_its_headline),
        cmocka_unit_test(a_long_question_is_cut_between_characters_and_fits_a_block),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
