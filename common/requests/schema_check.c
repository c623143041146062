#include <math.h>
#include <stdio.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/schema.h"
#include "kernelgate/text.h"

enum {
    PATH_SIZE = 200,
    ID_MAX_LENGTH = 64,
    /* Linux starts no program with over 2 MiB of variables, or one of over 128 KiB. Ours are added to these.
     */
    MAX_ENVIRONMENT_BYTES = 2000000,
    MAX_VARIABLE_BYTES = 131000
};

static const char *const EXPECTED[] = {
    [FIELD_TEXT] = "a string",      [FIELD_CONTENT] = "a string",       [FIELD_ID] = "a string",
    [FIELD_FLAG] = "true or false", [FIELD_INTEGER] = "a whole number", [FIELD_NUMBER] = "a number",
    [FIELD_LIST] = "a list",        [FIELD_MAP] = "an object",          [FIELD_OBJECT] = "an object",
};

static int check_value(const struct field *field, const char *path, json_t *value, struct failure *failure);

static bool is_id(const char *text, size_t length)
{
    return length >= 1 && length <= ID_MAX_LENGTH &&
           strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-") == length;
}

bool schema_is_id(const char *text)
{
    return text && is_id(text, strlen(text));
}

const struct field *schema_find(const struct field *fields, const char *name)
{
    for (; fields && fields->name; fields++) {
        if (text_equal(fields->name, name))
            return fields;
    }
    return NULL;
}

static bool is_whole_real(const json_t *value)
{
    double number = json_real_value(value);
    return json_is_real(value) && number == floor(number) && fabs(number) < 0x1p63;
}

static bool has_type(enum field_type type, const json_t *value)
{
    switch (type) {
    case FIELD_ANY:
        return true;
    case FIELD_TEXT:
    case FIELD_CONTENT:
    case FIELD_ID:
        return json_is_string(value);
    case FIELD_FLAG:
        return json_is_boolean(value);
    case FIELD_INTEGER:
        return json_is_integer(value) || is_whole_real(value);
    case FIELD_NUMBER:
        return json_is_number(value);
    case FIELD_LIST:
        return json_is_array(value);
    case FIELD_MAP:
    case FIELD_OBJECT:
        return json_is_object(value);
    }
    return false;
}

static int check_size(const struct field *field, const char *path, size_t size, const char *unit,
                      struct failure *failure)
{
    if (field->max > 0 && (double)size > field->max)
        return failure_set(failure, FAILURE_TOO_LARGE, "`%s` has %zu %s; the limit is %.0f.", path, size,
                           unit, field->max);
    if (size == 0 && field->min > 0)
        return failure_set(failure, FAILURE_BAD_REQUEST, "`%s` must not be empty.", path);
    if ((double)size < field->min)
        return failure_set(failure, FAILURE_BAD_REQUEST, "`%s` needs at least %.0f %s.", path, field->min,
                           unit);
    return 0;
}

static int check_choice(const struct field *field, const char *path, const char *text,
                        struct failure *failure)
{
    struct buffer names = {0};
    for (const char *const *choice = field->choices; *choice; choice++) {
        if (text_equal(*choice, text))
            return 0;
    }
    for (const char *const *choice = field->choices; *choice; choice++)
        buffer_printf(&names, "%s%s", names.size > 0 ? ", " : "", *choice);
    failure_set(failure, FAILURE_BAD_REQUEST, "`%s` must be one of: %s.", path, names.data);
    buffer_free(&names);
    return failure->code;
}

static int check_string(const struct field *field, const char *path, const json_t *value,
                        struct failure *failure)
{
    const char *text = json_string_value(value);
    size_t length = json_string_length(value);
    if (field->type == FIELD_ID && !is_id(text, length))
        return failure_set(failure, FAILURE_BAD_REQUEST, "`%s` must be 1 to %d letters, digits, _ or -.",
                           path, ID_MAX_LENGTH);
    if (field->type == FIELD_TEXT && strlen(text) != length)
        return failure_set(failure, FAILURE_BAD_REQUEST, "`%s` must not hold a NUL character.", path);
    if (field->choices)
        return check_choice(field, path, text, failure);
    return check_size(field, path, length, "bytes", failure);
}

static int check_range(const struct field *field, const char *path, double number, struct failure *failure)
{
    bool has_max = field->max > field->min;
    if ((field->min != 0 || has_max) && number < field->min)
        return failure_set(failure, FAILURE_BAD_REQUEST, "`%s` must be at least %.15g.", path, field->min);
    if (has_max && number > field->max)
        return failure_set(failure, FAILURE_BAD_REQUEST, "`%s` must be at most %.15g.", path, field->max);
    return 0;
}

static int check_environment(const char *path, json_t *variables, struct failure *failure)
{
    size_t total = 0;
    const char *name;
    json_t *value;
    json_object_foreach(variables, name, value)
    {
        size_t size = strlen(name) + json_string_length(value);
        if (size > MAX_VARIABLE_BYTES)
            return failure_set(failure, FAILURE_TOO_LARGE,
                               "A variable in `%s` has %zu bytes with its name; the limit is %d.", path, size,
                               MAX_VARIABLE_BYTES);
        total += size;
    }
    if (total <= MAX_ENVIRONMENT_BYTES)
        return 0;
    failure_set(failure, FAILURE_TOO_LARGE, "`%s` has %zu bytes in all; the limit is %d.", path, total,
                MAX_ENVIRONMENT_BYTES);
    return failure_hint(failure, "No program can start with more. Upload large data as a file.");
}

static json_t *as_integer(const struct field *field, const json_t *value)
{
    return field->type == FIELD_INTEGER && json_is_real(value)
               ? json_integer((json_int_t)json_real_value(value))
               : NULL;
}

static int check_items(const struct field *item, const char *path, json_t *collection,
                       struct failure *failure)
{
    char item_path[PATH_SIZE];
    const char *key;
    size_t index;
    json_t *value, *integer;
    json_array_foreach(collection, index, value)
    {
        snprintf(item_path, sizeof item_path, "%.120s[%zu]", path, index);
        if (check_value(item, item_path, value, failure) != 0)
            return failure->code;
        if ((integer = as_integer(item, value)))
            json_array_set_new(collection, index, integer);
    }
    json_object_foreach(collection, key, value)
    {
        snprintf(item_path, sizeof item_path, "%.120s.%.64s", path, key);
        if (check_value(item, item_path, value, failure) != 0)
            return failure->code;
    }
    return 0;
}

static int check_members(const struct field *fields, const char *path, json_t *object,
                         struct failure *failure)
{
    for (const struct field *field = fields; field && field->name; field++) {
        json_t *value = json_object_get(object, field->name), *integer;
        if (json_is_null(value) && !field->required && field->type != FIELD_ANY) {
            json_object_del(object, field->name);
            continue;
        }
        if (!value && !field->required)
            continue;
        char member_path[PATH_SIZE];
        snprintf(member_path, sizeof member_path, "%.120s%s%.64s", path, path[0] != '\0' ? "." : "",
                 field->name);
        if (!value)
            return failure_set(failure, FAILURE_BAD_REQUEST, "`%s` is required.", member_path);
        if (!field->opaque && json_holds_folded(value))
            return json_refuse_folded(member_path, failure);
        if (check_value(field, member_path, value, failure) != 0)
            return failure->code;
        if ((integer = as_integer(field, value)))
            json_object_set_new(object, field->name, integer);
    }
    return 0;
}

static int check_value(const struct field *field, const char *path, json_t *value, struct failure *failure)
{
    if (field->type == FIELD_ANY || (field->nullable && json_is_null(value)))
        return 0;
    if (!has_type(field->type, value))
        return failure_set(failure, FAILURE_BAD_REQUEST, "`%s` must be %s.", path, EXPECTED[field->type]);
    if (json_is_string(value))
        return check_string(field, path, value, failure);
    if (json_is_number(value))
        return check_range(field, path, json_number_value(value), failure);
    if (field->type == FIELD_FLAG)
        return 0;
    if (check_size(field, path, json_array_size(value) + json_object_size(value), "items", failure) != 0)
        return failure->code;
    if (!field->item)
        return check_members(field->fields, path, value, failure);
    /* The row's own limit on a value comes first, since it may be the lower one. */
    if (check_items(field->item, path, value, failure) != 0)
        return failure->code;
    return field->environment ? check_environment(path, value, failure) : 0;
}

int schema_check(const struct field *fields, json_t *object, struct failure *failure)
{
    if (!json_is_object(object))
        return failure_set(failure, FAILURE_BAD_REQUEST, "A JSON object is needed.");
    if (json_folded_text(object))
        return json_refuse_folded(NULL, failure);
    return check_members(fields, "", object, failure);
}

void schema_drop_unknown(const struct field *fields, json_t *object)
{
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe(object, next, key, value)
    {
        if (!schema_find(fields, key))
            json_object_del(object, key);
    }
}
