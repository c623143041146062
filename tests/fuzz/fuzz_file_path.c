#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/aliases.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/files/path.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct path path;
    struct failure failure;
    char *text = memory_copy(data, size);
    if (path_parse(&path, text, ALIASES_ALL, &failure) == 0 && *path.relative) {
        char *framed = text_format("/%s/", path.relative);
        if (strstr(framed, "/../") || strstr(framed, "/./") || strstr(framed, "//"))
            abort();
        free(framed);
    }
    free(text);
    return 0;
}
