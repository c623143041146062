/* What the files behind notebook.h share. Each of their steps goes on to another, or ends the job. */
#ifndef GATEWAY_DOORS_NOTEBOOKS_JOB_H
#define GATEWAY_DOORS_NOTEBOOKS_JOB_H

#include "gateway/doors/notebooks/notebook.h"
#include "kernelgate/records.h"

/* The kinds of record: a notebook that is kept in Redis, and a binding from an id to a file. */
#define COPY_KIND "notebook"
#define BINDING_KIND "notebook_file"

/* job.c */
void notebook_end(struct notebook_job *job, const struct failure *failure);
void notebook_refuse(struct notebook_job *job, enum failure_code code, const char *message, const char *hint);
void notebook_refuse_as_changed(struct notebook_job *job);
void notebook_refuse_as_missing(struct notebook_job *job);
/* Ends it with what a failed write of its record means. */
void notebook_fail_to_store(struct notebook_job *job, const struct failure *failure);
/* `in_pool` has the job to itself on another thread, and may set its `failure`. */
void notebook_work(struct notebook_job *job, notebook_step *in_pool, notebook_step *next);
struct record_id notebook_record(const struct notebook_job *job, const char *kind);
void summary_raise_version(json_t *summary);

/* notebook.c */
/* Reads `binding` and `copy`. */
void notebook_locate(struct notebook_job *job, notebook_step *next);
/* Whether the file is the notebook, given a binding's value or summary and the copy's. Either may be NULL. */
bool binding_is_current(const json_t *binding, const json_t *copy);

/* in_redis.c */
void in_redis_load(struct notebook_job *job);
void in_redis_save(struct notebook_job *job);
void in_redis_rename(struct notebook_job *job);

/* in_workspace.c */
void in_workspace_load(struct notebook_job *job);
void in_workspace_save(struct notebook_job *job);
/* Makes a file in `workspace` and `folder`. */
void in_workspace_create(struct notebook_job *job);
void in_workspace_rename(struct notebook_job *job);
void in_workspace_rebind(struct notebook_job *job);

/* binding.c */
/* A binding's value, with no content yet. Takes `summary`. */
json_t *binding_new(json_t *summary, const char *workspace, const char *path);
json_t *binding_summary(const struct notebook_job *job);
struct transfer_target binding_target(const struct notebook_job *job);
/* Writes `binding`, unless its record has changed since it was read. */
void binding_store(struct notebook_job *job, bus_callback *callback);
/* Once its file has a new path: forgets other notebooks that were last seen there. */
void binding_claim_path(struct notebook_job *job, notebook_step *next);

#endif
