/* Restoring a snapshot: first remove what it does not have, then make or mend what it has. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/volume/series.h"
#include "worker/volume/stamp.h"
#include "worker/volume/tree.h"

enum {
    MAX_SKIPPED = 1000
};

struct restoring {
    struct mirror mirror;
    struct snapshot_job *job;
    struct snapshot *snapshot;
};

static void note_skipped(struct mirror *mirror, const char *path, int error)
{
    json_t *skipped = CONTAINER_OF(mirror, struct restoring, mirror)->job->skipped;
    if (json_array_size(skipped) < MAX_SKIPPED)
        json_array_append_new(skipped, json_pack("{so ss}", "name", json_from_bytes(path, strlen(path)),
                                                 "reason", strerror(error)));
    else if (json_array_size(skipped) == MAX_SKIPPED)
        json_array_append_new(skipped, json_pack("{ss ss}", "name", "...", "reason", "There are more."));
}

static bool leads_to_any(const json_t *paths, const char *folder)
{
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i));
        if (text_starts_with(path, folder) && path[strlen(folder)] == '/')
            return true;
    }
    return false;
}

static int remove_if_new(void *context, const struct walk_entry *found)
{
    struct restoring *restoring = context;
    const struct snapshot_job *job = restoring->job;
    const struct snapshot_entry *known = table_get(&restoring->snapshot->entries, found->path);
    mode_t mode = found->status.st_mode;
    if (job->stop)
        return -ECANCELED;
    if (json_array_has_text(job->left_alone, found->path))
        return WALK_PAST;
    /* Writing to a file that has since taken this name would change it under its other names too. */
    bool is_others =
        known && S_ISREG(mode) && found->status.st_nlink > 1 && found->status.st_ino != known->status.st_ino;
    if ((known && (known->status.st_mode & S_IFMT) == (mode & S_IFMT) && !is_others) ||
        leads_to_any(job->left_alone, found->path)) {
        if (S_ISDIR(mode) && (mode & S_IRWXU) != S_IRWXU &&
            fchmodat(found->folder, found->name, 0700, AT_SYMLINK_NOFOLLOW) != 0)
            note_skipped(&restoring->mirror, found->path, errno);
        return WALK_ON;
    }
    int rv = beneath_remove(found->folder, found->name);
    if (rv != 0 && rv != -ENOENT)
        note_skipped(&restoring->mirror, found->path, -rv);
    return WALK_PAST;
}

static int admit(struct mirror *mirror, const struct walk_entry *saved, int to)
{
    const struct restoring *restoring = CONTAINER_OF(mirror, struct restoring, mirror);
    return json_array_has_text(restoring->job->left_alone, saved->path) ? WALK_PAST : WALK_ON;
}

static int rewrite(struct mirror *mirror, int source, const struct walk_entry *saved, int to)
{
    const int flags = O_WRONLY | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    int target = openat(to, saved->name, flags);
    if (target < 0 && errno == EACCES && fchmodat(to, saved->name, 0600, AT_SYMLINK_NOFOLLOW) == 0)
        target = openat(to, saved->name, flags);
    if (target < 0 && errno == ETXTBSY && unlinkat(to, saved->name, 0) == 0) /* A running program's file. */
        return mirror_copy_file(mirror, saved, to, saved->name);
    if (target < 0)
        return -errno;
    int rv = mirror_fill_file(mirror, source, &saved->status, target);
    close(target);
    return rv;
}

static int mend(struct restoring *restoring, const struct walk_entry *saved, const struct walk_entry *found,
                struct snapshot_entry *known)
{
    int source = beneath_open_member(saved->folder, saved->name, 0);
    if (source < 0)
        return source;
    struct snapshot_entry fresh = *known;
    snapshot_stamp(restoring->job, found, &fresh);
    const struct stat *wanted = &saved->status, *now = &found->status;
    int target = now->st_size == wanted->st_size ? beneath_open_member(found->folder, found->name, 0) : -1;
    int rv = 0;
    if (target < 0 || !mirror_files_agree(source, target))
        rv = rewrite(&restoring->mirror, source, saved, found->folder);
    else if (now->st_mode != wanted->st_mode ||
             memcmp(&now->st_mtim, &wanted->st_mtim, sizeof now->st_mtim) != 0)
        rv = mirror_set_attributes(target, wanted);
    else
        *known = fresh;
    if (target >= 0)
        close(target);
    close(source);
    return rv;
}

static int put_file(struct mirror *mirror, const struct walk_entry *saved, int to)
{
    struct restoring *restoring = CONTAINER_OF(mirror, struct restoring, mirror);
    struct snapshot_entry *known = table_get(&restoring->snapshot->entries, saved->path);
    struct walk_entry found = {.folder = to, .name = saved->name, .path = saved->path};
    int rv;
    if (fstatat(to, saved->name, &found.status, AT_SYMLINK_NOFOLLOW) != 0) {
        rv = mirror_copy_file(mirror, saved, to, saved->name);
    } else {
        struct stat status = snapshot_status(restoring->job, &found);
        if (!known || !S_ISREG(status.st_mode))
            return -EEXIST;
        if (known->is_sound && stamp_is_same(&known->status, &status))
            return 0;
        rv = mend(restoring, saved, &found, known);
    }
    /* So that the next snapshot can share the file, once it has compared the two. */
    if (rv == 0 && known && fstatat(to, saved->name, &found.status, AT_SYMLINK_NOFOLLOW) == 0) {
        struct stat status = snapshot_status(restoring->job, &found);
        known->is_sound &= stamp_is_same(&known->status, &status);
        known->status = status;
    }
    return rv;
}

void snapshot_run_restore(struct snapshot_job *job)
{
    struct restoring restoring = {
        .mirror = {.admit = admit, .put_file = put_file, .failed = note_skipped, .stop = &job->stop},
        .job = job,
        .snapshot = job->snapshots[VOLUME_HOME]};
    int home = tree_open(volume_own_home(job->volume));
    int files = home < 0 ? -1 : tree_open(restoring.snapshot->files);
    if (files < 0) {
        job->error = -errno;
    } else {
        int removed =
            beneath_walk(home, &(struct walker){.visit = remove_if_new, .thorough = true}, &restoring);
        int mended = mirror_folder(&restoring.mirror, files, home);
        job->error = removed != 0 ? removed : mended;
        close(files);
    }
    if (home >= 0)
        close(home);
}
