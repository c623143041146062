#include "cli/commands.h"

int command_fail(const struct failure *failure, int status)
{
    fprintf(stderr, "kernelgate: %s%s%s\n", failure->message, failure->hint[0] != '\0' ? " " : "",
            failure->hint);
    return status;
}
