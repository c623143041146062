/* workspaces.dir, and the folder of a person's own that may be served beside it. */
#ifndef CLI_HOST_WORKSPACES_H
#define CLI_HOST_WORKSPACES_H

#include "cli/host/identity.h"

/*
 * Turns workspaces.folder into an absolute path, and refuses one that overlaps kernelgate's own data. Call it
 * before the state folder is made, so that nothing is left in a folder that is refused.
 */
int workspaces_prepare_folder(struct settings *settings, struct failure *failure);

/* Once the state folder is open: makes workspaces.dir for `identity`, and turns it into an absolute path. */
int workspaces_prepare_dir(struct settings *settings, const struct identity *identity,
                           struct failure *failure);

/* As the services' user: refuses a workspaces.folder that it cannot read, and warns if it cannot write there.
 */
int workspaces_check_folder(const struct settings *settings, struct failure *failure);

#endif
