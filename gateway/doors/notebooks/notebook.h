/*
 * A user's saved notebooks. Each is a file in a workspace (in_workspace.c) or, where the gateway was told of
 * no workspaces.dir, a record in Redis (in_redis.c). Callers need not know which.
 *
 * Make a job, fill in what its function reads, and start it. It ends in one `done`, and is then freed.
 */
#ifndef GATEWAY_DOORS_NOTEBOOKS_NOTEBOOK_H
#define GATEWAY_DOORS_NOTEBOOKS_NOTEBOOK_H

#include <uv.h>

#include "gateway/auth/caller.h"
#include "gateway/gateway.h"
#include "kernelgate/buffer.h"
#include "kernelgate/bus.h"
#include "kernelgate/crypto.h"

enum {
    NOTEBOOK_MAX_BYTES = 64000000,
    NOTEBOOK_STATE_MAX_BYTES = 3000000
};

struct notebook_job;

/* `failure` is NULL on success. The callback may take the job's `content`. */
typedef void notebook_done(struct notebook_job *job, const struct failure *failure);
typedef void notebook_step(struct notebook_job *job);

/* It owns all that it points to, but for `gateway` and `context`. */
struct notebook_job {
    struct gateway *gateway;
    struct caller caller;
    char id[ID_SIZE];
    notebook_done *done;
    void *context;

    int64_t version; /* The one that the caller knows, or 0. */
    char *name, *session, *workspace, *folder, *path;
    struct buffer content;
    /* What the page knows beyond the file, such as its place in the session's log. A string, or NULL. */
    json_t *state;

    json_t *summary;   /* As listings show it, once the job has succeeded. */
    bool is_new;       /* A save has made it. */
    bool is_unchanged; /* A load found it at `version`, and has no content. */

    /* The rest is for the files that include job.h. */
    json_t *binding, *copy; /* Its binding's value and the summary of its record in Redis, or NULL. */
    int64_t binding_record, copy_record; /* Those records' versions. */
    json_t *packed;                      /* Base64 of the content's gzip. */
    char sha256[SHA256_HEX_SIZE];
    json_t *results; /* To be put into the content; see recording.c. */
    int64_t file_bytes;
    bool is_moving;     /* It takes a notebook from Redis to a file. */
    bool may_use_redis; /* A new one goes there if its workspace cannot be used just now. */
    int tries;
    notebook_step *in_pool, *next;
    uv_work_t work;
    struct failure failure;
};

struct notebook_job *notebook_job_new(struct gateway *gateway, const struct caller *caller, const char *id,
                                      notebook_done *done, void *context);

/* Gives `content` and `state`, unless the notebook is still at `version`. */
void notebook_load(struct notebook_job *job);
/* Stores `content` and `state` if the notebook is at `version`. Reads `name` and `session` and, for a new
 * notebook, `workspace` and `folder`. */
void notebook_save(struct notebook_job *job);
/* Gives it `name`, and its file too. */
void notebook_rename(struct notebook_job *job);
/* Takes note that its file has been moved to `path`. */
void notebook_rebind(struct notebook_job *job);
void notebook_delete(struct notebook_job *job);
/* Finds the notebook of the file at `workspace` and `path`, and gives the file an id if it has none. */
void notebook_open_path(struct notebook_job *job);

/* {notebooks, next?}, in the order of their ids. */
void notebook_list(struct gateway *gateway, const char *user, const char *after, int limit,
                   bus_callback *callback, void *context);

#endif
