#include "worker/sandbox/secret_files.h"

#include <limits.h>
#include <stdlib.h>

#include "worker/sandbox/confinement.h"

const char *secret_file_within(const json_t *paths, const char *folder)
{
    char real_folder[PATH_MAX], real_path[PATH_MAX];
    if (json_array_size(paths) == 0 || !realpath(folder, real_folder))
        return NULL;
    for (size_t i = 0; i < json_array_size(paths); i++) {
        /* It is resolved each time, since Kubernetes renews a secret by changing a link. */
        const char *path = json_string_value(json_array_get(paths, i));
        if (realpath(path, real_path) ? path_is_within(real_path, real_folder)
                                      : path_is_within(path, real_folder) || path_is_within(path, folder))
            return path;
    }
    return NULL;
}
