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
    for (const struct setting *setting = setting_table; setting->name; setting++) {
        if (!settings_was_given(parent, setting->name))
            continue;
        char *exported = settings_export(parent, setting);
        settings_load_environment(child, (char *[]){exported, NULL}, &failure);
        assert(json_equal(settings_value(child, setting->name), settings_value(parent, setting->name)));
        free(exported);
    }
    free(entry);
    settings_free(parent);
    settings_free(child);
    return 0;
}
