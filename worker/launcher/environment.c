/* An environment's start and end, and its pool of spares. */
#include "worker/launcher/internal.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/text.h"
#include "worker/sandbox/secret_files.h"

/* A spare is replaced after a moment, so that the work does not compete with its session's first cell. */
enum {
    REFILL_DELAY_MS = 25,
    REFILL_RETRY_MS = 1000
};

static struct metric spares_gauge = {"kernelgate_spares", "Sandboxed kernels that wait for a session."};

bool environment_tell_ready(struct environment *environment, const struct failure *failure)
{
    void (*ready)(void *, const struct failure *) = environment->options.ready;
    environment->options.ready = NULL;
    if (ready)
        ready(environment->options.context, failure);
    return ready;
}

static void on_refill(uv_timer_t *timer);

static void refill_after(struct environment *environment, uint64_t delay_ms)
{
    if (!environment->launcher->stopping)
        uv_timer_start(&environment->refill_timer, on_refill, delay_ms, 0);
}

static int waiting_starts_per_cpu(const struct launcher *launcher)
{
    int count = 0;
    const struct sandbox *sandbox;
    TAILQ_FOREACH(sandbox, &launcher->watched, watchdog.link)
    {
        const struct process *kernel = sandbox->kernel;
        count += kernel && kernel->pid == 0 && !kernel->exit_told;
    }
    return count / launcher->shared_cpus.count;
}

static void on_refill(uv_timer_t *timer)
{
    struct environment *environment = timer->data;
    const struct settings *settings = environment->launcher->settings;
    const struct sandbox_options defaults = {.memory_mb = settings_integer(settings, "limits.memory_mb"),
                                             .disk_mb = settings_integer(settings, "limits.disk_mb")};
    if (environment->spare_count >= environment->options.spares ||
        (environment->options.on_demand && !environment->template.warm))
        return;
    /* A spare would only take the CPUs from sessions that are waiting already. */
    if (waiting_starts_per_cpu(environment->launcher) > 1) {
        refill_after(environment, REFILL_DELAY_MS);
        return;
    }
    struct failure failure;
    struct sandbox *spare = sandbox_new(environment, &defaults, &failure);
    if (spare && (spare->waiting = process_new(spare, INPUT_SOCKET, &failure))) {
        spare->is_spare = true;
        TAILQ_INSERT_TAIL(&environment->spares, spare, spare_link);
        environment->spare_count++;
        metric_add(&spares_gauge, NULL, 1);
        environment->launcher->tier->build(spare);
        refill_after(environment, 0);
        return;
    }
    if (spare)
        sandbox_destroy(spare);
    if (!environment_tell_ready(environment, &failure))
        refill_after(environment, REFILL_RETRY_MS);
}

static void leave_pool(struct sandbox *spare)
{
    assert(spare->is_spare && spare->environment->spare_count > 0);
    spare->is_spare = false;
    TAILQ_REMOVE(&spare->environment->spares, spare, spare_link);
    spare->environment->spare_count--;
    metric_add(&spares_gauge, NULL, -1);
}

struct sandbox *environment_take_spare(struct environment *environment)
{
    struct sandbox *spare = TAILQ_FIRST(&environment->spares);
    if (spare)
        leave_pool(spare);
    bool running_low = environment->spare_count * 2 < environment->options.spares - 1;
    refill_after(environment, running_low ? 0 : REFILL_DELAY_MS);
    return spare;
}

void environment_on_spare_lost(struct sandbox *spare, const struct failure *failure)
{
    struct environment *environment = spare->environment;
    leave_pool(spare);
    sandbox_destroy(spare);
    if (failure && environment_tell_ready(environment, failure))
        return;
    log_warning("a spare was lost: %s", failure ? failure->message : "it was killed");
    refill_after(environment, REFILL_RETRY_MS);
}

int environment_check_secrets(const struct launcher *launcher, const char *path, struct failure *failure)
{
    const char *secret = secret_file_within(launcher->secret_files, path);
    if (!secret)
        return 0;
    failure_set(failure, FAILURE_BAD_REQUEST,
                "%s holds a secret of the worker's, but lies in %s, which sessions can read", secret, path);
    return failure_hint(failure, "Move it to a folder of its own, such as /etc/kernelgate.");
}

int environment_check_shared(const struct launcher *launcher, const char *path, struct failure *failure)
{
    if (path_is_within(launcher->state_dir, path)) {
        failure_set(failure, FAILURE_UNAVAILABLE,
                    "the state folder %s lies in %s, which every session can read", launcher->state_dir,
                    path);
        return failure_hint(failure, "Choose another with --state-dir.");
    }
    const char *workspaces = settings_text(launcher->settings, "workspaces.dir");
    if (path_is_within(workspaces, path))
        return failure_set(failure, FAILURE_UNAVAILABLE,
                           "workspaces.dir, %s, lies in %s, which every session can read", workspaces, path);
    return environment_check_secrets(launcher, path, failure);
}

int environment_share_paths(struct environment *environment, const json_t *python_paths,
                            struct failure *failure)
{
    const struct launcher *launcher = environment->launcher;
    json_t *more = json_copy((json_t *)python_paths);
    json_array_extend(more, settings_list(launcher->settings, "sandbox.read_paths"));
    environment->shared_paths = confinement_shared_paths(more, NULL);
    json_decref(more);
    for (size_t i = 0; launcher->tier->confines && i < json_array_size(environment->shared_paths); i++)
        if (environment_check_shared(
                launcher, json_string_value(json_array_get(environment->shared_paths, i)), failure) != 0)
            return failure->code;
    return 0;
}

json_t *environment_variables(const struct environment *environment)
{
    return json_object_get(environment->description, "variables");
}

const char *environment_search_path(const struct environment *environment)
{
    const char *own = json_get_text(environment->description, "search_path");
    return own ? own : "/usr/local/bin:/usr/bin:/bin";
}

void environment_on_template_warm(struct environment *environment, const json_t *description)
{
    /* What a named one's template says is not trusted, and is known already. */
    if (!environment->description)
        snprintf(environment->python_version, sizeof environment->python_version, "%s",
                 json_get_text(description, "version"));
    struct failure failure;
    if (!environment->shared_paths &&
        environment_share_paths(environment, json_object_get(description, "paths"), &failure) != 0) {
        environment_tell_ready(environment, &failure);
        return;
    }
    refill_after(environment, 0);
    /* With spares, it is ready only when the first has started, which proves that sandboxes work too. */
    if (environment->options.spares == 0)
        environment_tell_ready(environment, NULL);
}

struct environment *environment_find(const struct launcher *launcher, const char *name)
{
    struct environment *environment;
    TAILQ_FOREACH(environment, &launcher->environments, link)
    {
        if (text_equal(environment->options.name, name ? name : DEFAULT_ENVIRONMENT))
            return environment;
    }
    return NULL;
}

struct environment *environment_add(struct launcher *launcher, const struct environment_options *options)
{
    assert(!launcher->stopping && !environment_find(launcher, options->name));
    struct environment *environment = memory_new(sizeof *environment);
    *environment = (struct environment){.launcher = launcher, .options = *options};
    TAILQ_INSERT_TAIL(&launcher->environments, environment, link);
    TAILQ_INIT(&environment->template.queue);
    TAILQ_INIT(&environment->spares);
    /* The cache whose folder names no environment is the default one's. */
    environment->cache.path = text_equal(options->name, DEFAULT_ENVIRONMENT)
                                  ? text_format("%s/packages/cache", launcher->root)
                                  : text_format("%s/packages/cache-%s", launcher->root, options->name);
    uv_timer_t *timers[] = {&environment->template.retry_timer, &environment->refill_timer};
    for (size_t i = 0; i < COUNT_OF(timers); i++) {
        uv_timer_init(launcher->loop, timers[i]);
        timers[i]->data = environment;
        launcher_hold(launcher);
    }
    if (!options->on_demand)
        template_start(environment);
    return environment;
}

static void on_timer_closed(uv_handle_t *timer)
{
    launcher_release(((struct environment *)timer->data)->launcher);
}

void environment_stop(struct environment *environment)
{
    environment->options.ready = NULL;
    for (struct sandbox *spare; (spare = environment_take_spare(environment));)
        sandbox_destroy(spare);
    uv_close((uv_handle_t *)&environment->template.retry_timer, on_timer_closed);
    uv_close((uv_handle_t *)&environment->refill_timer, on_timer_closed);
}

void environment_free(struct environment *environment)
{
    assert(environment->spare_count == 0 && environment->cache.holders == 0);
    assert(TAILQ_EMPTY(&environment->template.queue) && environment->template.forks_in_flight == 0);
    json_decref(environment->shared_paths);
    json_decref(environment->origins);
    json_decref(environment->description);
    free(environment->cache.path);
    free(environment);
}
