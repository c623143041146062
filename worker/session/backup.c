/*
 * A backup saves the standby's variables and the files, if the standby is newer than the checkpoint. If it is
 * not, or its variables cannot be saved, the files are searched for a change, and saved along with the
 * variables that the checkpoint already has.
 */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/text.h"
#include "worker/launcher/launcher.h"
#include "worker/session/saver.h"
#include "worker/session/session.h"
#include "worker/volume/touched.h"

enum {
    BACKUPS_AT_ONCE = 3
};

static struct metric backups = {"kernelgate_backups_total", "Checkpoints that were saved in the background.",
                                "variables"};

struct file_search {
    uv_work_t work;
    struct session *session; /* NULL once cancelled. */
    char *folders[2];        /* Either may be NULL. */
    int64_t since_ns;
    bool found;
};

static bool has_variables(const json_t *description)
{
    return json_object_get(description, "python") != NULL;
}

void backup_note_new_kernel(struct session *session)
{
    struct backup *backup = &session->backup;
    int64_t seq = backup->kernel.seq ? backup->kernel.seq : session->bus->seq;
    backup->kernel = backup->standby = (struct history_place){.seq = seq};
    backup->first_version = backup->latest_version + 1;
    backup->first_seq = seq;
}

void backup_note_restore(struct session *session, const json_t *description)
{
    struct backup *backup = &session->backup;
    const char *after = json_get_text(description, "after");
    backup->kernel.count = json_get_integer(description, "count", 0);
    if (!has_variables(description))
        return;
    backup->first_seq = 0;
    backup->kernel.version = ++backup->latest_version;
    snprintf(backup->kernel.after, ID_SIZE, "%s", after ? after : "");
    backup->checkpoint = backup->kernel;
}

void backup_note_copy(struct session *session, int64_t count)
{
    struct backup *backup = &session->backup;
    backup->kernel.version = ++backup->latest_version;
    backup->kernel.count = count;
    backup->checkpoint = (struct history_place){0};
    backup->files_saved_ns = 0;
}

void backup_note_cell(struct session *session)
{
    struct history_place *kernel = &session->backup.kernel;
    const json_t *request = machine_running_request(session->machine);
    kernel->version = ++session->backup.latest_version;
    kernel->count = machine_count(session->machine);
    if (!request)
        return;
    kernel->seq = machine_running_seq(session->machine);
    snprintf(kernel->after, ID_SIZE, "%s", json_get_text(request, "id"));
}

void backup_note_standby(struct session *session)
{
    session->backup.standby = session->backup.kernel;
}

/* The cells that were undone have been named already, so `seq` stays. */
void backup_note_rollback(struct session *session)
{
    struct backup *backup = &session->backup;
    backup->kernel.version = backup->standby.version;
    snprintf(backup->kernel.after, ID_SIZE, "%s", backup->standby.after);
    backup->standby.version = 0;
}

/* These variables are older, but count as a new version, or the checkpoint would seem to have them. */
void backup_note_rewind(struct session *session, const char *after, int64_t count)
{
    struct backup *backup = &session->backup;
    backup->kernel.version = ++backup->latest_version;
    backup->kernel.count = count;
    snprintf(backup->kernel.after, ID_SIZE, "%s", after);
    backup->standby.version = 0;
}

void backup_note_return(struct session *session)
{
    if (!own_folder_kept(session)) /* That may be newer. */
        session->backup.files_saved_ns = touched_now_ns();
}

void backup_note_use(struct session *session)
{
    session->backup.still_since_ms = 0;
}

static void describe_place(json_t *description, const struct history_place *place)
{
    json_object_set_new(description, "seq", json_integer(place->seq));
    json_object_set_new(description, "count", json_integer(place->count));
    if (place->after[0])
        json_object_set_new(description, "after", json_string(place->after));
}

void backup_note_save(struct session *session, json_t *description)
{
    struct backup *backup = &session->backup;
    backup->checkpoint = backup->kernel;
    backup->checkpoint.seq = session->bus->seq;
    backup->checkpoint.count = machine_count(session->machine);
    describe_place(description, &backup->checkpoint);
}

bool backups_are_crowded(const struct session *session)
{
    return session->worker->backups >= BACKUPS_AT_ONCE;
}

void backup_stop(struct session *session)
{
    struct backup *backup = &session->backup;
    if (backup->search)
        backup->search->session = NULL;
    if (backup->saver)
        saver_cancel(backup->saver);
    checkpoint_cancel(backup->job);
    backup->search = NULL;
    backup->saver = NULL;
    backup->job = NULL;
    backup->still_since_ms = 0;
    session->worker->backups -= backup->is_running;
    backup->is_running = false;
}

/* With neither `description` nor `failure`, nothing had changed. */
static void end(struct session *session, json_t *description, const struct failure *failure)
{
    struct backup *backup = &session->backup;
    backup->is_running = false;
    session->worker->backups--;
    if (failure)
        backup_note_use(session);
    if (description) {
        backup->checkpoint = backup->saving;
        backup->files_saved_ns = backup->began_ns;
        describe_place(description, &backup->saving);
        json_object_set(description, "environment", json_object_get(session->options, "environment"));
        json_object_set_new(description, "background", json_true());
        if (backup->dependencies_deferred)
            json_object_set_new(description, "dependencies_deferred", json_true());
    }
    struct failure partly;
    if (!failure && backup->variables_error.code) {
        failure_set(&partly, FAILURE_CONFLICT, "Its files are saved, but its variables are not. %s",
                    backup->variables_error.message);
        memcpy(partly.hint, backup->variables_error.hint, sizeof partly.hint);
        failure = &partly;
    }
    life_backed_up(session->life, session_now(session), description, failure);
    session_wake(session);
}

/* The checkpoint whose variables a save of the files keeps, or NULL. Format 1 cannot lend its own. */
static const json_t *checkpoint_to_keep(const struct session *session)
{
    const json_t *checkpoint = life_checkpoint(session->life);
    bool is_this_kernels = session->backup.checkpoint.version >= session->backup.first_version;
    return is_this_kernels && has_variables(checkpoint) && json_get_integer(checkpoint, "format", 0) > 1
               ? checkpoint
               : NULL;
}

static void on_saved_to_leave(void *context, json_t *description, const struct failure *failure)
{
    struct session *session = context;
    if (description)
        describe_place(description, &session->backup.checkpoint);
    save_end(session, description, failure);
}

bool backup_save_to_leave(struct session *session)
{
    const json_t *kept = checkpoint_to_keep(session);
    if (!kept)
        return false;
    assert(!session->job);
    census_begin(session, true);
    session->job = save_own(session, NULL, kept, on_saved_to_leave, session);
    return true;
}

static void on_files_saved(void *context, json_t *description, const struct failure *failure)
{
    struct session *session = context;
    struct backup *backup = &session->backup;
    backup->job = NULL;
    if (description)
        metric_add(&backups, has_variables(description) ? "kept" : "none", 1);
    if (description && !has_variables(description) && backup->kernel.version > 0) {
        const char *why = backup->variables_error.code ? backup->variables_error.message
                          : json_get_flag(session->options, "recovery", true)
                              ? "The kernel had no standby to save them from."
                              : "With `recovery: false`, only `pause` saves variables.";
        json_array_insert_new(json_object_get(description, "skipped"), 0,
                              json_pack("{ss so}", "name", "*", "reason", json_from_bytes(why, strlen(why))));
    }
    end(session, description, failure);
}

static void save_files(struct session *session)
{
    struct backup *backup = &session->backup;
    const json_t *kept = checkpoint_to_keep(session);
    /* Without variables, every execution counts as lost, unless the kernel has none either. */
    backup->saving = kept                          ? backup->checkpoint
                     : backup->kernel.version == 0 ? backup->kernel
                                                   : (struct history_place){.seq = backup->first_seq};
    backup->job = save_own(session, NULL, kept, on_files_saved, session);
}

static void search_files(struct session *session);

static void on_copied(void *context)
{
    struct backup *backup = &((struct session *)context)->backup;
    backup->saving = backup->standby;
}

static void on_standby_saved(void *context, json_t *description, const struct failure *failure)
{
    struct session *session = context;
    session->backup.saver = NULL;
    if (description)
        metric_add(&backups, "saved", 1);
    if (!failure || failure->code == FAILURE_UNAVAILABLE) {
        end(session, description, failure);
        return;
    }
    session->backup.variables_error = *failure;
    session->backup.oversized_version =
        failure->code == FAILURE_TOO_LARGE ? session->backup.saving.version : 0;
    search_files(session);
}

static bool save_standby(struct session *session)
{
    static const struct saver_events events = {.copied = on_copied, .done = on_standby_saved};
    struct backup *backup = &session->backup;
    backup->saver = saver_start(session, NULL, &events, session, &backup->variables_error);
    return backup->saver != NULL;
}

static void save_changed_files(struct session *session)
{
    const struct backup *backup = &session->backup;
    bool standby_serves = session->link && backup->standby.version > 0 &&
                          backup->standby.version >= backup->checkpoint.version &&
                          !backup->variables_error.code;
    if (checkpoint_to_keep(session) || !standby_serves || !save_standby(session))
        save_files(session);
}

static void search_folders(uv_work_t *work)
{
    struct file_search *search = CONTAINER_OF(work, struct file_search, work);
    for (size_t i = 0; i < COUNT_OF(search->folders) && !search->found; i++)
        search->found = search->folders[i] && touched_since(search->folders[i], search->since_ns);
}

static void on_searched(uv_work_t *work, int status)
{
    struct file_search *search = CONTAINER_OF(work, struct file_search, work);
    struct session *session = search->session;
    if (session) {
        session->backup.search = NULL;
        if (search->found)
            save_changed_files(session);
        else
            end(session, NULL, NULL);
    }
    free(search->folders[0]);
    free(search->folders[1]);
    free(search);
}

static void search_files(struct session *session)
{
    struct backup *backup = &session->backup;
    if (backup->must_save) {
        save_changed_files(session);
        return;
    }
    if (backup->was_still) {
        end(session, NULL, NULL);
        return;
    }
    struct checkpoint_folders folders = save_folders(session);
    struct file_search *search = backup->search = memory_new(sizeof *search);
    *search = (struct file_search){.session = session,
                                   .folders = {text_copy(folders.home), text_copy(folders.packages)},
                                   .since_ns = backup->files_saved_ns};
    uv_queue_work(session->worker->loop, &search->work, search_folders, on_searched);
}

/* An idle session with a large folder is not searched again and again. */
static void check_stillness(struct session *session)
{
    struct backup *backup = &session->backup;
    bool has_writers = session->calls.open > 0 || session->holds > 0 || !LIST_EMPTY(&session->children);
    backup->was_still = !has_writers && backup->still_since_ms > 0 &&
                        sandbox_is_still_since(session->sandbox, backup->still_since_ms);
    backup->still_since_ms = has_writers ? 0 : uv_now(session->worker->loop);
}

/* A standby follows a cell within moments, so only the second backup in a row to miss it calls that a fault.
 */
static void check_standby(struct session *session)
{
    struct backup *backup = &session->backup;
    bool lags = json_get_flag(session->options, "recovery", true) && !machine_running(session->machine) &&
                backup->standby.version <= backup->checkpoint.version &&
                backup->kernel.version > backup->checkpoint.version;
    if (lags && backup->standby_lagged)
        failure_set(
            &backup->variables_error, FAILURE_CONFLICT,
            "The kernel cannot be copied while one of its threads computes inside a library, or while it "
            "is out of processes or descriptors.");
    backup->standby_lagged = lags;
}

void backup_begin(struct session *session, bool must_save)
{
    struct backup *backup = &session->backup;
    backup->is_running = true;
    session->worker->backups++;
    /* After a restart, the old kernel's variables must not come back. */
    backup->must_save = must_save || (has_variables(life_checkpoint(session->life)) &&
                                      backup->checkpoint.version < backup->first_version);
    backup->began_ns = touched_now_ns();
    backup->dependencies_deferred = machine_has_deferred_dependencies(session->machine);
    check_stillness(session);
    /* The same variables would only be too large again. */
    if (backup->oversized_version > 0 && backup->oversized_version == backup->standby.version) {
        search_files(session);
        return;
    }
    backup->variables_error = (struct failure){0};
    check_standby(session);
    if (!session->link || backup->standby.version <= backup->checkpoint.version || !save_standby(session))
        search_files(session);
}
