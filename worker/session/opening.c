/* Gives a session that is opening its parent, its sandbox and its packages. */
#include "kernelgate/json.h"
#include "kernelgate/text.h"
#include "worker/folders/folders.h"
#include "worker/packages/packages.h"
#include "worker/session/limits.h"
#include "worker/session/session.h"
#include "worker/workspaces/workspaces.h"

static void on_own_install(void *context, json_t *requirements, const struct failure *failure)
{
    struct session *session = context;
    record_install(session, machine_running_request(session->machine), requirements, failure);
}

bool opening_awaits_parent(const struct session *session)
{
    const char *name = json_get_text(session->options, "parent");
    if (life_state(session->life) != LIFE_ASSIGNED)
        return false;
    if (!name)
        return own_folder_is_busy(session);
    const struct session *parent = session_find(session->worker, session->user, name);
    return parent && !life_is_awake(parent->life) && !json_get_text(parent->options, "parent");
}

static int adopt_parent(struct session *session, struct failure *failure)
{
    const char *name = json_get_text(session->options, "parent");
    if (!name)
        return 0;
    struct session *parent = session_find(session->worker, session->user, name);
    if (!parent || !life_is_awake(parent->life) || parent->parent) {
        failure_set(failure, FAILURE_CONFLICT, "The session '%s' cannot be a parent now.", name);
        return failure_hint(failure, "A parent must be running, and have no parent of its own.");
    }
    if (life_load_error(parent->life)) {
        *failure = *life_load_error(parent->life);
        return failure->code;
    }
    if (json_get_flag(parent->options, "approval", false) &&
        !json_get_flag(session->options, "approval", false))
        return failure_set(failure, FAILURE_FORBIDDEN,
                           "The session '%s' needs approval, so its children must too.", name);
    const char *environment = request_environment(parent->options);
    if (!text_equal(environment, request_environment(session->options)))
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "A child shares its parent's packages, so its environment must be `%s` too.",
                           environment);
    session->parent = parent;
    LIST_INSERT_HEAD(&parent->children, session, sibling);
    return 0;
}

static int make_sandbox(struct session *session, struct failure *failure)
{
    const json_t *options = session->options, *limits = json_object_get(options, "limits");
    if (session->workspace_search.failure) {
        *failure = *session->workspace_search.failure;
        return failure->code;
    }
    session_take_workspace(session);
    struct workspace *workspace = session->workspace;
    if (workspace && own_folder_kept(session))
        volume_set_outside(own_folder_kept(session), workspace->path);
    struct sandbox_options wanted = {.memory_mb = json_get_integer(limits, "memory_mb", 0),
                                     .disk_mb = json_get_integer(limits, "disk_mb", 0),
                                     .processes = json_get_integer(limits, "processes", 0),
                                     .history = history_length(session),
                                     .network = json_get_flag(options, "network", false),
                                     .env = json_object_get(options, "env"),
                                     .mounts = json_object_get(options, "mounts"),
                                     .cwd = json_get_text(options, "cwd"),
                                     .user = session->user,
                                     .environment = request_environment(options),
                                     .workspace = workspace ? workspace->path : NULL,
                                     .quota = workspace ? &workspace->quota : NULL,
                                     .volume = session->parent ? session->parent->volume
                                                               : own_folder_kept(session)};
    forking_plan_sandbox(session, &wanted);
    session->sandbox = sandbox_create(session->worker->launcher, &wanted, failure);
    if (!session->sandbox)
        return failure->code;
    session->volume = volume_hold(sandbox_volume(session->sandbox));
    if (!session->parent)
        volume_allow_snapshots(
            session->volume, (int64_t)(json_get_number(limits, "disk_mb", 0) * 1e6 *
                                       settings_number(session->worker->settings, "limits.snapshot_ratio")));
    if (life_checkpoint(session->life) && !session->parent && !own_folder_kept(session))
        folders_note_scratch(session->volume);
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

/* The request that the session opens for. A fork's copy may have none. */
static json_t *first_request(const struct session *session)
{
    const struct open_call *first =
        session->calls.blocking ? session->calls.blocking : TAILQ_FIRST(&session->calls.held);
    return first ? first->call.request : NULL;
}

bool opening_is_new_and_allowed(const struct session *session)
{
    struct failure failure;
    return session->is_new && check_new(session, first_request(session), &failure) == 0;
}

/* True if they are to be installed now. A checkpoint or a kept folder has its own, and unapproved ones wait
 * for a cell. */
static bool plan_dependencies(struct session *session, const json_t *request)
{
    json_t *dependencies = json_object_get(session->options, "dependencies");
    if (life_checkpoint(session->life) || forking_opens_live(session) || json_array_size(dependencies) == 0 ||
        (own_folder_kept(session) && !folder_lacks_dependencies(session->folder.entry)))
        return false;
    if (!machine_needs_approval(session->machine, request) && !machine_withheld_setup(session->machine))
        return true;
    machine_defer_dependencies(session->machine, dependencies);
    return false;
}

void opening_build_sandbox(struct session *session)
{
    json_t *request = first_request(session);
    struct failure failure;
    if ((session->is_new && check_new(session, request, &failure) != 0) ||
        adopt_parent(session, &failure) != 0 || make_sandbox(session, &failure) != 0) {
        life_sandbox_built(session->life, session_now(session), false, &failure);
        return;
    }
    if (life_checkpoint(session->life) && text_equal(json_get_text(request, "type"), "fork"))
        session->fork.waking_request = request;
    if (session->is_new)
        setup_review(session, request);
    session_describe(session);
    life_sandbox_built(session->life, session_now(session), plan_dependencies(session, request), NULL);
}

void opening_drop_sandbox(struct session *session)
{
    if (session->sandbox) {
        packages_close(session->packages);
        sandbox_destroy(session->sandbox);
    }
    volume_release(session->volume);
    session_release_workspace(session);
    session->packages = NULL;
    session->sandbox = NULL;
    session->volume = NULL;
    session->workspace = NULL;
}

void opening_install(struct session *session)
{
    struct failure failure;
    json_t *dependencies = json_object_get(session->options, "dependencies");
    if (install_begin(session, first_request(session), dependencies, &failure) != 0)
        life_installed(session->life, session_now(session), &failure);
}
