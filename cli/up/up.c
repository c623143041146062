/*
 * `up` starts Redis, then the worker, then the gateway, and starts again any that dies. A child that fails
 * before all are ready ends it. It stops the worker first, since that needs Redis to save its sessions, and
 * the gateway to tell their clients.
 */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>
#include <uv.h>

#include "cli/api.h"
#include "cli/commands.h"
#include "cli/environments/environments.h"
#include "cli/host/last_settings.h"
#include "cli/host/listener.h"
#include "cli/host/notice.h"
#include "cli/host/python.h"
#include "cli/host/signals.h"
#include "cli/host/state.h"
#include "cli/host/workspaces.h"
#include "cli/up/private_redis.h"
#include "cli/up/redis_disk.h"
#include "cli/up/token.h"
#include "kernelgate/log.h"
#include "kernelgate/text.h"

enum {
    STARTING_TICK_MS = 10,
    STARTING_SLOWDOWN = 50,
    RUNNING_TICK_MS = 1000,
    PROBE_TIMEOUT_MS = 500,
    ORPHAN_PATIENCE_MS = 3000
};
enum child_index {
    CHILD_WORKER,
    CHILD_GATEWAY,
    CHILD_REDIS,
    CHILD_COUNT
};

struct up {
    struct settings *settings;
    bool on_demand;
    const char *notebook;
    struct identity identity;
    struct private_redis redis;
    struct child
        children[CHILD_COUNT]; /* In the order of stopping. Redis has no program if it is not ours. */
    char *url;
    json_t *last_settings;
    sigset_t signals;
    bool ready;
};

static int64_t now_ms(void)
{
    return (int64_t)(uv_hrtime() / 1000000);
}

/* Sleeps until a child ends or the time is up, and returns whether we were told to stop. */
static bool wait_for_signal(const struct up *up, int64_t timeout_ms)
{
    int number =
        sigtimedwait(&up->signals, NULL, &(struct timespec){timeout_ms / 1000, timeout_ms % 1000 * 1000000});
    return number > 0 && number != SIGCHLD;
}

static int prepare(struct up *up, struct failure *failure)
{
    static const char *const WORKER[] = {"kernelgate", "worker", NULL};
    static const char *const GATEWAY[] = {"kernelgate", "gateway", NULL};
    struct settings *settings = up->settings;
    int listener;
    if (workspaces_prepare_folder(settings, failure) != 0 ||
        state_open_for_services(settings, &up->identity, failure) != 0 ||
        notice_claim(settings, failure) != 0 || state_await_whole(settings, failure) != 0)
        return failure->code;
    /* That sets workspaces.dir, by which the gateway knows to keep notebooks as files. */
    if (workspaces_prepare_dir(settings, &up->identity, failure) != 0)
        return failure->code;
    up->last_settings = last_settings_describe(settings);
    if (up->on_demand)
        last_settings_drop_on_demand(up->last_settings);
    if ((listener = listener_open(settings, failure)) < 0)
        return failure->code;
    up->url = listener_url(listener);
    if (settings_text(settings, "redis.url")[0] == '\0' &&
        private_redis_prepare(&up->redis, &up->children[CHILD_REDIS], settings, &up->identity, failure) != 0)
        return failure->code;
    if (identity_try(&up->identity, state_check_reach, settings, failure) != 0 ||
        token_prepare(settings, failure) != 0 || python_prepare(settings, failure) != 0 ||
        identity_try(&up->identity, python_check, settings, failure) != 0 ||
        environments_prepare(settings, &up->identity, failure) != 0)
        return failure->code;
    up->children[CHILD_GATEWAY] = (struct child){
        "gateway", "/proc/self/exe", GATEWAY, child_environment(settings, NULL), listener, NULL, SIGKILL};
    /* The gateway gets the socket. The worker needs its address, for the links in notifications. */
    settings_set(settings, "gateway.listen", up->url + strlen("http://"), failure);
    up->children[CHILD_WORKER] = (struct child){
        "worker", "/proc/self/exe", WORKER, child_environment(settings, "auth.token"), -1, NULL, SIGKILL};
    return 0;
}

static void announce(struct up *up)
{
    up->ready = true;
    /* A `status` that was typed without the operator's --config must not narrow the next backup. */
    bool keeps_earlier = up->on_demand && last_settings_would_forget(up->settings, up->last_settings);
    if (!keeps_earlier && last_settings_write(up->settings, up->last_settings) != 0)
        log_warning("Cannot write down the settings (%s), so a backup may have older ones.", strerror(errno));
    notice_publish(up->settings, up->url, up->on_demand, up->redis.socket_path);
    /* Under systemd, standard output is a log. */
    bool show_token = !getenv("JOURNAL_STREAM") || isatty(STDOUT_FILENO);
    char *link =
        api_notebook_link(up->url, show_token ? settings_text(up->settings, "auth.token") : "", up->notebook);
    printf("\nkernelgate is up. Open the notebook:\n\n    %s\n\n", link);
    fflush(stdout);
    free(link);
}

static void report_death(const struct up *up, const struct child *child, int status)
{
    /* A child that exits with EX_CONFIG has already logged the cause and the remedy. */
    if (!up->ready && WIFEXITED(status) && WEXITSTATUS(status) == EX_CONFIG)
        return;
    char *cause = WIFEXITED(status) ? text_format("exit status %d", WEXITSTATUS(status))
                                    : text_copy(strsignal(WTERMSIG(status)));
    if (child == &up->children[CHILD_REDIS])
        log_error("Redis ended (%s); see %s.%s", cause, up->redis.log_path,
                  up->ready ? " Starting it again." : "");
    else
        log_error("The %s ended (%s).%s", child->name, cause, up->ready ? " Starting it again." : "");
    free(cause);
}

/* Starts what is due. False if a child failed during start-up. */
static bool tend_children(struct up *up)
{
    for (struct child *child = up->children + CHILD_COUNT - 1; child >= up->children; child--) {
        int status;
        if (child_reap(child, now_ms(), &status)) {
            report_death(up, child, status);
            if (!up->ready)
                return false;
        }
        if (!child->program || child->pid != 0 || now_ms() < child->restart_at_ms)
            continue;
        if (child == &up->children[CHILD_REDIS] || !up->redis.program || private_redis_is_ready(&up->redis))
            child_start(child, now_ms());
    }
    return true;
}

/* Collects the processes that a dead child left to us. Returns whether any child is left. */
static bool reap_orphans(const struct up *up)
{
    for (;;) {
        siginfo_t ended = {0};
        if (waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) != 0)
            return false;
        for (int i = 0; i < CHILD_COUNT; i++) {
            if (ended.si_pid == 0 || ended.si_pid == up->children[i].pid)
                return true;
        }
        waitpid(ended.si_pid, NULL, 0);
    }
}

static int64_t tick_ms(const struct up *up, int64_t age_ms)
{
    /* On a slow host, asking at a steady pace whether the children are ready takes the CPU that they need. */
    if (!up->ready)
        return MIN(STARTING_TICK_MS + age_ms / STARTING_SLOWDOWN, RUNNING_TICK_MS);
    for (int i = 0; i < CHILD_COUNT; i++) {
        if (up->children[i].program && up->children[i].pid == 0)
            return STARTING_TICK_MS;
    }
    return RUNNING_TICK_MS;
}

static int supervise(struct up *up)
{
    int64_t began_ms = now_ms();
    for (;;) {
        if (!tend_children(up))
            return EX_CONFIG;
        reap_orphans(up);
        if (!up->ready && up->children[CHILD_GATEWAY].pid != 0 && api_is_ready(up->url, PROBE_TIMEOUT_MS))
            announce(up);
        if (up->ready && up->children[CHILD_REDIS].pid != 0)
            redis_disk_tend(&up->redis);
        /* Holding the lock from here on makes a new client wait until we are gone. */
        if (up->on_demand && state_lock(up->settings, CLIENTS_LOCK, LOCK_EX | LOCK_NB) >= 0)
            return 0;
        if (wait_for_signal(up, tick_ms(up, now_ms() - began_ms)))
            return 0;
    }
}

/* The exit status of `up`, given how its worker ended. */
static int judge_stop(const struct up *up, int worker_status)
{
    bool was_killed = WIFSIGNALED(worker_status);
    /* One that failed to start, or did not handle signals yet, had no sessions. */
    if (was_killed ? WTERMSIG(worker_status) == SIGTERM : WEXITSTATUS(worker_status) != EX_IOERR)
        return 0;
    log_error("%s. Their files are kept in %s: start again, and resume them.",
              was_killed ? "The worker was killed before it had finished saving the sessions"
                         : "Some sessions could not be saved, as said above",
              settings_text(up->settings, "state.dir"));
    return EX_IOERR;
}

static int stop_children(struct up *up)
{
    int result = 0;
    if (up->ready && !up->on_demand)
        log_info("Saving the sessions and stopping. Ctrl-C again stops at once.");
    for (struct child *child = up->children; child < up->children + CHILD_COUNT; child++) {
        int status = 0;
        /* Never SIGKILL: even before we have seen them ready, a client may have made a session. */
        if (child->pid != 0)
            kill(child->pid, SIGTERM);
        while (child->pid != 0 && !child_reap(child, now_ms(), &status)) {
            if (wait_for_signal(up, RUNNING_TICK_MS))
                kill(child->pid, SIGKILL);
        }
        if (child == &up->children[CHILD_WORKER])
            result = judge_stop(up, status);
    }
    for (int64_t deadline = now_ms() + ORPHAN_PATIENCE_MS; reap_orphans(up) && now_ms() < deadline;)
        wait_for_signal(up, STARTING_TICK_MS);
    return result;
}

static void block_signals(sigset_t *signals)
{
    sigemptyset(signals);
    sigaddset(signals, SIGCHLD);
    sigaddset(signals, SIGINT);
    sigaddset(signals, SIGTERM);
    if (!hangup_is_ignored())
        sigaddset(signals, SIGHUP);
    sigprocmask(SIG_BLOCK, signals, NULL);
}

int command_up(struct options *options)
{
    struct up up = {options->settings, options->on_demand, options->notebook};
    struct failure failure;
    int status;
    if (prepare(&up, &failure) != 0) {
        status = command_fail(&failure, EX_CONFIG);
    } else {
        block_signals(&up.signals);
        prctl(PR_SET_CHILD_SUBREAPER, 1);
        status = supervise(&up);
        notice_withdraw(up.settings);
        int stop_status = stop_children(&up);
        status = status ? status : stop_status;
    }
    for (int i = 0; i < CHILD_COUNT; i++)
        child_environment_free(up.children[i].environment);
    private_redis_free(&up.redis);
    free(up.url);
    json_decref(up.last_settings);
    return status;
}
