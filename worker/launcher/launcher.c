/* The launcher's start and end, and what it offers. */
#include "worker/launcher/internal.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "kernelgate/bus.h"
#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/store/store.h"

/* NULL if the host cannot serve these settings. `advice` is as for tier_choose. */
static const struct tier *choose_tier(const struct settings *settings, struct failure *advice)
{
    static const struct tier *const tiers[] = {
        [TIER_NONE] = &tier_none, [TIER_LANDLOCK] = &tier_landlock, [TIER_BUBBLEWRAP] = &tier_bubblewrap};
    const struct tier *tier = tiers[tier_choose(settings, advice)];
    return tier && tier->check_host && tier->check_host(settings, advice) != 0 ? NULL : tier;
}

const char *launcher_probe(const struct settings *settings, struct failure *advice)
{
    const struct tier *tier = choose_tier(settings, advice);
    return tier ? tier->name : NULL;
}

const char *launcher_tier(const struct launcher *launcher)
{
    return launcher->tier->name;
}

const struct volume_roots *launcher_volume_roots(const struct launcher *launcher)
{
    return &launcher->volume_roots;
}

bool launcher_has_network(const struct launcher *launcher)
{
    return launcher->tier->has_network && settings_flag(launcher->settings, "sandbox.network");
}

bool launcher_has_mounts(const struct launcher *launcher)
{
    return launcher->tier->has_mounts;
}

json_t *launcher_environments(const struct launcher *launcher)
{
    json_t *names = json_array();
    const struct environment *environment;
    TAILQ_FOREACH(environment, &launcher->environments, link)
    json_array_append_new(names, json_string(environment->options.name));
    return names;
}

json_t *launcher_describe_environments(const struct launcher *launcher)
{
    json_t *all = json_object();
    const struct environment *environment;
    TAILQ_FOREACH(environment, &launcher->environments, link)
    json_object_set_new(all, environment->options.name,
                        json_pack("{ss sb}", "python", environment->python_version, "image",
                                  json_get_flag(environment->description, "image", false)));
    return all;
}

static int check_paths(const struct settings *settings, const char *name, struct failure *failure)
{
    const json_t *paths = settings_list(settings, name);
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i));
        if (path[0] != '/')
            return failure_set(failure, FAILURE_BAD_REQUEST, "%s: \"%s\" is not an absolute path", name,
                               path);
    }
    return 0;
}

static json_t *list_secret_files(const struct settings *settings)
{
    json_t *paths = json_array();
    char *token_file = store_token_file(settings);
    if (token_file)
        ADD_STRINGS(paths, token_file);
    if (bus_key_file(settings))
        ADD_STRINGS(paths, bus_key_file(settings));
    free(token_file);
    return paths;
}

static int configure(struct launcher *launcher, struct failure *failure)
{
    const struct settings *settings = launcher->settings;
    if (check_paths(settings, "sandbox.mounts", failure) != 0 ||
        check_paths(settings, "sandbox.read_paths", failure) != 0)
        return failure->code;
    launcher->tier = choose_tier(settings, failure);
    if (!launcher->tier)
        return failure->code;
    if (failure->code != 0)
        log_warning("the sandbox is %s: %s. %s", launcher->tier->name, failure->message, failure->hint);

    launcher->secret_files = list_secret_files(settings);
    if (environment_check_secrets(launcher, settings_text(settings, "workspaces.dir"), failure) != 0 ||
        environment_check_secrets(launcher, settings_text(settings, "workspaces.folder"), failure) != 0)
        return failure->code;

    const char *state_dir = settings_text(settings, "state.dir");
    launcher->state_dir = realpath(state_dir, NULL);
    if (!launcher->state_dir)
        return failure_set(failure, FAILURE_UNAVAILABLE, "cannot use %s: %s", state_dir, strerror(errno));
    launcher->root = text_format("%s/worker/launcher", launcher->state_dir);
    launcher->runtime = text_format("%s/runtime", launcher->root);
    launcher->sandboxes = text_format("%s/sandboxes", launcher->root);
    launcher->installed = text_format("%s/packages/sessions", launcher->root);
    launcher->volumes = text_format("%s/volumes", launcher->root);
    launcher->shelf = text_format("%s/snapshots", launcher->root);
    launcher->keeper = text_format("%s/kernelgate_kernel/keeper", launcher->runtime);
    launcher->volume_roots = (struct volume_roots){launcher->volumes, launcher->installed, launcher->shelf,
                                                   launcher->tier->has_mounts ? launcher->keeper : NULL};
    cpu_sharing_start(launcher);
    /* Halfway from the worker's own score, which Kubernetes raises, to that of the standbys. */
    launcher->kernel_oom_score = (MAX(proc_oom_score(getpid()), 0) + STANDBY_OOM_SCORE) / 2;
    if (runtime_prepare(launcher, failure) != 0)
        return failure->code;
    return disk_reserve_open(launcher, failure);
}

void launcher_hold(struct launcher *launcher)
{
    assert(launcher->references > 0);
    launcher->references++;
}

void launcher_release(struct launcher *launcher)
{
    assert(launcher->references > 0);
    if (--launcher->references > 0)
        return;
    assert(launcher->sandbox_count == 0);
    for (struct environment *environment = TAILQ_FIRST(&launcher->environments), *next; environment;
         environment = next) {
        next = TAILQ_NEXT(environment, link);
        environment_free(environment);
    }
    thread_pool_close(launcher->process_threads);
    thread_pool_close(launcher->disk_threads);
    descriptor_close(&launcher->reserve.fd);
    free(launcher->tier_program);
    json_decref(launcher->secret_files);
    free(launcher->state_dir);
    free(launcher->root);
    free(launcher->runtime);
    free(launcher->sandboxes);
    free(launcher->volumes);
    free(launcher->installed);
    free(launcher->shelf);
    free(launcher->keeper);
    free(launcher);
}

struct launcher *launcher_start(uv_loop_t *loop, const struct settings *settings,
                                void (*ready)(void *context, const struct failure *failure), void *context,
                                struct failure *failure)
{
    struct launcher *launcher = memory_new(sizeof *launcher);
    *launcher = (struct launcher){.loop = loop, .settings = settings, .references = 1, .reserve.fd = -1};
    TAILQ_INIT(&launcher->environments);
    if (configure(launcher, failure) != 0 || watchdog_start(launcher, failure) != 0) {
        launcher_release(launcher);
        return NULL;
    }
    environment_add(
        launcher, &(struct environment_options){.name = DEFAULT_ENVIRONMENT,
                                                .python = settings_text(settings, "python.path"),
                                                .preload = settings_list(settings, "launcher.preload"),
                                                .spares = (int)settings_integer(settings, "launcher.spares"),
                                                .ready = ready,
                                                .context = context});
    if (named_environments_add(launcher, failure) != 0) {
        launcher_stop(launcher);
        return NULL;
    }
    return launcher;
}

/* Templates go last, because each collects the exits of the keepers that it forked. */
void launcher_end_templates_if_done(struct launcher *launcher)
{
    if (!launcher->stopping || launcher->sandbox_count > 0)
        return;
    struct environment *environment;
    TAILQ_FOREACH(environment, &launcher->environments, link)
    {
        template_stop(environment);
        enclosure_stop(environment);
    }
}

void launcher_stop(struct launcher *launcher)
{
    assert(!launcher->stopping);
    launcher->stopping = true;
    struct environment *environment;
    TAILQ_FOREACH(environment, &launcher->environments, link)
    environment_stop(environment);
    launcher_end_templates_if_done(launcher);
    watchdog_stop(launcher);
    launcher_release(launcher);
}
