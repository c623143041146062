/*
 * Making one folder like another. Untrusted code may be changing either meanwhile, and no link is followed in
 * them. All of this blocks, and returns 0 or a negated errno.
 */
#ifndef WORKER_VOLUME_MIRROR_H
#define WORKER_VOLUME_MIRROR_H

#include <stdatomic.h>

#include "worker/volume/beneath.h"

/* Embed it in what the hooks work on. Each is optional, and `to` is the folder that is to hold the entry. */
struct mirror {
    /* Comes first, and returns as a walker's `visit` does. WALK_PAST leaves out any kind of entry. */
    int (*admit)(struct mirror *mirror, const struct walk_entry *entry, int to);
    /* Makes a regular file, in place of mirror_copy_file. */
    int (*put_file)(struct mirror *mirror, const struct walk_entry *entry, int to);
    /* With this, an entry that cannot be made does not end the work. */
    void (*failed)(struct mirror *mirror, const char *path, int error);
    const atomic_bool *stop; /* Once it is set, the result is -ECANCELED. */
    bool has_cloned;         /* The file system has shared some file's blocks, rather than copy them. */
};

/*
 * Makes each folder, file, link and named pipe beneath `from` again beneath `to`, with its mode and its time.
 * Names of one file stay names of one file. Nothing is removed.
 */
int mirror_folder(struct mirror *mirror, int from, int to);

/* Makes the entry as a new file called `name`. */
int mirror_copy_file(struct mirror *mirror, const struct walk_entry *entry, int to, const char *name);
/* Gives the open file `target` the bytes, the mode and the time of `source`, whose status that is. */
int mirror_fill_file(struct mirror *mirror, int source, const struct stat *status, int target);
int mirror_set_attributes(int target, const struct stat *status);
/* False, too, if either cannot be read. */
bool mirror_files_agree(int left, int right);

#endif
