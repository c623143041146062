#include "cli/environments/environments.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "cli/host/program.h"
#include "cli/host/python.h"
#include "cli/host/state.h"
#include "kernelgate/assets.h"
#include "kernelgate/environments.h"
#include "kernelgate/file.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/sandbox/spawn.h"
#include "worker/sandbox/tier_choice.h"
#include "worker/volume/tree.h"

#define ASSET_PREFIX "worker/kernel/"

static bool is_enclosed(const json_t *given)
{
    return json_get_text(given, "python") || json_get_text(given, "image");
}

static bool put_file(const char *folder, const char *name, const char *data, size_t size)
{
    char *path = text_format("%s/%s", folder, name), *parent = memory_copy(path, strrchr(path, '/') - path);
    bool done = folder_make(parent, 0700) == 0 && file_replace(path, data, size, 0600) == 0;
    free(parent);
    free(path);
    return done;
}

/* All of it, since the builder also tries the native libraries under the environment's Python. */
static bool put_kernel(const char *work)
{
    char *folder = text_format("%s/runtime/kernelgate_kernel", work);
    bool done = true;
    for (const struct asset *asset = assets; done && asset->name; asset++)
        if (text_starts_with(asset->name, ASSET_PREFIX))
            done = put_file(folder, asset->name + strlen(ASSET_PREFIX), asset->data, asset->size);
    free(folder);
    return done;
}

static bool put_filter(const char *work)
{
    char *path = text_format("%s/filter.bpf", work);
    int result = filter_write_enclosure(path);
    free(path);
    return result == 0;
}

static bool put_plan(const char *work, const char *folder, const json_t *given)
{
    char *bwrap = spawn_find("bwrap");
    json_t *plan = json_pack("{ss ss so}", "folder", folder, "bwrap", bwrap, "requirements",
                             python_requirements(json_object_get(given, "packages")));
    json_object_update(plan, (json_t *)given);
    char *text = json_to_text(plan);
    bool done = put_file(work, "plan.json", text, strlen(text));
    free(text);
    json_decref(plan);
    free(bwrap);
    return done;
}

static int run_builder(const struct settings *settings, const char *name, const char *work,
                       struct failure *failure)
{
    static const char RUN[] = "import sys; sys.path.insert(0, sys.argv[1] + '/runtime')\n"
                              "from kernelgate_kernel.environments.prepare import main\n"
                              "sys.exit(main(sys.argv[1]))";
    const char *python = settings_text(settings, "python.path");
    int status = program_run((const char *const[]){python, "-I", "-B", "-c", RUN, work, NULL}, NULL);
    if (status == 0)
        return 0;
    if (status < 0)
        return python_check(settings, failure) != 0
                   ? (int)failure->code
                   : failure_set(failure, FAILURE_UNAVAILABLE, "Cannot run %s.", python);
    char *path = text_format("%s/refusal.txt", work);
    struct buffer reason = {.max_size = sizeof failure->message};
    file_read(path, &reason);
    failure_set(failure, FAILURE_BAD_REQUEST, "Cannot offer the environment `%s`: %s.", name,
                reason.size > 0 ? reason.data : "mend what was reported above, and start again");
    buffer_free(&reason);
    free(path);
    return failure->code;
}

static int build_enclosed(const struct settings *settings, const char *name, const json_t *given,
                          struct failure *failure)
{
    struct failure advice = {0};
    if (tier_choose(settings, &advice) != TIER_BUBBLEWRAP) {
        failure_set(failure, FAILURE_BAD_REQUEST,
                    "Cannot offer the environment `%s`: `%s` works only in the bubblewrap sandbox, and %s.",
                    name, json_get_text(given, "image") ? "image" : "python", advice.message);
        return failure_hint(failure, "%s", advice.hint);
    }
    char *folder = text_format("%s/" ENCLOSED_ENVIRONMENTS "/%s", settings_text(settings, "state.dir"), name);
    char *work = text_format("%s/work", folder);
    int rv, lock = folder_make(folder, 0700) == 0 ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    bool is_locked = lock >= 0 && flock(lock, LOCK_EX) == 0;
    if (is_locked)
        tree_remove(work);
    if (is_locked && put_kernel(work) && put_filter(work) && put_plan(work, folder, given))
        rv = run_builder(settings, name, work, failure);
    else
        rv = failure_set(failure, FAILURE_UNAVAILABLE, "Cannot write in %s: %s.", folder, strerror(errno));
    if (is_locked)
        tree_remove(work);
    descriptor_close(&lock);
    free(work);
    free(folder);
    return rv;
}

static int build_all_enclosed(const struct settings *settings, struct failure *failure)
{
    json_t *all = settings_environments(settings), *given;
    const char *name;
    int rv = state_check_reach(settings, failure);
    json_object_foreach(all, name, given)
    {
        if (rv == 0 && is_enclosed(given))
            rv = build_enclosed(settings, name, given, failure);
    }
    json_decref(all);
    return rv;
}

int environments_prepare(const struct settings *settings, const struct identity *identity,
                         struct failure *failure)
{
    json_t *all = settings_environments(settings), *given;
    const char *name;
    bool has_enclosed = false;
    int rv = 0;
    json_object_foreach(all, name, given)
    {
        char *folder = text_format(PLAIN_ENVIRONMENTS "/%s", name);
        const struct python_recipe recipe = {.folder = folder,
                                             .packages = json_object_get(given, "packages")};
        has_enclosed |= is_enclosed(given);
        if (rv == 0 && !is_enclosed(given))
            rv = python_build(settings, &recipe, failure);
        free(folder);
    }
    json_decref(all);
    if (rv != 0 || !has_enclosed)
        return rv;
    /* Never as root, for whom an image's setuid programs would be unpacked as just that. */
    char *folder = state_path(settings, "worker");
    rv = identity_make_folder(identity, folder, failure);
    free(folder);
    return rv != 0 ? rv : identity_try(identity, build_all_enclosed, settings, failure);
}
