#include "cli/host/child_environment.h"

#include <stdlib.h>
#include <unistd.h>

#include "common/settings/table.h"
#include "kernelgate/text.h"

char **child_environment(const struct settings *settings, const char *withheld_setting)
{
    struct buffer entries = {0};
    char *entry;
    for (char **own = environ; *own; own++) {
        if (text_starts_with(*own, "KERNELGATE_"))
            continue;
        entry = text_copy(*own);
        buffer_append(&entries, &entry, sizeof entry);
    }
    json_t *given = settings ? settings_given(settings) : NULL, *value;
    const char *name;
    json_object_foreach(given, name, value)
    {
        if (text_equal(name, withheld_setting))
            continue;
        const struct setting setting = setting_named(name);
        entry = settings_export(settings, &setting);
        buffer_append(&entries, &entry, sizeof entry);
    }
    entry = NULL;
    buffer_append(&entries, &entry, sizeof entry);
    return (char **)buffer_take(&entries);
}

void child_environment_free(char **environment)
{
    for (char **entry = environment; entry && *entry; entry++)
        free(*entry);
    free(environment);
}
