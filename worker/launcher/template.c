/*
 * Runs the template (worker/kernel/template.py) and hands it processes to fork. Running kernels do not depend
 * on it. If it dies it is started again, and requests wait meanwhile; if it then cannot start, they fail.
 */
#include "worker/launcher/internal.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/metrics.h"
#include "kernelgate/text.h"

enum {
    MAX_FORKS_IN_FLIGHT = 8,
    RETRY_STEP_MS = 1000,
    MAX_RETRY_STEPS = 10
};

static struct metric restarts = {"kernelgate_template_restarts_total",
                                 "Times that the template had to be started again."};

static void on_packet(void *context, const char *text, pid_t sender)
{
    struct launcher *launcher = context;
    json_t *description = launcher->template_warm ? NULL : json_loads(text, 0, NULL);
    if (json_get_text(description, "version") == NULL) {
        helper_note(&launcher->template, text);
    } else if (!launcher->stopping) {
        launcher->template_warm = true;
        launcher->template_failures = 0;
        buffer_free(&launcher->template.said);
        launcher_on_template_warm(launcher, description);
        template_feed(launcher);
    }
    json_decref(description);
}

static void on_retry(uv_timer_t *timer)
{
    metric_add(&restarts, NULL, 1);
    template_start(timer->data);
}

static void recover(struct launcher *launcher, const char *reason)
{
    if (launcher->template_warm) {
        log_warning("the template died, and is being started again");
    } else {
        struct failure failure;
        failure_set(&failure, FAILURE_UNAVAILABLE, "Python (%s) could not start a kernel: %s",
                    settings_text(launcher->settings, "python.path"), reason);
        failure_hint(&failure, "Check python.path and launcher.preload; `kernelgate doctor` tests them.");
        if (launcher_fail_to_start(launcher, &failure))
            return;
        log_error("%s", failure.message);
        launcher->template_failures += launcher->template_failures < MAX_RETRY_STEPS;
        while (!TAILQ_EMPTY(&launcher->fork_queue))
            process_end(TAILQ_FIRST(&launcher->fork_queue), &failure);
    }
    launcher->template_warm = false;
    uv_timer_start(&launcher->template_timer, on_retry, launcher->template_failures * RETRY_STEP_MS, 0);
}

static void on_ended(void *context)
{
    struct launcher *launcher = context;
    char *reason = helper_finish(&launcher->template, launcher->loop);
    if (!launcher->stopping)
        recover(launcher, reason);
    free(reason);
    launcher_release(launcher);
}

void template_start(struct launcher *launcher)
{
    static const struct report_events events = {on_packet, on_ended};
    json_t *argv = json_pack("[sssss]", settings_text(launcher->settings, "python.path"), "-s", "-m",
                             "kernelgate_kernel", "template");
    json_array_extend(argv, settings_list(launcher->settings, "launcher.preload"));
    json_t *env = json_pack("[sss++s++s++]", "PATH=/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8",
                            "HOME=", launcher->root, "/template", "TMPDIR=", launcher->root, "/template",
                            "MPLCONFIGDIR=", launcher->runtime, "/matplotlib");
    if (helper_start(&launcher->template, launcher->loop, &events, launcher, argv, env, launcher->runtime,
                     NULL))
        launcher->references++;
    else
        uv_timer_start(&launcher->template_timer, on_retry, RETRY_STEP_MS, 0);
    json_decref(argv);
    json_decref(env);
}

void template_stop(struct launcher *launcher)
{
    if (launcher->template.pid > 0)
        kill(launcher->template.pid, SIGKILL);
}

/* Returns 0 or an errno. */
static int send_request(struct launcher *launcher, const struct process *process)
{
    bool joins = launcher->tier == TIER_BUBBLEWRAP;
    json_t *plan = task_entry_plan(process->sandbox);
    int plan_fd = json_to_descriptor(plan);
    int walls = joins && plan_fd >= 0 ? (int)syscall(SYS_pidfd_open, process->sandbox->first_pid, 0) : -1;
    int fds[] = {process->far_reports, plan_fd, process->far_control, process->far_output,
                 process->far_errors,  walls};
    bool sent = plan_fd >= 0 && (!joins || walls >= 0) &&
                reports_send(launcher->template.reports, process->sandbox->walls.host_network ? 'h' : '.',
                             fds, joins ? 6 : 5);
    int error = sent ? 0 : errno;
    descriptor_close(&plan_fd);
    descriptor_close(&walls);
    json_decref(plan);
    return error;
}

void template_feed(struct launcher *launcher)
{
    struct process *process;
    while (launcher->template_warm && launcher->template.reports != NULL &&
           launcher->forks_in_flight < MAX_FORKS_IN_FLIGHT &&
           (process = TAILQ_FIRST(&launcher->fork_queue)) != NULL) {
        int error = send_request(launcher, process);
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
