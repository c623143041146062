/* What a fork of the template is told: how to enter its sandbox, and then its environment, limits and job. */
#include "worker/launcher/internal.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/text.h"

enum {
    PROCESS_SLACK = 32, /* Linux's own stop lies past the limit, so that the watchdog can name the limit. */
    MAX_OPEN_FILES = 4096
};

static bool is_bubblewrap(const struct sandbox *sandbox)
{
    return sandbox->launcher->tier == TIER_BUBBLEWRAP;
}

static const char *inner_runtime(const struct sandbox *sandbox)
{
    return is_bubblewrap(sandbox) ? INNER_RUNTIME : sandbox->launcher->runtime;
}

static const char *inner_packages(const struct sandbox *sandbox)
{
    return is_bubblewrap(sandbox) ? INNER_PACKAGES : volume_packages(sandbox->volume);
}

json_t *task_entry_plan(const struct sandbox *sandbox)
{
    const struct launcher *launcher = sandbox->launcher;
    const struct walls *walls = &sandbox->walls;
    json_t *grants = launcher->tier == TIER_LANDLOCK
                         ? walls_landlock_grants(walls, launcher->runtime, launcher->shared_paths)
                         : NULL;
    return json_pack("{sssssssIsiso*}", "tier", tier_name(launcher->tier), "runtime", inner_runtime(sandbox),
                     "filter", walls->host_network ? "installer" : "session", "nice",
                     (json_int_t)settings_integer(launcher->settings, "sandbox.nice"), "oom_score",
                     launcher->kernel_oom_score, "grants", grants);
}

int task_check_env(json_t *env, struct failure *failure)
{
    const char *name;
    json_t *value;
    json_object_foreach(env, name, value)
    {
        if (name[0] == '\0' || strchr(name, '=') != NULL)
            return failure_set(failure, FAILURE_BAD_REQUEST,
                               "\"%.100s\" cannot be the name of an environment variable", name);
    }
    return 0;
}

static json_t *make_python_path(const struct sandbox *sandbox)
{
    const char *runtime = inner_runtime(sandbox), *own = json_get_text(sandbox->env, "PYTHONPATH");
    char *ours = sandbox->launcher->tier == TIER_LANDLOCK
                     ? text_format("%s/kernelgate_kernel/landlock_site:%s", runtime, runtime)
                     : text_format("%s", runtime);
    json_t *path = json_sprintf("%s:%s%s%s", ours, inner_packages(sandbox), own != NULL ? ":" : "",
                                own != NULL ? own : "");
    free(ours);
    return path;
}

static json_t *make_env(const struct sandbox *sandbox)
{
    const char *python = settings_text(sandbox->launcher->settings, "python.path");
    const char *runtime = inner_runtime(sandbox), *packages = inner_packages(sandbox);
    const char *tmp = is_bubblewrap(sandbox) ? "/tmp" : sandbox->tmp, *slash = strrchr(python, '/');
    json_t *env = json_pack("{ssssssssssss}", "HOME", sandbox_inner_home(sandbox), "USER", "user", "LANG",
                            "C.UTF-8", "SHELL", "/bin/bash", "TMPDIR", tmp, "PYTHONNOUSERSITE", "1");
    json_object_set_new(env, "MPLCONFIGDIR", json_sprintf("%s/.matplotlib", tmp));
    json_object_set_new(env, "PATH",
                        json_sprintf("%s/bin:%s/bin:%.*s:/usr/local/bin:/usr/bin:/bin", runtime, packages,
                                     slash != NULL ? (int)(slash - python) : 0, python));
    /* git gives up on a file that exists but may not be read. */
    if (sandbox->launcher->tier == TIER_LANDLOCK)
        json_object_set_new(env, "GIT_CONFIG_NOSYSTEM", json_string("1"));
    json_object_update(env, sandbox->env);

    json_object_set_new(env, "PYTHONPATH", make_python_path(sandbox));
    /* Not named KERNELGATE_*, which the command line would take for settings. */
    json_object_set_new(env, "SANDBOX_PYTHON", json_string(python));
    json_object_set_new(env, "SANDBOX_PACKAGES", json_string(packages));
    json_object_set_new(env, "SANDBOX_MEMORY_MB", json_sprintf("%lld", (long long)sandbox->memory_mb));
    json_object_set_new(env, "SANDBOX_PIP",
                        is_bubblewrap(sandbox) ? json_string(INNER_PIP)
                                               : json_sprintf("%s/pip", sandbox->folder));
    return env;
}

/* Outside a user namespace, Linux counts all of a user's processes against this limit. */
static json_t *make_limits(const struct sandbox *sandbox)
{
    json_int_t processes = is_bubblewrap(sandbox)
                               ? sandbox->processes + PROCESS_SLACK
                               : settings_integer(sandbox->launcher->settings, "sandbox.shared_processes");
    json_int_t file_bytes = (sandbox->disk_mb + 1) * MB;
    /* The hard limit leaves room for a checkpoint, which also holds what was in memory. */
    return json_pack("{s[ii]s[ii]s[II]s[II]}", "CORE", 0, 0, "NOFILE", MAX_OPEN_FILES, MAX_OPEN_FILES,
                     "NPROC", processes, processes, "FSIZE", file_bytes,
                     file_bytes + 4 * sandbox->memory_mb * MB);
}

/* Without bubblewrap, any absolute path that is not the session's own stands for one in its home folder. */
static json_t *resolve_cwd(const struct sandbox *sandbox, const char *cwd)
{
    const char *home = sandbox_inner_home(sandbox);
    if (cwd == NULL)
        return json_string(home);
    if (cwd[0] != '/')
        return json_sprintf("%s/%s", home, cwd);
    if (is_bubblewrap(sandbox) || path_is_within(cwd, home))
        return json_string(cwd);
    if (path_is_within(cwd, "/tmp"))
        return json_sprintf("%s%s", sandbox->tmp, cwd + strlen("/tmp"));
    return json_sprintf("%s%s", home, path_is_within(cwd, INNER_HOME) ? cwd + strlen(INNER_HOME) : cwd);
}

json_t *task_new(const struct sandbox *sandbox, const char *kind)
{
    return json_pack("{sssososo}", "kind", kind, "env", make_env(sandbox), "limits", make_limits(sandbox),
                     "cwd", resolve_cwd(sandbox, sandbox->cwd));
}

static bool needs_cold_start(const struct sandbox *sandbox)
{
    const json_t *patterns = settings_list(sandbox->launcher->settings, "launcher.cold_variables");
    const char *name;
    json_t *value;
    json_object_foreach(sandbox->env, name, value)
    {
        for (size_t i = 0; i < json_array_size(patterns); i++)
            if (fnmatch(json_string_value(json_array_get(patterns, i)), name, 0) == 0)
                return true;
    }
    return false;
}

json_t *task_for_kernel(const struct sandbox *sandbox)
{
    json_t *task = task_new(sandbox, "kernel");
    json_object_set_new(task, "cold", json_boolean(needs_cold_start(sandbox)));
    json_object_set_new(task, "runtime", json_string(inner_runtime(sandbox)));
    json_object_set_new(task, "packages", json_string(inner_packages(sandbox)));
    return task;
}

json_t *task_for_command(const struct sandbox *sandbox, const struct command_options *options)
{
    json_t *task = task_new(sandbox, "command");
    json_object_update(json_object_get(task, "env"), options->env);
    json_object_set_new(task, "cwd", resolve_cwd(sandbox, options->cwd));
    json_object_set(task, "argv", options->argv);
    return task;
}
