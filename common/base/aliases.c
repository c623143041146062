#include "kernelgate/aliases.h"

#include <string.h>

const char *const alias_paths[ALIAS_COUNT] = {"/workspace", "/mnt/data"};

const char *alias_strip(unsigned aliases, const char *path)
{
    for (int i = 0; i < ALIAS_COUNT; i++) {
        size_t size = strlen(alias_paths[i]);
        if (aliases & 1U << i && strncmp(path, alias_paths[i], size) == 0 &&
            (path[size] == '/' || path[size] == '\0'))
            return path + size;
    }
    return NULL;
}
