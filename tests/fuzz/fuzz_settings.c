/* A setting as a variable gives it. What is accepted reaches a child process unchanged. */
#include <assert.h>
#include <stdlib.h>

#include "common/settings/table.h"
#include "kernelgate/text.h"

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    struct settings *parent = settings_new(), *child = settings_new();
    struct failure failure;
    char *entry = text_format("KERNELGATE_%.*s", (int)size, data);
    settings_load_environment(parent, (char *[]){entry, NULL}, &failure);
    const char *name;
    json_t *value;
    json_object_foreach(settings_given(parent), name, value)
    {
        const struct setting setting = setting_named(name);
        char *exported = settings_export(parent, &setting);
        settings_load_environment(child, (char *[]){exported, NULL}, &failure);
        assert(json_equal(settings_value(child, name), value));
        free(exported);
    }
    free(entry);
    settings_free(parent);
    settings_free(child);
    return 0;
}
