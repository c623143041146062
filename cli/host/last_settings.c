#include "cli/host/last_settings.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/host/state.h"
#include "common/settings/table.h"
#include "kernelgate/file.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

/* Whether kernelgate would have chosen this value itself, for a state folder in this place. */
static bool is_derived(const struct settings *settings, const char *name, const char *value)
{
    static const char *const defaults[][2] = {{"workspaces.dir", "%s/workspaces"},
                                              {"store.url", "file://%s/store"},
                                              {"python.path", "%s/python/bin/python"}};
    bool derived = text_equal(name, "state.dir") || text_starts_with(name, "client.") ||
                   (text_equal(name, "gateway.listen") && text_starts_with(value, "fd:"));
    for (size_t i = 0; i < COUNT_OF(defaults); i++) {
        char *usual = text_format(defaults[i][1], settings_text(settings, "state.dir"));
        derived |= text_equal(name, defaults[i][0]) && (text_equal(value, usual) || text_equal(value, ""));
        free(usual);
    }
    return derived;
}

json_t *last_settings_describe(const struct settings *settings)
{
    json_t *values = json_object(), *secrets = json_array(), *value;
    const char *name;
    json_object_foreach(settings_given(settings), name, value)
    {
        bool is_secret = setting_named(name).secret;
        if (is_derived(settings, name, json_string_value(value)) ||
            (is_secret && json_string_length(value) == 0))
            continue;
        if (is_secret)
            json_array_append_new(secrets, json_string(name));
        else
            json_object_set(values, name, value);
    }
    return json_pack("{so so}", "values", values, "secrets", secrets);
}

void last_settings_drop_on_demand(json_t *record)
{
    json_t *values = json_object_get(record, "values");
    json_object_del(values, "log.format");
    json_object_del(values, "log.level");
    if (text_equal(json_get_text(values, "gateway.listen"), "127.0.0.1:0"))
        json_object_del(values, "gateway.listen");
}

bool last_settings_would_forget(const struct settings *settings, const json_t *record)
{
    char *path = state_path(settings, LAST_SETTINGS);
    bool has_earlier = access(path, F_OK) == 0;
    free(path);
    size_t count = json_object_size(json_object_get(record, "values"));
    return has_earlier && last_settings_has_own_redis(record) &&
           count == (last_settings_text(record, "python.path") ? 1 : 0);
}

int last_settings_write(const struct settings *settings, const json_t *record)
{
    char *path = state_path(settings, LAST_SETTINGS), *text = json_to_text(record);
    int rv = file_replace(path, text, strlen(text), 0600);
    free(text);
    free(path);
    return rv;
}

json_t *last_settings_read(const struct settings *settings)
{
    char *path = state_path(settings, LAST_SETTINGS);
    json_t *record = json_load_file(path, 0, NULL);
    free(path);
    if (json_is_object(json_object_get(record, "values")) &&
        json_is_array(json_object_get(record, "secrets")))
        return record;
    json_decref(record);
    return json_pack("{s{} s[]}", "values", "secrets");
}

const char *last_settings_text(const json_t *record, const char *name)
{
    return json_get_text(json_object_get(record, "values"), name);
}

bool last_settings_has_own_redis(const json_t *record)
{
    return !json_array_has_text(json_object_get(record, "secrets"), "redis.url");
}
