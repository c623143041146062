/* Starts pasta for a sandbox, then loads the firewall rules that fence it, before users' code is inside. */
#include "keeper.h"

#include <assert.h>
#include <fcntl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    USER_NAMESPACE_FD = 10,
    NETWORK_NAMESPACE_FD = 11,
    MAX_PASTA_ARGUMENTS = 64,
    PATH_SIZE = 64
};

static bool run(char **command, bool inside)
{
    pid_t pid = fork();
    if (pid == 0) {
        /* bubblewrap maps us to root in the outer user namespace, so our capabilities survive the exec. */
        if (!inside ||
            (setns(USER_NAMESPACE_FD, CLONE_NEWUSER) == 0 && setns(NETWORK_NAMESPACE_FD, CLONE_NEWNET) == 0))
            execv(command[0], command);
        perror(command[0]);
        _exit(127);
    }
    int status = 1;
    return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0;
}

/* Newer versions of pasta close the descriptors that they inherit, so it is given paths into other processes.
 */
static bool run_pasta(char **command, char *network_path)
{
    char user_path[PATH_SIZE];
    snprintf(user_path, sizeof user_path, "/proc/%d/fd/%d", getpid(), USER_NAMESPACE_FD);
    char *whole[MAX_PASTA_ARGUMENTS] = {*command++, "--userns", user_path, "--netns", network_path};
    for (int count = 5; *command; count++) {
        assert(count < MAX_PASTA_ARGUMENTS - 1);
        whole[count] = *command++;
    }
    return run(whole, false);
}

int network_connect(char **arguments)
{
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%s/ns/net", arguments[0]);
    int network = open(path, O_RDONLY | O_CLOEXEC);
    /* The sandbox's processes are in a nested user namespace, which has no say over its network. */
    int owner = network < 0 ? -1 : ioctl(network, NS_GET_USERNS);
    if (owner < 0 || dup2(owner, USER_NAMESPACE_FD) < 0 || dup2(network, NETWORK_NAMESPACE_FD) < 0) {
        perror(path);
        return 1;
    }
    char *fence[] = {arguments[2], "--file", arguments[1], NULL};
    /* pasta goes into the background once it is ready. */
    return run_pasta(arguments + 3, path) && run(fence, true) ? 0 : 1;
}
