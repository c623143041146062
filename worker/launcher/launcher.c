/* Starting and stopping, and the pool of spares. */
#include "worker/launcher/internal.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/text.h"
#include "worker/sandbox/mounts.h"
#include "worker/sandbox/network.h"

/* A spare is replaced after a moment, so that the work does not compete with its session's first cell. */
enum {
    REFILL_DELAY_MS = 25,
    REFILL_RETRY_MS = 1000
};

static struct metric spares_gauge = {"kernelgate_spares", "Sandboxed kernels that wait for a session."};

const char *launcher_probe(const struct settings *settings, struct failure *advice)
{
    enum tier tier = tier_choose(settings, advice);
    if (tier == TIER_BUBBLEWRAP && settings_flag(settings, "sandbox.network") &&
        network_check(settings, advice) != 0)
        return NULL;
    return tier_name(tier);
}

const char *launcher_tier(const struct launcher *launcher)
{
    return tier_name(launcher->tier);
}

const char *launcher_python_version(const struct launcher *launcher)
{
    return launcher->python_version;
}

static bool tell_owner(struct launcher *launcher, const struct failure *failure)
{
    void (*ready)(void *, const struct failure *) = launcher->ready;
    launcher->ready = NULL;
    if (ready != NULL)
        ready(launcher->ready_context, failure);
    return ready != NULL;
}

bool launcher_fail_to_start(struct launcher *launcher, const struct failure *failure)
{
    return tell_owner(launcher, failure);
}

static void on_refill(uv_timer_t *timer);

static void refill_after(struct launcher *launcher, uint64_t delay_ms)
{
    if (!launcher->stopping)
        uv_timer_start(&launcher->spare_timer, on_refill, delay_ms, 0);
}

static void on_refill(uv_timer_t *timer)
{
    struct launcher *launcher = timer->data;
    const struct sandbox_options defaults = {
        .memory_mb = settings_integer(launcher->settings, "limits.memory_mb"),
        .disk_mb = settings_integer(launcher->settings, "limits.disk_mb")};
    if (launcher->spare_count >= settings_integer(launcher->settings, "launcher.spares"))
        return;
    struct failure failure;
    struct sandbox *spare = sandbox_new(launcher, &defaults, &failure);
    if (spare != NULL && (spare->waiting = process_new(spare, INPUT_SOCKET, &failure)) != NULL) {
        spare->is_spare = true;
        TAILQ_INSERT_TAIL(&launcher->spares, spare, spare_link);
        metric_set(&spares_gauge, NULL, ++launcher->spare_count);
        sandbox_build(spare);
        refill_after(launcher, 0);
        return;
    }
    if (spare != NULL)
        sandbox_destroy(spare);
    if (!launcher_fail_to_start(launcher, &failure))
        refill_after(launcher, REFILL_RETRY_MS);
}

static void leave_pool(struct sandbox *spare)
{
    spare->is_spare = false;
    TAILQ_REMOVE(&spare->launcher->spares, spare, spare_link);
    metric_set(&spares_gauge, NULL, --spare->launcher->spare_count);
}

struct sandbox *launcher_take_spare(struct launcher *launcher)
{
    struct sandbox *spare = TAILQ_FIRST(&launcher->spares);
    if (spare != NULL)
        leave_pool(spare);
    bool running_low =
        launcher->spare_count * 2 < settings_integer(launcher->settings, "launcher.spares") - 1;
    refill_after(launcher, running_low ? 0 : REFILL_DELAY_MS);
    return spare;
}

/* The first spare proves the whole way into a sandbox. */
void launcher_on_spare_started(struct launcher *launcher)
{
    tell_owner(launcher, NULL);
}

void launcher_on_spare_lost(struct sandbox *spare, const struct failure *failure)
{
    struct launcher *launcher = spare->launcher;
    leave_pool(spare);
    sandbox_destroy(spare);
    if (failure != NULL && launcher_fail_to_start(launcher, failure))
        return;
    log_warning("a spare was lost: %s", failure != NULL ? failure->message : "it was killed");
    refill_after(launcher, REFILL_RETRY_MS);
}

static int learn_shared_paths(struct launcher *launcher, const json_t *python_paths, struct failure *failure)
{
    json_t *more = json_copy((json_t *)python_paths);
    json_array_extend(more, settings_list(launcher->settings, "sandbox.read_paths"));
    launcher->shared_paths = walls_shared_paths(more);
    json_decref(more);
    for (size_t i = 0; launcher->tier != TIER_NONE && i < json_array_size(launcher->shared_paths); i++) {
        const char *path = json_string_value(json_array_get(launcher->shared_paths, i));
        if (path_is_within(launcher->state_dir, path)) {
            failure_set(failure, FAILURE_UNAVAILABLE,
                        "the state folder %s lies in %s, which every session can read", launcher->state_dir,
                        path);
            return failure_hint(failure, "Choose another with --state-dir.");
        }
    }
    return 0;
}

void launcher_on_template_warm(struct launcher *launcher, const json_t *description)
{
    snprintf(launcher->python_version, sizeof launcher->python_version, "%s",
             json_get_text(description, "version"));
    struct failure failure;
    if (launcher->shared_paths == NULL &&
        learn_shared_paths(launcher, json_object_get(description, "paths"), &failure) != 0) {
        launcher_fail_to_start(launcher, &failure);
        return;
    }
    refill_after(launcher, 0);
    if (settings_integer(launcher->settings, "launcher.spares") == 0)
        tell_owner(launcher, NULL);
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

static int configure(struct launcher *launcher, struct failure *failure)
{
    const struct settings *settings = launcher->settings;
    if (check_paths(settings, "sandbox.mounts", failure) != 0 ||
        check_paths(settings, "sandbox.read_paths", failure) != 0)
        return failure->code;
    launcher->tier = tier_choose(settings, failure);
    if (launcher->tier == TIER_UNAVAILABLE)
        return failure->code;
    if (launcher->tier != TIER_BUBBLEWRAP)
        log_warning("the sandbox is %s: %s. %s", tier_name(launcher->tier), failure->message, failure->hint);
    else if (settings_flag(settings, "sandbox.network") && network_check(settings, failure) != 0)
        return failure->code;
    launcher->bwrap = spawn_find("bwrap");

    const char *state_dir = settings_text(settings, "state.dir");
    launcher->state_dir = realpath(state_dir, NULL);
    if (launcher->state_dir == NULL)
        return failure_set(failure, FAILURE_UNAVAILABLE, "cannot use %s: %s", state_dir, strerror(errno));
    launcher->root = text_format("%s/worker/launcher", launcher->state_dir);
    launcher->runtime = text_format("%s/runtime", launcher->root);
    launcher->sandboxes = text_format("%s/sandboxes", launcher->root);
    launcher->installed = text_format("%s/packages/sessions", launcher->root);
    cpu_sharing_start(launcher);
    /* Halfway from the worker's own score, which Kubernetes raises, to that of the standbys. */
    launcher->kernel_oom_score = (MAX(proc_oom_score(getpid()), 0) + STANDBY_OOM_SCORE) / 2;
    if (runtime_prepare(launcher, failure) != 0)
        return failure->code;
    return disk_reserve_start(launcher, failure);
}

void launcher_release(struct launcher *launcher)
{
    if (--launcher->references > 0)
        return;
    descriptor_close(&launcher->reserve.fd);
    json_decref(launcher->shared_paths);
    free(launcher->bwrap);
    free(launcher->state_dir);
    free(launcher->root);
    free(launcher->runtime);
    free(launcher->sandboxes);
    free(launcher->installed);
    free(launcher);
}

struct launcher *launcher_start(uv_loop_t *loop, const struct settings *settings,
                                void (*ready)(void *context, const struct failure *failure), void *context,
                                struct failure *failure)
{
    struct launcher *launcher = memory_new(sizeof *launcher);
    *launcher = (struct launcher){
        .loop = loop, .settings = settings, .ready = ready, .ready_context = context, .references = 1};
    launcher->reserve.fd = -1;
    if (configure(launcher, failure) != 0) {
        launcher_release(launcher);
        return NULL;
    }
    TAILQ_INIT(&launcher->fork_queue);
    TAILQ_INIT(&launcher->spares);
    TAILQ_INIT(&launcher->watched);
    uv_timer_t *timers[] = {&launcher->template_timer, &launcher->spare_timer, &launcher->watch_timer};
    for (size_t i = 0; i < COUNT_OF(timers); i++) {
        uv_timer_init(loop, timers[i]);
        timers[i]->data = launcher;
        launcher->references++;
    }
    template_start(launcher);
    return launcher;
}

static void on_timer_closed(uv_handle_t *timer)
{
    launcher_release(timer->data);
}

/* The template goes last, because it is the one that collects the keepers. */
void launcher_stop(struct launcher *launcher)
{
    launcher->stopping = true;
    launcher->ready = NULL;
    for (struct sandbox *spare; (spare = launcher_take_spare(launcher)) != NULL;)
        sandbox_destroy(spare);
    if (launcher->sandbox_count == 0)
        template_stop(launcher);
    uv_close((uv_handle_t *)&launcher->template_timer, on_timer_closed);
    uv_close((uv_handle_t *)&launcher->spare_timer, on_timer_closed);
    uv_close((uv_handle_t *)&launcher->watch_timer, on_timer_closed);
    launcher_release(launcher);
}
