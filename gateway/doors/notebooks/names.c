#include "gateway/doors/notebooks/names.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

#define EXTENSION ".ipynb"

enum {
    /* Leaves room, within a file name's 255 bytes, for a number or an id. */
    STEM_MAX_BYTES = 180
};

static size_t length_without_extension(const char *name)
{
    size_t length = strlen(name), extension = sizeof EXTENSION - 1;
    return length > extension && strcasecmp(name + length - extension, EXTENSION) == 0 ? length - extension
                                                                                       : length;
}

char *name_made_safe(const char *name)
{
    name += strspn(name, ". ~");
    size_t length = length_without_extension(name);
    char *safe =
        memory_copy(name, length > STEM_MAX_BYTES ? utf8_whole_length(name, STEM_MAX_BYTES) : length);
    for (char *at = safe; *at; at++) {
        if ((unsigned char)*at < ' ' || *at == '/' || *at == '\\')
            *at = '-';
    }
    if (*safe)
        return safe;
    free(safe);
    return text_copy("Untitled");
}

char *name_of_file(const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    return memory_copy(name, length_without_extension(name));
}

char *folder_of_file(const char *path)
{
    const char *slash = strrchr(path, '/');
    return memory_copy(path, slash ? slash - path : 0);
}

static bool is_taken(const json_t *entries, const char *file)
{
    for (size_t i = 0; i < json_array_size(entries); i++) {
        if (text_equal(json_get_text(json_array_get(entries, i), "name"), file))
            return true;
    }
    return false;
}

char *path_for_name(const char *folder, const char *name, const json_t *entries, const char *own)
{
    char *stem = name_made_safe(name), *path = NULL;
    for (int number = 1; !path; number++) {
        char *file =
            number == 1 ? text_format("%s" EXTENSION, stem) : text_format("%s %d" EXTENSION, stem, number);
        path = text_format("%s%s%s", folder, *folder ? "/" : "", file);
        if (!text_equal(path, own) && is_taken(entries, file)) {
            free(path);
            path = NULL;
        }
        free(file);
    }
    free(stem);
    return path;
}
