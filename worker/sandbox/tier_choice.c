#include "worker/sandbox/tier_choice.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernelgate/file.h"
#include "kernelgate/text.h"
#include "worker/sandbox/confinement.h"
#include "worker/sandbox/spawn.h"

static bool file_starts_with(const char *path, const char *text)
{
    struct buffer content = {.max_size = 4096};
    bool found = file_read(path, &content) == 0 && text_starts_with(content.data, text);
    buffer_free(&content);
    return found;
}

static const char *remedy_for(const char *complaint)
{
    if (strstr(complaint, "Unknown option"))
        return "Install bubblewrap 0.8 or newer.";
    if (file_starts_with("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1"))
        return "AppArmor forbids user namespaces. Allow them with: sysctl "
               "kernel.apparmor_restrict_unprivileged_userns=0";
    if (file_starts_with("/proc/sys/kernel/unprivileged_userns_clone", "0"))
        return "Allow user namespaces with: sysctl kernel.unprivileged_userns_clone=1";
    if (file_starts_with("/proc/sys/user/max_user_namespaces", "0"))
        return "Allow user namespaces with: sysctl user.max_user_namespaces=65536";
    return "Allow user namespaces. In Docker, that takes --security-opt with each of seccomp=unconfined, "
           "apparmor=unconfined and systempaths=unconfined.";
}

static int try_bubblewrap(struct failure *advice)
{
    char *program = spawn_find("bwrap");
    if (!program) {
        failure_set(advice, FAILURE_UNAVAILABLE, "bubblewrap is not installed");
        return failure_hint(advice, "Install it, as with: apt install bubblewrap");
    }
    json_t *argv = bubblewrap_probe_command(program);
    struct buffer said = {.max_size = 4096};
    int ends[2], status = -1;
    if (pipe2(ends, O_CLOEXEC) == 0) {
        pid_t pid = spawn_program(argv, NULL, "/", ends[1], NULL, 0);
        if (pid < 0)
            buffer_append_text(&said, strerror(errno));
        close(ends[1]);
        file_read_descriptor(ends[0], &said);
        close(ends[0]);
        while (pid > 0 && waitpid(pid, &status, 0) < 0 && errno == EINTR)
            continue;
    }
    if (status != 0) {
        const char *complaint = said.size > 0 ? said.data : "it gave no reason";
        failure_set(advice, FAILURE_UNAVAILABLE, "bubblewrap cannot build a sandbox (%.*s)",
                    (int)strcspn(complaint, "\n"), complaint);
        failure_hint(advice, "%s", remedy_for(complaint));
    }
    buffer_free(&said);
    json_decref(argv);
    free(program);
    return status == 0 ? 0 : FAILURE_UNAVAILABLE;
}

/*
 * Root can start a worker in a user namespace where it has another number. bubblewrap then covers parts of
 * /proc, and Linux allows no new /proc beneath such a sandbox, since that would show them again.
 */
static void advise_if_root(struct failure *advice)
{
    if (geteuid() == 0 || access("/proc/sys/kernel/panic", W_OK) != 0) /* Only the host's root may. */
        return;
    failure_set(advice, FAILURE_UNAVAILABLE,
                "the worker's user is the host's root under another number, so users' code is too, and "
                "whatever needs a /proc of its own, such as a program, will fail");
    failure_hint(advice, "Start kernelgate outside that user namespace, or map an ordinary user into it.");
}

enum tier_kind tier_choose(const struct settings *settings, struct failure *advice)
{
    const char *wanted = settings_text(settings, "sandbox.tier");
    *advice = (struct failure){0};
    if (text_equal(wanted, "none")) {
        failure_set(advice, FAILURE_UNAVAILABLE,
                    "sandbox.tier is none, so users' code can do all that the worker can");
        failure_hint(advice, "Set sandbox.tier to auto, unless you trust all of that code.");
        return TIER_NONE;
    }
    if (text_equal(wanted, "landlock")) {
        failure_set(advice, FAILURE_UNAVAILABLE, "sandbox.tier is landlock, which is weaker than bubblewrap");
        failure_hint(advice, "Set sandbox.tier to auto.");
    } else if (try_bubblewrap(advice) == 0) {
        advise_if_root(advice);
        return TIER_BUBBLEWRAP;
    } else if (text_equal(wanted, "bubblewrap")) {
        return TIER_UNAVAILABLE;
    }
    if (syscall(SYS_landlock_create_ruleset, NULL, 0, 1) > 0)
        return TIER_LANDLOCK;
    size_t used = strlen(advice->message);
    snprintf(advice->message + used, sizeof advice->message - used,
             ", and this Linux has no Landlock; sandbox.tier=none would run code unconfined");
    return TIER_UNAVAILABLE;
}
