/* Any bytes may be in a notebook's file. Putting results into JSON must leave JSON. */
#include <assert.h>
#include <jansson.h>

#include "gateway/doors/notebooks/splice.h"

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    json_t *before = json_loadb(data, size, 0, NULL);
    for (int appends = 0; appends < 2; appends++) {
        struct buffer text = {0};
        buffer_append(&text, data, size);
        bool changed =
            splice_results(&text, &(struct cell_results){"a", 0, "x", "[{\"k\":[]}]", appends, 7}, 2000);
        json_t *after = json_loadb(text.data ? text.data : "", text.size, 0, NULL);
        assert(changed || text.size == size);
        assert(!json_is_object(before) || after);
        json_decref(after);
        buffer_free(&text);
    }
    json_decref(before);
    return 0;
}
