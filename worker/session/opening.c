/*
 * Brings a session to life: sandbox, then its files or its packages, then a kernel, then its variables. A new
 * session that fails at any step is closed, and an older one goes back to how it was. If its checkpoint will
 * not load here, it opens read-only. The cause may pass, so only a `restart` gives that checkpoint up.
 */
#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/text.h"
#include "worker/packages/packages.h"
#include "worker/session/limits.h"
#include "worker/session/session.h"

void opening_fail(struct session *session, const struct failure *failure)
{
    enum bus_release how = session->is_new || session->original ? BUS_RELEASE_CLOSED
                           : session->was_lost                  ? BUS_RELEASE_LOST
                                                                : BUS_RELEASE_PAUSED;
    /* Closing the kernel may free what `failure` points into. */
    struct failure kept = *failure;
    fork_copy_opened(session, &kept);
    calls_refuse_held(session, &kept);
    session_leave(session, how, kept.message);
}

static char *describe_return(struct session *session)
{
    int64_t saved_at = json_get_integer(session->checkpoint, "created_at", 0);
    if (session->mishap.code)
        return text_copy(session->mishap.message);
    if (session->checkpoint && session->wants_variables) {
        double age_s = (double)(session_now(session).unix_ms - saved_at) / 1000;
        json_object_set_new(session->resumed, "checkpoint_at", json_integer(saved_at));
        json_object_set_new(session->resumed, "checkpoint_age_s", json_real(age_s));
        if (session->was_lost)
            return text_format("Resumed from a checkpoint that is %.0f s old; what came after it is lost.",
                               age_s);
    }
    if (session->was_lost && !session->checkpoint)
        return text_copy("There was no checkpoint, so the session starts with no variables and no files.");
    return NULL;
}

static char *describe_giving_way(const json_t *skipped)
{
    struct buffer text = {0};
    buffer_append_text(&text, "This session was paused to make room for another user's, which ended any "
                              "threads and processes that it had started.");
    for (size_t i = 0; i < json_array_size(skipped); i++)
        buffer_printf(&text, "%s%s", i == 0 ? " These variables could not be kept: " : ", ",
                      json_get_text(json_array_get(skipped, i), "name"));
    buffer_append_text(&text, json_array_size(skipped) > 0 ? ".\n" : "\n");
    return buffer_take(&text);
}

/* Nobody asked for that save, so nobody has read its `skipped`. */
static void warn_if_unsaved(struct session *session)
{
    const json_t *skipped = json_object_get(session->resumed, "skipped"), *first = json_array_get(skipped, 0);
    bool gave_way = json_get_flag(session->checkpoint, "gave_way", false);
    if (text_equal(json_get_text(first, "name"), "*"))
        machine_set_notice(session->machine,
                           text_format("The variables could not be saved when %s; the files were. %s\n",
                                       gave_way ? "the session was paused to make room for another user's"
                                                : "the session's worker stopped",
                                       json_get_text(first, "reason")));
    else if (gave_way && session->wants_variables)
        machine_set_notice(session->machine, describe_giving_way(skipped));
}

static void finish(struct session *session, json_t *restored)
{
    char *reason = NULL;
    if (!session->is_new) {
        session->resumed = restored ? json_copy(restored) : json_pack("{s[]}", "skipped");
        reason = describe_return(session);
        warn_if_unsaved(session);
    }
    session->state = SESSION_READY;
    events_status(session, "ready", reason, session->resumed);
    if (reason)
        json_object_set_new(session->resumed, "message", json_from_bytes(reason, strlen(reason)));
    free(reason);
    session_log(session, LOG_LEVEL_INFO, session->is_new ? "session created" : "session resumed");
    session_touch(session);
    kernel_offer(session);
    fork_copy_opened(session, NULL);
}

void opening_settle_for_files(struct session *session, const char *cause)
{
    failure_set(&session->mishap, FAILURE_CONFLICT, "The session could not be restored. %s", cause);
    failure_hint(&session->mishap,
                 "Its checkpoint is kept, and the files that came back can be read. `resume` tries again; "
                 "`restart` gives the checkpoint up, and goes on with those files and no variables.");
    /* Closing the kernel may free `cause`. */
    struct failure failure;
    failure_set(&failure, FAILURE_CONFLICT, "The copy could not be loaded. %s", cause);
    saving_cancel(session);
    kernel_stop(session);
    if (session->original)
        opening_fail(session, &failure);
    else
        finish(session, NULL);
}

static void on_variables(void *context, json_t *result, const struct failure *failure)
{
    struct session *session = context;
    session->job = NULL;
    if (failure && failure->code != FAILURE_CONFLICT) {
        opening_fail(session, failure);
    } else if (failure) {
        opening_settle_for_files(session, failure->message);
    } else {
        machine_set_count(session->machine, json_get_integer(session->checkpoint, "count", 0));
        finish(session, result);
    }
    session_step(session);
}

void opening_kernel_started(struct session *session, const struct failure *failure)
{
    if (failure)
        opening_fail(session, failure);
    else if (session->checkpoint && session->wants_variables)
        session->job = checkpoint_restore_variables(session->worker->checkpoints, session->checkpoint,
                                                    session->link, on_variables, session);
    else
        finish(session, NULL);
}

void opening_installed(struct session *session, const struct failure *failure)
{
    if (failure)
        opening_fail(session, failure);
    else
        kernel_launch(session);
}

static void defer_dependencies(struct session *session)
{
    machine_defer_dependencies(session->machine, json_object_get(session->options, "dependencies"));
}

static void on_files(void *context, json_t *result, const struct failure *failure)
{
    struct session *session = context;
    session->job = NULL;
    if (failure && failure->code != FAILURE_CONFLICT) {
        opening_fail(session, failure);
    } else {
        if (json_get_flag(session->checkpoint, "dependencies_deferred", false))
            defer_dependencies(session);
        if (failure)
            opening_settle_for_files(session, failure->message);
        else
            kernel_launch(session);
    }
    session_step(session);
}

static void on_own_install(void *context, json_t *requirements, const struct failure *failure)
{
    struct session *session = context;
    record_install(session, machine_running_request(session->machine), requirements, failure);
}

bool opening_awaits_parent(const struct session *session)
{
    const char *name = json_get_text(session->options, "parent");
    if (!name || session->state != SESSION_ASSIGNED)
        return false;
    const struct session *parent = session_find(session->worker, session->user, name);
    return parent && parent->state != SESSION_READY && !json_get_text(parent->options, "parent");
}

static int adopt_parent(struct session *session, struct failure *failure)
{
    const char *name = json_get_text(session->options, "parent");
    if (!name)
        return 0;
    struct session *parent = session_find(session->worker, session->user, name);
    if (!parent || parent->state != SESSION_READY || parent->parent) {
        failure_set(failure, FAILURE_CONFLICT, "The session '%s' cannot be a parent now.", name);
        return failure_hint(failure, "A parent must be running, and have no parent of its own.");
    }
    if (parent->mishap.code) {
        *failure = parent->mishap;
        return failure->code;
    }
    if (json_get_flag(parent->options, "approval", false) &&
        !json_get_flag(session->options, "approval", false))
        return failure_set(failure, FAILURE_FORBIDDEN,
                           "The session '%s' needs approval, so its children must too.", name);
    session->parent = parent;
    LIST_INSERT_HEAD(&parent->children, session, sibling);
    return 0;
}

static int make_sandbox(struct session *session, struct failure *failure)
{
    const json_t *options = session->options, *limits = json_object_get(options, "limits");
    session->sandbox =
        sandbox_create(session->worker->launcher,
                       &(struct sandbox_options){.memory_mb = json_get_integer(limits, "memory_mb", 0),
                                                 .disk_mb = json_get_integer(limits, "disk_mb", 0),
                                                 .processes = json_get_integer(limits, "processes", 0),
                                                 .network = json_get_flag(options, "network", false),
                                                 .env = json_object_get(options, "env"),
                                                 .mounts = json_object_get(options, "mounts"),
                                                 .cwd = json_get_text(options, "cwd"),
                                                 .user = session->user,
                                                 .volume = session->parent ? session->parent->volume : NULL},
                       failure);
    if (!session->sandbox)
        return failure->code;
    session->volume = volume_hold(sandbox_volume(session->sandbox));
    session->packages = packages_open(session->sandbox, on_own_install, session);
    return 0;
}

static int check_new(const struct session *session, const json_t *request, struct failure *failure)
{
    const struct settings *settings = session->worker->settings;
    const json_t *dependencies = json_object_get(request, "dependencies");
    if (limits_check(settings, request, failure) != 0)
        return failure->code;
    return json_array_size(dependencies) > 0 ? packages_check(settings, dependencies, failure) : 0;
}

void opening_begin(struct session *session)
{
    struct open_call *first = TAILQ_FIRST(&session->held);
    json_t *request = first ? first->call.request : NULL;
    bool restarting = !session->original && first && text_equal(first->handler->name, "restart");
    session->opened_for = restarting ? &first->call : NULL;
    session->wants_variables = !restarting;
    session->state = SESSION_OPENING;
    json_t *fields = restarting ? json_pack("{sb}", "restarted", true) : NULL;
    events_status(session, "starting", NULL, fields);
    json_decref(fields);

    struct failure failure;
    if ((session->is_new && check_new(session, request, &failure) != 0) ||
        adopt_parent(session, &failure) != 0 || make_sandbox(session, &failure) != 0) {
        opening_fail(session, &failure);
        return;
    }
    if (session->is_new)
        setup_review(session, request);
    session_describe(session);

    json_t *dependencies = json_object_get(session->options, "dependencies");
    if (session->checkpoint) {
        struct checkpoint_folders folders = {volume_home(session->volume), volume_packages(session->volume)};
        session->job = checkpoint_restore_files(session->worker->checkpoints, session->checkpoint, &folders,
                                                on_files, session);
    } else if (json_array_size(dependencies) == 0) {
        kernel_launch(session);
    } else if (machine_needs_approval(session->machine, request) ||
               machine_withheld_setup(session->machine)) {
        defer_dependencies(session);
        kernel_launch(session);
    } else if (install_begin(session, request, dependencies, &failure) != 0) {
        opening_fail(session, &failure);
    }
}
