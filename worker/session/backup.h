/* What a session saves in the background, whenever worker/life/backup.c says that it is time. */
#ifndef KERNELGATE_SESSION_BACKUP_H
#define KERNELGATE_SESSION_BACKUP_H

#include "kernelgate/failure.h"
#include "kernelgate/requests.h"

struct session;

/* Where some variables stand in the session's history. */
struct history_place {
    int64_t version; /* Higher for later variables; 0 for none. */
    int64_t seq;     /* Executions that were queued after this event are no part of them. */
    int64_t count;
    char after[ID_SIZE]; /* The last execution that is, or "". */
};

struct backup {
    int64_t latest_version;
    int64_t first_version, first_seq; /* Where the present kernel's history begins. */
    struct history_place kernel, standby, checkpoint;
    int64_t files_saved_ns; /* The checkpoint has every file that is older, by touched.h's clock. */
    uint64_t
        still_since_ms; /* No file can have changed unless something has run since; 0 if that is not known. */
    int64_t oversized_version; /* Of a standby whose variables were too large to save, or 0. */
    bool standby_lagged;       /* At the last backup, the kernel had variables that its standby lacked. */

    /* The backup that is under way: at most one of the first three. */
    struct file_search *search;
    struct saver *saver;
    struct checkpoint_job *job;
    bool is_running, must_save, was_still, dependencies_deferred;
    struct history_place saving;
    int64_t began_ns;
    struct failure variables_error; /* Why only the files are being saved, if that is a fault. */
};

/* With `must_save`, it saves even if nothing has changed. It ends with life_backed_up, unless cancelled. */
void backup_begin(struct session *session, bool must_save);
void backup_stop(struct session *session);
/*
 * In place of save_begin, for a session whose variables cannot be saved: saves its files with the variables
 * that its checkpoint has. False if that has none to give.
 */
bool backup_save_to_leave(struct session *session);
/* Whether as many are under way on this worker as should be. */
bool backups_are_crowded(const struct session *session);

/* What becomes of the variables. */
void backup_note_new_kernel(struct session *session);
void backup_note_restore(struct session *session, const json_t *description);
/* It has its original's variables and files, and no checkpoint of them. */
void backup_note_copy(struct session *session, int64_t count);
void backup_note_cell(struct session *session);
void backup_note_standby(struct session *session);
void backup_note_rollback(struct session *session);
/* To any point but the standby. `after` and `count` are those of the last execution that is part of it. */
void backup_note_rewind(struct session *session, const char *after, int64_t count);

/* The session has just come back, with all that its checkpoint holds. */
void backup_note_return(struct session *session);
/* A request may have changed its files. */
void backup_note_use(struct session *session);
/* A pause or a move has saved the kernel as it is now. Says so in `description`. */
void backup_note_save(struct session *session, json_t *description);

#endif
