/*
 * Under Landlock the host's /dev/shm would carry files from one run to the next, so programs may not use it.
 * This is preloaded into them instead. It keeps named semaphores and shared memory, which multiprocessing
 * needs, in the folder that SANDBOX_SHM names. It is a convenience, and no part of what confines them.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static char folder[PATH_MAX / 2];

/* Now, since a program may clear its environment. */
__attribute__((constructor)) static void find_folder(void)
{
    const char *named = getenv("SANDBOX_SHM");
    snprintf(folder, sizeof folder, "%s", named ? named : "/dev/shm");
}

/* False with errno. */
static bool locate(char path[PATH_MAX], const char *kind, const char *name)
{
    name += strspn(name, "/");
    if (name[0] == '\0' || strchr(name, '/') || strlen(name) > NAME_MAX) {
        errno = EINVAL;
        return false;
    }
    snprintf(path, PATH_MAX, "%s/.%s.%s", folder, kind, name);
    return true;
}

static int open_named(const char *kind, const char *name, int flags, mode_t mode)
{
    char path[PATH_MAX];
    return locate(path, kind, name) ? open(path, flags | O_NOFOLLOW | O_CLOEXEC, mode) : -1;
}

static int remove_named(const char *kind, const char *name)
{
    char path[PATH_MAX];
    return locate(path, kind, name) ? unlink(path) : -1;
}

int shm_open(const char *name, int flags, mode_t mode)
{
    return open_named("shm", name, flags, mode);
}

int shm_unlink(const char *name)
{
    return remove_named("shm", name);
}

/* Whoever finds the file empty fills it in, under a lock. */
static sem_t *map_semaphore(int fd, unsigned value)
{
    sem_t first;
    if (sem_init(&first, true, value) != 0 || lockf(fd, F_LOCK, 0) != 0)
        return SEM_FAILED;
    if (lseek(fd, 0, SEEK_END) == 0 && write(fd, &first, sizeof first) != sizeof first)
        return SEM_FAILED;
    sem_t *semaphore = mmap(NULL, sizeof first, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return semaphore == MAP_FAILED ? SEM_FAILED : semaphore;
}

sem_t *sem_open(const char *name, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    unsigned value = flags & O_CREAT ? va_arg(arguments, unsigned) : 0;
    va_end(arguments);
    int fd = open_named("sem", name, O_RDWR | (flags & (O_CREAT | O_EXCL)), mode);
    if (fd < 0)
        return SEM_FAILED;
    sem_t *semaphore = map_semaphore(fd, value);
    close(fd);
    return semaphore;
}

int sem_close(sem_t *semaphore)
{
    return munmap(semaphore, sizeof *semaphore);
}

int sem_unlink(const char *name)
{
    return remove_named("sem", name);
}
