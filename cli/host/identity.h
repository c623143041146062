/* Who the services run as. Started as root, they become `state.user`; otherwise they stay who they are. */
#ifndef CLI_HOST_IDENTITY_H
#define CLI_HOST_IDENTITY_H

#include <sys/types.h>

#include "kernelgate/settings.h"

struct identity {
    uid_t uid;
    gid_t gid;
};

int identity_find(const struct settings *settings, struct identity *identity, struct failure *failure);

/* Makes a private folder for that user. One that is already there keeps its owner, unless that is root. */
int identity_make_folder(const struct identity *identity, const char *path, struct failure *failure);

/* Becomes that user for good, and hides this process's memory and environment from the user's other
 * processes. */
int identity_assume(const struct identity *identity, struct failure *failure);

/* These run a task or a check as that user, in a child process. */
int identity_run(const struct identity *identity, int (*task)(void *context, struct failure *), void *context,
                 struct failure *failure);
int identity_try(const struct identity *identity, int (*check)(const struct settings *, struct failure *),
                 const struct settings *settings, struct failure *failure);

#endif
