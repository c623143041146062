/* What the files of this folder share. */
#ifndef WORKER_WORKSPACES_INTERNAL_H
#define WORKER_WORKSPACES_INTERNAL_H

#include "kernelgate/bus_worker.h"
#include "kernelgate/table.h"
#include "worker/workspaces/dir.h"
#include "worker/workspaces/workspaces.h"

/* The workspace that workspaces.folder stands for. */
#define GIVEN_FOLDER_ID "operator:default"

struct publisher;

struct workspaces {
    uv_loop_t *loop;
    struct workspace_dir dir;
    const char *given_folder; /* Or NULL. */
    const json_t *read_only;  /* Borrowed: paths in that folder. */
    char *reach;              /* As GET /v1/workspaces gives it, or NULL without that folder. */
    int64_t quota_mb;
    struct table in_use;   /* By id. */
    json_t *first_holders; /* As the dir had them at the start. */
    uv_timer_t sweeper;
    uv_work_t trash_work;
    struct publisher *publisher; /* NULL until the worker has registered. */
    bool stopping;
};

/* publish.c */
/* Tells the cluster what has just been seen of one workspace. */
void publish_news(const struct workspace *workspace, enum bus_workspace_news news);
void publish_stop(struct workspaces *workspaces);
void publish_free(struct workspaces *workspaces);

#endif
