/* The runtime folder: the kernel's package, the commands pip and uv, the seccomp programs and /etc. */
#include "worker/launcher/internal.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/assets.h"
#include "kernelgate/file.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/volume/leftovers.h"
#include "worker/volume/shelf.h"

#define ASSET_PREFIX "worker/kernel/"

/* A file that is already right is left alone, so Python's compiled copy of it stays good. */
static int put(const struct launcher *launcher, const char *folder, const char *name, const char *data,
               size_t size)
{
    char *path = text_format("%s/%s/%s", launcher->runtime, folder, name);
    char *parent = memory_copy(path, strrchr(path, '/') - path);
    struct buffer old = {0};
    int result = 0;
    if (file_read(path, &old) != 0 || old.size != size || (size > 0 && memcmp(old.data, data, size) != 0))
        result = folder_make(parent, 0755) == 0 ? file_replace(path, data, size, 0755) : -1;
    buffer_free(&old);
    free(parent);
    free(path);
    return result;
}

static int put_commands(const struct launcher *launcher, const char *pip, const char *uv)
{
    bool done = put(launcher, "bin", "pip", pip, strlen(pip)) == 0 &&
                put(launcher, "bin", "pip3", pip, strlen(pip)) == 0 &&
                put(launcher, "bin", "uv", uv, strlen(uv)) == 0;
    return done ? 0 : -1;
}

static int put_stand_in(const struct launcher *launcher)
{
    const struct asset *pip = asset_find(ASSET_PREFIX "packages/pip_command.py");
    if (put(launcher, "pip", "__main__.py", pip->data, pip->size) != 0 ||
        put(launcher, "pip", "__init__.py", "\n", 1) != 0)
        return -1;
    return put_commands(launcher, "#!/bin/sh\nexec \"$SANDBOX_PYTHON\" \"${0%/*}/../pip\" \"$@\"\n",
                        "#!/bin/sh\n"
                        "[ \"$1 $2$VIRTUAL_ENV\" = 'pip install' ] && shift && exec \"${0%/*}/pip\" \"$@\"\n"
                        "exec \"$SANDBOX_PYTHON\" -m uv \"$@\"\n");
}

/*
 * A stand-in shows that the last worker here kept packages read-only. A released one made them hard links
 * into its cache, through which a session that may now write its own would change the others'.
 */
static int put_real_pip(const struct launcher *launcher)
{
    /* An operator's own environment may have only one of the two. */
    static const char pip[] =
        "#!/bin/sh\npip=${SANDBOX_PYTHON%/*}/pip\n"
        "[ -x \"$pip\" ] && exec \"$SANDBOX_PYTHON\" \"$pip\" \"$@\"\n"
        "\"$SANDBOX_PYTHON\" -c 'import pip' 2>/dev/null && exec \"$SANDBOX_PYTHON\" -m pip \"$@\"\n"
        "exec \"${0%/*}/uv\" pip \"$@\"\n";
    static const char uv[] = "#!/bin/sh\nexec \"$SANDBOX_PYTHON\" -I "
                             "\"${0%/*}/../kernelgate_kernel/packages/uv_command.py\" \"$@\"\n";
    char *stand_in = text_format("%s/pip", launcher->runtime);
    int result = access(stand_in, F_OK) == 0 ? tree_unshare(launcher->installed) : 0;
    if (result == 0)
        tree_remove(stand_in);
    free(stand_in);
    errno = -result;
    return result == 0 ? put_commands(launcher, pip, uv) : -1;
}

static int put_files(const struct launcher *launcher)
{
    for (const struct asset *asset = assets; asset->name; asset++)
        if (text_starts_with(asset->name, ASSET_PREFIX) &&
            put(launcher, "kernelgate_kernel", asset->name + strlen(ASSET_PREFIX), asset->data,
                asset->size) != 0)
            return -1;
    return launcher_runs_real_pip(launcher) ? put_real_pip(launcher) : put_stand_in(launcher);
}

bool runtime_put_filters(const struct launcher *launcher, enum tier_kind kind)
{
    char *session = text_format("%s/session.bpf", launcher->runtime);
    char *installer = text_format("%s/installer.bpf", launcher->runtime);
    char *pinning = text_format("%s/pinning.bpf", launcher->runtime);
    bool done = filter_write(kind, false, session) == 0 && filter_write(kind, true, installer) == 0 &&
                filter_write_pinning(pinning) == 0;
    free(session);
    free(installer);
    free(pinning);
    return done;
}

static int renew_folder(const struct launcher *launcher, const char *name)
{
    char *path = text_format("%s/%s", launcher->root, name);
    tree_remove(path);
    int result = folder_make(path, 0700);
    free(path);
    return result;
}

int runtime_prepare(struct launcher *launcher, struct failure *failure)
{
    leftovers_end_processes(launcher->root);
    /* An earlier version kept home folders in its sandboxes' own, with no record of whose they were. */
    leftovers_tidy(&(struct volume_roots){launcher->sandboxes, launcher->installed, launcher->shelf});
    leftovers_tidy(&launcher->volume_roots);
    leftovers_tidy_packages(&launcher->volume_roots);
    shelf_tidy(launcher->shelf);
    /* An earlier version's cache, which a Python without matplotlib would import in its place. */
    char *old_cache = text_format("%s/matplotlib", launcher->runtime);
    tree_remove(old_cache);
    free(old_cache);
    bool done = folder_make(launcher->sandboxes, 0700) == 0 && folder_make(launcher->volumes, 0700) == 0 &&
                folder_make(launcher->installed, 0700) == 0 && renew_folder(launcher, "template") == 0 &&
                renew_folder(launcher, "programs") == 0 && put_files(launcher) == 0 &&
                (!launcher->tier->prepare || launcher->tier->prepare(launcher));
    if (!done)
        return failure_set(failure, FAILURE_UNAVAILABLE, "cannot prepare %s: %s", launcher->root,
                           strerror(errno));
    return 0;
}
