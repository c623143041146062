#include "worker/session/limits.h"

#include <math.h>
#include <stdio.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"

static const struct limit {
    const char *name;
    bool whole;     /* Its settings are integers. */
    bool top_level; /* It sits beside `limits`, not in it. */
} limits[] = {
    {"memory_mb", true}, {"disk_mb", true}, {"processes", true},
    {"output_mb"},       {"timeout_s"},     {"idle_timeout_s", false, true},
};

static double read_setting(const struct settings *settings, const char *prefix, const struct limit *limit)
{
    char name[64];
    snprintf(name, sizeof name, "limits.%s%s", prefix, limit->name);
    return limit->whole ? (double)settings_integer(settings, name) : settings_number(settings, name);
}

int limits_check(const struct settings *settings, const json_t *options, struct failure *failure)
{
    for (const struct limit *limit = limits; limit < limits + COUNT_OF(limits); limit++) {
        const json_t *holder = limit->top_level ? options : json_object_get(options, "limits");
        double asked = json_get_number(holder, limit->name, 0),
               ceiling = read_setting(settings, "max_", limit);
        if (ceiling > 0 && asked > ceiling) {
            failure_set(failure, FAILURE_BAD_REQUEST, "`%s%s` is %.15g, but the operator's ceiling is %.15g.",
                        limit->top_level ? "" : "limits.", limit->name, asked, ceiling);
            return failure_hint(failure, "Ask for less, or have the operator raise limits.max_%s.",
                                limit->name);
        }
    }
    return 0;
}

json_t *limits_apply(const struct settings *settings, json_t *options)
{
    json_t *applied = json_copy(options), *members = json_object();
    for (const struct limit *limit = limits; limit < limits + COUNT_OF(limits); limit++) {
        const json_t *holder = limit->top_level ? options : json_object_get(options, "limits");
        double value = json_get_number(holder, limit->name, read_setting(settings, "", limit));
        double ceiling = read_setting(settings, "max_", limit);
        if (ceiling > 0 && (value == 0 || value > ceiling))
            value = ceiling;
        if (limit->whole)
            value = ceil(value);
        json_t *number = value == trunc(value) ? json_integer((json_int_t)value) : json_real(value);
        json_object_set_new(limit->top_level ? applied : members, limit->name, number);
        if (value == 0)
            json_object_set_new(limit->top_level ? applied : members, limit->name, json_null());
    }
    json_object_set_new(applied, "limits", members);
    return applied;
}
