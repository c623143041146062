/* Keeps requests from changing workspaces.read_only, by whatever link they come. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/text.h"
#include "worker/files/job.h"
#include "worker/volume/beneath.h"

static bool is_within(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '\0' || path[length] == '/');
}

static bool is_guarded(const struct file_job *job)
{
    return job->path.root == PATH_IN_HOME && json_array_size(job->read_only) > 0;
}

int job_check_place(struct file_job *job, int folder, const char *below)
{
    if (!is_guarded(job))
        return 0;
    char place[PATH_MAX];
    if (!job_locate(job, folder, place))
        return job_fail(job, &job->path, -EXDEV);
    char *path = text_format("%s%s%s", place, *place && *below ? "/" : "", below);
    for (size_t i = 0; i < json_array_size(job->read_only) && !job->failure.code; i++) {
        const char *kept = json_string_value(json_array_get(job->read_only, i));
        if (is_within(path, kept) || is_within(kept, path)) {
            failure_set(&job->failure, FAILURE_FORBIDDEN, "%s is read-only here.", kept);
            failure_hint(&job->failure,
                         "Change it outside kernelgate, or take it out of workspaces.read_only.");
        }
    }
    free(path);
    return job->failure.code;
}

int job_check_way(struct file_job *job, const struct path *path)
{
    if (!is_guarded(job))
        return 0;
    char way[PATH_MAX];
    memcpy(way, path->relative, sizeof way);
    int folder = -ENOENT;
    for (bool is_top = false; folder == -ENOENT && !is_top;) {
        char *slash = strrchr(way, '/');
        is_top = !slash;
        *(slash ? slash : way) = '\0';
        folder = beneath_open(job->root, way, O_PATH | O_DIRECTORY);
    }
    /* The change itself will meet the same error. */
    if (folder < 0)
        return 0;
    int rv = job_check_place(job, folder, path->relative + strlen(way) + (*way != '\0'));
    close(folder);
    return rv;
}

int job_open_parent(struct file_job *job, const struct path *path, bool make)
{
    if (make && job_check_way(job, path) != 0)
        return -EROFS;
    int parent = beneath_open_parent(job->root, path->relative, make);
    /* The folder that was really opened, since code may have changed a link meanwhile. */
    if (parent < 0 || job_check_place(job, parent, path_name(path->relative)) == 0)
        return parent;
    close(parent);
    return -EROFS;
}
