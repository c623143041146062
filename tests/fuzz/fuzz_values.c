/* Small parsers of one value or one document each. */
#include <assert.h>
#include <string.h>
#include <sys/param.h>

#include "cli/run/source.h"
#include "gateway/doors/notebooks/ipynb.h"
#include "gateway/doors/notebooks/names.h"
#include "kernelgate/clock.h"
#include "kernelgate/gzip.h"
#include "kernelgate/json.h"
#include "kernelgate/long_numbers.h"
#include "kernelgate/text.h"
#include "tests/fuzz/choice.h"
#include "worker/notify/webhook.h"
#include "worker/sandbox/mounts.h"
#include "worker/store/s3_http.h"

static void check_time(const char *text, size_t size)
{
    int64_t unix_ms = clock_parse_iso(text);
    char written[CLOCK_ISO_SIZE];
    if (unix_ms < 0 || unix_ms >= INT64_C(253402300800000)) /* The year 10000. */
        return;
    clock_format_iso(unix_ms, written);
    assert(clock_parse_iso(written) == unix_ms);
}

/* Rounding changes no JSON that could be read without it, and an answer's digits stay as they came. */
static void check_long_numbers(const char *text, size_t size)
{
    struct failure failure;
    json_t *rounded = long_numbers_parse_rounded(text, size, &failure);
    json_t *judged = json_loadb(text, size, JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
    assert(!rounded || judged);
    json_t *answer = long_numbers_parse_answer(text, size, NULL);
    const char *digits = json_get_text(answer, "value_json");
    assert(!answer || (judged && (json_object_get(judged, "value_json") || strstr(text, digits))));
    json_decref(long_numbers_parse_answer(text, size, "content"));
    json_decref(answer);
    json_decref(judged);
    json_decref(rounded);
}

/* Decoding bit by bit gives what decoding at once does. */
static void compare_gunzips(const char *data, size_t size)
{
    struct buffer at_once = {.max_size = 1 << 16}, in = {0}, out = {.max_size = 1 << 16};
    bool is_whole = gzip_append_decoded(&at_once, data, size);
    struct gunzip *gunzip = gunzip_new();
    char chunk[100];
    long count = 0;
    for (size_t at = 0; at < size && count == 0; at += 7) {
        buffer_append(&in, data + at, MIN(7, size - at));
        while ((count = gunzip_read(gunzip, &in, chunk, sizeof chunk)) > 0 &&
               buffer_append(&out, chunk, count))
            continue;
    }
    if (is_whole && count == 0 && at_once.size > 0)
        assert(out.size >= at_once.size && memcmp(out.data, at_once.data, at_once.size) == 0);
    assert(is_whole || count != 0 || !gunzip_is_whole(gunzip));
    gunzip_free(gunzip);
    buffer_free(&at_once);
    buffer_free(&in);
    buffer_free(&out);
}

static void check_gzip(const char *data, size_t size)
{
    struct buffer packed = {0};
    gzip_append(&packed, data, size);
    compare_gunzips(packed.data, packed.size);
    compare_gunzips(data, size);
    buffer_free(&packed);
}

static void check_notebook(const char *text, size_t size)
{
    struct failure failure;
    json_t *judged = json_loadb(text, size, JSON_ALLOW_NUL, NULL);
    assert(ipynb_check(text, size, &failure) == 0 || !json_is_object(judged) || strlen(text) < size);
    json_decref(judged);
    for (int is_script = 0; is_script < 2; is_script++) {
        failure.code = FAILURE_NONE;
        json_t *codes = source_parse(is_script ? "a.py" : "a.ipynb", text, size, &failure);
        assert(codes || failure.code == FAILURE_BAD_REQUEST);
        for (size_t i = 0; i < json_array_size(codes); i++)
            assert(!strchr(json_string_value(json_array_get(codes, i)), '\r'));
        json_decref(codes);
    }
}

static void check_names(const char *text, size_t size)
{
    char *path = path_for_name("", text, NULL, NULL), *framed = text_format("%s/", text);
    assert(path[0] != '.' && !strchr(path, '/') && strlen(path) <= NAME_MAX);
    assert(!utf8_is_valid(text, size) || utf8_is_valid(path, strlen(path)));
    bool is_odd = text[0] != '/' || strstr(framed, "//") || strstr(framed, "/./") || strstr(framed, "/../");
    assert(path_is_plain(text) == !is_odd);
    free(framed);
    free(path);
}

static void check_s3_listing(const char *text, size_t size)
{
    const char *at = text, *before = text;
    for (char *key; (key = s3_next_element(&at, "Key")); free(key), before = at)
        assert(at > before && at < text + size && !strchr(key, '<'));
}

static void check_webhook_secret(const char *text, size_t size)
{
    struct settings *settings = settings_new();
    struct failure failure;
    struct webhook webhook;
    settings_set(settings, "notify.url", "http://localhost", &failure);
    if (settings_set(settings, "notify.secret", text, &failure) == 0 &&
        webhook_init(&webhook, settings, &failure) == 0) {
        assert((webhook.key_count > 0) == (text[strspn(text, " ")] != '\0'));
        for (size_t i = 0; i < webhook.key_count; i++)
            assert(webhook.keys[i].size >= 24);
        webhook_free(&webhook);
    }
    settings_free(settings);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    static fuzz_check *const checks[] = {check_time,  check_long_numbers, check_gzip,          check_notebook,
                                         check_names, check_s3_listing,   check_webhook_secret};
    return check_chosen(checks, COUNT_OF(checks), data, size);
}
