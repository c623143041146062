/* One notebook moves at a time. A move that breaks off is made again into the same folder. */
#include "gateway/doors/notebooks/moving.h"

#include <stdlib.h>

#include "gateway/doors/notebooks/folder_copy.h"
#include "gateway/doors/notebooks/job.h"
#include "gateway/doors/notebooks/names.h"
#include "gateway/hub/hub.h"
#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

#define LEASE_KIND "notebook_move"

enum {
    MAX_USERS = 1000,
    READY_POLL_MS = 200,
    FIRST_RETRY_MS = 2000,
    LAST_RETRY_MS = 3600000,
    LEASE_MS = 600000
};

struct mover {
    struct gateway *gateway;
    uv_timer_t timer;
    bool has_begun, is_busy;
    json_t *users; /* Those that wait, each with the loop's time at which it is due. */
    uint64_t retry_ms;

    struct caller caller; /* The user whose turn it is. */
    json_t *page;         /* Of that user's notebooks. */
    size_t index;         /* Of the one that is moving. */
    bool has_failed;
    char *folder;
    struct transfer_target from, to;
    bool was_paused;
};

static void move_next(struct mover *mover);
static void on_timer(uv_timer_t *timer);

static const json_t *current(const struct mover *mover)
{
    return json_array_get(json_object_get(mover->page, "notebooks"), mover->index);
}

static struct record_id lease(const struct mover *mover)
{
    return (struct record_id){LEASE_KIND, mover->caller.user, json_get_text(current(mover), "id")};
}

static void add_user(struct mover *mover, const char *user, uint64_t delay_ms)
{
    if (mover->gateway->stopping || json_object_get(mover->users, user) ||
        json_object_size(mover->users) >= MAX_USERS)
        return;
    uint64_t due_ms = uv_now(mover->timer.loop) + delay_ms;
    json_object_set_new(mover->users, user, json_integer((json_int_t)due_ms));
    uv_timer_start(&mover->timer, on_timer, 0, 0);
}

static void end_turn(struct mover *mover)
{
    json_decref(mover->page);
    mover->page = NULL;
    mover->is_busy = false;
    json_object_del(mover->users, mover->caller.user);
    if (mover->has_failed) {
        add_user(mover, mover->caller.user, mover->retry_ms);
        mover->retry_ms = mover->retry_ms > LAST_RETRY_MS / 2 ? LAST_RETRY_MS : mover->retry_ms * 2;
    }
    if (!mover->gateway->stopping)
        uv_timer_start(&mover->timer, on_timer, 0, 0);
}

static void on_passed(void *context, json_t *result, const struct failure *failure)
{
    struct mover *mover = context;
    mover->index++;
    move_next(mover);
}

static void release_lease(void *context, json_t *result, const struct failure *failure)
{
    struct mover *mover = context;
    if (mover->gateway->stopping)
        end_turn(mover);
    else
        records_delete(mover->gateway->bus, lease(mover), on_passed, mover);
}

static void end_move(struct mover *mover, const struct failure *failure)
{
    if (failure && !mover->gateway->stopping)
        log_warning("The notebook %s of %s stays in Redis for now. %s", lease(mover).key, mover->caller.user,
                    failure->message);
    mover->has_failed |= failure != NULL;
    if (!mover->was_paused || mover->gateway->stopping) {
        release_lease(mover, NULL, NULL);
        return;
    }
    /* Reading its files has woken it. */
    json_t *pause = json_pack("{ss ss}", "type", "pause", "session", mover->from.session);
    hub_request(mover->gateway->hub, &mover->caller, pause, release_lease, mover);
    json_decref(pause);
}

static void on_moved(struct notebook_job *job, const struct failure *failure)
{
    if (!failure && job->is_new)
        log_info("The notebook %s of %s is now a file in the workspace %s.", job->id, job->caller.user,
                 job->workspace);
    end_move(job->context, failure);
}

static void on_leftover_deleted(void *job, json_t *ok, const struct failure *failure)
{
    if (failure && failure->code != FAILURE_NOT_FOUND)
        notebook_end(job, failure);
    else
        in_redis_load(job);
}

/* A file that someone has changed since is theirs, and stays. */
static void on_leftover_digested(void *context, json_t *ok, const struct failure *failure)
{
    struct notebook_job *job = context;
    struct transfer_target target = binding_target(job);
    const char *written = json_get_text(json_object_get(job->binding, "pending"), "sha256");
    if (failure && failure_retryable(failure->code))
        notebook_end(job, failure);
    else if (text_equal(json_get_text(ok, "sha256"), written))
        transfer_delete(&target, on_leftover_deleted, job);
    else
        in_redis_load(job);
}

/*
 * A binding that has never had any content is from a move that broke off, perhaps after it wrote its file.
 * That file would keep the name from this move's, and the notebook may have been saved or renamed since.
 */
static void move_unless_moved(struct notebook_job *job)
{
    struct transfer_target target = binding_target(job);
    if (!job->copy || binding_is_current(job->binding, job->copy))
        notebook_end(job, NULL);
    else if (json_object_get(job->binding, "pending") && !json_object_get(job->binding, "sha256"))
        transfer_digest(&target, on_leftover_digested, job);
    else
        in_redis_load(job);
}

static void move_notebook(struct mover *mover)
{
    struct notebook_job *job =
        notebook_job_new(mover->gateway, &mover->caller, lease(mover).key, on_moved, mover);
    job->is_moving = true;
    job->workspace = text_copy(mover->to.workspace);
    job->folder = text_copy(mover->folder);
    notebook_locate(job, move_unless_moved);
}

static void on_note_written(void *mover, json_t *ok, const struct failure *failure)
{
    if (failure)
        end_move(mover, failure);
    else
        move_notebook(mover);
}

/* Beside the notebook, which is where its owner will look for them. */
static void write_note(struct mover *mover, const json_t *copied)
{
    const json_t *left = json_object_get(copied, "left");
    long long more = json_get_integer(copied, "more_left", 0);
    struct buffer text = {0};
    buffer_printf(
        &text, "These could not be copied here, or not whole. They are in the session %s until it ends.\n\n",
        mover->from.session);
    for (size_t i = 0; i < json_array_size(left); i++)
        buffer_printf(&text, "./%s\n", json_string_value(json_array_get(left, i)));
    if (more > 0)
        buffer_printf(&text, "and %lld more\n", more);
    char *path = text_format("%s/NOT-COPIED.txt", mover->folder);
    struct transfer_target target = mover->to;
    target.path = path;
    transfer_replace(&target, NULL, text.data, text.size, on_note_written, mover);
    buffer_free(&text);
    free(path);
}

static void on_files_copied(void *context, json_t *ok, const struct failure *failure)
{
    if (json_array_size(json_object_get(ok, "left")) > 0)
        write_note(context, ok);
    else
        on_note_written(context, NULL, failure);
}

static void on_session_found(void *context, json_t *session, const struct failure *failure)
{
    struct mover *mover = context;
    if (failure && failure->code != FAILURE_NOT_FOUND) {
        end_move(mover, failure);
    } else if (failure || json_get_text(session, "workspace")) {
        move_notebook(mover);
    } else {
        mover->was_paused = !json_get_text(session, "worker");
        folder_copy(&mover->from, &mover->to, on_files_copied, mover);
    }
}

/* Nothing is put into a folder that the operator has only lent us. */
static const char *choose_workspace(const struct mover *mover)
{
    bool is_lent = settings_text(mover->gateway->settings, "workspaces.folder")[0] != '\0' &&
                   text_equal(mover->caller.user, OPERATOR_USER);
    return is_lent ? "notebooks" : NOTEBOOK_WORKSPACE;
}

static void on_leased(void *context, json_t *result, const struct failure *failure)
{
    struct mover *mover = context;
    if (failure) { /* Another gateway is moving it, or died while it did. */
        mover->has_failed = true;
        on_passed(mover, NULL, NULL);
        return;
    }
    struct hub *hub = mover->gateway->hub;
    char *name = name_made_safe(json_get_text(current(mover), "name"));
    free(mover->folder);
    mover->folder = text_format("%s-%s", name, lease(mover).key);
    free(name);
    mover->from = (struct transfer_target){hub, &mover->caller, json_get_text(current(mover), "session"), ""};
    mover->to = (struct transfer_target){hub, &mover->caller, NULL, mover->folder, choose_workspace(mover)};
    mover->was_paused = false;
    if (mover->from.session)
        hub_get_session(hub, &mover->caller, mover->from.session, on_session_found, mover);
    else
        move_notebook(mover);
}

static void on_listed(void *context, json_t *page, const struct failure *failure)
{
    struct mover *mover = context;
    json_decref(mover->page);
    mover->page = json_incref(page);
    mover->index = 0;
    mover->has_failed |= failure != NULL;
    move_next(mover);
}

static void move_next(struct mover *mover)
{
    while (json_object_get(current(mover), "path"))
        mover->index++;
    const char *next = json_get_text(mover->page, "next");
    struct record_write write = {.if_version = RECORD_ABSENT, .ttl_ms = LEASE_MS, .urgent = true};
    if (mover->gateway->stopping || (!current(mover) && !next))
        end_turn(mover);
    else if (current(mover))
        records_put(mover->gateway->bus, lease(mover), json_true(), &write, on_leased, mover);
    else
        notebook_list(mover->gateway, mover->caller.user, next, RECORDS_MAX_PAGE, on_listed, mover);
}

static void on_users_listed(void *context, json_t *result, const struct failure *failure)
{
    const json_t *users = json_object_get(result, "users");
    for (size_t i = 0; i < json_array_size(users); i++)
        add_user(context, json_get_text(json_array_get(users, i), "user"), 0);
}

static void begin_turn(struct mover *mover, const char *user)
{
    mover->is_busy = true;
    mover->has_failed = false;
    mover->caller = caller_make(user, "notebooks", SCOPE_EXECUTE | SCOPE_WATCH);
    mover->caller.cannot_resume = true;
    notebook_list(mover->gateway, user, NULL, RECORDS_MAX_PAGE, on_listed, mover);
}

static void on_timer(uv_timer_t *timer)
{
    struct mover *mover = CONTAINER_OF(timer, struct mover, timer);
    if (mover->is_busy || mover->gateway->stopping)
        return;
    if (hub_check_ready(mover->gateway->hub, &(struct failure){0}) != 0) {
        uv_timer_start(timer, on_timer, READY_POLL_MS, 0);
        return;
    }
    /* Their files would expire if the move waited for them to come back. */
    if (!mover->has_begun)
        hub_list_users(mover->gateway->hub, MAX_USERS, on_users_listed, mover);
    mover->has_begun = true;

    const char *user;
    const json_t *due;
    json_object_foreach(mover->users, user, due)
    {
        if ((uint64_t)json_integer_value(due) <= uv_now(timer->loop)) {
            begin_turn(mover, user);
            return;
        }
    }
    if (json_object_size(mover->users) > 0)
        uv_timer_start(timer, on_timer, FIRST_RETRY_MS, 0);
    else
        mover->retry_ms = FIRST_RETRY_MS;
}

struct mover *mover_new(struct gateway *gateway)
{
    if (!gateway_keeps_notebook_files(gateway))
        return NULL;
    struct mover *mover = memory_new(sizeof *mover);
    *mover = (struct mover){.gateway = gateway, .users = json_object(), .retry_ms = FIRST_RETRY_MS};
    uv_timer_init(gateway->loop, &mover->timer);
    add_user(mover, OPERATOR_USER, 0);
    return mover;
}

void mover_add(struct mover *mover, const char *user)
{
    if (mover)
        add_user(mover, user, 0);
}

void mover_stop(struct mover *mover)
{
    if (mover)
        uv_close((uv_handle_t *)&mover->timer, NULL);
}

void mover_free(struct mover *mover)
{
    if (!mover)
        return;
    json_decref(mover->users);
    json_decref(mover->page);
    free(mover->folder);
    free(mover);
}
