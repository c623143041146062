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
    for (const struct setting *setting = setting_table; setting->name; setting++) {
        if (!settings || !settings_was_given(settings, setting->name) ||
            text_equal(setting->name, withheld_setting))
            continue;
        entry = settings_export(settings, setting);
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
