#include "cli/archive/packing.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "cli/archive/interruption.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/volume/beneath.h"
#include "worker/volume/stamp.h"
#include "worker/volume/tar_entry.h"
#include "worker/volume/tree.h"

enum {
    LINKED_PATHS_MAX_BYTES = 32 << 20, /* Past this, hard links are kept as copies. */
    ATTRIBUTES_MAX_BYTES = 256 << 10,  /* Of one file. Encoded, they are at most three times as long. */
    ATTRIBUTE_OVERHEAD_BYTES = 16,
    LINK_OVERHEAD_BYTES = 1500, /* About what libarchive keeps for each. */
};

struct packer {
    struct output *output;
    struct notes *notes;
    const struct tree *tree;
    struct archive_entry_linkresolver *links;
    size_t linked_bytes;
    char attribute_names[XATTR_LIST_MAX], attribute[XATTR_SIZE_MAX];
};

static struct archive_entry *entry_new(const char *name, const struct stat *status)
{
    struct archive_entry *entry = archive_entry_new();
    archive_entry_copy_pathname(entry, name);
    archive_entry_set_mode(entry, status->st_mode);
    archive_entry_set_mtime(entry, status->st_mtim.tv_sec, status->st_mtim.tv_nsec);
    archive_entry_set_size(entry, S_ISREG(status->st_mode) ? status->st_size : 0);
    return entry;
}

static void write_entry(struct output *output, struct archive_entry *entry, int fd)
{
    int rv = output->failure->code ? 0 : tar_write_entry(output->tar, entry, fd);
    if (rv != 0 && !output->failure->code)
        failure_set(output->failure, FAILURE_UNAVAILABLE, "Cannot copy %s: %s.",
                    archive_entry_pathname(entry), strerror(-rv));
}

/*
 * They hold files' metadata, and what a live copy's folder hides of its snapshot. libarchive writes a header
 * of any size, but stops reading at one over 1 MB, so one user's file could make the whole archive useless.
 */
static void copy_attributes(struct packer *packer, struct archive_entry *entry, int fd)
{
    char *names = packer->attribute_names;
    size_t total = 0;
    ssize_t names_size = flistxattr(fd, names, sizeof packer->attribute_names);
    for (const char *name = names; name - names < names_size; name += strlen(name) + 1) {
        ssize_t size = text_starts_with(name, "user.") && !text_equal(name, TAR_PATH_ATTRIBUTE)
                           ? fgetxattr(fd, name, packer->attribute, sizeof packer->attribute)
                           : -1;
        if (size >= 0 && (total += ATTRIBUTE_OVERHEAD_BYTES + strlen(name) + size) <= ATTRIBUTES_MAX_BYTES)
            archive_entry_xattr_add_entry(entry, name, packer->attribute, size);
    }
    if (total > ATTRIBUTES_MAX_BYTES)
        notes_add(packer->notes, NOTE_FILE,
                  "%s%s has more than %d kB of attributes, and the rest are left out.", packer->tree->path,
                  archive_entry_pathname(entry) + strlen(packer->tree->name), ATTRIBUTES_MAX_BYTES >> 10);
}

/* Turns the entry into a hard link, if its file is in the archive already. */
static void find_first_name(struct packer *packer, struct archive_entry **entry, int fd,
                            const struct stat *status)
{
    if (status->st_nlink < 2 || packer->linked_bytes > LINKED_PATHS_MAX_BYTES)
        return;
    struct archive_entry *spare = NULL;
    /* A new file may get a deleted one's number, so it is also known by its time of birth, or else of change.
     */
    struct statx more = {0};
    statx(fd, "", AT_EMPTY_PATH, STATX_BTIME | STATX_CTIME, &more);
    struct statx_timestamp time = more.stx_mask & STATX_BTIME ? more.stx_btime : more.stx_ctime;
    archive_entry_set_dev(*entry, status->st_dev ^ (dev_t)time.tv_sec << 32 ^ time.tv_nsec);
    archive_entry_set_ino64(*entry, (la_int64_t)status->st_ino);
    archive_entry_set_nlink(*entry, status->st_nlink);
    archive_entry_linkify(packer->links, entry, &spare);
    if (!archive_entry_hardlink(*entry))
        packer->linked_bytes += LINK_OVERHEAD_BYTES + strlen(archive_entry_pathname(*entry));
}

static void note_change(struct packer *packer, const struct walk_entry *found, const char *news)
{
    if (!packer->tree->is_ours)
        notes_add(packer->notes, NOTE_FILE, "%s/%s %s.", packer->tree->path, found->path, news);
}

static int leave_out(struct packer *packer, const struct walk_entry *found, int error)
{
    if (error == ENOENT || error == ELOOP || error == ENOTDIR || error == ENXIO)
        note_change(packer, found, "was deleted or replaced as it was about to be copied, and is left out");
    else
        notes_add(packer->notes, NOTE_FAULT, "%s/%s is left out: %s.", packer->tree->path, found->path,
                  error == ENAMETOOLONG ? "it is nested too deeply" : strerror(error));
    return WALK_PAST;
}

static void add_open_file(struct packer *packer, const struct walk_entry *found, const char *name, int fd)
{
    struct stat before, after;
    if (fstat(fd, &before) != 0 || !S_ISREG(before.st_mode)) {
        leave_out(packer, found, ENOENT);
        return;
    }
    struct archive_entry *entry = entry_new(name, &before);
    find_first_name(packer, &entry, fd, &before);
    bool has_content = !archive_entry_hardlink(entry);
    if (has_content)
        copy_attributes(packer, entry, fd);
    write_entry(packer->output, entry, has_content ? fd : -1);
    archive_entry_free(entry);
    if (fstat(fd, &after) == 0 && !stamp_is_same(&before, &after))
        note_change(packer, found, "changed while it was copied, so its copy may mix older and newer bytes");
}

static int add_file(struct packer *packer, const struct walk_entry *found, const char *name)
{
    int fd = beneath_open_member(found->folder, found->name, 0);
    if (fd < 0)
        return leave_out(packer, found, -fd);
    add_open_file(packer, found, name, fd);
    close(fd);
    return WALK_ON;
}

static void add_open_folder(struct packer *packer, const char *name, int fd, const struct stat *status)
{
    struct archive_entry *entry = entry_new(name, status);
    copy_attributes(packer, entry, fd);
    write_entry(packer->output, entry, -1);
    archive_entry_free(entry);
}

/* Whatever would end the whole walk is found here, and costs only this folder. */
static int add_folder(struct packer *packer, const struct walk_entry *found, const char *name)
{
    if (found->depth >= BENEATH_MAX_DEPTH || strlen(name) + NAME_MAX + 2 >= PATH_MAX)
        return leave_out(packer, found, ENAMETOOLONG);
    int fd = beneath_open_member(found->folder, found->name, O_DIRECTORY);
    if (fd < 0)
        return leave_out(packer, found, -fd);
    bool can_enter = found->status.st_uid == geteuid() || faccessat(fd, ".", X_OK, 0) == 0;
    if (can_enter)
        add_open_folder(packer, name, fd, &found->status);
    close(fd);
    return can_enter ? WALK_ON : leave_out(packer, found, EACCES);
}

static int add_special(struct packer *packer, const struct walk_entry *found, const char *name)
{
    const struct stat *status = &found->status;
    char target[PATH_MAX] = "";
    bool is_whiteout = S_ISCHR(status->st_mode) && status->st_rdev == 0;
    if (S_ISLNK(status->st_mode) && readlinkat(found->folder, found->name, target, sizeof target - 1) <= 0)
        return leave_out(packer, found, ENOENT);
    if (!*target && !S_ISFIFO(status->st_mode) && !is_whiteout) {
        note_change(packer, found, "is a socket or a device, and is left out");
        return WALK_ON;
    }
    if (*target && found->depth <= packer->tree->link_depth)
        notes_add(packer->notes, NOTE_GENERAL, "%s/%s is kept as a link. What is in %s is left out.",
                  packer->tree->path, found->path, target);
    struct archive_entry *entry = entry_new(name, status);
    if (*target)
        archive_entry_copy_symlink(entry, target);
    write_entry(packer->output, entry, -1);
    archive_entry_free(entry);
    return WALK_ON;
}

static int visit(void *context, const struct walk_entry *found)
{
    struct packer *packer = context;
    const struct tree *tree = packer->tree;
    if (interruption_check(packer->output->failure) != 0)
        return -ECANCELED;
    if ((found->depth == 1 && tree->takes && !tree->takes(found->name)) ||
        output_is(packer->output, &found->status))
        return WALK_PAST;
    char *name = text_format("%s/%s", tree->name, found->path);
    int rv = S_ISREG(found->status.st_mode)   ? add_file(packer, found, name)
             : S_ISDIR(found->status.st_mode) ? add_folder(packer, found, name)
                                              : add_special(packer, found, name);
    free(name);
    return rv;
}

void packing_add_tree(struct output *output, struct notes *notes, const struct tree *tree)
{
    if (output->failure->code)
        return;
    struct stat status;
    int root = tree_open(tree->path);
    int rv = root >= 0 && fstat(root, &status) == 0 ? 0 : -errno;
    if (root >= 0 && rv == 0) {
        struct packer *packer = memory_new(sizeof *packer);
        packer->output = output;
        packer->notes = notes;
        packer->tree = tree;
        packer->links = archive_entry_linkresolver_new();
        archive_entry_linkresolver_set_strategy(packer->links, ARCHIVE_FORMAT_TAR);
        add_open_folder(packer, tree->name, root, &status);
        rv = beneath_walk(root, &(struct walker){.visit = visit, .thorough = true}, packer);
        archive_entry_linkresolver_free(packer->links);
        free(packer);
    }
    if (root >= 0)
        close(root);
    if (rv != 0 && rv != -ENOENT && !output->failure->code)
        failure_set(output->failure, FAILURE_UNAVAILABLE, "Cannot read %s: %s.", tree->path, strerror(-rv));
}

void packing_add_file(struct output *output, const char *name, int fd)
{
    struct stat status = {0};
    fstat(fd, &status);
    struct archive_entry *entry = entry_new(name, &status);
    write_entry(output, entry, fd);
    archive_entry_free(entry);
}
