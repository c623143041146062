#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "gateway/toolbox/deadline.h"
#include "gateway/toolbox/keywords.h"
#include "gateway/toolbox/screen.h"
#include "kernelgate/json.h"
#include "kernelgate/schema.h"

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    json_t *entry = json_pack("{so}", "text", json_from_bytes(data, size));
    const char *text = json_get_text(entry, "text");
    struct buffer shown = {0}, kept = {0};
    screen_render(&shown, data, size);
    assert(shown.size <= size && !memchr(shown.data, '\r', shown.size));
    screen_append_cut(&kept, shown.data, shown.size, 40, "");

    int64_t unix_ms;
    if (text) {
        deadline_parse(text, &unix_ms);
        assert(keywords_match(text, entry, CHOICES("text")));
        json_decref(keywords_excerpt("a", entry, CHOICES("text"), 9));
    }
    buffer_free(&kept);
    buffer_free(&shown);
    json_decref(entry);
    return 0;
}
