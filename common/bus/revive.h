/* For a Redis whose data has come back from an archive, and that nothing else uses yet. */
#ifndef COMMON_BUS_REVIVE_H
#define COMMON_BUS_REVIVE_H

#include "kernelgate/settings.h"

/*
 * Ends every worker's run, and gives each session its whole time again. It blocks, and returns a new
 * {sessions, lost, checkpoints: [{id, until}]}, or NULL.
 */
json_t *bus_revive(const char *socket_path, const struct settings *settings, struct failure *failure);

#endif
