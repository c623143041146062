/*
 * The two tiers that have no namespaces: Landlock, and none at all. Their processes see the host's own paths,
 * and there is nothing to build, since each process confines itself as it starts.
 */
#include "worker/launcher/internal.h"

#include <string.h>
#include <sys/stat.h>

#include "kernelgate/json.h"
#include "kernelgate/text.h"

static bool lay_out(struct sandbox *sandbox)
{
    sandbox->tmp = text_format("%s/tmp", sandbox->folder);
    sandbox->inner = (struct inner_paths){.home = volume_home(sandbox->volume),
                                          .packages = volume_packages(sandbox->volume),
                                          .runtime = sandbox->launcher->runtime,
                                          .pip = sandbox->pip,
                                          .tmp = sandbox->tmp};
    confinement_grant(&sandbox->confinement, sandbox->tmp, "/tmp", ACCESS_WRITE);
    return mkdir(sandbox->tmp, 0700) == 0;
}

/* A path outside the session's own folders is taken to mean the same path beneath its home folder. */
static json_t *resolve_path(const struct sandbox *sandbox, const char *path)
{
    const char *home = sandbox->inner.home;
    if (path_is_within(path, home))
        return json_string(path);
    if (path_is_within(path, "/tmp"))
        return json_sprintf("%s%s", sandbox->tmp, path + strlen("/tmp"));
    return json_sprintf("%s%s", home, path_is_within(path, INNER_HOME) ? path + strlen(INNER_HOME) : path);
}

static bool prepare_landlock(struct launcher *launcher)
{
    return runtime_put_filters(launcher, TIER_LANDLOCK);
}

static bool plan_landlock_entry(const struct sandbox *sandbox, json_t *plan, int *fd)
{
    json_t *grants =
        landlock_grants(&sandbox->confinement, sandbox->inner.runtime, sandbox->environment->shared_paths);
    json_array_append_new(grants, json_pack("[s s]", "/dev/shm", "blind"));
    json_object_set_new(plan, "grants", grants);
    return true;
}

static void add_landlock_env(const char *runtime, bool with_site, json_t *env)
{
    if (with_site)
        json_object_set_new(env, "PYTHONPATH",
                            json_sprintf("%s/kernelgate_kernel/landlock_site:%s", runtime, runtime));
    /* git gives up on a file that exists but may not be read. */
    json_object_set_new(env, "GIT_CONFIG_NOSYSTEM", json_string("1"));
}

static void adapt_landlock_env(const struct sandbox *sandbox, json_t *env)
{
    add_landlock_env(sandbox->inner.runtime, true, env);
}

static json_t *plan_programs(const struct environment *environment, const char *folder, json_t *plan,
                             json_t *env)
{
    json_object_update_new(plan, json_pack("{ss+ ss+ ss}", "home", folder, "/home", "tmp", folder, "/tmp",
                                           "runtime", environment->launcher->runtime));
    return json_array();
}

static json_t *plan_landlock_programs(const struct environment *environment, const char *folder, json_t *plan,
                                      json_t *env)
{
    const char *runtime = environment->launcher->runtime;
    json_t *command = plan_programs(environment, folder, plan, env);
    struct confinement confinement = {0};
    confinement_grant(&confinement, json_get_text(plan, "home"), INNER_HOME, ACCESS_WRITE);
    confinement_grant(&confinement, json_get_text(plan, "tmp"), "/tmp", ACCESS_WRITE);
    json_object_update_new(plan,
                           json_pack("{ss so}", "filter", "session", "grants",
                                     landlock_grants(&confinement, runtime, environment->shared_paths)));
    confinement_free(&confinement);
    /* In place of the host's /dev/shm; see worker/kernel/native/shared_memory.c. */
    json_object_update_new(env, json_pack("{ss+ ss}", "LD_PRELOAD", runtime, "/kernelgate_kernel/libshm.so",
                                          "SANDBOX_SHM", json_get_text(plan, "tmp")));
    /* It shows in sys.path, and only newer Pythons need it. */
    add_landlock_env(runtime, strverscmp(environment->python_version, "3.14") >= 0, env);
    return command;
}

/* It has no network, because Landlock cannot tell a public address from a private one. */
const struct tier tier_landlock = {
    .name = "landlock",
    .confines = true,
    .prepare = prepare_landlock,
    .lay_out = lay_out,
    .resolve_path = resolve_path,
    .build = sandbox_on_built,
    .plan_entry = plan_landlock_entry,
    .adapt_env = adapt_landlock_env,
    .plan_programs = plan_landlock_programs,
};

const struct tier tier_none = {
    .name = "none",
    .has_network = true,
    .lay_out = lay_out,
    .resolve_path = resolve_path,
    .build = sandbox_on_built,
    .plan_programs = plan_programs,
};
