#include <math.h>

#include "kernelgate/schema.h"

static const char *const TYPE_NAMES[] = {
    [FIELD_TEXT] = "string",  [FIELD_CONTENT] = "string",  [FIELD_ID] = "string",
    [FIELD_FLAG] = "boolean", [FIELD_INTEGER] = "integer", [FIELD_NUMBER] = "number",
    [FIELD_LIST] = "array",   [FIELD_MAP] = "object",      [FIELD_OBJECT] = "object",
};

static json_t *plain_number(double number)
{
    return number == floor(number) && fabs(number) < 0x1p63 ? json_integer((json_int_t)number)
                                                            : json_real(number);
}

static void describe_bounds(json_t *schema, const struct field *field, const char *min_key,
                            const char *max_key)
{
    bool is_number = field->type == FIELD_INTEGER || field->type == FIELD_NUMBER;
    bool has_max = is_number ? field->max > field->min : field->max > 0;
    if (field->min != 0 || (is_number && has_max))
        json_object_set_new(schema, min_key, plain_number(field->min));
    if (has_max)
        json_object_set_new(schema, max_key, plain_number(field->max));
}

static void describe_choices(json_t *schema, const struct field *field)
{
    json_t *choices = json_array();
    for (const char *const *choice = field->choices; *choice; choice++)
        json_array_append_new(choices, json_string(*choice));
    if (field->nullable)
        json_array_append_new(choices, json_null());
    json_object_set_new(schema, "enum", choices);
}

json_t *schema_field_to_json(const struct field *field)
{
    json_t *schema = field->fields ? schema_to_json(field->fields) : json_object();
    const char *type = TYPE_NAMES[field->type];
    if (type)
        json_object_set_new(schema, "type",
                            field->nullable ? json_pack("[s s]", type, "null") : json_string(type));
    if (field->description)
        json_object_set_new(schema, "description", json_string(field->description));
    if (field->default_json)
        json_object_set_new(schema, "default", json_loads(field->default_json, JSON_DECODE_ANY, NULL));
    if (field->choices)
        describe_choices(schema, field);
    if (field->item)
        json_object_set_new(schema, field->type == FIELD_LIST ? "items" : "additionalProperties",
                            schema_field_to_json(field->item));

    switch (field->type) {
    case FIELD_ID:
        json_object_update_new(schema, json_pack("{ss si si}", "pattern", "^[A-Za-z0-9_-]{1,64}$",
                                                 "minLength", 1, "maxLength", 64));
        break;
    case FIELD_TEXT:
    case FIELD_CONTENT:
        describe_bounds(schema, field, "minLength", "maxLength");
        break;
    case FIELD_INTEGER:
    case FIELD_NUMBER:
        describe_bounds(schema, field, "minimum", "maximum");
        break;
    case FIELD_LIST:
        describe_bounds(schema, field, "minItems", "maxItems");
        break;
    case FIELD_MAP:
    case FIELD_OBJECT:
        describe_bounds(schema, field, "minProperties", "maxProperties");
        break;
    case FIELD_ANY:
    case FIELD_FLAG:
        break;
    }
    return schema;
}

json_t *schema_to_json(const struct field *fields)
{
    json_t *properties = json_object(), *required = json_array();
    for (const struct field *field = fields; field && field->name; field++) {
        json_object_set_new(properties, field->name, schema_field_to_json(field));
        if (field->required)
            json_array_append_new(required, json_string(field->name));
    }
    json_t *schema = json_pack("{ss so}", "type", "object", "properties", properties);
    if (json_array_size(required) > 0)
        json_object_set(schema, "required", required);
    json_decref(required);
    return schema;
}
