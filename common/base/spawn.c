/* This uses posix_spawn, because fork(), and so uv_spawn(), copies our page tables for each child. */
#include "kernelgate/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <unistd.h>

/* Whether placing the child's descriptors could overwrite this one of ours. */
static bool is_in_the_way(const struct spawn *spawn, int fd)
{
    return fd >= 0 && fd < spawn->fd_count;
}

static void place_descriptors(posix_spawn_file_actions_t *actions, const struct spawn *spawn)
{
    int unused = spawn->fd_count;
    for (int i = 0; i < spawn->fd_count; i++)
        unused = spawn->fds[i] >= unused ? spawn->fds[i] + 1 : unused;
    for (int i = 0; i < spawn->fd_count; i++)
        if (is_in_the_way(spawn, spawn->fds[i]))
            posix_spawn_file_actions_adddup2(actions, spawn->fds[i], unused + i);
    for (int i = 0; i < spawn->fd_count; i++) {
        if (spawn->fds[i] < 0) {
            posix_spawn_file_actions_addopen(actions, i, "/dev/null", O_RDWR, 0);
        } else if (is_in_the_way(spawn, spawn->fds[i])) {
            posix_spawn_file_actions_adddup2(actions, unused + i, i);
            posix_spawn_file_actions_addclose(actions, unused + i);
        } else {
            posix_spawn_file_actions_adddup2(actions, spawn->fds[i], i);
        }
    }
}

static void detach(posix_spawnattr_t *attributes)
{
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_setsigdefault(attributes, &all);
    posix_spawnattr_setsigmask(attributes, &none);
    posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
}

pid_t spawn_start(const struct spawn *spawn)
{
    const char *program = spawn->program ? spawn->program : spawn->argv[0];
    if (!program) {
        errno = EINVAL;
        return -1;
    }
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    place_descriptors(&actions, spawn);
    if (spawn->detached) {
        posix_spawn_file_actions_addclosefrom_np(&actions, spawn->fd_count);
        detach(&attributes);
    }
    if (spawn->folder)
        posix_spawn_file_actions_addchdir_np(&actions, spawn->folder);

    pid_t pid;
    int error = posix_spawnp(&pid, program, &actions, &attributes, (char *const *)spawn->argv,
                             spawn->environment ? (char *const *)spawn->environment : environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    errno = error;
    return error == 0 ? pid : -1;
}
