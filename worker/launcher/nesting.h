/*
 * A live copy's sandbox lies inside its original's, and its first kernel is a fork of one of the original's
 * points. An original, its copies and theirs are a family. They share one network, and can reach one
 * another's processes. A sandbox's namespaces are held for as long as any copy lies inside them.
 */
#ifndef WORKER_LAUNCHER_NESTING_H
#define WORKER_LAUNCHER_NESTING_H

#include "worker/launcher/launcher.h"

/* Why it cannot be given as `original` in struct sandbox_options, as a static sentence; or NULL. */
const char *sandbox_why_no_copies(const struct sandbox *sandbox);
/* Whether sandboxes of its environment can work on a layered volume (worker/volume/layers.h). */
bool sandbox_can_see_layers(const struct sandbox *sandbox);
/* Whether another sandbox of its family is in use. */
bool sandbox_has_relatives(const struct sandbox *sandbox);

/* Where a copy's first kernel comes from. */
struct kernel_source {
    /* Passes `fd`, which is borrowed, to the point; see kernel/native/live_copy.h. False if that is gone. */
    bool (*order)(void *context, int fd);
    void *context;
    bool is_mark; /* The point may be older than the original's present files. */
};

/* Makes the next sandbox_start_kernel, of a sandbox that has an original, fork that and not the template. */
void sandbox_set_kernel_source(struct sandbox *sandbox, const struct kernel_source *source);

#endif
