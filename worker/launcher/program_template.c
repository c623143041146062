#include "worker/launcher/program_template.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernelgate/crypto.h"
#include "kernelgate/json.h"
#include "kernelgate/text.h"
#include "worker/launcher/internal.h"

int launcher_cpu_count(const struct launcher *launcher)
{
    return launcher->shared_cpus.count;
}

static json_t *make_plan(const struct launcher *launcher, const json_t *preload)
{
    const struct settings *settings = launcher->settings;
    /* A little past the limit, so that it is seen to be passed. */
    json_int_t disk_bytes = (settings_integer(settings, "limits.disk_mb") + 1) * MB;
    return json_pack("{sO sI sI si so}", "preload", preload, "disk_bytes", disk_bytes, "nice",
                     (json_int_t)settings_integer(settings, "sandbox.nice"), "oom_score",
                     launcher->kernel_oom_score, "limits",
                     task_limits(launcher, settings_integer(settings, "limits.processes"), disk_bytes, 0));
}

/* Takes `env`. */
static json_t *list_variables(json_t *env)
{
    json_t *list = json_array(), *value;
    const char *name;
    json_object_foreach(env, name, value)
        json_array_append_new(list, json_sprintf("%s=%s", name, json_string_value(value)));
    json_decref(env);
    return list;
}

/* As options, since bubblewrap itself must not start with an image's LD_PRELOAD. */
static void add_image_variables(json_t *bubblewrap, const struct environment *environment, const json_t *env)
{
    const char *name;
    json_t *value;
    json_object_foreach(environment_variables(environment), name, value)
    {
        if (!json_object_get(env, name))
            ADD_STRINGS(bubblewrap, "--setenv", name, json_string_value(value));
    }
}

int program_template_start(struct program_template *template, struct launcher *launcher, const char *name,
                           const json_t *preload, const struct report_events *events, void *context,
                           struct failure *failure)
{
    const struct environment *environment = environment_find(launcher, name);
    if (!environment || !environment->shared_paths)
        return failure_set(failure, FAILURE_UNAVAILABLE,
                           "this worker has no environment called \"%.100s\" ready", name);
    struct confinement foreign = {0};
    if (enclosure_grant(environment, &foreign, failure) != 0)
        return failure->code;
    char id[SANDBOX_ID_SIZE];
    crypto_random_hex(id, sizeof id);
    char *folder = text_format("%s/programs/%s", launcher->root, id);
    json_t *plan = make_plan(launcher, preload), *env = json_object();
    json_t *argv = launcher->tier->plan_programs(environment, folder, plan, env);
    const char *home = json_get_text(plan, "home"), *tmp = json_get_text(plan, "tmp");
    *template = (struct program_template){.folder = path_is_within(home, folder) ? text_copy(folder) : NULL,
                                          .home = text_copy(home),
                                          .tmp = text_copy(tmp)};
    json_object_update_new(env, task_basic_env(environment, home, tmp));
    /* A run is counted as one core, and these libraries' threads spin while they wait for each other. */
    json_object_update_new(env, json_pack("{ss ss}", "OMP_NUM_THREADS", "1", "OPENBLAS_NUM_THREADS", "1"));
    json_object_update_new(plan, json_pack("{ss+ ss+}", "script", home, "/" PROGRAM_SCRIPT, "shell_script",
                                           home, "/" PROGRAM_SHELL_SCRIPT));
    char *start = text_format("%s/kernelgate_kernel/programs/start.py", json_get_text(plan, "runtime"));
    char *plan_text = json_to_text(plan);
    add_image_variables(argv, environment, env);
    ADD_STRINGS(argv, environment->options.python, start, plan_text);
    json_t *variables = list_variables(env);

    int rv = 0;
    if ((template->folder && mkdir(folder, 0700) != 0) ||
        !helper_start(&template->helper, launcher->loop, events, context, argv, variables, "/", &foreign)) {
        rv = failure_set(failure, FAILURE_UNAVAILABLE, "the worker could not start Python: %s",
                         strerror(errno));
        rmdir(folder);
        program_template_free(template);
    }
    confinement_free(&foreign);
    json_decref(variables);
    json_decref(argv);
    json_decref(plan);
    free(plan_text);
    free(start);
    free(folder);
    return rv;
}

void program_template_free(struct program_template *template)
{
    free(template->folder);
    free(template->home);
    free(template->tmp);
}
