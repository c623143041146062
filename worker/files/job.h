/* One request's disk work. Its function runs in the pool and touches nothing but the job. */
#ifndef WORKER_FILES_JOB_H
#define WORKER_FILES_JOB_H

#include <stdint.h>
#include <sys/stat.h>

#include "kernelgate/buffer.h"
#include "kernelgate/crypto.h"
#include "worker/files/path.h"
#include "worker/files/staging.h"

/* An upload or a download, from one job to the next. */
struct open_file {
    int fd;                    /* Of a download; -1 before the first job. */
    struct staged_file staged; /* Of an upload; its `fd` is -1 before the first job. */
    bool overwrites;           /* An upload will be copied into the old file, to keep that file's owner. */
    int64_t offset;
    int64_t size;           /* Of a download. */
    int64_t replaced_bytes; /* What an upload will free. */
};

struct disk_budget {
    int64_t limit_bytes; /* 0 for a folder that has no bound, and is never measured. */
    bool is_workspace;
    int64_t file_limit_bytes;
    int64_t used_bytes;     /* By the working folder, as last measured; -1 if that is too long ago. */
    int64_t reserved_bytes; /* By other uploads. */
    bool measured;          /* This job has measured it again. */
};

struct file_job {
    int root; /* The folder that `path` is beneath. */
    struct path path, to;
    unsigned aliases;        /* Of the working folder, which a link may name. */
    const json_t *read_only; /* Its workspace's, or NULL. */
    int depth;
    const char *data; /* To write. */
    size_t size;      /* Of `data`, or the most to read. */
    int64_t announced_bytes;
    json_t *metadata; /* Of an upload, or NULL. Owned. */
    bool only_new, executable;
    char if_sha256[SHA256_HEX_SIZE]; /* Of the only content that an upload may replace; "" for any. */
    bool last;                       /* Given to a write, and found by a read. */
    struct open_file *file;
    struct disk_budget budget;

    json_t *reply; /* An object to fill in. */
    struct buffer payload;
    struct failure failure;
};

/* Each returns 0 or a failure's code. */
int job_stat(struct file_job *job);
/* As job_stat, with the `sha256` of a file. */
int job_digest(struct file_job *job);
int job_list(struct file_job *job);
int job_delete(struct file_job *job);
int job_move(struct file_job *job);
int job_make_folder(struct file_job *job);
int job_read(struct file_job *job);
int job_write(struct file_job *job);
/* As job_stat, once `announced_bytes` are known to fit in the path's place. */
int job_check_upload(struct file_job *job);
/* It blocks, since closing an abandoned upload frees its room. */
void open_file_close(struct open_file *file);

/* Each refuses a change to a read-only path, or to a folder that holds one. `folder` is open. */
int job_check_place(struct file_job *job, int folder, const char *below);
/* For a path whose folders may be missing. */
int job_check_way(struct file_job *job, const struct path *path);
/* As beneath_open_parent, for a path that is to be changed. If that is refused, the job has failed already.
 */
int job_open_parent(struct file_job *job, const struct path *path, bool make);

/* Where an open file lies beneath the job's root, with no link on the way. False if it is elsewhere. */
bool job_locate(const struct file_job *job, int handle, char below[PATH_MAX]);
/* Puts a negated errno into words about `path`, unless the job has failed already. */
int job_fail(struct file_job *job, const struct path *path, int error);
/* Sets the reply's `entry`, for the file that is open as `fd`. */
void job_describe(struct file_job *job, const struct path *path, int fd, const struct stat *status);
/* A new entry for what lies at `below` in the job's folder, or NULL. Adds its rough size to `*bytes`. */
json_t *job_entry_below(const struct file_job *job, const char *below, size_t *bytes);

#endif
