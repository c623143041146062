/* Our JSON readers and writers, with jansson as the judge. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

static json_t *random_text(unsigned *seed)
{
    static const char *const pieces[] = {"plain text", "a", "\"", "\\", "/",      "\n",     "\b\f\r\t",
                                         "\x1B",       "u", ",",  "}",  "\u00E9", "\u20AC", "\U0001F642"};
    struct buffer text = {0};
    for (int count = rand_r(seed) % 50 == 0 ? 3000 : rand_r(seed) % 8; count > 0; count--)
        buffer_append_text(&text, pieces[rand_r(seed) % COUNT_OF(pieces)]);
    json_t *value = json_from_bytes(text.data, text.size);
    buffer_free(&text);
    return value;
}

static json_t *random_value(unsigned *seed, int depth)
{
    int kind = rand_r(seed) % (depth > 0 ? 6 : 4);
    if (kind == 0)
        return json_pack("[b b n s% I I f f]", true, false, "a\0b", (size_t)3, (json_int_t)INT64_MIN,
                         (json_int_t)INT64_MAX, -2.2250738585072014e-308, 5e-324);
    if (kind == 1)
        return rand_r(seed) % 2 ? json_integer(rand_r(seed) - RAND_MAX / 2) : json_real(rand_r(seed) / 8e3);
    if (kind < 4)
        return random_text(seed);
    json_t *collection = kind == 4 ? json_array() : json_object();
    for (int count = rand_r(seed) % 4; count > 0; count--) {
        json_t *key = random_text(seed), *item = random_value(seed, depth - 1);
        if (kind == 4)
            json_array_append_new(collection, item);
        else
            json_object_set_new(collection, json_string_value(key), item);
        json_decref(key);
    }
    return collection;
}

static void assert_same(json_t *read_back, const json_t *value)
{
    assert_true(json_equal(read_back, value));
    json_decref(read_back);
}

static void each_reads_what_the_other_writes(void **state)
{
    static const size_t forms[] = {JSON_COMPACT, JSON_ENSURE_ASCII | JSON_ESCAPE_SLASH | JSON_INDENT(1)};
    unsigned seed = 11;
    for (int round = 0; round < 500; round++) {
        json_t *value = random_value(&seed, 4);
        struct buffer ours = {0};
        assert_true(json_append(&ours, value));
        assert_same(json_loadb(ours.data, ours.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL), value);
        char *theirs = json_dumps(value, JSON_ENCODE_ANY | forms[round % 2]);
        assert_same(json_load_stored(theirs, strlen(theirs)), value);
        buffer_truncate(&ours, 0);
        assert_true(json_append_ascii(&ours, value));
        assert_int_equal(utf8_ascii_length(ours.data, ours.size), ours.size);
        assert_same(json_loadb(ours.data, ours.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL), value);
        free(theirs);
        buffer_free(&ours);
        json_decref(value);
    }
}

static void cut_or_damaged_json_is_not_read(void **state)
{
    static const char whole[] = "{\"a\":[1.5,true,{}],\"b\\\\\":\"\\ud83d\\ude42\u00E9\\\"\"}";
    for (size_t size = 0; size < strlen(whole); size++)
        assert_null(json_load_stored(whole, size));
    static const char *const damaged[] = {
        "[1,]", "{\"a\"}",     "{1:2}",       "1 2",   "\"\\x\"",     "\"\xFF\"", "1e999",
        "--1",  "\"\\ud800\"", "\"\\udc00\"", "[1,2}", "\"\\u12g4\"", "nul",      "9223372036854775808"};
    for (size_t i = 0; i < COUNT_OF(damaged); i++)
        assert_null(json_load_stored(damaged[i], strlen(damaged[i])));

    char deep[2000];
    memset(deep, '[', sizeof deep / 2);
    memset(deep + sizeof deep / 2, ']', sizeof deep / 2);
    assert_null(json_load_stored(deep, sizeof deep));
}

static void a_value_past_the_cap_adds_nothing(void **state)
{
    static const char expected[] = "x{\"a\":[1,\"b\",null],\"c\":{}}";
    json_t *value = json_loads(expected + 1, 0, NULL);
    for (size_t cap = 1; cap <= strlen(expected); cap++) {
        struct buffer out = {.max_size = cap};
        buffer_append_text(&out, "x");
        assert_int_equal(json_append(&out, value), cap == strlen(expected));
        assert_string_equal(out.data, cap == strlen(expected) ? expected : "x");
        buffer_free(&out);
    }
    json_decref(value);
}

static void any_bytes_become_a_json_string(void **state)
{
    struct buffer out = {0};
    json_append_string(&out, "a\0\"\\\n\x1B\xFF", 7);
    assert_string_equal(out.data, "\"a\\u0000\\\"\\\\\\n\\u001b\uFFFD\"");
    buffer_free(&out);
}

static void json_nests_up_to_its_limit(void **state)
{
    char text[2 * (JSON_MAX_DEPTH + 1)];
    memset(text, '[', JSON_MAX_DEPTH + 1);
    memset(text + JSON_MAX_DEPTH + 1, ']', JSON_MAX_DEPTH + 1);
    struct failure failure;
    assert_null(json_parse(text, sizeof text, &failure));
    assert_non_null(strstr(failure.message, "64 levels"));
    json_t *deepest = json_parse(text + 1, sizeof text - 2, &failure);
    assert_non_null(deepest);
    json_decref(deepest);
}

static void broken_json_is_not_quoted_back(void **state)
{
    static const char TEXT[] = "{\"value\": hunter}";
    struct failure failure;
    assert_null(json_parse(TEXT, sizeof TEXT - 1, &failure));
    assert_null(strstr(failure.message, "hunter"));
}

static void numbers_pass_exactly_when_jansson_takes_them(void **state)
{
    static const char *const numbers[] = {"1e308",
                                          "1.8e308",
                                          "1.7976931348623157e308",
                                          "1.7976931348623159e308",
                                          "17976931348623157e292",
                                          "0.0018e311",
                                          "0.0017e311",
                                          "0e999",
                                          "0.00e99999999999999999999",
                                          "1e-999",
                                          "1e309",
                                          "10e308",
                                          "-9223372036854775808",
                                          "-9223372036854775809",
                                          "9223372036854775808",
                                          "10000000000000000000",
                                          "-0",
                                          "1.e1",
                                          "1e",
                                          "1e+",
                                          "-"};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct failure failure;
        json_t *theirs = json_loads(numbers[i], JSON_DECODE_ANY, NULL);
        json_t *ours = json_parse(numbers[i], strlen(numbers[i]), &failure);
        if (!theirs ? ours != NULL : !json_equal(ours, theirs))
            fail_msg("they differ on %s", numbers[i]);
        json_decref(theirs);
        json_decref(ours);
    }
}

static void a_fault_is_placed_even_in_what_is_folded(void **state)
{
    struct buffer text = {0};
    buffer_append_text(&text, "{\"a\":{");
    for (int i = 0; i < 50000; i++)
        buffer_printf(&text, "\"%d\":{},\n", i);
    buffer_append_text(&text, "\"\u00E9\":tru}}");
    struct failure failure;
    assert_null(json_parse(text.data, text.size, &failure));
    assert_string_equal(failure.message,
                        "This is not valid JSON: a value is expected (line 50001, column 5).");
    buffer_free(&text);
}

static size_t count_values(json_t *value)
{
    size_t count = 1;
    for (size_t i = 0; i < json_array_size(value); i++)
        count += count_values(json_array_get(value, i));
    for (void *member = json_object_iter(value); member; member = json_object_iter_next(value, member))
        count += count_values(json_object_iter_value(member));
    return count;
}

/* Lists and objects that hold up to so many values in all. */
static json_t *random_bulk(unsigned *seed, int values)
{
    if (values <= 1)
        return rand_r(seed) % 2 ? json_object() : json_integer(rand_r(seed));
    json_t *collection = rand_r(seed) % 2 ? json_array() : json_object();
    int items = rand_r(seed) % 3 == 0 ? values : 2 + rand_r(seed) % 30;
    for (int i = 0; i < items && i < values; i++) {
        char key[16];
        snprintf(key, sizeof key, "k%d", i);
        json_t *item = random_bulk(seed, values / items);
        if (json_is_array(collection))
            json_array_append_new(collection, item);
        else
            json_object_set_new(collection, key, item);
    }
    return collection;
}

static void bulk_is_folded_and_what_follows_it_is_not(void **state)
{
    unsigned seed = 5;
    for (int round = 0; round < 12; round++) {
        json_t *message =
            json_pack("{s{so ss} so s{s[s]}}", "data", "application/json", random_bulk(&seed, 60000),
                      "text/plain", "shown", "value", random_bulk(&seed, 60000), "last", "names", "kept");
        char *text = json_dumps(message, round % 2 ? JSON_INDENT(1) : JSON_COMPACT);
        struct failure failure;
        json_t *read[] = {json_parse(text, strlen(text), &failure), json_load_stored(text, strlen(text))};
        for (size_t i = 0; i < COUNT_OF(read); i++) {
            assert_in_range(count_values(read[i]), 5, 34000);
            assert_true(json_holds_folded(read[i]));
            assert_int_equal(json_typeof(json_object_get(read[i], "value")),
                             json_typeof(json_object_get(message, "value")));
            assert_string_equal(json_get_text(json_object_get(read[i], "data"), "text/plain"), "shown");
            assert_true(json_equal(json_object_get(read[i], "last"), json_object_get(message, "last")));
            char *written = json_to_text(read[i]);
            assert_null(strchr(written, '\n'));
            assert_same(json_parse_whole(written, strlen(written), &failure), message);
            free(written);
            json_decref(read[i]);
        }
        free(text);
        json_decref(message);
    }
}

/* Bytes from the edges of UTF-8's ranges, at every place in and between the blocks that are checked at once.
 */
static void utf8_is_valid_exactly_when_jansson_takes_it(void **state)
{
    static const char *const pieces[] = {"a", "\u00E9", "\u0800", "\uD7FF", "\U00010000", "\U0010FFFF"};
    static const char edges[] = "\x7F\x80\x8F\x90\x9F\xA0\xBF\xC0\xC1\xC2\xDF\xE0\xED\xEF\xF0\xF4\xF5\xFF";
    unsigned seed = 5;
    for (int round = 0; round < 20000; round++) {
        struct buffer text = {0};
        for (int count = 1 + rand_r(&seed) % 40; count > 0; count--)
            buffer_append_text(&text, pieces[rand_r(&seed) % COUNT_OF(pieces)]);
        for (int count = rand_r(&seed) % 3; count > 0 && text.size > 0; count--)
            text.data[rand_r(&seed) % text.size] = edges[rand_r(&seed) % (sizeof edges - 1)];
        size_t longest = text.size;
        json_t *taken;
        while (!(taken = json_stringn(text.data, longest)))
            longest--;
        assert_int_equal(utf8_valid_length(text.data, text.size), longest);
        json_decref(taken);
        buffer_free(&text);
    }
}

static void the_end_of_a_large_stored_value_is_found(void **state)
{
    unsigned seed = 3;
    for (int round = 0; round < 6; round++) {
        json_t *items = json_array();
        struct buffer long_text = {0};
        for (int i = 0; i < 5000; i++)
            json_array_append_new(items, random_value(&seed, 2));
        json_append(&long_text, items);
        json_t *event =
            json_pack("{s{so} ss si}", "content", "items", items, "text", long_text.data, "seq", 7);
        char *text = json_dumps(event, round % 2 ? JSON_ENSURE_ASCII : JSON_COMPACT);
        json_t *loaded = json_load_stored(text, strlen(text));
        assert_non_null(json_folded_text(json_object_get(loaded, "content")));
        char *written = json_to_text(loaded);
        assert_same(json_loads(written, JSON_ALLOW_NUL, NULL), event);
        for (size_t part = 1; part < 4; part++)
            assert_null(json_load_stored(text, strlen(text) * part / 4));
        free(written);
        free(text);
        json_decref(loaded);
        json_decref(event);
        buffer_free(&long_text);
    }
}

static void damaged_escapes_deep_in_stored_text_give_valid_text(void **state)
{
    static const char *const endings[] = {"\\u", "\\u12", "\\ud83d", "\\ud83d\\u0041", "\\ude42", "\\\u00E9"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        struct buffer text = {0};
        buffer_printf(&text, "\"%100000s%s\"", "", endings[i]);
        json_t *loaded = json_load_stored(text.data, text.size);
        assert_in_range(json_string_length(loaded), 100000, text.size);
        assert_true(utf8_is_valid(json_string_value(loaded), json_string_length(loaded)));
        json_decref(loaded);
        buffer_free(&text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_reads_what_the_other_writes),
        cmocka_unit_test(cut_or_damaged_json_is_not_read),
        cmocka_unit_test(a_value_past_the_cap_adds_nothing),
        cmocka_unit_test(any_bytes_become_a_json_string),
        cmocka_unit_test(numbers_pass_exactly_when_jansson_takes_them),
        cmocka_unit_test(a_fault_is_placed_even_in_what_is_folded),
        cmocka_unit_test(bulk_is_folded_and_what_follows_it_is_not),
        cmocka_unit_test(json_nests_up_to_its_limit),
        cmocka_unit_test(broken_json_is_not_quoted_back),
        cmocka_unit_test(utf8_is_valid_exactly_when_jansson_takes_it),
        cmocka_unit_test(the_end_of_a_large_stored_value_is_found),
        cmocka_unit_test(damaged_escapes_deep_in_stored_text_give_valid_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
