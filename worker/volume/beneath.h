/*
 * Blocking calls on a folder that untrusted code may be changing meanwhile. None follows a link out of it.
 * Each returns a descriptor or 0, or else a negated errno.
 */
#ifndef WORKER_VOLUME_BENEATH_H
#define WORKER_VOLUME_BENEATH_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

enum {
    BENEATH_MAX_DEPTH = 128
};

/* `path` may be "". A link that leads out gives -EXDEV. */
int beneath_open(int root, const char *path, int flags);
/* Opens a folder with O_PATH, making it and its parents where they are missing. */
int beneath_make_folder(int root, const char *path);
/* Opens the folder that holds `path` with O_PATH. */
int beneath_open_parent(int root, const char *path, bool make);
/* Opens one member of a folder to read it, even if its owner has taken that permission away. */
int beneath_open_member(int folder, const char *name, int flags);
/* Puts on disk the folders from `root` down to `path`, so that a change of its name outlasts a power cut. */
int beneath_sync_way(int root, const char *path);
/* fstat, but a shared file system is asked, since its cache may not know what another host has written. */
int beneath_stat_afresh(int fd, struct stat *status);

struct walk_entry {
    int folder; /* The one that holds it. */
    const char *name;
    const char *path; /* From where the walk began. */
    int depth;        /* 1 for that folder's own members. */
    struct stat status;
};

/* What `visit` returns, or else a negated errno, which ends the walk. */
enum {
    WALK_ON,
    WALK_PAST, /* Do not enter this folder. */
};

struct walker {
    int (*visit)(void *context, const struct walk_entry *entry);
    int (*leave)(void *context, const struct walk_entry *entry); /* Optional; after a folder's members. */
    bool thorough; /* Enter folders that deny it, and fail rather than pass over what cannot be read. */
};

/* Visits everything beneath `folder`, which stays open, never following a link. */
int beneath_walk(int folder, const struct walker *walker, void *context);
/* Removes a member with all that it holds. */
int beneath_remove(int folder, const char *name);
/* The bytes on disk beneath `folder`. */
int64_t beneath_measure(int folder);

#endif
