#ifndef CLI_UP_TOKEN_H
#define CLI_UP_TOKEN_H

#include "kernelgate/settings.h"

/* Where `auth.token` is unset, uses the one in the state folder, making it the first time. */
int token_prepare(struct settings *settings, struct failure *failure);

#endif
