/*
 * When a live session is saved in the background. A change made just after one backup began is safe only when
 * the next has ended, so they begin less than an interval apart, by more the longer they take.
 */
#include <stdlib.h>
#include <sys/param.h>

#include "worker/life/internal.h"

enum {
    MARGIN_PARTS = 6, /* At least this part of the interval is left for the save itself. */
    EARLY_PARTS = 20,
    TURN_POLL_MS = 250,
    FIRST_RETRY_PARTS = 12,
    MAX_RETRY_DOUBLINGS = 3,
};

static int64_t interval_ms(const struct life *life)
{
    return (int64_t)(life->config.backup_interval_s * 1000);
}

/* A fork's save belongs to the copy, so the original's own go on beside it. */
static bool can_back_up(const struct life *life)
{
    bool forking = life->request == REQUEST_FORK && !life->saves_mark;
    bool is_wanted = interval_ms(life) > 0 || life->backup.ask != ASK_NONE;
    return is_wanted && !life->config.is_child && (life->state == LIFE_READY || forking) &&
           life->departure.kind != DEPARTURE_EVACUATE;
}

void backup_cancel(struct life *life)
{
    if (life->backup.is_running)
        life_do(life, DO_CANCEL_BACKUP);
    life->backup.is_running = false;
    if (life->backup.ask == ASK_RUNNING)
        life_ask_for_backup(life);
}

/* It may have hours of its original's work, so it waits only until most throwaway copies have been closed. */
void backup_hasten(struct life *life)
{
    life->backup.early_ms = interval_ms(life) / EARLY_PARTS;
}

void life_ask_for_backup(struct life *life)
{
    life->backup.ask = ASK_WAITING;
    life->backup.due_ms = MIN(life->backup.due_ms, 1);
}

const struct failure *life_asked_backup_outcome(const struct life *life)
{
    return life->backup.ask == ASK_NONE ? &life->backup.outcome : NULL;
}

int64_t backup_deadline(const struct life *life)
{
    return can_back_up(life) && !life->backup.is_running ? life->backup.due_ms : NEVER;
}

/* Format 1 expires at a fixed time. It must outlast the record of a session that is lost before the next
 * look. */
static bool expires_too_soon(const struct life *life, struct moment now)
{
    int64_t needed_ms = (int64_t)(life->config.kept_s * 1000) + 2 * interval_ms(life);
    return json_get_integer(life->checkpoint, "format", 0) == 1 &&
           json_get_integer(life->checkpoint, "expires_at", 0) < now.unix_ms + needed_ms;
}

void backup_tick(struct life *life, struct moment now, const struct life_activity *activity)
{
    struct backup_schedule *backup = &life->backup;
    int64_t interval = interval_ms(life), margin = interval / MARGIN_PARTS;
    if (!can_back_up(life)) {
        backup_cancel(life);
        return;
    }
    if (backup->due_ms == 0) {
        /* Sessions that start together must not save together, and one that ends soon need not save at all.
         */
        backup->safe_ms = now.ms;
        int64_t spread = interval / 2 - margin;
        backup->due_ms = now.ms + 1 + interval / 2 + (int64_t)(life->config.backup_phase * (double)spread);
        if (backup->early_ms > 0)
            backup->due_ms = now.ms + backup->early_ms;
        if (backup->ask == ASK_WAITING)
            backup->due_ms = now.ms;
    }
    if (backup->is_running || now.ms < backup->due_ms)
        return;
    /* Other sessions' slow pickling code may delay this one, but not until it is late. */
    bool is_urgent = interval > 0 && now.ms >= backup->safe_ms + interval - margin / 2;
    if (activity->saves_queued || (activity->backups_crowded && !is_urgent)) {
        backup->due_ms = now.ms + (interval > 0 ? MIN(TURN_POLL_MS, margin / 2 + 1) : TURN_POLL_MS);
        return;
    }
    backup->is_running = true;
    backup->began_ms = now.ms;
    if (backup->ask == ASK_WAITING)
        backup->ask = ASK_RUNNING;
    life_do(life, DO_BACK_UP)->flag = expires_too_soon(life, now);
}

/* The user may read these much later, and several together, so each gives its time. */
static void notify(struct life *life, struct moment now, const char *news)
{
    int seconds = (int)(now.unix_ms / 1000 % 86400);
    life_notify(life, NOTICE_OF_FILES, "As of %02d:%02d:%02d UTC, this session's work %s", seconds / 3600,
                seconds / 60 % 60, seconds % 60, news);
    life_do(life, DO_DESCRIBE);
}

static void succeed(struct life *life, struct moment now)
{
    struct backup_schedule *backup = &life->backup;
    backup->safe_ms = backup->began_ms;
    backup->failures = 0;
    if (!backup->warning.code)
        return;
    backup->warning = (struct failure){0};
    notify(life, now, "is being saved again.");
}

static void fail(struct life *life, struct moment now, const struct failure *failure)
{
    struct backup_schedule *backup = &life->backup;
    /* The store may soon be back. Any other cause will last until the user changes something. */
    if (failure->code == FAILURE_UNAVAILABLE)
        backup->due_ms =
            now.ms + 1 +
            (interval_ms(life) / FIRST_RETRY_PARTS << MIN(backup->failures, MAX_RETRY_DOUBLINGS));
    backup->failures++;
    life_do(life, DO_SAVE_FAILED)->failure = *failure;
    if (backup->warning.code || backup->due_ms < backup->safe_ms + interval_ms(life))
        return;
    backup->warning = *failure;
    char *news = text_format("is not being saved. %s Nothing is lost yet, but it would be if the session's "
                             "host failed, so download what matters. Saving is tried again by itself.",
                             failure->message);
    notify(life, now, news);
    free(news);
}

/* So early, a copy's kernel may have no standby to save from yet. */
static void try_again_early(struct life *life, struct moment now)
{
    struct backup_schedule *backup = &life->backup;
    backup->early_ms *= 2;
    if (has_saved_variables(life->checkpoint) || backup->early_ms >= interval_ms(life))
        backup->early_ms = 0;
    if (backup->early_ms > 0)
        backup->due_ms = MIN(backup->due_ms, now.ms + backup->early_ms);
}

void life_backed_up(struct life *life, struct moment now, json_t *description, const struct failure *failure)
{
    struct backup_schedule *backup = &life->backup;
    assert(backup->is_running);
    backup->is_running = false;
    int64_t interval = interval_ms(life), took_ms = now.ms - backup->began_ms;
    /* Where saves take too long to keep to the interval, they still leave the host some rest. */
    backup->due_ms = MAX(backup->began_ms + interval - MAX(interval / MARGIN_PARTS, 2 * took_ms),
                         now.ms + 1 + took_ms / 2);
    if (description)
        life_keep_checkpoint(life, description, false);
    try_again_early(life, now);
    /* With no interval, the user was promised none, and so is not warned. */
    if (failure && interval > 0)
        fail(life, now, failure);
    else if (!failure)
        succeed(life, now);
    backup->outcome = failure ? *failure : (struct failure){0};
    if (backup->ask == ASK_WAITING)
        backup->due_ms = now.ms;
    else
        backup->ask = ASK_NONE;
}

const struct failure *life_backup_error(const struct life *life)
{
    return life->backup.warning.code ? &life->backup.warning : NULL;
}
