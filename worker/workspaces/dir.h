/*
 * workspaces.dir on disk. Each workspace is USER/NAME/, and .kernelgate/ has what is the dir's own.
 *
 * Every call blocks, perhaps on a remote file system, and is safe on any thread. Other workers may be using
 * the same dir. Names must be ids (schema_is_id), so none is a path or starts with a dot.
 */
#ifndef WORKER_WORKSPACES_DIR_H
#define WORKER_WORKSPACES_DIR_H

#include <stdint.h>

#include "kernelgate/failure.h"

struct workspace_dir {
    const char *path; /* Borrowed. */
    char id[33];      /* Kept in the dir, so all who share it have the same one. */
    int64_t max_per_user;
};

/* Fills in `id`, giving the dir one if it has none. */
int dir_open(struct workspace_dir *dir, struct failure *failure);

/* Each workspace as USER:NAME, in a new array. NULL unless all of the dir could be read. */
json_t *dir_list(const struct workspace_dir *dir, struct failure *failure);
/* `not_found` if there is no such workspace. */
int dir_find(const struct workspace_dir *dir, const char *user, const char *name, struct failure *failure);
/* One that is there already is fine. */
int dir_make(const struct workspace_dir *dir, const char *user, const char *name, struct failure *failure);
/* Takes the workspace away in one step, and gives the path to remove it from, to free(). NULL on failure. */
char *dir_move_to_trash(const struct workspace_dir *dir, const char *user, const char *name,
                        struct failure *failure);
/* Finishes deletions that a stop or a kill cut short. */
void dir_empty_trash(const struct workspace_dir *dir);

/* What bus_worker_list_workspaces asks a worker to keep. Loading gives a new object, which may be empty. */
json_t *dir_load_holders(const struct workspace_dir *dir);
bool dir_save_holders(const struct workspace_dir *dir, const json_t *holders);

#endif
