#include "cli/notebook/project.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/sandbox/confinement.h"

/* The S_IFMT bits, or 0 if there is nothing. */
static mode_t kind_of(const char *folder, const char *name)
{
    char *path = text_format("%s/%s", folder, name);
    struct stat status;
    mode_t kind = lstat(path, &status) == 0 ? status.st_mode & S_IFMT : 0;
    free(path);
    return kind;
}

static char *parent_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return memory_copy(path, slash == path ? 1 : slash - path);
}

/*
 * A notebook in notebooks/ wants its project's data and .venv. But code gets all of the folder, so the search
 * goes no higher than where the command was typed, and never to the home folder.
 */
static char *folder_for(const char *notebook)
{
    char *here = realpath(".", NULL), *home = getenv("HOME") ? realpath(getenv("HOME"), NULL) : NULL;
    char *at = parent_of(notebook), *found = NULL;
    while (!found && here && path_is_within(at, here) && !path_is_within(home ? home : "/", at)) {
        if (kind_of(at, ".git") || kind_of(at, ".venv"))
            found = text_copy(at);
        char *above = parent_of(at);
        free(at);
        at = above;
    }
    free(at);
    free(home);
    free(here);
    return found ? found : parent_of(notebook);
}

int project_find(struct project *project, const char *path, struct failure *failure)
{
    *project = (struct project){0};
    char *resolved = realpath(path, NULL);
    struct stat status;
    int rv = 0;
    if (!resolved || stat(resolved, &status) != 0) {
        rv = failure_set(failure, FAILURE_BAD_REQUEST, "Cannot open %s: %s.", path, strerror(errno));
    } else if (S_ISDIR(status.st_mode)) {
        project->folder = text_copy(resolved);
    } else if (S_ISREG(status.st_mode) && text_equal(strrchr(resolved, '.'), ".ipynb")) {
        project->folder = folder_for(resolved);
        const char *below = resolved + strlen(project->folder);
        project->notebook = text_copy(below + (*below == '/'));
    } else {
        rv = failure_set(failure, FAILURE_BAD_REQUEST, "%s is neither a folder nor an .ipynb file.", path);
    }
    free(resolved);
    return rv;
}

void project_free(struct project *project)
{
    free(project->folder);
    free(project->notebook);
}

bool project_has(const struct project *project, const char *name)
{
    return kind_of(project->folder, name) != 0;
}

char *project_python(const struct project *project)
{
    return project_has(project, ".venv/bin/python") ? text_format("%s/.venv/bin/python", project->folder)
                                                    : NULL;
}

/* `path` is an installed package's direct_url.json. Earlier code may have left a pipe in its place. */
static bool is_editable(const char *path)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return false;
    json_t *origin = json_loadfd(fd, 0, NULL);
    bool editable = json_get_flag(json_object_get(origin, "dir_info"), "editable", false);
    json_decref(origin);
    close(fd);
    return editable;
}

bool project_is_installed_editable(const struct project *project)
{
    struct buffer pattern = {0};
    for (const char *at = project->folder; *at; at++)
        buffer_printf(&pattern, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
    buffer_append_text(&pattern, "/.venv/lib/python*/site-packages/*.dist-info/direct_url.json");
    glob_t found = {0};
    bool editable = false;
    if (glob(pattern.data, GLOB_NOSORT, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc && !editable; i++)
            editable = is_editable(found.gl_pathv[i]);
    globfree(&found);
    buffer_free(&pattern);
    return editable;
}

/* Adds what the link `name` leads to, if that is in the folder. */
static void add_target(json_t *paths, const char *folder, const char *name)
{
    char *link = text_format("%s/%s", folder, name), *target = realpath(link, NULL);
    if (target && path_is_within(target, folder) && !text_equal(target, folder))
        ADD_STRINGS(paths, target + strlen(folder) + 1);
    free(target);
    free(link);
}

/* Whether both can be made read-only. That takes something to be there, so a missing hooks folder is made. */
static bool ready_git_parts(const char *folder)
{
    char *hooks = text_format("%s/.git/hooks", folder);
    struct stat git;
    char *top = parent_of(hooks);
    if (stat(top, &git) == 0 && mkdir(hooks, 0755) == 0 && geteuid() == 0 &&
        lchown(hooks, git.st_uid, git.st_gid) != 0)
        rmdir(hooks);
    free(top);
    free(hooks);
    return kind_of(folder, ".git/hooks") == S_IFDIR && kind_of(folder, ".git/config") == S_IFREG;
}

json_t *project_trusted_paths(const struct project *project)
{
    const char *folder = project->folder;
    json_t *paths = json_array();
    mode_t git = kind_of(folder, ".git");
    if (git == S_IFLNK) {
        log_warning("%s/.git is a link, so code can put a repository of its own in its place.", folder);
        add_target(paths, folder, ".git");
    } else if (git == 0 || (git == S_IFDIR && ready_git_parts(folder))) {
        ADD_STRINGS(paths, ".git/hooks", ".git/config");
        /* Each submodule has its hooks and config there. */
        if (kind_of(folder, ".git/modules") == S_IFDIR)
            ADD_STRINGS(paths, ".git/modules");
    } else {
        /* A worktree's file, or a folder with a link in it, which only a read-only parent keeps in place. */
        ADD_STRINGS(paths, ".git");
        add_target(paths, folder, ".git/hooks");
        add_target(paths, folder, ".git/config");
    }
    if (kind_of(folder, ".venv") == S_IFDIR)
        ADD_STRINGS(paths, ".venv");
    else
        add_target(paths, folder, ".venv");
    return paths;
}
