#include "gateway/run/ending.h"

#include "kernelgate/json.h"
#include "kernelgate/text.h"

char *ending_describe(const json_t *result)
{
    const char *status = json_get_text(result, "status");
    const char *cause = json_get_text(json_object_get(result, "error"), "message");
    const char *variables = json_get_text(result, "variables");
    if (text_equal(status, "ok") || (text_equal(status, "error") && !cause))
        return NULL;
    const char *consequence = "";
    if (text_equal(variables, "rolled_back"))
        consequence = "\nThe variables were rolled back to before it.";
    else if (text_equal(variables, "lost"))
        consequence = "\nThe session's variables were lost.";
    return text_format("The execution ended as `%s`.%s%s%s", status, cause ? " " : "", cause ? cause : "",
                       consequence);
}
