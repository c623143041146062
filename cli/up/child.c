#include "cli/up/child.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

#include "cli/commands.h"
#include "kernelgate/log.h"

enum {
    FIRST_DELAY_MS = 100,
    LONGEST_DELAY_MS = 5000,
    STEADY_AFTER_MS = 10000
};

static _Noreturn void become(const struct child *child, pid_t parent)
{
    struct failure failure;
    sigset_t none;
    sigemptyset(&none);
    setsid();
    sigprocmask(SIG_SETMASK, &none, NULL);
    prctl(PR_SET_PDEATHSIG, child->death_signal);
    if (getppid() != parent)
        _exit(EX_UNAVAILABLE);
    if (child->inherited_fd >= 0)
        fcntl(child->inherited_fd, F_SETFD, 0);
    if (freopen("/dev/null", "r", stdin) && chdir("/") == 0) {
        if (child->identity && identity_assume(child->identity, &failure) != 0)
            _exit(command_fail(&failure, EX_CONFIG));
        execve(child->program, (char *const *)child->argv, child->environment);
    }
    failure_set(&failure, FAILURE_UNAVAILABLE, "Cannot start %s: %s.", child->program, strerror(errno));
    _exit(command_fail(&failure, EX_CONFIG));
}

/* This cannot use spawn_start(): posix_spawn neither sets a death signal nor changes the user. */
void child_start(struct child *child, int64_t now_ms)
{
    assert(child->pid == 0);
    pid_t parent = getpid(), pid = fork();
    if (pid == 0)
        become(child, parent);
    if (pid < 0)
        log_error("Cannot start the %s: %s.", child->name, strerror(errno));
    child->pid = pid > 0 ? pid : 0;
    child->started_ms = now_ms;
    child->restart_at_ms = now_ms + LONGEST_DELAY_MS;
}

bool child_reap(struct child *child, int64_t now_ms, int *status)
{
    if (child->pid == 0 || waitpid(child->pid, status, WNOHANG) != child->pid)
        return false;
    child->pid = 0;
    if (now_ms - child->started_ms > STEADY_AFTER_MS)
        child->restart_delay_ms = 0;
    child->restart_at_ms = now_ms + child->restart_delay_ms;
    child->restart_delay_ms = child->restart_delay_ms * 2 + FIRST_DELAY_MS;
    if (child->restart_delay_ms > LONGEST_DELAY_MS)
        child->restart_delay_ms = LONGEST_DELAY_MS;
    return true;
}
