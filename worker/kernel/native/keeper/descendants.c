#include "keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

/* A whole group dies at once, so it cannot outbreed us. */
static void kill_with_group(pid_t pid)
{
    pid_t group = getpgid(pid);
    if (group > 1 && group != getpgrp())
        kill(-group, SIGKILL);
    kill(pid, SIGKILL);
}

/* It uses no heap, because a program's keeper shares that with every later run. */
static bool kill_children(void)
{
    int children = open("/proc/thread-self/children", O_RDONLY | O_CLOEXEC);
    if (children < 0)
        return false;
    char text[4096];
    pid_t pid = 0;
    for (ssize_t size; (size = read(children, text, sizeof text)) > 0;) {
        for (ssize_t i = 0; i < size; i++) {
            if (text[i] == ' ' && pid > 0)
                kill_with_group(pid);
            pid = text[i] == ' ' ? 0 : pid * 10 + (text[i] - '0');
        }
    }
    close(children);
    return true;
}

/* We are a subreaper, so each generation that dies hands us the next. */
int descendants_end(void)
{
    for (int count = 0;; count++) {
        pid_t ended = waitpid(-1, NULL, WNOHANG | __WALL);
        if (ended == 0 && kill_children())
            ended = waitpid(-1, NULL, __WALL);
        if (ended <= 0)
            return count;
    }
}
