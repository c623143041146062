#ifndef CLI_HOST_CHILD_ENVIRONMENT_H
#define CLI_HOST_CHILD_ENVIRONMENT_H

#include "kernelgate/settings.h"

/* Our environment, with `settings` in place of any KERNELGATE_ variables. Settings travel this way because
 * any user can read a command line. */
char **child_environment(const struct settings *settings, const char *withheld_setting);
void child_environment_free(char **environment);

#endif
