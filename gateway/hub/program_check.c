#include "gateway/hub/program_check.h"

enum {
    /* Each fetched file is a value in the reply, and many more would stall the gateway. */
    MAX_FETCHES = 20000
};

static int check_together(const json_t *program, struct failure *failure)
{
    const json_t *cases = json_object_get(program, "cases");
    if (!json_object_get(program, "code") == !json_object_get(program, "command"))
        return failure_set(failure, FAILURE_BAD_REQUEST, "Give either `code` or `command`.");
    if (cases && json_object_get(program, "stdin"))
        return failure_set(failure, FAILURE_BAD_REQUEST, "With `cases`, `stdin` belongs in each case.");
    size_t fetches = json_array_size(cases) * json_array_size(json_object_get(program, "fetch"));
    if (fetches > MAX_FETCHES)
        return failure_set(failure, FAILURE_TOO_LARGE,
                           "The cases would fetch %zu files in all; the limit is %d.", fetches, MAX_FETCHES);
    return 0;
}

json_t *program_check(const struct caller *caller, json_t *request, struct failure *failure)
{
    const struct request_type *type = request_type_find("run");
    json_t *program = json_copy(request);
    schema_drop_unknown(type->fields, program);
    if (access_check(caller, type, program, failure) == 0 &&
        schema_check(type->fields, program, failure) == 0 && check_together(program, failure) == 0)
        return program;
    json_decref(program);
    return NULL;
}
