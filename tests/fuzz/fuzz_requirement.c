/* No requirement that passes the check can be taken by uv for an option, a path or an address. */
#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"
#include "worker/packages/packages.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct settings *settings;
    if (!settings)
        settings = settings_new();
    json_t *requirements = json_pack("[o]", json_from_bytes((const char *)data, size));
    const char *text = json_string_value(json_array_get(requirements, 0));
    struct failure failure;
    if (packages_check(settings, requirements, &failure) == 0 && (text[0] == '-' || strpbrk(text, "@/:\\\n")))
        abort();
    json_decref(requirements);
    return 0;
}
