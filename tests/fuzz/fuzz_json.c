/* jansson is the judge of our JSON writer, and of our reader of stored JSON. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"

static void check_same(json_t *read_back, const json_t *value)
{
    assert(json_equal(read_back, value));
    json_decref(read_back);
}

static void check_writing(const json_t *value)
{
    struct buffer text = {0};
    json_append(&text, value);
    check_same(json_loadb(text.data, text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL), value);
    check_same(json_load_stored(text.data, text.size), value);
    buffer_free(&text);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    struct failure failure;
    json_t *theirs = json_parse(data, size, &failure), *ours = json_load_stored(data, size);
    if (ours != NULL)
        check_writing(ours);
    if (theirs != NULL) {
        /* Only jansson takes a number of 64 characters, or a NUL byte after a number or a word. */
        assert(ours == NULL ? size > 63 || memchr(data, 0, size) != NULL : json_equal(ours, theirs));
        check_writing(theirs);
        char *escaped = json_dumps(theirs, JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_ESCAPE_SLASH);
        check_same(json_load_stored(escaped, strlen(escaped)), theirs);
        free(escaped);
    }
    json_decref(ours);
    json_decref(theirs);
    return 0;
}
