#include <assert.h>

#include "kernelgate/json.h"
#include "kernelgate/requests.h"

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    struct failure failure;
    json_t *request = json_parse(data, size, &failure);
    if (request && request_check(request, &failure)) {
        const struct request_type *again = request_check(request, &failure);
        assert(again);
    } else {
        json_t *error = failure_to_json(&failure);
        assert(error);
        json_decref(error);
    }
    json_decref(request);
    return 0;
}
