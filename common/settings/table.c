#include "common/settings/table.h"

#include <ctype.h>

#include "kernelgate/text.h"

#define FLAG(name, value, description) {name, SETTING_FLAG, description, value},
#define INTEGER(name, value, min, max, description) {name, SETTING_INTEGER, description, value, min, max},
#define NUMBER(name, value, min, max, description) {name, SETTING_NUMBER, description, value, min, max},
#define TEXT(name, value, description) {name, SETTING_TEXT, description, .default_text = (value)},
#define SECRET(name, description) {name, SETTING_TEXT, description, .default_text = "", .secret = true},
#define CHOICE(name, value, names, description)                                                              \
    {name, SETTING_TEXT, description, .default_text = (value), .choices = (names)},
#define LIST(name, value, description) {name, SETTING_LIST, description, .default_text = (value)},

const struct setting setting_table[] = {
#include "settings.def"
    {0},
};

const struct setting *setting_find(const char *name)
{
    for (const struct setting *setting = setting_table; setting->name; setting++) {
        if (text_equal(setting->name, name))
            return setting;
    }
    return name ? environment_setting_find(name) : NULL;
}

struct setting setting_named(const char *name)
{
    struct setting setting = *setting_find(name);
    setting.name = name;
    return setting;
}

json_t *setting_default(const struct setting *setting)
{
    switch (setting->type) {
    case SETTING_FLAG:
        return json_boolean(setting->default_number != 0);
    case SETTING_INTEGER:
        return json_integer((json_int_t)setting->default_number);
    case SETTING_NUMBER:
        return json_real(setting->default_number);
    case SETTING_TEXT:
        return json_string(setting->default_text);
    case SETTING_LIST:
        return json_loads(setting->default_text, 0, NULL);
    }
    return NULL;
}

char *setting_variable(const struct setting *setting)
{
    char *variable = text_format("KERNELGATE_%s", setting->name);
    for (char *at = variable; *at != '\0'; at++)
        *at = *at == '.' ? '_' : (char)toupper((unsigned char)*at);
    return variable;
}
