#include "worker/volume/layers.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/spawn.h"
#include "kernelgate/text.h"
#include "worker/volume/series.h"
#include "worker/volume/shelf.h"
#include "worker/volume/tree.h"

/* Up to these, a folder is copied. An overlay costs about as much, and cannot rename the folders beneath it.
 */
enum {
    COPIED_BYTES = 4000000,
    COPIED_ENTRIES = 200,
    CLONED_ENTRIES = 2000,
};

static const char *const part_names[] = {[VOLUME_HOME] = "home", [VOLUME_PACKAGES] = "packages"};

/* The file by which a volume names and holds a part's snapshot; to free. */
static char *base_link(const char *folder, enum volume_part part)
{
    return text_format("%s/%s-base", folder, part_names[part]);
}

static char *find_base(const char *shelf, const char *folder, enum volume_part part)
{
    char *link = base_link(folder, part), *base = shelf_find(shelf, link);
    free(link);
    return base;
}

static void release_base(const char *shelf, const char *folder, enum volume_part part)
{
    char *link = base_link(folder, part);
    shelf_release(shelf, link);
    free(link);
}

int volume_view(const struct volume *volume)
{
    return volume->view;
}

const char *volume_place(const struct volume *volume, enum volume_part part)
{
    return part == VOLUME_HOME && volume->outside ? volume->outside : volume->parts[part].place;
}

static int open_of_process(pid_t pid, const char *name, int flags)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return open(path, flags | O_CLOEXEC);
}

/* The keeper makes the namespace, says so with one byte, and waits for us to open it. */
static int open_view(struct volume *volume, const char *const *arguments)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -errno;
    pid_t pid = spawn_start(&(struct spawn){.argv = arguments,
                                            .environment = (const char *[]){NULL},
                                            .fds = (int[]){ends[1], -1, -1},
                                            .fd_count = 3,
                                            .detached = true});
    unsigned char error = pid < 0 ? (unsigned char)errno : EIO;
    close(ends[1]);
    if (pid > 0 && TEMP_FAILURE_RETRY(read(ends[0], &error, 1)) == 1 && error == 0) {
        volume->view_root = open_of_process(pid, "root", O_PATH | O_DIRECTORY);
        volume->view = volume->view_root < 0 ? -1 : open_of_process(pid, "ns/mnt", O_RDONLY);
        error = volume->view < 0 ? (unsigned char)errno : 0;
    }
    close(ends[0]);
    if (pid > 0)
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return -error;
}

static int mount_layers(struct volume *volume)
{
    const char *arguments[3 + 3 * VOLUME_PARTS] = {volume->keeper, "overlay"};
    char *made[2 * VOLUME_PARTS] = {0};
    size_t layers = 0;
    for (enum volume_part part = 0; part < VOLUME_PARTS; part++) {
        if (!volume->parts[part].base)
            continue;
        char *lower = made[2 * layers] = text_format("%s/files", volume->parts[part].base);
        char *work = made[2 * layers + 1] = text_format("%s/%s-work", volume->folder, part_names[part]);
        mkdir(work, 0700);
        memcpy(&arguments[2 + 3 * layers++], (const char *[]){lower, volume->parts[part].place, work},
               3 * sizeof *arguments);
    }
    int rv = layers == 0 ? 0 : volume->keeper ? open_view(volume, arguments) : -EOPNOTSUPP;
    for (size_t i = 0; i < COUNT_OF(made); i++)
        free(made[i]);
    for (enum volume_part part = 0; rv == 0 && part < VOLUME_PARTS; part++) {
        struct volume_folder *folder = &volume->parts[part];
        if (!folder->base)
            continue;
        free(folder->path);
        folder->path = text_format("/proc/self/fd/%d%s", volume->view_root, folder->place);
    }
    return rv;
}

/* What an overlay leaves in place of a file or folder that was deleted. */
static bool is_whiteout(const struct stat *status)
{
    return S_ISCHR(status->st_mode) && status->st_rdev == 0;
}

/* A folder that was deleted and made again shows nothing of the one beneath it. */
static bool is_opaque(int parent, const char *name)
{
    char value = 0;
    int folder = beneath_open_member(parent, name, O_DIRECTORY);
    if (folder < 0)
        return false;
    fgetxattr(folder, "user.overlay.opaque", &value, 1);
    close(folder);
    return value == 'y';
}

static int admit_if_shown(struct mirror *mirror, const struct walk_entry *entry, int to)
{
    struct stat own;
    if (fstatat(to, entry->name, &own, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT ? WALK_ON : -errno;
    if (!S_ISDIR(own.st_mode) || !S_ISDIR(entry->status.st_mode))
        return WALK_PAST;
    if (fchmodat(to, entry->name, (own.st_mode & 07777) | S_IRWXU, 0) != 0)
        return -errno;
    return is_opaque(to, entry->name) ? WALK_PAST : WALK_ON;
}

/* Whole or not at all, since a file that is there hides the snapshot's from then on. */
static int merge_file(struct mirror *mirror, const struct walk_entry *entry, int to)
{
    static const char scratch[] = ".kernelgate-merging";
    unlinkat(to, scratch, 0);
    int rv = mirror_copy_file(mirror, entry, to, scratch);
    if (rv == 0 && renameat(to, scratch, to, entry->name) == 0)
        return 0;
    rv = rv != 0 ? rv : -errno;
    unlinkat(to, scratch, 0);
    return rv;
}

static int remove_whiteout(void *context, const struct walk_entry *entry)
{
    if (is_whiteout(&entry->status))
        unlinkat(entry->folder, entry->name, 0);
    return WALK_ON;
}

static int copy_folder(struct mirror *mirror, const char *from, const char *to)
{
    int source = tree_open(from), target = source < 0 ? -1 : tree_open(to);
    int rv = target < 0 ? -errno : mirror_folder(mirror, source, target);
    if (source >= 0)
        close(source);
    if (target >= 0)
        close(target);
    return rv;
}

int layers_merge(const char *shelf, const char *folder, enum volume_part part, const char *place)
{
    char *base = find_base(shelf, folder, part);
    if (!base)
        return 0;
    char *files = text_format("%s/files", base);
    int rv = copy_folder(&(struct mirror){.admit = admit_if_shown, .put_file = merge_file}, files, place);
    free(files);
    free(base);
    if (rv != 0 || (rv = tree_sync(place, 0)) != 0)
        return rv;
    release_base(shelf, folder, part);
    int top = tree_open(place);
    if (top >= 0) {
        beneath_walk(top, &(struct walker){.visit = remove_whiteout, .thorough = true}, NULL);
        close(top);
    }
    return 0;
}

static void forget_base(struct volume *volume, enum volume_part part)
{
    free(volume->parts[part].base);
    volume->parts[part].base = NULL;
}

void layers_reopen(struct volume *volume)
{
    for (enum volume_part part = 0; part < VOLUME_PARTS; part++)
        volume->parts[part].base = find_base(volume->shelf, volume->folder, part);
    if (mount_layers(volume) == 0)
        return;
    for (enum volume_part part = 0; part < VOLUME_PARTS; part++) {
        const struct volume_folder *folder = &volume->parts[part];
        int rv = layers_merge(volume->shelf, volume->folder, part, folder->place);
        if (rv != 0)
            log_error("%s lacks some of its files, which could not be copied from %s: %s", folder->place,
                      folder->base, strerror(-rv));
        volume->is_incomplete |= rv != 0;
        forget_base(volume, part);
    }
}

static bool is_cheap_to_copy(const struct snapshot *snapshot)
{
    return snapshot->is_cloned ? snapshot->entry_count <= CLONED_ENTRIES
                               : snapshot->entry_count <= COPIED_ENTRIES && snapshot->bytes <= COPIED_BYTES;
}

void layers_run_fill(struct snapshot_job *job)
{
    struct volume *volume = job->volume;
    for (enum volume_part part = 0; part < VOLUME_PARTS; part++) {
        const struct snapshot *snapshot = job->snapshots[part];
        char *link = base_link(volume->folder, part);
        if (!is_cheap_to_copy(snapshot) && shelf_hold(snapshot->place, link) == 0)
            volume->parts[part].base = text_copy(snapshot->place);
        free(link);
    }
    bool is_mounted = mount_layers(volume) == 0;
    for (enum volume_part part = 0; part < VOLUME_PARTS && job->error == 0; part++) {
        if (volume->parts[part].base && is_mounted)
            continue;
        release_base(volume->shelf, volume->folder, part);
        forget_base(volume, part);
        job->error = copy_folder(&(struct mirror){.stop = &job->stop}, job->snapshots[part]->files,
                                 volume->parts[part].place);
    }
}

static void *close_view(void *owned)
{
    int *fds = owned;
    for (int i = 0; i < 2; i++)
        if (fds[i] >= 0)
            close(fds[i]);
    free(fds);
    return NULL;
}

void layers_close(struct volume *volume)
{
    /* Unmounting an overlay syncs the whole disk beneath it, which must not hold up libuv's pool. */
    void *fds = memory_copy((int[]){volume->view_root, volume->view}, 2 * sizeof(int));
    pthread_t thread;
    if (volume->view >= 0 && pthread_create(&thread, NULL, close_view, fds) == 0)
        pthread_detach(thread);
    else
        close_view(fds);
    for (enum volume_part part = 0; part < VOLUME_PARTS && !volume->is_kept; part++)
        release_base(volume->shelf, volume->folder, part);
}

int layers_sync(const struct volume *volume)
{
    int rv = 0;
    for (enum volume_part part = 0; part < VOLUME_PARTS && rv == 0; part++)
        if (volume->parts[part].base)
            rv = tree_sync(volume->parts[part].base, 0);
    return rv;
}

void layers_hold_again(const char *shelf, const char *folder)
{
    for (enum volume_part part = 0; part < VOLUME_PARTS; part++) {
        char *link = base_link(folder, part), *base = shelf_find(shelf, link);
        if (base)
            shelf_hold(base, link);
        free(base);
        free(link);
    }
}

static int open_beneath(const char *folder, const char *path, int flags)
{
    int top = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (top < 0)
        return -errno;
    int fd = beneath_open(top, path, flags | O_NOFOLLOW);
    close(top);
    return fd;
}

bool layers_is_from_base(const struct volume *volume, enum volume_part part, const char *path)
{
    int own = volume->parts[part].base ? open_beneath(volume->parts[part].place, path, O_PATH) : -EEXIST;
    if (own >= 0)
        close(own);
    return own == -ENOENT;
}

bool layers_link_from_base(const struct volume *volume, enum volume_part part, const char *path, int to,
                           const char *name)
{
    if (!layers_is_from_base(volume, part, path))
        return false;
    /* The session may have swapped a folder for a file meanwhile, so the snapshot's links are not trusted. */
    char *files = text_format("%s/files", volume->parts[part].base);
    int top = open(files, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int parent = top < 0 ? -1 : beneath_open_parent(top, path, false);
    const char *slash = strrchr(path, '/');
    bool linked = parent >= 0 && linkat(parent, slash ? slash + 1 : path, to, name, 0) == 0;
    if (parent >= 0)
        close(parent);
    if (top >= 0)
        close(top);
    free(files);
    return linked;
}

int layers_open_own(const struct volume *volume, enum volume_part part, const struct walk_entry *file)
{
    if (volume->parts[part].base)
        return open_beneath(volume->parts[part].place, file->path, O_RDONLY | O_NONBLOCK);
    int fd = openat(file->folder, file->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 ? fd : -errno;
}

static int link_file(struct mirror *mirror, const struct walk_entry *entry, int to)
{
    return linkat(entry->folder, entry->name, to, entry->name, 0) == 0 ? 0 : -errno;
}

/* The old folder goes only once the new one is whole, so a failure loses nothing. */
static int move_members(int from, const char *name, const struct stat *status, int to, const char *new_name)
{
    if ((unlinkat(to, new_name, AT_REMOVEDIR) != 0 && errno != ENOENT) || mkdirat(to, new_name, 0700) != 0)
        return -errno;
    int source = beneath_open_member(from, name, O_DIRECTORY);
    int target = source < 0 ? source : beneath_open_member(to, new_name, O_DIRECTORY);
    int rv = target < 0 ? target : mirror_folder(&(struct mirror){.put_file = link_file}, source, target);
    if (rv == 0)
        mirror_set_attributes(target, status);
    if (source >= 0)
        close(source);
    if (target >= 0)
        close(target);
    int removed = rv == 0 ? beneath_remove(from, name) : beneath_remove(to, new_name);
    return rv != 0 ? rv : removed;
}

int layers_rename(int from, const char *name, int to, const char *new_name)
{
    if (renameat(from, name, to, new_name) == 0)
        return 0;
    int error = errno;
    struct stat moved, target;
    if (error != EXDEV || fstatat(from, name, &moved, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISDIR(moved.st_mode) ||
        fstat(to, &target) != 0 || target.st_dev != moved.st_dev)
        return -error;
    return move_members(from, name, &moved, to, new_name);
}
