/* A sandbox's options and folders. It keeps them, and its volume, until all that ran in it is gone. */
#include "worker/launcher/internal.h"

#include <assert.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "kernelgate/crypto.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/text.h"
#include "worker/launcher/read_only.h"
#include "worker/sandbox/mounts.h"
#include "worker/volume/layers.h"

static struct metric created = {"kernelgate_sandboxes_total", "Sandboxes given to sessions.", "from"};

static void remove_folders(uv_work_t *work)
{
    const struct sandbox *sandbox = work->data;
    tree_remove(sandbox->folder);
}

static void on_folders_removed(uv_work_t *work, int status)
{
    struct sandbox *sandbox = work->data;
    struct launcher *launcher = sandbox->launcher;
    confinement_free(&sandbox->confinement);
    affinity_free(&sandbox->cpu.affinity);
    buffer_free(&sandbox->usage.samples);
    json_decref(sandbox->env);
    free(sandbox->freezer.processes);
    free(sandbox->broken);
    free(sandbox->folder);
    free(sandbox->pip);
    free(sandbox->tmp);
    free(sandbox->cwd);
    free(sandbox);
    launcher->sandbox_count--;
    launcher_end_templates_if_done(launcher);
    launcher_release(launcher);
}

void sandbox_hold(struct sandbox *sandbox)
{
    assert(sandbox->references > 0);
    sandbox->references++;
}

void sandbox_release(struct sandbox *sandbox)
{
    assert(sandbox->references > 0);
    if (--sandbox->references > 0) {
        nesting_note_release(sandbox);
        return;
    }
    assert(sandbox->destroyed && LIST_EMPTY(&sandbox->all_processes));
    volume_release(sandbox->volume);
    volume_release(sandbox->target);
    sandbox->removal.data = sandbox;
    uv_queue_work(sandbox->launcher->loop, &sandbox->removal, remove_folders, on_folders_removed);
}

void sandbox_destroy(struct sandbox *sandbox)
{
    assert(!sandbox->destroyed && !sandbox->is_spare);
    sandbox->destroyed = true;
    watchdog_withdraw(sandbox);
    if (sandbox->waiting)
        process_close(sandbox->waiting);
    sandbox_take_down(sandbox, NULL);
    if (sandbox->holds_cache)
        package_cache_release(sandbox->environment);
    sandbox_release(sandbox);
}

static void set_options(struct sandbox *sandbox, const struct sandbox_options *options)
{
    sandbox->memory_mb = options->memory_mb;
    sandbox->disk_mb = options->disk_mb;
    sandbox->processes = options->processes;
    sandbox->history = options->history;
    sandbox->quota = options->quota;
    sandbox->quota_bytes = options->quota ? options->quota->limit_bytes : 0;
    sandbox->network = options->network;
    snprintf(sandbox->user, sizeof sandbox->user, "%s", options->user ? options->user : "");
    free(sandbox->cwd);
    sandbox->cwd = text_copy(options->cwd);
    json_decref(sandbox->env);
    sandbox->env = json_copy(options->env);
}

static bool set_up_folders(struct sandbox *sandbox, const struct sandbox_options *options)
{
    const struct launcher *launcher = sandbox->launcher;
    const struct volume_roots *roots = &launcher->volume_roots;
    char id[SANDBOX_ID_SIZE];
    crypto_random_hex(id, sizeof id);
    sandbox->folder = text_format("%s/%s", launcher->sandboxes, id);
    sandbox->pip = text_format("%s/pip", sandbox->folder);
    sandbox->volume = options->volume      ? volume_hold(options->volume)
                      : options->workspace ? volume_open_outside(launcher->loop, roots, options->workspace)
                                           : volume_open(launcher->loop, roots);
    if (!sandbox->volume || mkdir(sandbox->folder, 0700) != 0 || !pip_folder_make(sandbox))
        return false;
    confinement_grant(&sandbox->confinement, volume_place(sandbox->volume, VOLUME_HOME), INNER_HOME,
                      ACCESS_WRITE);
    confinement_grant(&sandbox->confinement, volume_place(sandbox->volume, VOLUME_PACKAGES), INNER_PACKAGES,
                      launcher_runs_real_pip(launcher) ? ACCESS_WRITE : ACCESS_READ);
    confinement_grant(&sandbox->confinement, sandbox->pip, INNER_PIP, ACCESS_PIPES);
    return launcher->tier->lay_out(sandbox);
}

struct sandbox *sandbox_new(struct environment *environment, const struct sandbox_options *options,
                            struct failure *failure)
{
    struct sandbox *sandbox = memory_new(sizeof *sandbox);
    *sandbox =
        (struct sandbox){.launcher = environment->launcher, .environment = environment, .references = 1};
    launcher_hold(sandbox->launcher);
    sandbox->launcher->sandbox_count++;
    set_options(sandbox, options);
    if (set_up_folders(sandbox, options))
        return sandbox;
    failure_set(failure, FAILURE_NO_CAPACITY, "the worker cannot make a session's folders: %s",
                strerror(errno));
    sandbox_destroy(sandbox);
    return NULL;
}

static int check_options(const struct launcher *launcher, const struct sandbox_options *options,
                         struct failure *failure)
{
    if (options->network && !settings_flag(launcher->settings, "sandbox.network")) {
        failure_set(failure, FAILURE_FORBIDDEN, "the operator has not allowed sessions a network");
        return failure_hint(failure,
                            "The operator can set sandbox.network. Installing packages works without it.");
    }
    if ((options->network && !launcher->tier->has_network) ||
        (json_array_size(options->mounts) > 0 && !launcher->tier->has_mounts)) {
        failure_set(failure, FAILURE_FORBIDDEN, "%s only in the bubblewrap sandbox, and this worker's is %s",
                    json_array_size(options->mounts) > 0 ? "mounts work" : "a network works",
                    launcher->tier->name);
        return failure_hint(failure, "`kernelgate doctor` on the worker's host says what bubblewrap needs.");
    }
    if (read_only_paths(launcher, options->workspace) && !launcher->tier->has_mounts)
        return failure_set(
            failure, FAILURE_FORBIDDEN,
            "workspaces.read_only works only in the bubblewrap sandbox, and this worker's is %s",
            launcher->tier->name);
    return task_check_env(options->env, failure);
}

bool cwd_is_in_own_folders(const char *cwd)
{
    return !cwd || cwd[0] != '/' || path_is_within(cwd, INNER_HOME) || path_is_within(cwd, "/tmp");
}

static bool suits_a_spare(const struct launcher *launcher, const struct sandbox_options *options)
{
    return !options->volume && !options->workspace && !options->network &&
           json_array_size(options->mounts) == 0 && cwd_is_in_own_folders(options->cwd) &&
           options->memory_mb <= settings_integer(launcher->settings, "limits.memory_mb") &&
           options->disk_mb <= settings_integer(launcher->settings, "limits.disk_mb");
}

struct sandbox *sandbox_create(struct launcher *launcher, const struct sandbox_options *options,
                               struct failure *failure)
{
    struct environment *environment = environment_find(launcher, options->environment);
    if (!environment) {
        failure_set(failure, FAILURE_UNAVAILABLE, "this worker has no environment called \"%.100s\"",
                    options->environment);
        return NULL;
    }
    if (check_options(launcher, options, failure) != 0)
        return NULL;
    struct sandbox *sandbox = suits_a_spare(launcher, options) ? environment_take_spare(environment) : NULL;
    metric_add(&created, sandbox ? "spare" : "new", 1);
    if (sandbox) {
        set_options(sandbox, options);
    } else {
        bool is_shared = options->volume && !options->original && !volume_has_one_holder(options->volume);
        if (!(sandbox = sandbox_new(environment, options, failure)))
            return NULL;
        const struct mount_rules rules = {settings_list(launcher->settings, "sandbox.mounts"),
                                          environment->shared_paths,
                                          launcher->state_dir,
                                          launcher->secret_files,
                                          is_shared,
                                          volume_is_outside(sandbox->volume)};
        if (mounts_grant(&sandbox->confinement, options->mounts, &rules, failure) != 0) {
            sandbox_destroy(sandbox);
            return NULL;
        }
        if (options->original)
            nesting_join(sandbox, options->original);
        launcher->tier->build(sandbox);
    }
    watchdog_enroll(sandbox);
    return sandbox;
}

struct process *sandbox_start_kernel(struct sandbox *sandbox, struct process_pipes *pipes,
                                     process_exit_callback *exited, void *context, struct failure *failure)
{
    bool is_from_point = sandbox->nest.awaits_kernel;
    sandbox->nest.awaits_kernel = false;
    assert(!is_from_point || !sandbox->built); /* So the point is told only once the task has been sent. */
    if (!is_from_point)
        sandbox_rebuild_if_broken(sandbox);
    struct process *kernel =
        sandbox->waiting ? sandbox->waiting : process_new(sandbox, INPUT_SOCKET, failure);
    sandbox->waiting = NULL;
    if (!kernel)
        return NULL;
    kernel->is_from_point = is_from_point;
    json_t *task = is_from_point ? nesting_task(sandbox) : task_for_kernel(sandbox);
    return sandbox->kernel = process_assign(kernel, task, pipes, exited, context, failure);
}

struct process *sandbox_start_command(struct sandbox *sandbox, const struct command_options *options,
                                      struct process_pipes *pipes, process_exit_callback *exited,
                                      void *context, struct failure *failure)
{
    if (task_check_env(options->env, failure) != 0 || sandbox_check_overruns(sandbox, failure) != 0)
        return NULL;
    sandbox_rebuild_if_broken(sandbox);
    struct process *command = process_new(sandbox, options->input ? INPUT_PIPE : INPUT_NONE, failure);
    if (!command)
        return NULL;
    return process_assign(command, task_for_command(sandbox, options), pipes, exited, context, failure);
}

const char *sandbox_home(const struct sandbox *sandbox)
{
    return volume_home(sandbox->volume);
}

const char *sandbox_inner_home(const struct sandbox *sandbox)
{
    return sandbox->inner.home;
}

unsigned sandbox_aliases(const struct sandbox *sandbox)
{
    const char *cwd = sandbox->cwd && path_is_plain(sandbox->cwd) ? sandbox->cwd : NULL;
    return confinement_aliases(&sandbox->confinement, sandbox->environment->shared_paths, cwd);
}

struct volume *sandbox_volume(const struct sandbox *sandbox)
{
    return sandbox->volume;
}

const char *sandbox_tmp(const struct sandbox *sandbox)
{
    return sandbox->tmp;
}
