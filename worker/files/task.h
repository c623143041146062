/* Runs jobs in the pool, on the path that a request names. A change is on disk when its job ends. */
#ifndef WORKER_FILES_TASK_H
#define WORKER_FILES_TASK_H

#include "worker/files/job.h"
#include "worker/module.h"

struct file_task {
    uv_work_t work;
    struct call *call; /* NULL once it is answered. */
    char *root;
    struct volume *volume; /* The session's, which outlasts the task. */
    int (*run)(struct file_job *job);
    struct file_job job;
};

/* Fills in a zeroed task. Returns 0, or the code of the job's failure. Call file_task_clear in either case.
 */
int file_task_init(struct file_task *task, struct call *call, int (*run)(struct file_job *job));
/* The pool owns the job until `on_done`. It can then be started again. */
void file_task_start(struct file_task *task, uv_loop_t *loop, uv_after_work_cb on_done);
/* Ends the call with the job's reply or failure. */
void file_task_answer(struct file_task *task);
void file_task_clear(struct file_task *task);

#endif
