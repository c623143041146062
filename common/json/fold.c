/*
 * A folded object has one member, whose value is the text of its real members. A folded list has one item, an
 * object of that sort. The members' names are not UTF-8, so no peer can send them.
 */
#include <string.h>

#include "kernelgate/json.h"

#define MEMBERS_KEY "\xFF"
#define ITEMS_KEY "\xFE"

json_t *json_fold(const char *text, size_t size)
{
    json_t *inner = json_stringn_nocheck(text + 1, size - 2), *holder = json_object();
    /* Events are sent one to a line. A raw line break can only be white space between values. */
    if (memchr(text, '\n', size) || memchr(text, '\r', size)) {
        unsigned char *copy = (unsigned char *)json_string_value(inner);
        for (size_t i = 0; i < size - 2; i++)
            copy[i] = copy[i] < ' ' ? ' ' : copy[i];
    }
    json_object_set_new_nocheck(holder, *text == '{' ? MEMBERS_KEY : ITEMS_KEY, inner);
    return *text == '{' ? holder : json_pack("[o]", holder);
}

const json_t *json_folded_text(const json_t *value)
{
    if (json_array_size(value) == 1)
        return json_object_get(json_array_get(value, 0), ITEMS_KEY);
    return json_object_size(value) == 1 ? json_object_get(value, MEMBERS_KEY) : NULL;
}

bool json_holds_folded(const json_t *value)
{
    bool holds = json_folded_text(value) != NULL;
    for (size_t i = 0; !holds && i < json_array_size(value); i++)
        holds = json_holds_folded(json_array_get(value, i));
    for (void *member = json_object_iter((json_t *)value); !holds && member;
         member = json_object_iter_next((json_t *)value, member))
        holds = json_holds_folded(json_object_iter_value(member));
    return holds;
}

int json_refuse_folded(const char *name, struct failure *failure)
{
    static const char limit[] = "too many values: the limit is about 2,000 objects or 8,000 strings";
    if (name)
        failure_set(failure, FAILURE_TOO_LARGE, "`%s` holds %s.", name, limit);
    else
        failure_set(failure, FAILURE_TOO_LARGE, "The message holds %s.", limit);
    return failure_hint(failure, "Send large data as one string, or as a file.");
}
