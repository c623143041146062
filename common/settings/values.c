/* Holds the settings' values, and checks each one that is set. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/settings/table.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    MAX_NAME_LENGTH = 100,
    MAX_TYPOS = 3
};

struct settings {
    json_t *defaults;
    json_t *given;
    json_t *sources; /* Where each given value came from, if that is known. */
    json_t *source;  /* Where those that are set now come from, or NULL. */
};

struct settings *settings_new(void)
{
    struct settings *settings = memory_new(sizeof *settings);
    settings->defaults = json_object();
    settings->given = json_object();
    settings->sources = json_object();
    for (const struct setting *setting = setting_table; setting->name; setting++)
        json_object_set_new(settings->defaults, setting->name, setting_default(setting));
    return settings;
}

void settings_free(struct settings *settings)
{
    if (!settings)
        return;
    json_decref(settings->defaults);
    json_decref(settings->given);
    json_decref(settings->sources);
    json_decref(settings->source);
    free(settings);
}

static size_t edit_distance(const char *typed, const char *name)
{
    size_t row[MAX_NAME_LENGTH + 1], length = strnlen(name, MAX_NAME_LENGTH);
    for (size_t column = 0; column <= length; column++)
        row[column] = column;
    for (; *typed != '\0'; typed++) {
        size_t diagonal = row[0]++;
        for (size_t column = 1; column <= length; column++) {
            size_t replaced = diagonal + (strncasecmp(typed, name + column - 1, 1) != 0);
            diagonal = row[column];
            size_t shifted = (row[column] < row[column - 1] ? row[column] : row[column - 1]) + 1;
            row[column] = replaced < shifted ? replaced : shifted;
        }
    }
    return row[length];
}

static int refuse_unknown(const char *name, struct failure *failure)
{
    if (text_starts_with(name, ENVIRONMENTS_PREFIX))
        return environment_setting_refuse(name, failure);
    const struct setting *nearest = NULL;
    size_t least = MAX_TYPOS + 1;
    const char *key = strchr(name, '.') ? strchr(name, '.') + 1 : name;
    for (const struct setting *setting = setting_table; setting->name; setting++) {
        size_t distance = edit_distance(name, setting->name);
        if (distance > MAX_TYPOS && text_equal(key, strchr(setting->name, '.') + 1))
            distance = MAX_TYPOS; /* The same key in another section counts as a near miss. */
        if (distance < least) {
            least = distance;
            nearest = setting;
        }
    }
    if (nearest)
        return failure_set(failure, FAILURE_BAD_REQUEST, "There is no setting %s. Did you mean %s?", name,
                           nearest->name);
    return failure_set(failure, FAILURE_BAD_REQUEST,
                       "There is no setting %s; `kernelgate settings` lists them.", name);
}

static bool is_text(const json_t *value)
{
    return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value);
}

/* The choice that `text` names, in the table's spelling. */
static json_t *match_choice(const char *choices, const char *text)
{
    for (const char *at = choices; text && *at != '\0'; at += strspn(at, " ")) {
        size_t length = strcspn(at, " ");
        if (strlen(text) == length && strncasecmp(at, text, length) == 0)
            return json_stringn(at, length);
        at += length;
    }
    return NULL;
}

/* A new reference to the value as it is kept, or NULL if it does not suit the setting. */
static json_t *accept_value(const struct setting *setting, json_t *value)
{
    double number = json_number_value(value);
    bool in_range = json_is_number(value) && number >= setting->min && number <= setting->max;
    switch (setting->type) {
    case SETTING_FLAG:
        return json_is_boolean(value) ? value : NULL;
    case SETTING_INTEGER:
        return in_range && number == floor(number) ? json_integer((json_int_t)number) : NULL;
    case SETTING_NUMBER:
        return in_range ? json_real(number) : NULL;
    case SETTING_TEXT:
        /* A setting that was a flag, and has gained a third choice. */
        if (setting->choices && json_is_boolean(value))
            return match_choice(setting->choices, json_is_true(value) ? "true" : "false");
        if (setting->choices)
            return match_choice(setting->choices, json_string_value(value));
        return is_text(value) ? json_incref(value) : NULL;
    case SETTING_LIST:
        for (size_t i = 0; i < json_array_size(value); i++) {
            if (!is_text(json_array_get(value, i)))
                return NULL;
        }
        return json_is_array(value) ? json_incref(value) : NULL;
    }
    return NULL;
}

static int refuse_value(const char *name, const struct setting *setting, const json_t *value,
                        struct failure *failure)
{
    static const char *const KINDS[] = {"true or false", "a whole number", "a number", "text",
                                        "a list of texts"};
    struct buffer message = {0};
    buffer_printf(&message, "%s must be ", name);
    if (setting->choices)
        buffer_printf(&message, "one of: %s", setting->choices);
    else
        buffer_append_text(&message, KINDS[setting->type]);
    if (setting->type == SETTING_INTEGER || setting->type == SETTING_NUMBER)
        buffer_printf(&message, " from %.15g to %.15g", setting->min, setting->max);
    char *shown = setting->secret ? NULL : json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    if (shown)
        buffer_printf(&message, ", not %.80s", shown);
    failure_set(failure, FAILURE_BAD_REQUEST, "%s.", message.data);
    free(shown);
    buffer_free(&message);
    return failure->code;
}

int settings_set_value(struct settings *settings, const char *name, json_t *value, struct failure *failure)
{
    const struct setting *setting = setting_find(name);
    json_t *accepted = setting ? accept_value(setting, value) : NULL;
    int rv = 0;
    if (accepted) {
        json_object_set_new(settings->given, name, accepted);
        json_object_set(settings->sources, name, settings->source ? settings->source : json_null());
    } else {
        rv = !setting ? refuse_unknown(name, failure) : refuse_value(name, setting, value, failure);
    }
    json_decref(value);
    return rv;
}

void settings_name_source(struct settings *settings, const char *source)
{
    json_decref(settings->source);
    settings->source = source ? json_from_bytes(source, strlen(source)) : NULL;
}

const char *settings_source(const struct settings *settings, const char *name)
{
    return json_get_text(settings->sources, name);
}

json_t *settings_given(const struct settings *settings)
{
    return settings->given;
}

bool settings_was_given(const struct settings *settings, const char *name)
{
    return json_object_get(settings->given, name) != NULL;
}

json_t *settings_value(const struct settings *settings, const char *name)
{
    json_t *value = json_object_get(settings->given, name);
    return value ? value : json_object_get(settings->defaults, name);
}

static json_t *typed_value(const struct settings *settings, const char *name, json_type type,
                           json_type or_type)
{
    json_t *value = settings_value(settings, name);
    if (!value || (json_typeof(value) != type && json_typeof(value) != or_type)) {
        fprintf(stderr, "kernelgate: the table has no setting %s of the type asked for\n", name);
        abort();
    }
    return value;
}

bool settings_flag(const struct settings *settings, const char *name)
{
    return json_is_true(typed_value(settings, name, JSON_TRUE, JSON_FALSE));
}

int64_t settings_integer(const struct settings *settings, const char *name)
{
    return json_integer_value(typed_value(settings, name, JSON_INTEGER, JSON_INTEGER));
}

double settings_number(const struct settings *settings, const char *name)
{
    return json_number_value(typed_value(settings, name, JSON_REAL, JSON_INTEGER));
}

const char *settings_text(const struct settings *settings, const char *name)
{
    return json_string_value(typed_value(settings, name, JSON_STRING, JSON_STRING));
}

json_t *settings_list(const struct settings *settings, const char *name)
{
    return typed_value(settings, name, JSON_ARRAY, JSON_ARRAY);
}
