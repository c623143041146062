#include <assert.h>

#include "gateway/doors/jupyter/framing.h"
#include "kernelgate/json.h"

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    for (int form = 0; form < 3; form++) {
        struct failure failure;
        json_t *message = framing_parse(data, size, form > 0, form == 2, &failure);
        assert(!message || json_is_object(json_object_get(message, "content")));
        assert(!message || json_get_text(json_object_get(message, "header"), "msg_type"));
        json_decref(message);
    }
    struct json_span value;
    json_span_find_members((struct json_span){data, size}, (const char *[]){"data", NULL}, &value);
    assert(!value.data || value.data + value.size <= data + size);
    return 0;
}
