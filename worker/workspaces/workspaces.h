/*
 * The workspaces that this worker can reach: named folders that outlive every session (docs/workspaces.md).
 *
 * All of this runs on the loop and touches no disk there, since a workspace may be on a remote file system.
 * No callback is made from inside the call that asked for it.
 */
#ifndef WORKER_WORKSPACES_WORKSPACES_H
#define WORKER_WORKSPACES_WORKSPACES_H

#include <uv.h>

#include "kernelgate/requests.h"
#include "kernelgate/settings.h"
#include "worker/volume/quota.h"

struct bus_worker;
struct workspaces;

/* A name that is in use here. It says nothing about the folder: workspace_find does. */
struct workspace {
    struct workspaces *all;
    char user[ID_SIZE], name[ID_SIZE];
    char *id; /* USER:NAME */
    char *path;
    bool is_given_folder;    /* The operator's, from workspaces.folder. */
    const json_t *read_only; /* Paths in it that nothing may change, or NULL. Borrowed, and never altered. */
    struct quota quota;
    int holders;
    uint64_t released_at_ms;
    size_t open_calls; /* Those with no session. */
    /* Uploads and downloads with no session. `end_transfers` is called if the workspace goes first. */
    void *transfers;
    void (*end_transfers)(void *transfers);
};

/* It blocks, so call it at the start. NULL on failure. */
struct workspaces *workspaces_new(uv_loop_t *loop, const struct settings *settings, struct failure *failure);
/* Adds to a worker's description what common/bus/lua/workspaces.lua reads. */
void workspaces_offer(const struct workspaces *workspaces, json_t *info);
/* Call after each registration. From then on the cluster is told what is here, also as that changes. */
void workspaces_publish(struct workspaces *workspaces, struct bus_worker *bus);
/* Call before the bus closes. Transfers end, and searches that are under way fail. Accepts NULL. */
void workspaces_stop(struct workspaces *workspaces);
/* After the loop has ended. Accepts NULL. */
void workspaces_free(struct workspaces *workspaces);

/* Both names are ids. The caller holds the result. */
struct workspace *workspace_get(struct workspaces *workspaces, const char *user, const char *name);
/* Returns `workspace`. */
struct workspace *workspace_hold(struct workspace *workspace);
/* Accepts NULL. */
void workspace_release(struct workspace *workspace);

/* `failure` is NULL on success. */
typedef void workspace_callback(void *context, const struct failure *failure);
/* Sees that the folder is there, or else makes it or says `not_found`. */
void workspace_find(struct workspace *workspace, bool make, workspace_callback *done, void *context);
/* Redis has seen to it that no session uses it. */
void workspace_delete(struct workspace *workspace, workspace_callback *done, void *context);

#endif
