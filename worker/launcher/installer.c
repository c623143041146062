#include "worker/launcher/installer.h"

#include <assert.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "kernelgate/file.h"
#include "kernelgate/text.h"
#include "worker/launcher/internal.h"
#include "worker/launcher/own_sandbox.h"
#include "worker/volume/layers.h"

static void grant_cache(struct sandbox *sandbox, const char *folder)
{
    sandbox->holds_cache = true;
    package_cache_hold(sandbox->environment);
    folder_make(folder, 0700); /* If this fails, nothing is cached. */
    confinement_grant(&sandbox->confinement, folder, folder, ACCESS_WRITE);
}

struct sandbox *installer_create(struct sandbox *session, const struct installer_options *options,
                                 struct failure *failure)
{
    const struct launcher *launcher = session->launcher;
    watchdog_wake(session);
    if (session->watchdog.disk_bytes >= session->disk_mb * MB) {
        failure_set(failure, FAILURE_TOO_LARGE,
                    "cannot install: the session has used all of its disk limit (limits.disk_mb)");
        return NULL;
    }
    if (disk_reserve_check_install(launcher, failure) != 0)
        return NULL;
    struct sandbox *installer = own_sandbox_new(session->environment, session->user, options->env, failure);
    if (!installer)
        return NULL;
    installer->target = volume_hold(session->volume);
    const char *target = volume_place(installer->target, VOLUME_PACKAGES);
    confinement_grant(&installer->confinement, target, target, ACCESS_WRITE);
    installer->confinement.host_network = !sandbox_runs_real_pip(session);
    if (options->with_cache)
        grant_cache(installer, sandbox_package_cache(installer));
    return own_sandbox_build(installer, options->read_paths);
}

struct process *installer_start(struct sandbox *installer, json_t *job, struct process_pipes *pipes,
                                process_exit_callback *exited, void *context, struct failure *failure)
{
    assert(installer->target);
    struct process *process = process_new(installer, INPUT_NONE, failure);
    if (!process)
        return NULL;
    json_t *task = task_new(installer, "install");
    json_object_update(task, job);
    json_object_set_new(task, "target", json_string(volume_place(installer->target, VOLUME_PACKAGES)));
    return process_assign(process, task, pipes, exited, context, failure);
}

static char *downloads_folder(const struct sandbox *helper)
{
    return text_format("%s/downloads", sandbox_package_cache(helper));
}

struct sandbox *index_helper_create(const struct sandbox *client, const struct installer_options *options,
                                    struct failure *failure)
{
    struct sandbox *helper =
        own_sandbox_new(environment_find(client->launcher, NULL), client->user, options->env, failure);
    if (!helper)
        return NULL;
    helper->confinement.host_network = true;
    char *downloads = downloads_folder(helper);
    struct failure short_of_disk;
    if (disk_reserve_check_install(helper->launcher, &short_of_disk) == 0)
        grant_cache(helper, downloads);
    free(downloads);
    return own_sandbox_build(helper, options->read_paths);
}

struct process *index_helper_start(struct sandbox *helper, json_t *job, int listener,
                                   struct process_pipes *pipes, process_exit_callback *exited, void *context,
                                   struct failure *failure)
{
    struct process *process = process_new(helper, INPUT_NONE, failure);
    if (!process)
        return NULL;
    /* The template has not been sent its descriptors, since the sandbox is still being built. */
    assert(process->stage == PROCESS_AWAITS_SANDBOX || helper->broken);
    if (process->far_control >= 0)
        dup3(listener, process->far_control, O_CLOEXEC);
    json_t *task = task_new(helper, "index");
    char *downloads = downloads_folder(helper);
    json_object_update(task, job);
    json_object_set_new(task, "cache", json_string(downloads));
    free(downloads);
    return process_assign(process, task, pipes, exited, context, failure);
}

const char *sandbox_package_cache(const struct sandbox *sandbox)
{
    return sandbox->environment->cache.path;
}

void sandbox_watch_building(struct sandbox *sandbox, void (*built)(void *context), void *context)
{
    sandbox->on_built = built;
    sandbox->built_context = context;
    if (built && sandbox->built)
        built(context);
}

void sandbox_note_written(struct sandbox *sandbox)
{
    watchdog_wake(sandbox);
}

uv_loop_t *sandbox_loop(const struct sandbox *sandbox)
{
    return sandbox->launcher->loop;
}

const struct settings *sandbox_settings(const struct sandbox *sandbox)
{
    return sandbox->launcher->settings;
}
