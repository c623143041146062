#include "worker/volume/recover.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/text.h"
#include "worker/volume/beneath.h"
#include "worker/volume/mirror.h"

enum {
    MAX_PLACES = 100,
    NAMES_BYTES = 600,
};

struct recovery {
    int home;
    struct recovered *result;
    char last_path[PATH_MAX]; /* Of the last entry visited. A folder that is left straight after it is empty.
                               */
};

static bool is_same_file(const struct walk_entry *entry, int other_folder)
{
    int ours = beneath_open_member(entry->folder, entry->name, 0);
    int theirs = beneath_open_member(other_folder, entry->name, 0);
    bool same = ours >= 0 && theirs >= 0 && mirror_files_agree(ours, theirs);
    if (ours >= 0)
        close(ours);
    if (theirs >= 0)
        close(theirs);
    return same;
}

static bool is_same_link(const struct walk_entry *entry, int other_folder)
{
    char ours[PATH_MAX] = "", theirs[PATH_MAX] = "";
    return readlinkat(entry->folder, entry->name, ours, sizeof ours - 1) > 0 &&
           readlinkat(other_folder, entry->name, theirs, sizeof theirs - 1) > 0 && text_equal(ours, theirs);
}

/* Whether `path` in the home folder holds what `entry` does. Both have the same last name. */
static bool is_at(int home, const char *path, const struct walk_entry *entry)
{
    int folder = beneath_open_parent(home, path, false);
    if (folder < 0)
        return false;
    struct stat status;
    bool same = fstatat(folder, entry->name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
                (status.st_mode & S_IFMT) == (entry->status.st_mode & S_IFMT);
    if (same && S_ISREG(status.st_mode))
        same = status.st_size == entry->status.st_size && is_same_file(entry, folder);
    else if (same && S_ISLNK(status.st_mode))
        same = is_same_link(entry, folder);
    close(folder);
    return same;
}

static int move_to(int home, const char *path, const struct walk_entry *entry)
{
    int folder = beneath_open_parent(home, path, true);
    if (folder < 0)
        return folder;
    int rv = renameat2(entry->folder, entry->name, folder, entry->name, RENAME_NOREPLACE) == 0 ? 0 : -errno;
    close(folder);
    return rv;
}

static void note(struct recovered *result, const char *path)
{
    result->count++;
    if (result->names.size < NAMES_BYTES)
        buffer_printf(&result->names, "%s%.200s", result->named++ > 0 ? ", " : "", path);
}

static int recover(struct recovery *recovery, const struct walk_entry *entry)
{
    if (is_at(recovery->home, entry->path, entry))
        return 0;
    int rv = -EEXIST;
    for (int place = 1; rv != 0 && rv != -ENOSPC && place <= MAX_PLACES; place++) {
        char *path = place == 1 ? text_format("recovered/%s", entry->path)
                                : text_format("recovered-%d/%s", place, entry->path);
        rv = is_at(recovery->home, path, entry) ? 0 : move_to(recovery->home, path, entry);
        if (rv == 0)
            note(recovery->result, path);
        free(path);
    }
    return rv;
}

static int visit(void *context, const struct walk_entry *entry)
{
    struct recovery *recovery = context;
    snprintf(recovery->last_path, sizeof recovery->last_path, "%s", entry->path);
    if (!S_ISDIR(entry->status.st_mode))
        return recover(recovery, entry);
    /* Nothing can be moved out of a folder that is read-only. */
    return fchmodat(entry->folder, entry->name, 0700, 0) == 0 ? WALK_ON : -errno;
}

static int leave(void *context, const struct walk_entry *entry)
{
    struct recovery *recovery = context;
    return text_equal(recovery->last_path, entry->path) ? recover(recovery, entry) : 0;
}

int recover_files(const char *from, const char *home, struct recovered *result)
{
    static const struct walker walker = {.visit = visit, .leave = leave, .thorough = true};
    struct recovery recovery = {open(home, O_PATH | O_DIRECTORY | O_CLOEXEC), result};
    if (recovery.home < 0)
        return -errno;
    int source = open(from, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int rv = source < 0 ? -errno : beneath_walk(source, &walker, &recovery);
    if (source >= 0)
        close(source);
    close(recovery.home);
    return rv;
}
