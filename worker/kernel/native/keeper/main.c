#include "keeper.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static void report(const char *text)
{
    send(WORKER_FD, text, strlen(text), MSG_NOSIGNAL);
}

/* False once no child is left. */
static bool reap_children(void)
{
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
        char text[48];
        snprintf(text, sizeof text, "exit %d %d", pid, status);
        report(text);
    }
    return pid == 0;
}

static int keep(int listener, char *const *writable)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    /* Packets on the worker's socket are for the child, so we look only for its end. */
    struct pollfd watched[] = {
        {WORKER_FD, POLLRDHUP}, {signalfd(-1, &child, SFD_CLOEXEC), POLLIN}, {listener, POLLIN}};

    while (watched[1].fd >= 0 && reap_children()) {
        if (poll(watched, 3, -1) < 0)
            continue;
        if (watched[0].revents != 0)
            break;
        struct signalfd_siginfo information;
        if (watched[1].revents != 0 && read(watched[1].fd, &information, sizeof information) < 0)
            break;
        if (watched[2].revents & POLLIN)
            supervise_call(listener, writable);
        else if (watched[2].revents != 0)
            watched[2].fd = -1;
    }
    descendants_end();
    return 0;
}

/* When process 1 exits, Linux kills the rest of its namespace. */
static int hold(void)
{
    signal(SIGCHLD, SIG_IGN);
    report("ready");
    sockets_serve();
    return 0;
}

static int network(char **arguments)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (network_connect(arguments) != 0) {
        descendants_end();
        return 1;
    }
    report("ready");
    return keep(-1, NULL);
}

int main(int count, char **arguments)
{
    const char *mode = count > 1 ? arguments[1] : "";
    if (strcmp(mode, "network") == 0 && count > 5)
        return network(arguments + 2);

    if (strcmp(mode, "guard") == 0 && count > 2)
        return guard_keep((pid_t)strtol(arguments[2], NULL, 10), arguments + 3);
    if (strcmp(mode, "nest") == 0 && count > 3)
        return nest_build(arguments + 2, count - 2);
    if (strcmp(mode, "overlay") == 0)
        return view_make(arguments + 2, count - 2);
    if (strcmp(mode, "within") == 0 && count > 3) {
        if (view_enter((int)strtol(arguments[2], NULL, 10)))
            execv(arguments[3], arguments + 3);
        perror(arguments[3]);
        return 1;
    }

    /* Users' code has our uid; this keeps it out of our memory and descriptors. */
    prctl(PR_SET_DUMPABLE, 0);
    if (strcmp(mode, "hold") == 0)
        return hold();
    if (strcmp(mode, "keep") == 0)
        return keep(-1, NULL);
    if (strcmp(mode, "supervise") == 0)
        return keep(LISTENER_FD, arguments + 2);
    fputs("keeper: only a kernelgate worker runs this program\n", stderr);
    return 2;
}
