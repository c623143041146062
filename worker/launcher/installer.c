#include "worker/launcher/installer.h"

#include <assert.h>
#include <stdlib.h>

#include "kernelgate/text.h"
#include "worker/launcher/internal.h"

enum {
    INSTALLER_MEMORY_MB = 4096,
    INSTALLER_SCRATCH_MB = 8192,
    INSTALLER_PROCESSES = 1024
};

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
    const struct sandbox_options own = {INSTALLER_MEMORY_MB, INSTALLER_SCRATCH_MB, INSTALLER_PROCESSES,
                                        .env = options->env, .user = session->user};
    struct sandbox *installer = sandbox_new(session->environment, &own, failure);
    if (!installer)
        return NULL;
    installer->confinement.host_network = true;
    installer->target = volume_hold(session->volume);
    package_cache_hold(installer->environment);
    /* Hard links cannot cross mounts, so the cache and the target are granted as the one folder above both.
     */
    char *both = text_format("%s/packages", launcher->root);
    const char *writable = options->with_cache ? both : volume_packages(installer->target);
    confinement_grant(&installer->confinement, writable, writable, ACCESS_WRITE);
    free(both);
    for (size_t i = 0; i < json_array_size(options->read_paths); i++) {
        const char *path = json_string_value(json_array_get(options->read_paths, i));
        confinement_grant(&installer->confinement, path, path, ACCESS_READ);
    }
    launcher->tier->build(installer);
    watchdog_enroll(installer);
    return installer;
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
    json_object_set_new(task, "target", json_string(volume_packages(installer->target)));
    /* Only a read-only mount keeps a session from changing a file that it shares with the cache. */
    json_object_set_new(task, "link_mode",
                        json_string(installer->launcher->tier->has_mounts ? "hardlink" : "copy"));
    return process_assign(process, task, pipes, exited, context, failure);
}

const char *sandbox_package_cache(const struct sandbox *sandbox)
{
    return sandbox->environment->cache.path;
}

const char *sandbox_pip_folder(const struct sandbox *sandbox)
{
    return sandbox->pip;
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
