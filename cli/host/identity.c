#include "cli/host/identity.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernelgate/file.h"

int identity_find(const struct settings *settings, struct identity *identity, struct failure *failure)
{
    *identity = (struct identity){geteuid(), getegid()};
    if (identity->uid != 0)
        return 0;
    const char *name = settings_text(settings, "state.user");
    const struct passwd *account = getpwnam(name);
    if (!account || account->pw_uid == 0)
        return failure_set(
            failure, FAILURE_BAD_REQUEST,
            "Users' code never runs as root: set state.user to an ordinary user, which `%s` is not.", name);
    *identity = (struct identity){account->pw_uid, account->pw_gid};
    return 0;
}

int identity_make_folder(const struct identity *identity, const char *path, struct failure *failure)
{
    struct stat found;
    if (folder_make(path, 0700) != 0 || stat(path, &found) != 0)
        return failure_set(failure, FAILURE_BAD_REQUEST, "Cannot make the folder %s: %s.", path,
                           strerror(errno));
    /* A folder that others may write in, such as /tmp, needs no handing over and must not change hands. */
    if (geteuid() == 0 && found.st_uid == 0 && !(found.st_mode & S_IWOTH) &&
        chown(path, identity->uid, identity->gid) != 0)
        return failure_set(failure, FAILURE_BAD_REQUEST, "Cannot give %s to state.user: %s.", path,
                           strerror(errno));
    return 0;
}

int identity_assume(const struct identity *identity, struct failure *failure)
{
    if (geteuid() != identity->uid) {
        /* Changing user clears the signal that ends this process with its parent. */
        int death_signal = 0;
        pid_t parent = getppid();
        prctl(PR_GET_PDEATHSIG, &death_signal);
        if (setgroups(0, NULL) != 0 || setgid(identity->gid) != 0 || setuid(identity->uid) != 0)
            return failure_set(failure, FAILURE_BAD_REQUEST,
                               "Cannot become state.user (%s): start kernelgate as an ordinary user.",
                               strerror(errno));
        prctl(PR_SET_PDEATHSIG, death_signal);
        if (death_signal != 0 && getppid() != parent)
            raise(death_signal);
    }
    prctl(PR_SET_DUMPABLE, 0);
    return 0;
}

int identity_run(const struct identity *identity, int (*task)(void *context, struct failure *), void *context,
                 struct failure *failure)
{
    failure_set(failure, FAILURE_UNAVAILABLE, "A process for user %u could not be started, or was killed.",
                (unsigned)identity->uid);
    struct failure *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return failure->code;
    *shared = *failure;
    pid_t pid = fork();
    if (pid == 0) {
        struct failure outcome = {0};
        if (identity_assume(identity, &outcome) == 0 && task(context, &outcome) == 0)
            outcome.code = FAILURE_NONE;
        *shared = outcome;
        _exit(0);
    }
    if (pid > 0)
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    *failure = *shared;
    munmap(shared, sizeof *shared);
    return failure->code;
}

struct check {
    int (*run)(const struct settings *, struct failure *);
    const struct settings *settings;
};

static int run_check(void *context, struct failure *failure)
{
    const struct check *check = context;
    return check->run(check->settings, failure);
}

int identity_try(const struct identity *identity, int (*check)(const struct settings *, struct failure *),
                 const struct settings *settings, struct failure *failure)
{
    return identity_run(identity, run_check, &(struct check){check, settings}, failure);
}
