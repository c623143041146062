/* Field lists: one declaration both checks a JSON object and describes it as JSON Schema. */
#ifndef KERNELGATE_SCHEMA_H
#define KERNELGATE_SCHEMA_H

#include <jansson.h>
#include <stdbool.h>

#include "kernelgate/failure.h"

enum field_type {
    FIELD_ANY,
    FIELD_TEXT,    /* A string with no NUL in it, so safe to use as a C string. */
    FIELD_CONTENT, /* Any string; read it with its length. */
    FIELD_ID,      /* [A-Za-z0-9_-]{1,64} */
    FIELD_FLAG,
    FIELD_INTEGER,
    FIELD_NUMBER,
    FIELD_LIST,   /* Of `item`. */
    FIELD_MAP,    /* Any keys, each with an `item`. */
    FIELD_OBJECT, /* With `fields`, or with anything if that is NULL. */
};

/* For an option of `create`: when a session of that name that has another value is a conflict. */
enum field_match {
    MATCH_IF_UNOWNED, /* Only while it is paused or lost. */
    MATCH_MEMBERS,    /* Likewise, but it is enough that each member which is given is in force. */
    MATCH_ALWAYS,     /* The reply to `create` has a member of the same name, to compare it with. */
    MATCH_NEVER,
};

struct field {
    const char *name;
    enum field_type type;
    const char *description;
    bool required;
    bool nullable;    /* Says in the schema that null occurs. */
    bool opaque;      /* It is only passed on, so it may be folded (see json_parse). */
    bool environment; /* A map of variables, which must be small enough for a program to start with. */
    double min, max;  /* A number's range, a string's bytes or a collection's size. Both 0: unbounded. */
    const char *const *choices; /* For text. */
    const struct field *item;
    const struct field *fields;
    const char *default_json; /* Shown in the schema; the check does not fill it in. */
    enum field_match match;
    const char *unset_text; /* For `match`: the value of a session that names none. */
};

/* Literals for tables at file scope. A list of fields ends with a NULL name. */
#define FIELDS(...) ((const struct field[]){__VA_ARGS__, {0}})
#define NO_FIELDS ((const struct field[]){{0}})
#define ITEM(...) (&(const struct field){__VA_ARGS__})
#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

/*
 * Checks `object`; a failure names the field. It is `too_large` for a string or collection past its `max`,
 * or folded where it must be read, and otherwise `bad_request`. Unknown members pass. Optional members that
 * are null are removed, and a whole number such as 3.0 in an integer field becomes an integer.
 */
int schema_check(const struct field *fields, json_t *object, struct failure *failure);
/* Removes the members that `fields` does not name. */
void schema_drop_unknown(const struct field *fields, json_t *object);
/* A JSON Schema 2020-12 object schema, owned by the caller. */
json_t *schema_to_json(const struct field *fields);
json_t *schema_field_to_json(const struct field *field);
const struct field *schema_find(const struct field *fields, const char *name);

bool schema_is_id(const char *text);

#endif
