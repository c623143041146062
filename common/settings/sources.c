/* Where settings come from: typed text, a TOML file and the environment. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/settings/table.h"
#include "common/settings/toml.h"
#include "kernelgate/file.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    FILE_MAX_BYTES = 1000000
};

static const char PREFIX[] = "KERNELGATE_";
static const char *const SHORT_VARIABLES[][2] = {
    {"URL", "client.url"},
    {"TOKEN", "auth.token"},
    {"REDIS", "redis.url"},
};

static json_t *parse_flag(const char *text)
{
    static const char *const WORDS[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(WORDS); i++) {
        if (strcasecmp(WORDS[i], text) == 0)
            return json_boolean(i % 2);
    }
    return NULL;
}

static json_t *parse_number(const char *text)
{
    char *end;
    double number = strtod(text, &end);
    if (end == text || end[strspn(end, " \t\r")] != '\0')
        return NULL;
    return number == floor(number) && fabs(number) < 0x1p53 ? json_integer((json_int_t)number)
                                                            : json_real(number);
}

static json_t *parse_list(const char *text)
{
    if (text[strspn(text, " ")] == '[')
        return json_loads(text, 0, NULL);
    json_t *list = json_array();
    for (const char *at = text + strspn(text, ", "); *at != '\0'; at += strspn(at, ", ")) {
        size_t length = strcspn(at, ",");
        while (at[length - 1] == ' ')
            length--;
        json_array_append_new(list, json_from_bytes(at, length));
        at += length;
    }
    return list;
}

int settings_set(struct settings *settings, const char *name, const char *text, struct failure *failure)
{
    static json_t *(*const PARSERS[])(const char *) = {
        [SETTING_FLAG] = parse_flag,  [SETTING_INTEGER] = parse_number, [SETTING_NUMBER] = parse_number,
        [SETTING_TEXT] = json_string, [SETTING_LIST] = parse_list,
    };
    const struct setting *setting = setting_find(name);
    if (!utf8_is_valid(text, strlen(text)))
        return failure_set(failure, FAILURE_BAD_REQUEST, "The value of %s is not UTF-8.", name);
    json_t *value = setting ? PARSERS[setting->type](text) : NULL;
    if (setting && setting->choices && strstr(setting->choices, "true false") && parse_flag(text)) {
        json_decref(value);
        value = parse_flag(text);
    }
    return settings_set_value(settings, name, value ? value : json_string(text), failure);
}

static int load_table(struct settings *settings, const char *section, json_t *table, struct failure *failure)
{
    const char *key;
    json_t *value;
    /* A table with no keys still makes an environment. */
    if (section && text_starts_with(section, ENVIRONMENTS_PREFIX) && json_object_size(table) == 0)
        json_object_set_new(table, "packages", json_array());
    json_object_foreach(table, key, value)
    {
        char *name = !section ? text_copy(key) : text_format("%s.%s", section, key);
        int rv = json_is_object(value) && !setting_find(name)
                     ? load_table(settings, name, value, failure)
                     : settings_set_value(settings, name, json_incref(value), failure);
        free(name);
        if (rv != 0)
            return rv;
    }
    return 0;
}

int settings_load_file(struct settings *settings, const char *path, struct failure *failure)
{
    struct buffer text = {.max_size = FILE_MAX_BYTES};
    char error[300] = "", *json = NULL;
    json_t *table = NULL;
    int rv = 0;
    settings_name_source(settings, path);
    if (file_read(path, &text) != 0)
        rv = failure_set(failure, FAILURE_BAD_REQUEST, "Cannot read %s: %s.", path, strerror(errno));
    else if (!(json = toml_to_json(text.data, text.size, error, sizeof error)))
        rv = failure_set(failure, FAILURE_BAD_REQUEST, "%s is not valid TOML in UTF-8: %s.", path, error);
    else if (!(table = json_parse_whole(json, strlen(json), failure)) ||
             load_table(settings, NULL, table, failure) != 0)
        rv = failure_set(failure, FAILURE_BAD_REQUEST, "%s: %s", path, failure->message);
    settings_name_source(settings, NULL);
    json_decref(table);
    free(json);
    buffer_free(&text);
    return rv;
}

static char *lower_case(const char *text)
{
    char *copy = text_copy(text);
    for (char *at = copy; *at != '\0'; at++)
        *at = *at >= 'A' && *at <= 'Z' ? (char)(*at - 'A' + 'a') : *at;
    return copy;
}

/* The setting that a variable names, given without its prefix; NULL if it is in no section of ours. */
static char *variable_setting(const char *suffix)
{
    for (size_t i = 0; i < COUNT_OF(SHORT_VARIABLES); i++) {
        if (text_equal(SHORT_VARIABLES[i][0], suffix))
            return text_copy(SHORT_VARIABLES[i][1]);
    }
    if (text_starts_with(suffix, "ENVIRONMENTS_")) {
        char *name = lower_case(suffix);
        *strrchr(name, '_') = '.';
        name[strlen("environments")] = '.';
        return name;
    }
    for (const struct setting *setting = setting_table; setting->name; setting++) {
        size_t section_length = strcspn(setting->name, ".");
        if (strncasecmp(setting->name, suffix, section_length) != 0 || suffix[section_length] != '_')
            continue;
        char *name = lower_case(suffix);
        name[section_length] = '.';
        return name;
    }
    return NULL;
}

/* Kubernetes sets such variables for a service named kernelgate or kernelgate-something. */
static bool is_service_link(const char *variable)
{
    const char *port = strstr(variable, "_PORT");
    return strstr(variable, "_SERVICE_") || (port && (port[5] == '\0' || port[5] == '_'));
}

static int load_variable(struct settings *settings, const char *entry, struct failure *failure)
{
    char *variable = memory_copy(entry, strcspn(entry, "="));
    char *name = variable_setting(variable + strlen(PREFIX));
    char *value = text_copy(strchr(entry, '=') + 1);
    /* A file of variables that was saved with CRLF leaves a CR at the end of each value. */
    for (size_t length = strlen(value); length > 0 && value[length - 1] == '\r'; length--)
        value[length - 1] = '\0';
    int rv = 0;
    if (text_equal(variable, "KERNELGATE_CONFIG") || (!setting_find(name) && is_service_link(variable)))
        goto out;
    settings_name_source(settings, variable);
    if (!name)
        rv = failure_set(failure, FAILURE_BAD_REQUEST,
                         "%s is not a setting; `kernelgate settings` lists them.", variable);
    else if (settings_set(settings, name, value, failure) != 0)
        rv = failure_set(failure, FAILURE_BAD_REQUEST, "%s: %s", variable, failure->message);
    settings_name_source(settings, NULL);
out:
    free(value);
    free(name);
    free(variable);
    return rv;
}

int settings_load_environment(struct settings *settings, char **environment, struct failure *failure)
{
    for (char **entry = environment; *entry; entry++) {
        if (text_starts_with(*entry, PREFIX) && strchr(*entry, '=') &&
            load_variable(settings, *entry, failure) != 0)
            return failure->code;
    }
    return 0;
}

char *settings_export(const struct settings *settings, const struct setting *setting)
{
    const json_t *value = settings_value(settings, setting->name);
    char *variable = setting_variable(setting);
    struct buffer entry = {0};
    buffer_printf(&entry, "%s=", variable);
    free(variable);
    if (json_is_string(value))
        buffer_append_text(&entry, json_string_value(value));
    else
        json_append(&entry, value);
    return buffer_take(&entry);
}
