/* When a session's kernel is started, stopped and replaced. */
#include "worker/life/internal.h"

enum {
    START_TIMEOUT_MS = 120000,
    LIVE_START_TIMEOUT_MS = 30000, /* A live copy has a checkpoint to fall back on. */
    MAX_FATAL_LOADS = 12,
};

enum life_kernel life_kernel(const struct life *life)
{
    return life->kernel;
}

static int start_timeout_ms(const struct life *life)
{
    return life->opens_live ? LIVE_START_TIMEOUT_MS : START_TIMEOUT_MS;
}

void life_start_kernel(struct life *life, struct moment now)
{
    assert(life->kernel == KERNEL_NONE || life->kernel == KERNEL_DEAD);
    life->kernel = KERNEL_STARTING;
    life->is_rebuilding = false;
    life->kernel_deadline_ms = now.ms + start_timeout_ms(life);
    life_do(life, DO_START_KERNEL);
}

void life_stop_kernel(struct life *life)
{
    backup_cancel(life);
    if (life->kernel == KERNEL_STARTING || life->kernel == KERNEL_READY)
        life_do(life, DO_STOP_KERNEL);
    life->kernel = KERNEL_NONE;
}

/* Starts a kernel in place of an earlier one, announced by a `status` event in which `flag` is true. */
static void renew(struct life *life, struct moment now, const char *flag, const char *reason)
{
    life_do(life, DO_SET_COUNT)->number = 0;
    life_announce(life, "starting", reason, json_pack("{sb}", flag, true));
    life_start_kernel(life, now);
}

void life_need_kernel(struct life *life, struct moment now)
{
    assert(life->state == LIFE_READY && life->kernel == KERNEL_NONE);
    renew(life, now, "fresh", "A new kernel starts with no variables.");
}

void life_restart(struct life *life, struct moment now)
{
    static const char reason[] = "The session was restarted.";
    assert(life_takes_requests(life));
    life->state = LIFE_RESTARTING;
    life->request = REQUEST_RESTART;
    json_decref(life->resumed);
    life->resumed = NULL;
    life_stop_kernel(life);
    life_do_text(life, DO_ABORT_CELLS, reason);
    if (life->loss_is_untold)
        losses_tell(life, now);
    life_do(life, DO_DROP_KERNEL_NOTICES);
    renew(life, now, "restarted", reason);
}

void life_setup_approved(struct life *life, struct moment now)
{
    assert(life_is_awake(life));
    life_stop_kernel(life);
    life_do(life, DO_APPLY_SETUP);
    life_do(life, DO_DESCRIBE);
    life_start_kernel(life, now);
}

/* A save that is under way may be reading the kernel, so it is cancelled first, and fails. */
static void lose_kernel(struct life *life, struct moment now, enum life_kernel next)
{
    if (life_is_saving(life))
        life_do(life, DO_CANCEL_JOB);
    life_stop_kernel(life);
    life->kernel = next;
    if (!life_is_saving(life))
        return;
    struct failure failure;
    failure_set(&failure, FAILURE_CONFLICT, "The kernel died while its variables were being saved.");
    life_saved(life, now, NULL, &failure);
}

/* The files are still worth having, so the session stays, and its next cell tries again. */
static void go_on_without_kernel(struct life *life, struct moment now, const struct failure *failure)
{
    lose_kernel(life, now, KERNEL_NONE);
    if (life->state == LIFE_ENDED)
        return;
    if (life->is_rebuilding)
        life_notify(
            life, NOTICE_OF_KERNEL,
            "The kernel could not be rebuilt after the rollback, so the variables are lost; the files are "
            "kept. Run again the code that made the variables you need.");
    life_announce(life, "ready", failure->message, NULL);
    life_do(life, DO_LOG)->failure = *failure;
    life_do_text(life, DO_ABORT_CELLS, failure->message);
    if (life->state == LIFE_RESTARTING) {
        life->state = LIFE_READY;
        life_refuse(life, failure);
    }
    life_do(life, DO_REFUSE_HELD)->failure = *failure;
}

void life_kernel_started(struct life *life, struct moment now, const struct failure *failure)
{
    assert(life->kernel == KERNEL_STARTING);
    if (failure && life->state == LIFE_OPENING) {
        opening_fail(life, failure);
        return;
    }
    if (failure) {
        go_on_without_kernel(life, now, failure);
        return;
    }
    life->kernel = KERNEL_READY;
    if (life->state == LIFE_OPENING) {
        opening_kernel_ready(life, now);
        return;
    }
    life_announce(life, "ready", NULL, NULL);
    life_do(life, DO_RUN_CELLS);
    if (life->state == LIFE_RESTARTING) {
        life->state = LIFE_READY;
        life_reply(life, NULL);
    }
}

void life_kernel_rebuilding(struct life *life, struct moment now)
{
    assert(life->kernel == KERNEL_READY && life->state != LIFE_OPENING);
    /* In any other state, a save is under way or about to be, and its query waits for the kernel. */
    if (life->state != LIFE_READY)
        return;
    life->kernel = KERNEL_STARTING;
    life->is_rebuilding = true;
    life->kernel_deadline_ms = now.ms + START_TIMEOUT_MS;
}

void life_kernel_rebuilt(struct life *life, struct moment now)
{
    if (life->kernel == KERNEL_STARTING)
        life_kernel_started(life, now, NULL);
    else
        life_do(life, DO_RUN_CELLS);
}

/* The next kernel learns from a file in the sandbox what killed this one, and leaves that variable out. */
static void load_again(struct life *life, struct moment now)
{
    life_do(life, DO_CANCEL_JOB);
    life_stop_kernel(life);
    life->step = OPENING_KERNEL;
    life_start_kernel(life, now);
}

void life_kernel_died(struct life *life, struct moment now, const char *cause)
{
    assert(life->kernel == KERNEL_READY);
    if (life->state == LIFE_OPENING && ++life->fatal_loads < MAX_FATAL_LOADS)
        load_again(life, now);
    else if (life->state == LIFE_OPENING)
        opening_fall_back_to_files(life, now, cause);
    else if (life_has_stopped_processes(life))
        freezing_fail(life, cause);
    else
        lose_kernel(life, now, KERNEL_DEAD);
}

bool life_tick_kernel(struct life *life, struct moment now, const struct life_activity *activity)
{
    if (life->kernel == KERNEL_DEAD && life_is_awake(life) && !activity->cell_running) {
        renew(life, now, "fresh", "The kernel died, and a new one starts with no variables.");
        return true;
    }
    if (life->kernel != KERNEL_STARTING || now.ms < life->kernel_deadline_ms)
        return false;
    struct failure failure;
    failure_set(&failure, FAILURE_NO_CAPACITY, "The session's Python did not start within %d s.",
                start_timeout_ms(life) / 1000);
    life_kernel_started(life, now, &failure);
    return true;
}
