/*
 * The jobs that move a file's bytes. A download keeps its file open, so it ends as it began even if the file
 * is replaced. An upload grows in a file with no name, which vanishes if anything breaks, and gets its name
 * last.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "kernelgate/crypto.h"
#include "kernelgate/disk.h"
#include "worker/files/job.h"
#include "worker/volume/beneath.h"

static int open_download(struct file_job *job)
{
    /* Without O_NONBLOCK, a named pipe would hold a thread of the pool for ever. */
    int fd = beneath_open(job->root, job->path.relative, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return fd == -ENOTDIR ? -ENOENT : fd;
    job->file->fd = fd;
    struct stat status;
    if (fstat(fd, &status) != 0)
        return -errno;
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return -ENXIO;
    job->file->size = S_ISREG(status.st_mode) ? status.st_size : 0;
    job_describe(job, &job->path, &status);
    return 0;
}

int job_read(struct file_job *job)
{
    struct open_file *file = job->file;
    int rv = file->fd < 0 ? open_download(job) : 0;
    if (rv)
        return job_fail(job, &job->path, rv);

    int64_t left = file->size - file->offset;
    size_t wanted = (size_t)left < job->size ? (size_t)left : job->size;
    if (wanted > 0) {
        ssize_t size = pread(file->fd, buffer_reserve(&job->payload, wanted), wanted, file->offset);
        if (size < 0)
            return job_fail(job, &job->path, -errno);
        if (size == 0)
            return failure_set(&job->failure, FAILURE_CONFLICT, "%s shrank while it was being read.",
                               job->path.relative);
        buffer_commit(&job->payload, size);
        file->offset += size;
    }
    job->last = file->offset == file->size;
    return 0;
}

/* The status of what the upload will replace; -ENOENT if there is nothing. */
static int stat_replaced(const struct file_job *job, struct stat *status)
{
    int handle = beneath_open(job->root, job->path.relative, O_PATH | O_NOFOLLOW);
    if (handle < 0)
        return handle;
    int rv = fstat(handle, status) == 0 ? 0 : -errno;
    close(handle);
    return rv;
}

static int open_upload(struct file_job *job)
{
    struct stat old = {0};
    int rv = stat_replaced(job, &old);
    if (rv != 0 && rv != -ENOENT)
        return rv;
    if (S_ISDIR(old.st_mode))
        return -EISDIR;
    job->file->replaced_bytes = (int64_t)old.st_blocks * 512;
    job->file->fd = openat(job->root, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (job->file->fd < 0 || fchmod(job->file->fd, S_ISREG(old.st_mode) ? old.st_mode & 0777 : 0644) != 0)
        return -errno;
    return 0;
}

static int check_room(struct file_job *job, int64_t size)
{
    struct disk_budget *budget = &job->budget;
    if (size > budget->file_limit_bytes) {
        failure_set(&job->failure, FAILURE_TOO_LARGE,
                    "%s is larger than %lld MB, the most that one file may be.", job->path.relative,
                    (long long)budget->file_limit_bytes / 1000000);
        return failure_hint(&job->failure, "Split it, or ask the operator to raise files.max_file_mb.");
    }
    /* /tmp has a size of its own, which the system enforces. */
    if (job->path.root != PATH_IN_HOME)
        return 0;
    if (!disk_admits(job->root, size - job->file->offset, size))
        return job_fail(job, &job->path, -errno);
    int64_t room = budget->limit_bytes - budget->reserved_bytes + job->file->replaced_bytes - size;
    if (budget->used_bytes < 0 || budget->used_bytes > room) {
        budget->used_bytes = beneath_measure(job->root);
        budget->measured = true;
    }
    if (budget->used_bytes <= room)
        return 0;
    failure_set(&job->failure, FAILURE_TOO_LARGE,
                "%s does not fit in the session's disk limit of %lld MB, of which %lld MB are in use.",
                job->path.relative, (long long)budget->limit_bytes / 1000000,
                (long long)(budget->used_bytes + budget->reserved_bytes) / 1000000);
    return failure_hint(&job->failure,
                        "Delete some files, or create the session with a higher limits.disk_mb.");
}

static int write_data(struct file_job *job)
{
    for (size_t done = 0; done < job->size;) {
        ssize_t size = pwrite(job->file->fd, job->data + done, job->size - done, job->file->offset);
        if (size < 0)
            return -errno;
        done += size;
        job->file->offset += size;
    }
    /* Before it gets its name, or a power cut could leave half a file in place of the old one. */
    if (job->last)
        return fsync(job->file->fd) == 0 ? 0 : -errno;
    /* Start writing to disk now, so that the fsync has little left to wait for. */
    sync_file_range(job->file->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    return 0;
}

/* linkat cannot replace a file, so it takes a temporary name and a rename. */
static int put_in_place(struct file_job *job)
{
    int parent = beneath_open_parent(job->root, job->path.relative, true);
    if (parent < 0)
        return parent;
    char source[32], temporary[32] = ".upload-";
    snprintf(source, sizeof source, "/proc/self/fd/%d", job->file->fd);
    crypto_random_hex(temporary + 8, 17);
    const char *name = path_name(job->path.relative);
    struct stat status;
    int rv = 0;
    if (fstat(job->file->fd, &status) != 0 ||
        linkat(AT_FDCWD, source, parent, job->only_new ? name : temporary, AT_SYMLINK_FOLLOW) != 0) {
        rv = -errno;
    } else if (!job->only_new && renameat(parent, temporary, parent, name) != 0) {
        rv = -errno;
        unlinkat(parent, temporary, 0);
    } else {
        job_describe(job, &job->path, &status);
    }
    close(parent);
    return rv;
}

int job_write(struct file_job *job)
{
    int rv = job->file->fd < 0 ? open_upload(job) : 0;
    if (rv)
        return job_fail(job, &job->path, rv);
    int64_t size = job->file->offset + (int64_t)job->size;
    if (check_room(job, size > job->announced_bytes ? size : job->announced_bytes) != 0)
        return job->failure.code;
    rv = write_data(job);
    if (rv == 0 && job->last)
        rv = put_in_place(job);
    if (rv == -EEXIST && job->only_new)
        return json_object_set_new(job->reply, "exists", json_true());
    return rv ? job_fail(job, &job->path, rv) : 0;
}

int job_check_upload(struct file_job *job)
{
    struct stat old = {0};
    stat_replaced(job, &old);
    struct open_file file = {.replaced_bytes = (int64_t)old.st_blocks * 512};
    job->file = &file;
    int rv = check_room(job, job->announced_bytes);
    job->file = NULL;
    return rv ? rv : job_stat(job);
}
