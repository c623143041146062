/* A sandbox's options and folders. The folders are removed once all that ran in it is gone. */
#include "worker/launcher/internal.h"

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
#include "worker/sandbox/mounts.h"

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
    walls_free(&sandbox->walls);
    affinity_free(&sandbox->cpu.affinity);
    json_decref(sandbox->env);
    free(sandbox->broken);
    free(sandbox->folder);
    free(sandbox->tmp);
    free(sandbox->cwd);
    free(sandbox);
    if (--launcher->sandbox_count == 0 && launcher->stopping)
        template_stop(launcher);
    launcher_release(launcher);
}

void sandbox_release(struct sandbox *sandbox)
{
    if (--sandbox->references > 0)
        return;
    volume_release(sandbox->volume);
    volume_release(sandbox->target);
    sandbox->removal.data = sandbox;
    uv_queue_work(sandbox->launcher->loop, &sandbox->removal, remove_folders, on_folders_removed);
}

void sandbox_destroy(struct sandbox *sandbox)
{
    sandbox->destroyed = true;
    watchdog_withdraw(sandbox);
    if (sandbox->waiting != NULL)
        process_close(sandbox->waiting);
    sandbox_take_down(sandbox, NULL);
    sandbox_release(sandbox);
}

static bool make_member(const struct sandbox *sandbox, const char *name, mode_t type)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", sandbox->folder, name);
    return (type == S_IFIFO ? mkfifo(path, 0600) : mkdir(path, 0700)) == 0;
}

static bool make_folders(const struct sandbox *sandbox)
{
    return mkdir(sandbox->folder, 0700) == 0 && make_member(sandbox, "pip", S_IFDIR) &&
           make_member(sandbox, "pip/request", S_IFIFO) && make_member(sandbox, "pip/reply", S_IFIFO) &&
           (sandbox->tmp == NULL || mkdir(sandbox->tmp, 0700) == 0);
}

static void set_options(struct sandbox *sandbox, const struct sandbox_options *options)
{
    sandbox->memory_mb = options->memory_mb;
    sandbox->disk_mb = options->disk_mb;
    sandbox->processes = options->processes;
    sandbox->network = options->network;
    snprintf(sandbox->user, sizeof sandbox->user, "%s", options->user != NULL ? options->user : "");
    json_decref(sandbox->env);
    sandbox->env = json_copy(options->env);
}

struct sandbox *sandbox_new(struct launcher *launcher, const struct sandbox_options *options,
                            struct failure *failure)
{
    struct sandbox *sandbox = memory_new(sizeof *sandbox);
    *sandbox = (struct sandbox){.launcher = launcher, .references = 1};
    launcher->references++;
    launcher->sandbox_count++;
    set_options(sandbox, options);
    crypto_random_hex(sandbox->id, sizeof sandbox->id);
    sandbox->folder = text_format("%s/%s", launcher->sandboxes, sandbox->id);
    sandbox->tmp = launcher->tier == TIER_BUBBLEWRAP ? NULL : text_format("%s/tmp", sandbox->folder);
    const struct volume_roots roots = {launcher->sandboxes, launcher->installed};
    sandbox->volume = options->volume ? volume_hold(options->volume) : volume_open(launcher->loop, &roots);
    if (!sandbox->volume || !make_folders(sandbox)) {
        failure_set(failure, FAILURE_NO_CAPACITY, "the worker cannot make a session's folders: %s",
                    strerror(errno));
        sandbox_destroy(sandbox);
        return NULL;
    }

    /* A little past each limit, so that the watchdog sees it passed and can name it. */
    sandbox->walls.tmp_bytes = (options->disk_mb + 1) * MB;
    sandbox->walls.shared_memory_bytes = (options->memory_mb + 1) * MB;
    char *pip = text_format("%s/pip", sandbox->folder);
    walls_grant(&sandbox->walls, volume_home(sandbox->volume), INNER_HOME, ACCESS_WRITE);
    walls_grant(&sandbox->walls, volume_packages(sandbox->volume), INNER_PACKAGES, ACCESS_READ);
    walls_grant(&sandbox->walls, pip, INNER_PIP, ACCESS_PIPES);
    if (sandbox->tmp != NULL)
        walls_grant(&sandbox->walls, sandbox->tmp, "/tmp", ACCESS_WRITE);
    free(pip);
    return sandbox;
}

static int check_options(const struct launcher *launcher, const struct sandbox_options *options,
                         struct failure *failure)
{
    if (options->network && !settings_flag(launcher->settings, "sandbox.network")) {
        failure_set(failure, FAILURE_FORBIDDEN, "the operator has not allowed sessions a network");
        return failure_hint(failure,
                            "The operator can set sandbox.network. Installing packages works without it.");
    }
    /* Landlock cannot tell a public address from a private one. */
    if ((options->network && launcher->tier == TIER_LANDLOCK) ||
        (json_array_size(options->mounts) > 0 && launcher->tier != TIER_BUBBLEWRAP)) {
        failure_set(failure, FAILURE_FORBIDDEN, "%s only in the bubblewrap sandbox, and this worker's is %s",
                    json_array_size(options->mounts) > 0 ? "mounts work" : "a network works",
                    tier_name(launcher->tier));
        return failure_hint(failure, "`kernelgate doctor` on the worker's host says what bubblewrap needs.");
    }
    return task_check_env(options->env, failure);
}

static bool is_in_own_folders(const char *cwd)
{
    return cwd == NULL || cwd[0] != '/' || path_is_within(cwd, INNER_HOME) || path_is_within(cwd, "/tmp");
}

/* The rest of the tree is read-only, so a working folder such as /app is made of one in the session's own. */
static void grant_cwd(struct sandbox *sandbox, const char *cwd)
{
    if (is_in_own_folders(cwd) || !path_is_plain(cwd) ||
        path_is_reserved(cwd, sandbox->launcher->shared_paths))
        return;
    for (size_t i = 0; i < json_array_size(sandbox->walls.grants); i++)
        if (path_is_within(
                cwd, json_string_value(json_object_get(json_array_get(sandbox->walls.grants, i), "inner"))))
            return;
    char *folder = text_format("%s/cwd", sandbox->folder);
    if (mkdir(folder, 0700) == 0)
        walls_grant(&sandbox->walls, folder, cwd, ACCESS_WRITE);
    free(folder);
}

static bool suits_a_spare(const struct launcher *launcher, const struct sandbox_options *options)
{
    return options->volume == NULL && !options->network && json_array_size(options->mounts) == 0 &&
           is_in_own_folders(options->cwd) &&
           options->memory_mb <= settings_integer(launcher->settings, "limits.memory_mb") &&
           options->disk_mb <= settings_integer(launcher->settings, "limits.disk_mb");
}

struct sandbox *sandbox_create(struct launcher *launcher, const struct sandbox_options *options,
                               struct failure *failure)
{
    if (check_options(launcher, options, failure) != 0)
        return NULL;
    struct sandbox *sandbox = suits_a_spare(launcher, options) ? launcher_take_spare(launcher) : NULL;
    metric_add(&created, sandbox != NULL ? "spare" : "new", 1);
    if (sandbox != NULL) {
        set_options(sandbox, options);
    } else {
        if ((sandbox = sandbox_new(launcher, options, failure)) == NULL)
            return NULL;
        const struct mount_rules rules = {settings_list(launcher->settings, "sandbox.mounts"),
                                          launcher->shared_paths, launcher->state_dir,
                                          options->volume != NULL};
        if (mounts_grant(&sandbox->walls, options->mounts, &rules, failure) != 0) {
            sandbox_destroy(sandbox);
            return NULL;
        }
        if (launcher->tier == TIER_BUBBLEWRAP)
            grant_cwd(sandbox, options->cwd);
        sandbox_build(sandbox);
    }
    sandbox->cwd = text_copy(options->cwd);
    watchdog_enroll(sandbox);
    return sandbox;
}

struct process *sandbox_start_kernel(struct sandbox *sandbox, struct process_pipes *pipes,
                                     process_exit_callback *exited, void *context, struct failure *failure)
{
    sandbox_rebuild_if_broken(sandbox);
    struct process *kernel =
        sandbox->waiting != NULL ? sandbox->waiting : process_new(sandbox, INPUT_SOCKET, failure);
    sandbox->waiting = NULL;
    if (kernel == NULL)
        return NULL;
    return sandbox->kernel =
               process_assign(kernel, task_for_kernel(sandbox), pipes, exited, context, failure);
}

struct process *sandbox_start_command(struct sandbox *sandbox, const struct command_options *options,
                                      struct process_pipes *pipes, process_exit_callback *exited,
                                      void *context, struct failure *failure)
{
    if (task_check_env(options->env, failure) != 0 || sandbox_check_overruns(sandbox, failure) != 0)
        return NULL;
    sandbox_rebuild_if_broken(sandbox);
    struct process *command = process_new(sandbox, options->input ? INPUT_PIPE : INPUT_NONE, failure);
    if (command == NULL)
        return NULL;
    return process_assign(command, task_for_command(sandbox, options), pipes, exited, context, failure);
}

const char *sandbox_home(const struct sandbox *sandbox)
{
    return volume_home(sandbox->volume);
}

const char *sandbox_inner_home(const struct sandbox *sandbox)
{
    return sandbox->launcher->tier == TIER_BUBBLEWRAP ? INNER_HOME : volume_home(sandbox->volume);
}

struct volume *sandbox_volume(const struct sandbox *sandbox)
{
    return sandbox->volume;
}

const char *sandbox_tmp(const struct sandbox *sandbox)
{
    return sandbox->tmp;
}
