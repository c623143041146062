/* Files built into the executable: those listed in the makefiles' EMBED. */
#ifndef KERNELGATE_ASSETS_H
#define KERNELGATE_ASSETS_H

#include <stddef.h>

struct asset {
    const char *name; /* The path in the checkout, or beneath the build folder for a built file. */
    const char *data; /* Followed by a NUL. */
    size_t size;
};

/* Sorted by path; ends with a NULL name. */
extern const struct asset assets[];

const struct asset *asset_find(const char *name);

#endif
