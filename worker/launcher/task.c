/* What a fork of the template is told: how to enter its sandbox, and then its environment, limits and job. */
#include "worker/launcher/internal.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "kernelgate/aliases.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/launcher/sizing.h"
#include "worker/volume/layers.h"

enum {
    MAX_OPEN_FILES = 4096
};

json_t *task_entry_plan(const struct sandbox *sandbox)
{
    const struct launcher *launcher = sandbox->launcher;
    return json_pack("{ss ss ss sI si}", "tier", launcher->tier->name, "runtime", sandbox->inner.runtime,
                     "filter", sandbox->confinement.host_network ? "installer" : "session", "nice",
                     (json_int_t)settings_integer(launcher->settings, "sandbox.nice"), "oom_score",
                     launcher->kernel_oom_score);
}

int task_check_env(json_t *env, struct failure *failure)
{
    const char *name;
    json_t *value;
    json_object_foreach(env, name, value)
    {
        if (name[0] == '\0' || strchr(name, '='))
            return failure_set(failure, FAILURE_BAD_REQUEST,
                               "\"%.100s\" cannot be the name of an environment variable", name);
    }
    return 0;
}

/* The stand-in for pip comes first, then the installed packages, and last what the session asked for. */
static json_t *make_python_path(const struct sandbox *sandbox, const char *ours)
{
    const char *own = json_get_text(sandbox->env, "PYTHONPATH");
    return json_sprintf("%s:%s%s%s", ours ? ours : sandbox->inner.runtime, sandbox->inner.packages,
                        own ? ":" : "", own ? own : "");
}

/* A workspace is $HOME too, and nobody wants libraries' caches among their own files. */
static void keep_caches_out_of_home(json_t *env, const char *tmp)
{
    static const char *const folders[][2] = {{"XDG_CACHE_HOME", ".cache"},
                                             {"XDG_CONFIG_HOME", ".config"},
                                             {"XDG_DATA_HOME", ".local/share"},
                                             {"XDG_STATE_HOME", ".local/state"},
                                             {"IPYTHONDIR", ".ipython"}};
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        json_object_set_new(env, folders[i][0], json_sprintf("%s/%s", tmp, folders[i][1]));
    json_object_set_new(env, "PYTHONDONTWRITEBYTECODE", json_string("1"));
}

json_t *task_basic_env(const struct environment *environment, const char *home, const char *tmp)
{
    const char *python = environment->options.python, *slash = strrchr(python, '/');
    return json_pack("{ss ss ss ss ss ss+ so}", "HOME", home, "USER", "user", "LANG", "C.UTF-8", "SHELL",
                     "/bin/bash", "TMPDIR", tmp, "MPLCONFIGDIR", tmp, "/.matplotlib", "PATH",
                     json_sprintf("%.*s:%s", slash ? (int)(slash - python) : 0, python,
                                  environment_search_path(environment)));
}

static json_t *make_env(const struct sandbox *sandbox)
{
    const char *python = sandbox->environment->options.python;
    const char *runtime = sandbox->inner.runtime, *packages = sandbox->inner.packages;
    const char *tmp = sandbox->inner.tmp;
    json_t *env = task_basic_env(sandbox->environment, sandbox->inner.home, tmp);
    json_object_update_new(
        env, json_pack("{ss so}", "PYTHONNOUSERSITE", "1", "PATH",
                       json_sprintf("%s/bin:%s/bin:%s", runtime, packages, json_get_text(env, "PATH"))));
    if (volume_is_outside(sandbox->volume))
        keep_caches_out_of_home(env, tmp);
    sizing_add_env(sandbox, env);
    /* Outside a folder called site-packages, Streamlit takes itself for a checkout, and serves no page. */
    json_object_set_new(env, "STREAMLIT_GLOBAL_DEVELOPMENT_MODE", json_string("false"));
    if (sandbox->launcher->tier->adapt_env)
        sandbox->launcher->tier->adapt_env(sandbox, env);
    bool is_real = launcher_runs_real_pip(sandbox->launcher);
    json_t *python_path = is_real ? NULL : make_python_path(sandbox, json_get_text(env, "PYTHONPATH"));
    /* pip and uv take the settings there for the system's, so the user's own still win. */
    if (is_real)
        json_object_set_new(env, "XDG_CONFIG_DIRS", json_sprintf("%s:/etc/xdg", sandbox->inner.pip));
    json_object_update(env, sandbox->env);

    if (python_path)
        json_object_set_new(env, "PYTHONPATH", python_path);
    /* Not named KERNELGATE_*, which the command line would take for settings. */
    json_object_set_new(env, "SANDBOX_PYTHON", json_string(python));
    json_object_set_new(env, "SANDBOX_PACKAGES", json_string(packages));
    json_object_set_new(env, "SANDBOX_MEMORY_MB", json_sprintf("%lld", (long long)sandbox->memory_mb));
    json_object_set_new(env, "SANDBOX_SITE",
                        json_sprintf("%s/kernelgate_kernel/packages/session_site.py", runtime));
    json_object_set_new(env, "SANDBOX_PIP", json_string(sandbox->inner.pip));
    return env;
}

json_t *task_limits(const struct launcher *launcher, int64_t processes, int64_t file_bytes,
                    int64_t spare_bytes)
{
    /* Outside a user namespace, Linux counts all of the worker's user's processes against RLIMIT_NPROC. */
    json_int_t stop = launcher->tier->counts_processes
                          ? processes + PROCESS_SLACK
                          : settings_integer(launcher->settings, "sandbox.shared_processes");
    return json_pack("{s[i i] s[i i] s[I I] s[I I]}", "CORE", 0, 0, "NOFILE", MAX_OPEN_FILES, MAX_OPEN_FILES,
                     "NPROC", stop, stop, "FSIZE", (json_int_t)file_bytes,
                     (json_int_t)file_bytes + spare_bytes);
}

static json_t *make_limits(const struct sandbox *sandbox)
{
    bool is_unbounded = volume_is_outside(sandbox->volume) && sandbox->quota_bytes == 0;
    int64_t file_bytes = is_unbounded ? INT64_MAX / 2 : MAX(sandbox->disk_mb * MB, sandbox->quota_bytes) + MB;
    /* The hard limit leaves room for a checkpoint, which also holds what was in memory. */
    const struct launcher *launcher = sandbox->launcher;
    int64_t processes = sandbox->processes + sandbox->history;
    json_t *limits = task_limits(launcher, processes, file_bytes, 4 * sandbox->memory_mb * MB);
    if (!launcher_allows_nesting(launcher))
        return limits;
    /* Its live copies' processes will count against it (see nesting.c), and a hard limit can never rise. */
    json_int_t own = processes + PROCESS_SLACK;
    json_int_t family =
        MAX(own, settings_integer(launcher->settings, "limits.max_processes") + PROCESS_SLACK);
    json_object_set_new(limits, "NPROC", json_pack("[I I]", sandbox->nest.copies > 0 ? family : own, family));
    return limits;
}

static json_t *resolve_cwd(const struct sandbox *sandbox, const char *cwd)
{
    const char *home = sandbox->inner.home;
    if (!cwd)
        return json_string(home);
    if (cwd[0] != '/')
        return json_sprintf("%s/%s", home, cwd);
    const char *below = alias_strip(sandbox_aliases(sandbox), cwd);
    if (below)
        return json_sprintf("%s%s", home, below);
    return sandbox->launcher->tier->resolve_path(sandbox, cwd);
}

json_t *task_new(const struct sandbox *sandbox, const char *kind)
{
    return json_pack("{ss so so so}", "kind", kind, "env", make_env(sandbox), "limits", make_limits(sandbox),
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
    json_object_set_new(task, "layered", json_boolean(volume_view(sandbox->volume) >= 0));
    json_object_set_new(task, "cold", json_boolean(needs_cold_start(sandbox)));
    json_object_set_new(task, "runtime", json_string(sandbox->inner.runtime));
    json_object_set_new(task, "packages", json_string(sandbox->inner.packages));
    return task;
}

json_t *task_for_command(const struct sandbox *sandbox, const struct command_options *options)
{
    json_t *task = task_new(sandbox, "command");
    /* So that a shell's `pwd` gives the name by which it was sent there. */
    if (options->cwd && alias_strip(sandbox_aliases(sandbox), options->cwd) &&
        strcmp(sandbox->inner.home, INNER_HOME) == 0)
        json_object_set_new(json_object_get(task, "env"), "PWD", json_string(options->cwd));
    json_object_update(json_object_get(task, "env"), options->env);
    json_object_set_new(task, "cwd", resolve_cwd(sandbox, options->cwd));
    json_object_set(task, "argv", options->argv);
    return task;
}
