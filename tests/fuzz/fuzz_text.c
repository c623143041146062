#include <assert.h>

#include "kernelgate/json.h"
#include "kernelgate/text.h"

/* jansson is the judge of our UTF-8 check and our string writer. */
int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    json_t *strict = json_stringn(data, size), *repaired = json_from_bytes(data, size);
    assert((strict != NULL) == utf8_is_valid(data, size));

    struct buffer out = {0};
    json_append_string(&out, data, size);
    json_t *read_back = json_loadb(out.data, out.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    assert(json_equal(read_back, repaired));

    text_append_plain(&out, data, size);
    base64_append_decoded(&out, data, size);
    buffer_free(&out);
    json_decref(read_back);
    json_decref(repaired);
    json_decref(strict);
    return 0;
}
