/* Puts the sessions' folders that a worker keeps into an archive, with their packages and snapshots. */
#ifndef CLI_ARCHIVE_VOLUMES_H
#define CLI_ARCHIVE_VOLUMES_H

#include "cli/archive/packing.h"

/* `launcher` is the path of `worker/launcher`, and `name` its name in the archive. `skipped` lists ids. */
void volumes_pack(struct output *output, struct notes *notes, const char *launcher, const char *name,
                  bool is_running, const json_t *skipped);

#endif
