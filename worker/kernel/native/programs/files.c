/* A run's `files` and `fetch`. Both are done from inside its sandbox, so a link can lead nowhere new. */
#include "programs.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

struct cursor {
    int fd;
    off_t at;
};

static bool take(struct cursor *task, void *out, size_t size)
{
    bool whole = pread(task->fd, out, size, task->at) == (ssize_t)size;
    task->at += (off_t)size;
    return whole;
}

static bool take_record(struct cursor *task, struct task_record *record, char path[PATH_MAX])
{
    return take(task, record, sizeof *record) && record->path_size <= PATH_MAX &&
           take(task, path, record->path_size);
}

/* Returns how many bytes there were, `size` at most, or -1. */
static int64_t copy(int to, struct cursor *from, int64_t size)
{
    int64_t copied = 0;
    while (copied < size) {
        ssize_t step = sendfile(to, from->fd, &from->at, (size_t)(size - copied));
        if (step <= 0)
            return step == 0 ? copied : -1;
        copied += step;
    }
    return copied;
}

void files_make_parents(const char *path)
{
    char parent[PATH_MAX];
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        snprintf(parent, sizeof parent, "%.*s", (int)(slash - path), path);
        mkdir(parent, 0777);
    }
}

static bool write_file(struct cursor *task)
{
    struct task_record record;
    char path[PATH_MAX];
    if (!take_record(task, &record, path))
        return false;
    const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    int fd = open(path, flags, 0666);
    if (fd < 0 && errno == ENOENT) {
        files_make_parents(path);
        fd = open(path, flags, 0666);
    }
    return fd >= 0 && copy(fd, task, (int64_t)record.data_size) >= 0 && close(fd) == 0;
}

bool files_write(int task_fd, uint32_t *failed)
{
    struct cursor task = {task_fd};
    struct task_header header = {0};
    take(&task, &header, sizeof header);
    for (*failed = 0; *failed < header.file_count; ++*failed)
        if (!write_file(&task))
            return false;
    return true;
}

/* What is missing, cannot be read or is not a plain file is left out. */
static bool fetch_file(const char *path, uint32_t index, int fetched, int64_t *room)
{
    struct cursor file = {open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)};
    struct stat status;
    bool done = true;
    if (file.fd >= 0 && fstat(file.fd, &status) == 0 && S_ISREG(status.st_mode)) {
        struct task_record record = {.index = index};
        off_t start = lseek(fetched, sizeof record, SEEK_CUR) - (off_t)sizeof record;
        int64_t size = copy(fetched, &file, status.st_size <= *room ? status.st_size : *room + 1);
        record.data_size = (uint64_t)size;
        done = size >= 0 && pwrite(fetched, &record, sizeof record, start) == sizeof record;
        *room -= size;
    }
    if (file.fd >= 0)
        close(file.fd);
    return done;
}

bool files_fetch(int task_fd, int fetched)
{
    struct cursor task = {task_fd};
    struct task_header header = {0};
    take(&task, &header, sizeof header);
    for (uint32_t i = 0; i < header.file_count + header.fetch_count && header.fetch_bytes >= 0; i++) {
        struct task_record record;
        char path[PATH_MAX];
        if (!take_record(&task, &record, path))
            return false;
        task.at += (off_t)record.data_size;
        if (i >= header.file_count && !fetch_file(path, record.index, fetched, &header.fetch_bytes))
            return false;
    }
    return true;
}
