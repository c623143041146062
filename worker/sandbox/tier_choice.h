/* Which kind of sandbox this host can build, and the seccomp filter of each. */
#ifndef WORKER_SANDBOX_TIER_CHOICE_H
#define WORKER_SANDBOX_TIER_CHOICE_H

#include "kernelgate/failure.h"
#include "kernelgate/settings.h"

enum tier_kind {
    TIER_UNAVAILABLE,
    TIER_NONE,
    TIER_LANDLOCK,
    TIER_BUBBLEWRAP
};

/* Tries them, so it blocks. `advice` has a code unless bubblewrap works in full, and then says how to mend
 * that. */
enum tier_kind tier_choose(const struct settings *settings, struct failure *advice);

/* Writes a file with the tier's seccomp program. `with_network` matters only to Landlock. 0, or -1 with
 * errno. */
int filter_write(enum tier_kind tier, bool with_network, const char *path);
/* The same for a further program that keeps a process to the CPUs that it has. */
int filter_write_pinning(const char *path);
/* The same for an untrusted template, whose kernels inherit it. */
int filter_write_enclosure(const char *path);

#endif
