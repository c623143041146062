/* The worker opens the master itself. Nothing in the sandbox ever shares it, so nothing can make it block. */
#include "worker/launcher/terminal.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "worker/launcher/internal.h"

static int duplicate(int fd)
{
    return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

bool terminal_open_ends(struct process *process)
{
    /* From the sandbox's own /dev/pts if it has one, so that programs can find the terminal's name. */
    char path[64] = "/dev/ptmx";
    if (process->sandbox->init_pid > 0)
        snprintf(path, sizeof path, "/proc/%d/root/dev/pts/ptmx", process->sandbox->init_pid);
    int master = process->pipes.output = open(path, O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    struct termios modes;
    if (master < 0 || ioctl(master, TIOCSPTLCK, &(int){0}) != 0 || tcgetattr(master, &modes) != 0)
        return false;
    modes.c_iflag |= IUTF8; /* Backspace erases a whole character. */
    return tcsetattr(master, TCSANOW, &modes) == 0 && (process->pipes.control = duplicate(master)) >= 0 &&
           (process->far_control = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)) >= 0 &&
           (process->far_output = duplicate(process->far_control)) >= 0 &&
           (process->far_errors = duplicate(process->far_control)) >= 0;
}

struct process *sandbox_start_terminal(struct sandbox *sandbox, const struct command_options *options,
                                       struct process_pipes *pipes, process_exit_callback *exited,
                                       void *context, struct failure *failure)
{
    if (task_check_env(options->env, failure) != 0 || sandbox_check_overruns(sandbox, failure) != 0)
        return NULL;
    sandbox_rebuild_if_broken(sandbox);
    if (!sandbox->built) {
        failure_set(failure, FAILURE_UNAVAILABLE, "The session's sandbox is still being built.");
        return NULL;
    }
    struct process *process = process_new(sandbox, INPUT_TERMINAL, failure);
    if (!process)
        return NULL;
    json_t *task = task_for_command(sandbox, options);
    json_object_set_new(task, "terminal", json_true());
    json_object_update_missing_new(json_object_get(task, "env"), json_pack("{ss}", "TERM", "xterm-256color"));
    return process_assign(process, task, pipes, exited, context, failure);
}
