/*
 * Makes a state folder that has just been unpacked fit to start, whatever the host, the path and the time.
 * Its Redis runs for a moment, which also shows that this host's can read the data.
 */
#ifndef CLI_ARCHIVE_REVIVING_H
#define CLI_ARCHIVE_REVIVING_H

#include "cli/archive/notes.h"
#include "kernelgate/failure.h"

/* The archive's settings, as a file for --config. */
#define RESTORED_SETTINGS "restored.toml"

struct revival {
    struct notes *notes;
    json_t *given; /* The command's own settings, by name. They outrank the archive's. */
    int64_t sessions, lost;
    bool has_settings; /* RESTORED_SETTINGS was written. */
};

/* For the folder and those nested in it, as the user who owns them. */
int reviving_run(struct revival *revival, const char *folder, struct failure *failure);

#endif
