/* jansson is the judge of our JSON readers and writers. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"

static json_t *judge(const char *text, size_t size)
{
    return json_loadb(text, size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
}

/* Takes `ours`, which may hold folded values, and so is compared by what it writes. */
static void check_same(json_t *ours, const json_t *theirs)
{
    bool (*const writers[])(struct buffer *, const json_t *) = {json_append, json_append_ascii};
    for (size_t i = 0; ours && i < 2; i++) {
        struct buffer text = {0};
        writers[i](&text, ours);
        json_t *read_back = judge(text.data, text.size);
        assert(json_equal(read_back, theirs) && !memchr(text.data, '\n', text.size));
        json_decref(read_back);
        buffer_free(&text);
    }
    json_decref(ours);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    struct failure failure;
    json_t *theirs = judge(data, size), *whole = json_parse_whole(data, size, &failure);
    /* Only jansson takes deeper nesting, longer numbers, the very largest double, or a NUL byte after a
     * number or a word. */
    if (theirs && !whole)
        assert(strstr(failure.message, "nested") || size > JSON_MAX_NUMBER_LENGTH || memchr(data, 0, size) ||
               memmem(data, size, "5807", 4));
    assert(!whole || json_equal(whole, theirs));
    json_t *stored = json_load_stored(data, size);
    assert(!whole || stored);
    check_same(stored, theirs);
    check_same(whole, theirs);
    check_same(json_parse(data, size, &failure), theirs);
    json_decref(theirs);
    return 0;
}
