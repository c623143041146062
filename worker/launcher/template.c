/*
 * Runs an environment's template (worker/kernel/template.py) and hands it processes to fork. Running kernels
 * do not depend on it. If it dies it is started again, and requests wait meanwhile; if it then cannot start,
 * they fail. One that is on demand is started by the first request that finds it absent.
 */
#include "worker/launcher/internal.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/metrics.h"
#include "kernelgate/text.h"

enum {
    MAX_FORKS_IN_FLIGHT = 8,
    RETRY_STEP_MS = 1000,
    MAX_RETRY_STEPS = 10,
    WARMING_PATIENCE_MS = 300000
};

static struct metric restarts = {"kernelgate_template_restarts_total",
                                 "Times that the template had to be started again."};

static void on_packet(void *context, const char *text, pid_t sender)
{
    struct environment *environment = context;
    json_t *description = environment->template.warm ? NULL : json_loads(text, 0, NULL);
    if (!json_get_text(description, "version")) {
        helper_note(&environment->template.helper, text);
    } else if (!environment->launcher->stopping) {
        environment->template.warm = true;
        environment->template.failures = 0;
        uv_timer_stop(&environment->template.retry_timer);
        buffer_free(&environment->template.helper.output);
        environment_on_template_warm(environment, description);
        template_feed(environment);
    }
    json_decref(description);
}

static void on_retry(uv_timer_t *timer)
{
    metric_add(&restarts, NULL, 1);
    template_start(timer->data);
}

static void fail_queue(struct environment *environment, const struct failure *failure)
{
    log_error("%s", failure->message);
    while (!TAILQ_EMPTY(&environment->template.queue))
        process_end(TAILQ_FIRST(&environment->template.queue), failure);
}

static void fail_start(struct environment *environment, const char *reason)
{
    const char *name = environment->options.name;
    struct failure failure;
    failure_set(&failure, FAILURE_UNAVAILABLE, "the environment `%s` could not start a kernel: %s", name,
                reason);
    failure_hint(&failure, "The operator can check [environments.%s], and above all its `preload`.", name);
    fail_queue(environment, &failure);
}

static void recover_on_demand(struct environment *environment, const char *reason)
{
    uv_timer_stop(&environment->template.retry_timer);
    if (!environment->template.warm) {
        fail_start(environment, reason);
        return;
    }
    log_warning("the template of the environment `%s` died, and is started again when it is wanted",
                environment->options.name);
    metric_add(&restarts, NULL, 1);
    environment->template.warm = false;
    template_feed(environment);
}

static void on_warming_late(uv_timer_t *timer)
{
    struct environment *environment = timer->data;
    helper_note(&environment->template.helper, "\nits Python was still starting after five minutes");
    template_stop(environment);
    reports_hang_up(environment->template.helper.reports);
}

static void recover(struct environment *environment, const char *reason)
{
    if (environment->template.warm) {
        log_warning("the template died, and is being started again");
    } else {
        struct failure failure;
        failure_set(&failure, FAILURE_UNAVAILABLE, "Python (%s) could not start a kernel: %s",
                    environment->options.python, reason);
        failure_hint(&failure, "Check python.path and launcher.preload; `kernelgate doctor` tests them.");
        if (environment_tell_ready(environment, &failure))
            return;
        environment->template.failures += environment->template.failures < MAX_RETRY_STEPS;
        fail_queue(environment, &failure);
    }
    environment->template.warm = false;
    uv_timer_start(&environment->template.retry_timer, on_retry,
                   environment->template.failures * RETRY_STEP_MS, 0);
}

static void on_ended(void *context)
{
    struct environment *environment = context;
    char *reason = helper_finish(&environment->template.helper, environment->launcher->loop);
    if (!environment->launcher->stopping)
        (environment->options.on_demand ? recover_on_demand : recover)(environment, reason);
    free(reason);
    launcher_release(environment->launcher);
}

void template_start(struct environment *environment)
{
    static const struct report_events events = {on_packet, on_ended};
    struct launcher *launcher = environment->launcher;
    json_t *argv =
        json_pack("[s s s s s]", environment->options.python, "-s", "-m", "kernelgate_kernel", "template");
    json_array_extend(argv, (json_t *)environment->options.preload);
    json_t *env = json_pack("[s s s++ s++ s++]", "PATH=/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8",
                            "HOME=", launcher->root, "/template", "TMPDIR=", launcher->root, "/template",
                            "MPLCONFIGDIR=", launcher->runtime, "/matplotlib-cache");
    json_t *enclosed = environment->origins ? enclosure_enter(environment, argv) : NULL;
    bool started = helper_start(&environment->template.helper, launcher->loop, &events, environment,
                                enclosed ? enclosed : argv, enclosed ? NULL : env, launcher->runtime, NULL);
    if (started)
        launcher_hold(launcher);
    if (started && environment->options.on_demand)
        uv_timer_start(&environment->template.retry_timer, on_warming_late, WARMING_PATIENCE_MS, 0);
    else if (environment->options.on_demand)
        fail_start(environment, strerror(errno));
    else if (!started)
        uv_timer_start(&environment->template.retry_timer, on_retry, RETRY_STEP_MS, 0);
    json_decref(enclosed);
    json_decref(argv);
    json_decref(env);
}

void template_stop(struct environment *environment)
{
    /* In an enclosure the helper is its parent, which kills it and must live to collect it. */
    if (environment->template.helper.pid > 0)
        kill(environment->template.helper.pid, environment->origins ? SIGTERM : SIGKILL);
}

/* Returns 0 or an errno. */
static int send_request(const struct process *process)
{
    const struct sandbox *sandbox = process->sandbox;
    const struct tier *tier = sandbox->launcher->tier;
    json_t *plan = task_entry_plan(sandbox);
    int tier_fd = -1;
    bool planned = !tier->plan_entry || tier->plan_entry(sandbox, plan, &tier_fd);
    int plan_fd = planned ? json_to_descriptor(plan) : -1;
    int fds[] = {process->far_reports, plan_fd, process->far_control, process->far_output,
                 process->far_errors,  tier_fd};
    bool sent = plan_fd >= 0 &&
                reports_send(sandbox->environment->template.helper.reports,
                             sandbox->confinement.host_network ? 'h' : '.', fds, tier_fd >= 0 ? 6 : 5);
    int error = sent ? 0 : errno;
    descriptor_close(&plan_fd);
    descriptor_close(&tier_fd);
    json_decref(plan);
    return error;
}

void template_feed(struct environment *environment)
{
    if (environment->options.on_demand && !environment->template.helper.reports &&
        !TAILQ_EMPTY(&environment->template.queue) && !environment->launcher->stopping)
        template_start(environment);
    struct process *process;
    while (environment->template.warm && environment->template.helper.reports &&
           environment->template.forks_in_flight < MAX_FORKS_IN_FLIGHT &&
           (process = TAILQ_FIRST(&environment->template.queue))) {
        int error = send_request(process);
        if (error == EPIPE || error == ECONNRESET)
            return; /* It has just died; its successor will take the request. */
        if (error == 0) {
            process_on_sent(process);
        } else {
            struct failure failure;
            failure_set(&failure, FAILURE_UNAVAILABLE, "the worker could not start a process: %s",
                        strerror(error));
            process_end(process, &failure);
        }
    }
}
