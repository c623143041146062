#include "worker/workspaces/workspaces.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/volume/tree.h"
#include "worker/workspaces/internal.h"

/* One that nobody holds is kept for this long, so that a run of uploads shares a measurement. */
enum {
    LINGER_MS = 10000
};

static void end_transfers(void *value, void *context)
{
    struct workspace *workspace = value;
    void *transfers = workspace->transfers;
    workspace->transfers = NULL;
    if (transfers)
        workspace->end_transfers(transfers);
}

static void forget(void *value, void *context)
{
    struct workspace *workspace = value;
    assert(workspace->holders == 0);
    end_transfers(workspace, NULL);
    table_remove(&workspace->all->in_use, workspace->id);
    free(workspace->id);
    free(workspace->path);
    free(workspace);
}

/* One that is over its quota stays, or each new session could add to it before being stopped. */
static void forget_if_unused(void *value, void *context)
{
    struct workspace *workspace = value;
    if (workspace->holders == 0 && workspace->quota.overruns == 0 &&
        uv_now(workspace->all->loop) >= workspace->released_at_ms + LINGER_MS)
        forget(workspace, NULL);
}

static void on_sweep_due(uv_timer_t *timer)
{
    table_each(&CONTAINER_OF(timer, struct workspaces, sweeper)->in_use, forget_if_unused, NULL);
}

static void empty_trash(uv_work_t *work)
{
    dir_empty_trash(&CONTAINER_OF(work, struct workspaces, trash_work)->dir);
}

/* It is kept as text, since Redis's Lua would turn an empty list into an object. */
static char *describe_reach(const struct settings *settings, const char *folder)
{
    const json_t *listed = settings_list(settings, "workspaces.read_only");
    json_t *read_only = json_array();
    for (size_t i = 0; i < json_array_size(listed); i++) {
        char *path = text_format("%s/%s", folder, json_string_value(json_array_get(listed, i)));
        if (access(path, F_OK) == 0)
            json_array_append(read_only, json_array_get(listed, i));
        free(path);
    }
    json_t *reach =
        json_pack("{so so sO sb sO sb}", "path", json_from_bytes(folder, strlen(folder)), "read_only",
                  read_only, "also_reads", settings_list(settings, "sandbox.read_paths"), "network",
                  settings_flag(settings, "sandbox.network"), "network_allow",
                  settings_list(settings, "sandbox.network_allow"), "confined",
                  !text_equal(settings_text(settings, "sandbox.tier"), "none"));
    char *text = json_to_text(reach);
    json_decref(reach);
    return text;
}

struct workspaces *workspaces_new(uv_loop_t *loop, const struct settings *settings, struct failure *failure)
{
    struct workspace_dir dir = {.path = settings_text(settings, "workspaces.dir"),
                                .max_per_user = settings_integer(settings, "workspaces.max_per_user")};
    if (dir_open(&dir, failure) != 0)
        return NULL;
    const char *given_folder = settings_text(settings, "workspaces.folder");
    struct workspaces *workspaces = memory_new(sizeof *workspaces);
    *workspaces = (struct workspaces){.loop = loop,
                                      .dir = dir,
                                      .first_holders = dir_load_holders(&dir),
                                      .given_folder = *given_folder ? given_folder : NULL,
                                      .read_only = settings_list(settings, "workspaces.read_only"),
                                      .reach = *given_folder ? describe_reach(settings, given_folder) : NULL,
                                      .quota_mb = settings_integer(settings, "workspaces.quota_mb")};
    uv_timer_init(loop, &workspaces->sweeper);
    uv_timer_start(&workspaces->sweeper, on_sweep_due, LINGER_MS, LINGER_MS);
    uv_queue_work(loop, &workspaces->trash_work, empty_trash, NULL);
    return workspaces;
}

void workspaces_offer(const struct workspaces *workspaces, json_t *info)
{
    json_object_set_new(json_object_get(info, "offers"), "workspace_dir",
                        json_pack("[s s*]", workspaces->dir.id, workspaces->given_folder ? "folder" : NULL));
    if (workspaces->reach)
        json_object_set_new(info, "folder_reach", json_string(workspaces->reach));
    json_object_set_new(info, "workspace_quota_mb", json_integer(workspaces->quota_mb));
}

void workspaces_stop(struct workspaces *workspaces)
{
    if (!workspaces)
        return;
    workspaces->stopping = true;
    uv_close((uv_handle_t *)&workspaces->sweeper, NULL);
    publish_stop(workspaces);
    table_each(&workspaces->in_use, end_transfers, NULL);
}

void workspaces_free(struct workspaces *workspaces)
{
    if (!workspaces)
        return;
    table_each(&workspaces->in_use, forget, NULL);
    table_free(&workspaces->in_use);
    publish_free(workspaces);
    json_decref(workspaces->first_holders);
    free(workspaces->reach);
    free(workspaces);
}

struct workspace *workspace_get(struct workspaces *workspaces, const char *user, const char *name)
{
    char *id = text_format("%s:%s", user, name);
    struct workspace *workspace = table_get(&workspaces->in_use, id);
    if (workspace) {
        free(id);
        return workspace_hold(workspace);
    }
    bool is_given_folder = workspaces->given_folder && text_equal(id, GIVEN_FOLDER_ID);
    workspace = memory_new(sizeof *workspace);
    *workspace = (struct workspace){
        .all = workspaces,
        .id = id,
        .path = is_given_folder ? text_copy(workspaces->given_folder)
                                : text_format("%s/%s/%s", workspaces->dir.path, user, name),
        .is_given_folder = is_given_folder,
        .read_only = is_given_folder ? workspaces->read_only : NULL,
        .quota.limit_bytes = is_given_folder ? 0 : workspaces->quota_mb * 1000000};
    snprintf(workspace->user, sizeof workspace->user, "%s", user);
    snprintf(workspace->name, sizeof workspace->name, "%s", name);
    table_put(&workspaces->in_use, id, workspace);
    return workspace_hold(workspace);
}

struct workspace *workspace_hold(struct workspace *workspace)
{
    workspace->holders++;
    return workspace;
}

void workspace_release(struct workspace *workspace)
{
    if (!workspace)
        return;
    assert(workspace->holders > 0);
    workspace->holders--;
    workspace->released_at_ms = uv_now(workspace->all->loop);
}

/* A search or a deletion. Its thread reads only what never changes in the workspace. */
struct job {
    uv_work_t work;
    struct workspace *workspace; /* Held. */
    bool make;
    char *trash; /* Where a deleted one now lies. */
    struct failure failure;
    workspace_callback *done;
    void *context;
};

static struct job *job_new(struct workspace *workspace, workspace_callback *done, void *context)
{
    struct job *job = memory_new(sizeof *job);
    *job = (struct job){
        .work.data = job, .workspace = workspace_hold(workspace), .done = done, .context = context};
    return job;
}

static void job_end(uv_work_t *work, int status)
{
    struct job *job = work->data;
    job->done(job->context, job->failure.code ? &job->failure : NULL);
    workspace_release(job->workspace);
    free(job->trash);
    free(job);
}

static void find(uv_work_t *work)
{
    struct job *job = work->data;
    const struct workspace *workspace = job->workspace;
    struct stat status;
    if (!workspace->is_given_folder) {
        if ((job->make ? dir_make : dir_find)(&workspace->all->dir, workspace->user, workspace->name,
                                              &job->failure) == 0)
            job->failure.code = FAILURE_NONE;
    } else if (stat(workspace->path, &status) != 0) {
        failure_set(&job->failure, FAILURE_UNAVAILABLE,
                    "The folder %s, which is the workspace `%s`, cannot be reached: %s.", workspace->path,
                    workspace->name, strerror(errno));
    }
}

static void on_found(uv_work_t *work, int status)
{
    struct job *job = work->data;
    if (job->workspace->all->stopping)
        failure_set(&job->failure, FAILURE_UNAVAILABLE, "The workspace's worker is stopping.");
    if (!job->failure.code)
        publish_news(job->workspace, BUS_WORKSPACE_PRESENT);
    job_end(work, status);
}

void workspace_find(struct workspace *workspace, bool make, workspace_callback *done, void *context)
{
    struct job *job = job_new(workspace, done, context);
    job->make = make;
    uv_queue_work(workspace->all->loop, &job->work, find, on_found);
}

static void move_to_trash(uv_work_t *work)
{
    struct job *job = work->data;
    const struct workspace *workspace = job->workspace;
    if (!workspace->is_given_folder) {
        job->trash = dir_move_to_trash(&workspace->all->dir, workspace->user, workspace->name, &job->failure);
        return;
    }
    failure_set(&job->failure, FAILURE_FORBIDDEN,
                "The workspace `%s` is your own folder %s, which kernelgate never deletes.", workspace->name,
                workspace->path);
    failure_hint(&job->failure, "Start kernelgate without --folder to stop serving it.");
}

static void remove_trash(uv_work_t *work)
{
    const struct job *job = work->data;
    if (job->trash)
        tree_remove(job->trash);
}

/* The name is free from here on, but the reply waits until the room is too. */
static void on_moved_to_trash(uv_work_t *work, int status)
{
    struct job *job = work->data;
    struct workspace *workspace = job->workspace;
    bool is_gone = job->trash || job->failure.code == FAILURE_NOT_FOUND;
    if (is_gone) {
        end_transfers(workspace, NULL);
        workspace->quota.overruns = 0;
        workspace->quota.measured_at_ms = 0;
    }
    publish_news(workspace, is_gone ? BUS_WORKSPACE_GONE : BUS_WORKSPACE_NOT_DELETED);
    uv_queue_work(workspace->all->loop, work, remove_trash, job_end);
}

void workspace_delete(struct workspace *workspace, workspace_callback *done, void *context)
{
    uv_queue_work(workspace->all->loop, &job_new(workspace, done, context)->work, move_to_trash,
                  on_moved_to_trash);
}
