/*
 * Makes the files of a checkpoint in a folder, for either format. The disk is reached through beneath.h. It
 * blocks, and gives 0 or a negated errno.
 */
#ifndef WORKER_CHECKPOINT_BUILDER_H
#define WORKER_CHECKPOINT_BUILDER_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "kernelgate/buffer.h"
#include "kernelgate/failure.h"

/* These letters are stored. */
enum entry_kind {
    ENTRY_FILE = 'f',
    ENTRY_FOLDER = 'd',
    ENTRY_LINK = 'l',
    ENTRY_HARD_LINK = 'h',
};

struct entry {
    enum entry_kind kind;
    const char *path;
    const char *target; /* Of either kind of link. */
    mode_t mode;
    struct timespec modified;
    int64_t size;
    json_t *metadata; /* Of a file, or NULL. Borrowed. */
};

struct builder {
    int (*fill)(void *context, const struct entry *entry, int fd);
    void (*filled)(void *context, int fd); /* Optional. The file is complete, with its mode and time. */
    void *context;
    bool is_packages;

    int root;
    /* Their modes and times, which are set last: adding a file changes the time, and the mode may forbid it.
     */
    struct buffer folders;
};

/* Set the first four members before. This one gives a failure's code. */
int builder_open(struct builder *builder, const char *folder, struct failure *failure);
/* A file that cannot be made whole is removed. */
int builder_add(struct builder *builder, const struct entry *entry);
/* For `fill`. */
int builder_write(int fd, const struct entry *entry, int64_t offset, const void *data, size_t size);
/* Puts `rv` into words, unless `failure` is set already, and gives its code. -EBADMSG stands for damage. */
int builder_close(struct builder *builder, int rv, struct failure *failure);

#endif
