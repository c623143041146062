#include "worker/launcher/own_sandbox.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/file.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/launcher/internal.h"

enum {
    OWN_MEMORY_MB = 4096,
    OWN_SCRATCH_MB = 8192,
    OWN_PROCESSES = 1024
};

static const char *const network_variables[] = {"SSL_CERT_FILE", "SSL_CERT_DIR", "SSL_CLIENT_CERT", "*_PROXY",
                                                "*_proxy"};
static const char *const certificate_variables[] = {"PIP_CERT", "PIP_CLIENT_CERT", "SSL_CERT_FILE",
                                                    "SSL_CERT_DIR", "SSL_CLIENT_CERT"};
static const char *const name_files[] = {"/etc/resolv.conf", "/etc/hosts"};

void own_sandbox_inherit(json_t *env, const char *const *patterns, size_t count)
{
    for (char **entry = environ; *entry; entry++) {
        size_t size = strcspn(*entry, "=");
        char *name = memory_copy(*entry, size);
        for (size_t i = 0; (*entry)[size] == '=' && i < count; i++)
            if (fnmatch(patterns[i], name, 0) == 0)
                json_object_set_new(env, name, json_string(*entry + size + 1));
        free(name);
    }
}

json_t *own_sandbox_network_env(void)
{
    json_t *env = json_object();
    own_sandbox_inherit(env, network_variables, COUNT_OF(network_variables));
    return env;
}

/* A worker that began as root may have been left the names of files that it cannot read. */
bool own_sandbox_can_read(const char *path)
{
    return path && path[0] == '/' && access(path, R_OK) == 0;
}

json_t *own_sandbox_network_paths(const json_t *env)
{
    json_t *paths = json_array();
    for (size_t i = 0; i < COUNT_OF(name_files); i++)
        if (own_sandbox_can_read(name_files[i]))
            json_array_append_new(paths, json_string(name_files[i]));
    for (size_t i = 0; i < COUNT_OF(certificate_variables); i++) {
        const char *path = json_get_text(env, certificate_variables[i]);
        if (own_sandbox_can_read(path) && !path_is_within(path, "/etc/ssl/certs") &&
            !path_is_within(path, "/usr"))
            json_array_append_new(paths, json_string(path));
    }
    return paths;
}

struct sandbox *own_sandbox_new(struct environment *environment, const char *user, json_t *env,
                                struct failure *failure)
{
    const struct sandbox_options options = {OWN_MEMORY_MB, OWN_SCRATCH_MB, OWN_PROCESSES, .env = env,
                                            .user = user};
    return sandbox_new(environment, &options, failure);
}

struct sandbox *own_sandbox_build(struct sandbox *sandbox, const json_t *read_paths)
{
    for (size_t i = 0; i < json_array_size(read_paths); i++) {
        const char *path = json_string_value(json_array_get(read_paths, i));
        confinement_grant(&sandbox->confinement, path, path, ACCESS_READ);
    }
    sandbox->launcher->tier->build(sandbox);
    watchdog_enroll(sandbox);
    return sandbox;
}

struct process *own_sandbox_start_online(struct launcher *launcher, const struct online_task *task,
                                         struct sandbox **sandbox, struct process_pipes *pipes,
                                         process_exit_callback *exited, void *context,
                                         struct failure *failure)
{
    json_t *env = own_sandbox_network_env(), *read_paths = own_sandbox_network_paths(env);
    char *folder = task->folder ? text_format("%s/%s", launcher->root, task->folder) : NULL;
    struct process *process = NULL;
    if (!(*sandbox = own_sandbox_new(environment_find(launcher, NULL), task->user, env, failure)))
        goto out;
    (*sandbox)->confinement.host_network = true;
    if (folder && folder_make(folder, 0700) == 0)
        confinement_grant(&(*sandbox)->confinement, folder, folder, ACCESS_WRITE);
    if ((process = process_new(own_sandbox_build(*sandbox, read_paths), INPUT_SOCKET, failure))) {
        json_t *told = task_new(*sandbox, task->kind);
        json_object_update(told, task->job);
        json_object_update_new(told, json_pack("{ss*}", "folder", folder));
        process = process_assign(process, told, pipes, exited, context, failure);
    }
    if (!process)
        sandbox_destroy(*sandbox);
out:
    free(folder);
    json_decref(read_paths);
    json_decref(env);
    return process;
}
