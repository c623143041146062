/*
 * The jobs that move a file's bytes. A download keeps its file open, so it ends as it began even if the file
 * is replaced. An upload grows out of sight (staging.h), and gets its name last.
 */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "kernelgate/disk.h"
#include "worker/files/job.h"
#include "worker/volume/beneath.h"
#include "worker/volume/metadata.h"

enum {
    DIGEST_MAX_BYTES = 256000000
};

static int open_download(struct file_job *job)
{
    /* Without O_NONBLOCK, a named pipe would hold a thread of the pool for ever. */
    int fd = beneath_open(job->root, job->path.relative, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return fd == -ENOTDIR ? -ENOENT : fd;
    job->file->fd = fd;
    struct stat status;
    int rv = beneath_stat_afresh(fd, &status);
    if (rv != 0)
        return rv;
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return -ENXIO;
    job->file->size = S_ISREG(status.st_mode) ? status.st_size : 0;
    job_describe(job, &job->path, fd, &status);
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

static int digest_file(const struct file_job *job, char sha256[SHA256_HEX_SIZE])
{
    int fd = beneath_open(job->root, job->path.relative, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return fd == -ENOTDIR ? -ENOENT : fd;
    int rv = crypto_sha256_file_hex(fd, DIGEST_MAX_BYTES, sha256);
    close(fd);
    return rv;
}

int job_digest(struct file_job *job)
{
    char sha256[SHA256_HEX_SIZE];
    int rv = digest_file(job, sha256);
    if (rv)
        return job_fail(job, &job->path, rv);
    json_object_set_new(job->reply, "sha256", json_string(sha256));
    return job_stat(job);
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

static int open_replaced(struct file_job *job)
{
    int parent = job_open_parent(job, &job->path, false);
    if (parent < 0)
        return parent;
    int fd =
        beneath_open(parent, path_name(job->path.relative), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    close(parent);
    return fd;
}

/* In a person's own folder the old file may be another user's, and the worker cannot give a file away. */
static int take_over_owner(struct file_job *job, const struct stat *old)
{
    struct stat staged;
    int fd = job->file->staged.fd;
    if (fstat(fd, &staged) != 0)
        return -errno;
    if ((staged.st_uid == old->st_uid && staged.st_gid == old->st_gid) ||
        fchown(fd, old->st_uid, old->st_gid) == 0)
        return 0;
    job->file->overwrites = true;
    int replaced = open_replaced(job);
    return replaced < 0 ? replaced : close(replaced);
}

static int refuse_metadata(struct file_job *job, int error)
{
    if (error != -ENOTSUP && error != -ENOSPC && error != -E2BIG)
        return error;
    failure_set(&job->failure, FAILURE_BAD_REQUEST, "%s was not written: its file system keeps %s metadata.",
                job->path.relative, error == -ENOTSUP ? "no" : "less");
    return error;
}

static int open_upload(struct file_job *job)
{
    struct stat old = {0};
    int rv = stat_replaced(job, &old);
    if (rv != 0 && rv != -ENOENT)
        return rv;
    if (S_ISDIR(old.st_mode))
        return -EISDIR;
    if (job_check_way(job, &job->path) != 0)
        return -EROFS;
    job->file->replaced_bytes = (int64_t)old.st_blocks * 512;
    if ((rv = staging_open(&job->file->staged, job->root, job->path.relative)) != 0)
        return rv;
    /* Before its mode, which may forbid it. */
    if (job->metadata && (rv = metadata_replace(job->file->staged.fd, job->metadata)) != 0)
        return refuse_metadata(job, rv);
    mode_t mode = S_ISREG(old.st_mode) ? old.st_mode & 0777 : 0644;
    if (fchmod(job->file->staged.fd, job->executable ? mode | (mode & 0444) >> 2 : mode) != 0)
        return -errno;
    return S_ISREG(old.st_mode) && !job->only_new ? take_over_owner(job, &old) : 0;
}

static int refuse_for_room(struct file_job *job)
{
    const struct disk_budget *budget = &job->budget;
    failure_set(&job->failure, FAILURE_TOO_LARGE,
                "%s does not fit in the %s of %lld MB, of which %lld MB are in use.", job->path.relative,
                budget->is_workspace ? "workspace's quota" : "session's disk limit",
                (long long)budget->limit_bytes / 1000000,
                (long long)(budget->used_bytes + budget->reserved_bytes) / 1000000);
    return failure_hint(&job->failure, "Delete some files, or %s.",
                        budget->is_workspace ? "ask the operator to raise workspaces.quota_mb"
                                             : "create the session with a higher limits.disk_mb");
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
    bool frees_room = size < job->file->replaced_bytes;
    if (budget->limit_bytes == 0 || frees_room)
        return 0;
    int64_t room = budget->limit_bytes - budget->reserved_bytes + job->file->replaced_bytes - size;
    if (budget->used_bytes < 0 || budget->used_bytes > room) {
        /* Where this upload has a name, the walk meets what it has written so far. */
        budget->used_bytes = beneath_measure(job->root) - (*job->file->staged.name ? job->file->offset : 0);
        budget->measured = true;
    }
    return budget->used_bytes <= room ? 0 : refuse_for_room(job);
}

static int write_data(struct file_job *job)
{
    for (size_t done = 0; done < job->size;) {
        ssize_t size = pwrite(job->file->staged.fd, job->data + done, job->size - done, job->file->offset);
        if (size < 0)
            return -errno;
        done += size;
        job->file->offset += size;
    }
    /* Before it gets its name, or a power cut could leave half a file in place of the old one. */
    if (job->last)
        return fsync(job->file->staged.fd) == 0 ? 0 : -errno;
    /* Start writing to disk now, so that the fsync has little left to wait for. */
    sync_file_range(job->file->staged.fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    return 0;
}

static int overwrite(struct file_job *job, struct stat *status)
{
    int fd = open_replaced(job);
    if (fd < 0)
        return fd;
    off_t copied = 0, size = job->file->offset;
    /* A disk that filled half-way would leave neither the old content nor the new. */
    if (fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, size) != 0 && (errno == ENOSPC || errno == EDQUOT)) {
        int error = errno;
        close(fd);
        return -error;
    }
    errno = EIO;
    while (copied < size && sendfile(fd, job->file->staged.fd, &copied, size - copied) > 0)
        continue;
    int rv =
        copied == size && ftruncate(fd, size) == 0 && fsync(fd) == 0 && fstat(fd, status) == 0 ? 0 : -errno;
    if (rv == 0)
        rv = metadata_replace(fd, job->metadata);
    close(fd);
    return rv;
}

static int name_staged(struct file_job *job, struct stat *status)
{
    if (fstat(job->file->staged.fd, status) != 0)
        return -errno;
    int parent = job_open_parent(job, &job->path, true);
    if (parent < 0)
        return parent;
    int rv = staging_put_in_place(&job->file->staged, parent, path_name(job->path.relative), job->only_new);
    close(parent);
    return rv;
}

static int put_in_place(struct file_job *job)
{
    struct stat status;
    int rv = job->file->overwrites ? overwrite(job, &status) : name_staged(job, &status);
    if (rv == 0)
        job_describe(job, &job->path, job->file->staged.fd, &status);
    return rv;
}

/*
 * The look comes last, when the upload is whole and on disk, which leaves another program the least time to
 * write in between. The lock leaves this worker's other threads none.
 */
static int put_in_place_if_unchanged(struct file_job *job)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    char sha256[SHA256_HEX_SIZE] = "";
    /* This is an editor's save, and a rename would pass over the file's permissions. */
    struct stat old = {0};
    if (stat_replaced(job, &old) == 0 && !(old.st_mode & 0222)) {
        failure_set(&job->failure, FAILURE_FORBIDDEN, "%s is read-only.", job->path.relative);
        failure_hint(&job->failure, "Make it writable with `chmod u+w`, or work on a copy.");
        return -EACCES;
    }
    pthread_mutex_lock(&lock);
    int rv = digest_file(job, sha256);
    if (rv == -ENOENT || rv == -EFBIG || (rv == 0 && strcmp(sha256, job->if_sha256) != 0))
        rv = json_object_set_new(job->reply, "changed", json_true());
    else if (rv == 0)
        rv = put_in_place(job);
    pthread_mutex_unlock(&lock);
    return rv;
}

static int write_upload(struct file_job *job)
{
    int rv = job->file->staged.fd < 0 ? open_upload(job) : 0;
    if (rv)
        return job_fail(job, &job->path, rv);
    int64_t size = job->file->offset + (int64_t)job->size;
    if (check_room(job, size > job->announced_bytes ? size : job->announced_bytes) != 0)
        return job->failure.code;
    rv = write_data(job);
    if (rv == 0 && job->last)
        rv = *job->if_sha256 ? put_in_place_if_unchanged(job) : put_in_place(job);
    if (rv == -EEXIST && job->only_new)
        return json_object_set_new(job->reply, "exists", json_true());
    return rv ? job_fail(job, &job->path, rv) : 0;
}

int job_write(struct file_job *job)
{
    int rv = write_upload(job);
    /* Before the reply, so that whoever then looks at the folder finds no hidden name. */
    if (rv != 0 || job->last)
        staging_close(&job->file->staged);
    return rv;
}

void open_file_close(struct open_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    staging_close(&file->staged);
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
