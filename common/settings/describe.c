/* The settings table written out for people. */
#include <stdlib.h>
#include <string.h>

#include "common/settings/table.h"
#include "kernelgate/json.h"
#include "kernelgate/text.h"

enum {
    COMMENT_WIDTH = 100
};

static const char MASK[] = "********";

static int section_length(const struct setting *setting)
{
    return (int)strcspn(setting->name, ".");
}

static bool starts_section(const struct setting *setting)
{
    return setting == setting_table ||
           strncmp(setting[-1].name, setting->name, section_length(setting) + 1) != 0;
}

static void append_default(struct buffer *out, const struct setting *setting)
{
    if (setting->type == SETTING_NUMBER) {
        buffer_printf(out, "%.15g", setting->default_number);
        return;
    }
    json_t *value = setting_default(setting);
    char *text = json_dumps(value, JSON_ENCODE_ANY);
    buffer_append_text(out, text);
    free(text);
    json_decref(value);
}

static char *explanation(const struct setting *setting)
{
    struct buffer text = {0};
    buffer_append_text(&text, setting->description);
    if (setting->choices)
        buffer_printf(&text, " One of: %s.", setting->choices);
    if (setting->type == SETTING_INTEGER || setting->type == SETTING_NUMBER)
        buffer_printf(&text, " From %.15g to %.15g.", setting->min, setting->max);
    return buffer_take(&text);
}

static void append_comment(struct buffer *out, const char *text)
{
    while (*text != '\0') {
        size_t length = strlen(text);
        const char *space = length > COMMENT_WIDTH ? memrchr(text, ' ', COMMENT_WIDTH) : NULL;
        if (space)
            length = space - text;
        buffer_printf(out, "# %.*s\n", (int)length, text);
        text += length + (space != NULL);
    }
}

static void describe_environments(struct buffer *out)
{
    buffer_append_text(out,
                       "\n# Each further environment has a table of its own. These values are examples.\n"
                       "# [environments.NAME]\n");
    for (const struct setting *setting = environment_table; setting->name; setting++) {
        buffer_append_text(out, "\n");
        append_comment(out, setting->description);
        buffer_printf(out, "# %s = ", setting->name);
        append_default(out, setting);
        buffer_append_text(out, "\n");
    }
}

void settings_describe_toml(struct buffer *out)
{
    buffer_append_text(out, "# Every kernelgate setting, with its default. Use a copy with --config FILE.\n");
    for (const struct setting *setting = setting_table; setting->name; setting++) {
        buffer_append_text(out, "\n");
        if (starts_section(setting))
            buffer_printf(out, "[%.*s]\n", section_length(setting), setting->name);
        char *text = explanation(setting);
        append_comment(out, text);
        free(text);
        buffer_printf(out, "%s = ", setting->name + section_length(setting) + 1);
        append_default(out, setting);
        buffer_append_text(out, "\n");
    }
    describe_environments(out);
}

/* An address can hold a secret in any setting: before an @, or in its query. */
static void append_masked_text(struct buffer *out, const char *text)
{
    struct buffer masked = {0};
    const char *scheme_end = strstr(text, "://");
    const char *rest = scheme_end ? scheme_end + strlen("://") : text + strlen(text);
    buffer_append(&masked, text, rest - text);
    if (strchr(rest, '@')) {
        buffer_append_text(&masked, MASK);
        rest = strrchr(rest, '@');
    }
    size_t before_query = strcspn(rest, "?");
    buffer_append(&masked, rest, before_query);
    if (rest[before_query] != '\0')
        buffer_printf(&masked, "?%s", MASK);
    json_append_string(out, masked.size > 0 ? masked.data : "", masked.size);
    buffer_free(&masked);
}

static void append_masked(struct buffer *out, const struct setting *setting, const json_t *value)
{
    if (setting->secret) {
        append_masked_text(out, json_string_length(value) > 0 ? MASK : "");
    } else if (setting->type == SETTING_TEXT) {
        append_masked_text(out, json_string_value(value));
    } else if (setting->type == SETTING_LIST) {
        buffer_append_text(out, "[");
        for (size_t i = 0; i < json_array_size(value); i++) {
            buffer_append_text(out, i > 0 ? ", " : "");
            append_masked_text(out, json_string_value(json_array_get(value, i)));
        }
        buffer_append_text(out, "]");
    } else if (setting->type == SETTING_NUMBER) {
        buffer_printf(out, "%.15g", json_number_value(value));
    } else {
        json_append(out, value);
    }
}

static void append_in_force(struct buffer *out, const struct settings *settings, struct setting setting)
{
    const char *source = settings_source(settings, setting.name);
    buffer_printf(out, "%s = ", setting.name);
    append_masked(out, &setting, settings_value(settings, setting.name));
    if (!source) {
        buffer_append_text(out, "  # default\n");
        return;
    }
    buffer_append_text(out, "  # from ");
    json_append_string(out, source, strlen(source));
    buffer_append_text(out, "\n");
}

void settings_describe_in_force(struct buffer *out, const struct settings *settings)
{
    for (const struct setting *setting = setting_table; setting->name; setting++)
        append_in_force(out, settings, *setting);
    const char *name;
    json_t *value;
    json_object_foreach(settings_given(settings), name, value)
    {
        if (text_starts_with(name, ENVIRONMENTS_PREFIX))
            append_in_force(out, settings, setting_named(name));
    }
}
