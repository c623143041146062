#include "worker/launcher/read_only.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/launcher/internal.h"
#include "worker/sandbox/mounts.h"

const json_t *read_only_paths(const struct launcher *launcher, const char *home)
{
    const json_t *paths = settings_list(launcher->settings, "workspaces.read_only");
    bool applies = home && text_equal(home, settings_text(launcher->settings, "workspaces.folder"));
    return applies && json_array_size(paths) > 0 ? paths : NULL;
}

/* A new {path: whether it stays writable}, with each folder before its members. */
static json_t *plan_mounts(const struct sandbox *sandbox)
{
    const json_t *paths = read_only_paths(sandbox->launcher, sandbox_home(sandbox));
    json_t *plan = json_object();
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i));
        for (const char *end = path;; end++) {
            end = strchrnul(end, '/');
            const json_t *earlier = json_object_getn(plan, path, end - path);
            if (json_is_false(earlier))
                break;
            json_object_setn_new_nocheck(plan, path, end - path, json_boolean(*end));
            if (!*end)
                break;
        }
    }
    return plan;
}

int read_only_grant(const struct sandbox *sandbox, struct confinement *confinement, struct failure *failure)
{
    json_t *plan = plan_mounts(sandbox), *writable;
    const char *path;
    int rv = 0;
    json_object_foreach(plan, path, writable)
    {
        char *host = text_format("%s/%s", sandbox_home(sandbox), path),
             *inner = text_format(INNER_HOME "/%s", path);
        int fd = mounts_open_source(host);
        if (fd >= 0)
            confinement_grant_mount(confinement, fd, inner,
                                    json_is_true(writable) ? ACCESS_WRITE : ACCESS_READ);
        else if (errno != ENOENT && errno != ENOTDIR)
            rv = failure_set(failure, FAILURE_UNAVAILABLE, "%s cannot be kept read-only (%s)", path,
                             errno == ELOOP ? "it is a link" : strerror(errno));
        free(inner);
        free(host);
    }
    json_decref(plan);
    return rv;
}

struct guard {
    struct launcher *launcher; /* Held. */
    struct helper helper;
};

static void on_guard_packet(void *context, const char *text, pid_t sender)
{
    if (text_starts_with(text, "removed "))
        log_warning(
            "Code made .git/commondir, which would give git another config and other hooks. It was removed.");
    else
        helper_note(&((struct guard *)context)->helper, text);
}

static void on_guard_ended(void *context)
{
    struct guard *guard = context;
    bool has_failed = guard->helper.output.size > 0;
    char *reason = helper_finish(&guard->helper, guard->launcher->loop);
    if (has_failed)
        log_warning("A session can write to a path of workspaces.read_only once that is replaced: %s",
                    reason);
    free(reason);
    launcher_release(guard->launcher);
    free(guard);
}

/* Git never makes that file in a repository's own folder, and would take its config from where it points. */
static bool lacks_commondir(const struct sandbox *sandbox, const json_t *plan)
{
    char *config = text_format("%s/.git/config", sandbox_home(sandbox)),
         *commondir = text_format("%s/.git/commondir", sandbox_home(sandbox));
    bool lacks = json_is_false(json_object_get(plan, ".git/config")) && access(config, F_OK) == 0 &&
                 access(commondir, F_OK) != 0;
    free(commondir);
    free(config);
    return lacks;
}

void read_only_guard(const struct sandbox *sandbox)
{
    static const struct report_events events = {on_guard_packet, on_guard_ended};
    struct launcher *launcher = sandbox->launcher;
    if (!read_only_paths(launcher, sandbox_home(sandbox)))
        return;
    json_t *plan = plan_mounts(sandbox), *writable;
    json_t *argv = json_pack("[s s o]", launcher->keeper, "guard", json_sprintf("%d", sandbox->init_pid));
    const char *path;
    json_object_foreach(plan, path, writable)
    {
        /* Covering what appears only later would break a `git init` in the session half-way. */
        char *host = text_format("%s/%s", sandbox_home(sandbox), path),
             *inner = text_format(INNER_HOME "/%s", path);
        if (access(host, F_OK) == 0)
            ADD_STRINGS(argv, json_is_true(writable) ? "write" : "read", inner);
        free(inner);
        free(host);
    }
    if (lacks_commondir(sandbox, plan))
        ADD_STRINGS(argv, "clear", INNER_HOME "/.git/commondir");
    struct guard *guard = memory_new(sizeof *guard);
    guard->launcher = launcher;
    if (helper_start(&guard->helper, launcher->loop, &events, guard, argv, NULL, "/", NULL)) {
        launcher_hold(launcher);
    } else {
        log_warning("Cannot watch over workspaces.read_only: %s", strerror(errno));
        free(guard);
    }
    json_decref(argv);
    json_decref(plan);
}
