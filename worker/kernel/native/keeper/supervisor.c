/*
 * Without a PID namespace, a session could signal or throttle any process of its user, Redis among them;
 * Landlock stops only signals, and only from Linux 6.12. So seccomp holds those calls for the keeper's
 * ruling. The target is passed by value, so the caller cannot change it after the check.
 */
#include "keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* 0 if there is no such process. */
static pid_t parent_of(pid_t pid)
{
    char text[256];
    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    ssize_t size = read(fd, text, sizeof text - 1);
    close(fd);
    text[size > 0 ? size : 0] = '\0';
    const char *name_end = strrchr(text, ')');
    return name_end && strlen(name_end) > 4 ? (pid_t)strtol(name_end + 4, NULL, 10) : 0;
}

static int refusal_for(const struct seccomp_data *call)
{
    long target = (pid_t)call->args[call->nr == SYS_setpriority ? 1 : 0];
    if (target == 0)
        return 0; /* The caller, or its group, which lies within its own session. */
    if (target < -1 && call->nr == SYS_kill)
        target = -target; /* A group is judged by its leader. */
    pid_t ancestor = target > 0 ? parent_of((pid_t)target) : 0;
    if (ancestor == 0)
        return ESRCH;
    while (ancestor > 1 && ancestor != getpid())
        ancestor = parent_of(ancestor);
    return ancestor == getpid() ? 0 : EPERM;
}

void supervise_call(int listener, char *const *writable)
{
    struct seccomp_notif call;
    memset(&call, 0, sizeof call);
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0)
        return;
    struct seccomp_notif_resp ruling = {.id = call.id};
    if (modes_is_call(call.data.nr)) {
        ruling.error = -modes_change(listener, &call, writable);
    } else {
        ruling.error = -refusal_for(&call.data);
        ruling.flags = ruling.error == 0 ? SECCOMP_USER_NOTIF_FLAG_CONTINUE : 0;
    }
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &ruling);
}
