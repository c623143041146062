/*
 * How a sandbox's pip reaches the worker. Real pip and uv find the index's port in settings files, which they
 * read at each run. The stand-in for pip has a pair of named pipes. The sandbox can change neither.
 */
#include "worker/launcher/installer.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "kernelgate/file.h"
#include "kernelgate/text.h"
#include "worker/launcher/internal.h"

bool launcher_runs_real_pip(const struct launcher *launcher)
{
    return launcher->tier->has_mounts && settings_flag(launcher->settings, "packages.enabled");
}

bool sandbox_runs_real_pip(const struct sandbox *sandbox)
{
    return launcher_runs_real_pip(sandbox->launcher);
}

static bool make_member(const struct sandbox *sandbox, const char *name, mode_t type)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", sandbox->pip, name);
    return (type == S_IFIFO ? mkfifo(path, 0600) : mkdir(path, 0700)) == 0;
}

/* Not file_replace, which waits for the disk. Takes `text`. */
static bool put(const struct sandbox *sandbox, const char *name, char *text)
{
    char *path = text_format("%s/%s", sandbox->pip, name), *draft = text_format("%s.new", path);
    FILE *file = fopen(draft, "we");
    bool done = file && fputs(text, file) >= 0;
    done = file && fclose(file) == 0 && done && rename(draft, path) == 0;
    free(draft);
    free(path);
    free(text);
    return done;
}

/* The worker keeps the cache. One in the session would count towards its disk, and go into its checkpoints.
 */
bool sandbox_name_index_port(struct sandbox *sandbox, int port)
{
    if (sandbox->index_port == port)
        return true;
    sandbox->index_port = port;
    return put(sandbox, "pip/pip.conf",
               text_format(
                   "[global]\nindex-url = http://127.0.0.1:%d/simple\ntimeout = 200\nno-cache-dir = true\n"
                   "disable-pip-version-check = true\n",
                   port)) &&
           put(sandbox, "uv/uv.toml",
               text_format("no-cache = true\nlink-mode = \"copy\"\n\n"
                           "[[index]]\nurl = \"http://127.0.0.1:%d/simple\"\ndefault = true\n",
                           port));
}

bool pip_folder_make(struct sandbox *sandbox)
{
    if (mkdir(sandbox->pip, 0700) != 0)
        return false;
    if (!sandbox_runs_real_pip(sandbox))
        return make_member(sandbox, "request", S_IFIFO) && make_member(sandbox, "reply", S_IFIFO);
    return make_member(sandbox, "pip", S_IFDIR) && make_member(sandbox, "uv", S_IFDIR) &&
           sandbox_name_index_port(sandbox, INDEX_PORT);
}

const char *sandbox_pip_folder(const struct sandbox *sandbox)
{
    return sandbox->pip;
}
