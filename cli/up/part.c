#include "cli/up/part.h"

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
#include "common/settings/table.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    FIRST_DELAY_MS = 100,
    LONGEST_DELAY_MS = 5000,
    STEADY_AFTER_MS = 10000
};

static _Noreturn void become(const struct part *part, pid_t parent)
{
    struct failure failure;
    sigset_t none;
    sigemptyset(&none);
    setsid();
    sigprocmask(SIG_SETMASK, &none, NULL);
    prctl(PR_SET_PDEATHSIG, part->death_signal);
    if (getppid() != parent)
        _exit(EX_UNAVAILABLE);
    if (part->inherited_fd >= 0)
        fcntl(part->inherited_fd, F_SETFD, 0);
    if (freopen("/dev/null", "r", stdin) != NULL && chdir("/") == 0) {
        if (part->identity != NULL && identity_assume(part->identity, &failure) != 0)
            _exit(command_fail(&failure, EX_CONFIG));
        execve(part->program, (char *const *)part->argv, part->environment);
    }
    failure_set(&failure, FAILURE_UNAVAILABLE, "Cannot start %s: %s.", part->program, strerror(errno));
    _exit(command_fail(&failure, EX_CONFIG));
}

/* This cannot use spawn_start(): posix_spawn neither sets a death signal nor changes the user. */
void part_start(struct part *part, int64_t now_ms)
{
    pid_t parent = getpid(), pid = fork();
    if (pid == 0)
        become(part, parent);
    if (pid < 0)
        log_error("Cannot start the %s: %s.", part->name, strerror(errno));
    part->pid = pid > 0 ? pid : 0;
    part->started_ms = now_ms;
    part->restart_at_ms = now_ms + LONGEST_DELAY_MS;
}

bool part_reap(struct part *part, int64_t now_ms, int *status)
{
    if (part->pid == 0 || waitpid(part->pid, status, WNOHANG) != part->pid)
        return false;
    part->pid = 0;
    if (now_ms - part->started_ms > STEADY_AFTER_MS)
        part->restart_delay_ms = 0;
    part->restart_at_ms = now_ms + part->restart_delay_ms;
    part->restart_delay_ms = part->restart_delay_ms * 2 + FIRST_DELAY_MS;
    if (part->restart_delay_ms > LONGEST_DELAY_MS)
        part->restart_delay_ms = LONGEST_DELAY_MS;
    return true;
}

char **part_environment(const struct settings *settings, const char *withheld_setting)
{
    struct buffer entries = {0};
    char *entry;
    for (char **own = environ; *own != NULL; own++) {
        if (text_starts_with(*own, "KERNELGATE_"))
            continue;
        entry = text_copy(*own);
        buffer_append(&entries, &entry, sizeof entry);
    }
    for (const struct setting *setting = setting_table; setting->name != NULL; setting++) {
        if (settings == NULL || !settings_was_given(settings, setting->name) ||
            text_equal(setting->name, withheld_setting))
            continue;
        entry = settings_export(settings, setting);
        buffer_append(&entries, &entry, sizeof entry);
    }
    entry = NULL;
    buffer_append(&entries, &entry, sizeof entry);
    return (char **)buffer_take(&entries);
}

void part_environment_free(char **environment)
{
    for (char **entry = environment; entry != NULL && *entry != NULL; entry++)
        free(*entry);
    free(environment);
}
