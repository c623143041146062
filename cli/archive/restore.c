/*
 * `restore` unpacks into STATE_RESTORING, and moves the entries from there into the state folder only once
 * all is checked and on disk. A child does the unpacking as the services' user, so that root makes no file of
 * an archive's choosing.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sysexits.h>
#include <unistd.h>

#include "cli/archive/interruption.h"
#include "cli/archive/layout.h"
#include "cli/archive/reviving.h"
#include "cli/archive/unpacking.h"
#include "cli/commands.h"
#include "cli/host/last_settings.h"
#include "cli/host/notice.h"
#include "cli/host/state.h"
#include "common/settings/table.h"
#include "kernelgate/clock.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/volume/tree.h"

enum {
    DAY_MS = 86400 * 1000
};

/* What the child finds out, in memory that it shares with us. */
struct outcome {
    int64_t created_at;
    struct revival revival;
    bool has_faults;
};

struct restore {
    struct settings *settings;
    const char *name; /* The archive's. */
    int fd;
    struct identity identity;
    char *first_made; /* The topmost folder that did not exist, or NULL. */
    mode_t old_mode;  /* Of a state folder that did. */
    int lock;
    char *staging; /* Once it is ours. */
    struct outcome *outcome;
};

static const char *folder_of(const struct restore *restore)
{
    return settings_text(restore->settings, "state.dir");
}

static int open_archive(struct restore *restore, const char *path, struct failure *failure)
{
    bool is_input = text_equal(path, "-");
    struct stat status;
    restore->name = is_input ? "Standard input" : path;
    restore->fd = is_input ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (restore->fd < 0 || fstat(restore->fd, &status) != 0)
        return failure_set(failure, FAILURE_BAD_REQUEST, "Cannot read %s: %s.", path, strerror(errno));
    if (S_ISDIR(status.st_mode) || isatty(restore->fd))
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "%s is a %s: name a file that `kernelgate backup` made.", restore->name,
                           S_ISDIR(status.st_mode) ? "folder" : "terminal");
    return 0;
}

static int is_data(const struct dirent *entry)
{
    return !text_equal(entry->d_name, ".") && !text_equal(entry->d_name, "..") &&
           layout_kind_of(entry->d_name) != LAYOUT_PASSING;
}

static void free_entries(struct dirent **entries, int count)
{
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
}

static int check_unused(const struct restore *restore, struct failure *failure)
{
    const char *folder = folder_of(restore);
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_data, alphasort);
    if (count < 0)
        failure_set(failure, FAILURE_BAD_REQUEST, "Cannot read %s (%s): choose another --state-dir.", folder,
                    strerror(errno));
    else if (notice_is_held(restore->settings))
        failure_set(
            failure, FAILURE_BAD_REQUEST,
            "kernelgate is up with the state folder %s: stop it and move that folder aside, or choose "
            "another --state-dir.",
            folder);
    else if (count > 0)
        failure_set(
            failure, FAILURE_BAD_REQUEST,
            "%s already holds something (%s%s): move that folder aside, or choose another --state-dir.",
            folder, entries[0]->d_name, count > 1 ? ", and more" : "");
    free_entries(entries, count);
    return failure->code;
}

/* To free(). NULL if `path` exists. */
static char *first_missing(const char *path)
{
    struct stat status;
    for (size_t end = 1; end <= strlen(path); end++) {
        char *start = path[end] == '/' || path[end] == '\0' ? memory_copy(path, end) : NULL;
        if (start && lstat(start, &status) != 0 && errno == ENOENT)
            return start;
        free(start);
    }
    return NULL;
}

static int open_folder(struct restore *restore, struct failure *failure)
{
    struct settings *settings = restore->settings;
    char *folder = state_folder(settings), *missing = first_missing(folder);
    struct stat status;
    int rv = state_open(settings, failure);
    restore->first_made = missing ? realpath(missing, NULL) : NULL;
    free(missing);
    free(folder);
    if (rv != 0)
        return rv;
    restore->lock = state_lock_whole(settings, LOCK_EX | LOCK_NB);
    if (restore->lock < 0 && errno == EWOULDBLOCK)
        return failure_set(failure, FAILURE_BAD_REQUEST, "Another backup or restore is using %s.",
                           folder_of(restore));
    if (check_unused(restore, failure) != 0 || stat(folder_of(restore), &status) != 0)
        return failure->code;
    restore->old_mode = status.st_mode;
    /* Root restores for the user who owns the folder, such as that of the systemd unit. */
    restore->identity = (struct identity){status.st_uid, status.st_gid};
    bool is_for_owner = geteuid() == 0 && status.st_uid != 0 && !settings_was_given(settings, "state.user");
    if (!is_for_owner && (state_open_for_services(settings, &restore->identity, failure) != 0 ||
                          identity_try(&restore->identity, state_check_reach, settings, failure) != 0))
        return failure->code;
    restore->staging = state_path(settings, STATE_RESTORING);
    tree_remove(restore->staging);
    return identity_make_folder(&restore->identity, restore->staging, failure);
}

static int unpack(void *context, struct failure *failure)
{
    struct restore *restore = context;
    struct notes notes = {0};
    struct unpacking unpacking = {restore->fd, restore->name, &notes};
    struct revival *revival = &restore->outcome->revival;
    revival->notes = &notes;
    umask(077);
    if (chdir(restore->staging) != 0)
        return failure_set(failure, FAILURE_BAD_REQUEST, "The folder's owner cannot reach %s: %s.",
                           folder_of(restore), strerror(errno));
    json_t *own = last_settings_describe(restore->settings);
    revival->given = json_object_get(own, "values");
    /* The data goes into the state folder, whatever these say. */
    json_object_del(revival->given, "store.url");
    json_object_del(revival->given, "workspaces.dir");
    if (unpacking_run(&unpacking, failure) == 0 && reviving_run(revival, restore->staging, failure) == 0) {
        notes_finish(&notes);
        if (unpacking.backup_notes.size > 0)
            fprintf(stderr, "When the backup was made:\n%s", unpacking.backup_notes.data);
    }
    restore->outcome->created_at = unpacking.created_at;
    restore->outcome->has_faults = notes.counts[NOTE_FAULT] > 0;
    buffer_free(&unpacking.backup_notes);
    buffer_free(&notes.text);
    json_decref(own);
    return failure->code;
}

/* As `up` leaves a state folder: all but the services' folders belong to whoever owns the whole. */
static void hand_to_owner(int parent, const char *name, const struct stat *owner)
{
    enum layout_kind kind = layout_kind_of(name);
    if (geteuid() != 0 || kind == LAYOUT_SERVICES)
        return;
    (void)!fchownat(parent, name, owner->st_uid, owner->st_gid, AT_SYMLINK_NOFOLLOW);
    int nested =
        kind == LAYOUT_NESTED ? openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) : -1;
    if (nested < 0)
        return;
    struct dirent **entries = NULL;
    int count = scandirat(nested, ".", &entries, is_data, NULL);
    for (int i = 0; i < count; i++)
        hand_to_owner(nested, entries[i]->d_name, owner);
    free_entries(entries, count);
    close(nested);
}

static bool move_entries(int from, int to, struct dirent **entries, int count)
{
    struct stat owner;
    int moved = 0;
    if (fstat(to, &owner) != 0)
        return false;
    for (; moved < count && renameat(from, entries[moved]->d_name, to, entries[moved]->d_name) == 0; moved++)
        hand_to_owner(to, entries[moved]->d_name, &owner);
    if (moved == count && fsync(to) == 0)
        return true;
    int cause = errno;
    while (moved-- > 0)
        renameat(to, entries[moved]->d_name, from, entries[moved]->d_name);
    errno = cause;
    return false;
}

static int commit(const struct restore *restore, struct failure *failure)
{
    struct dirent **entries = NULL;
    int from = open(restore->staging, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    int to = open(folder_of(restore), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int count =
        from >= 0 && to >= 0 && syncfs(from) == 0 ? scandirat(from, ".", &entries, is_data, NULL) : -1;
    if (count < 0 || !move_entries(from, to, entries, count))
        failure_set(failure, FAILURE_UNAVAILABLE, "Cannot write in %s: %s.", folder_of(restore),
                    strerror(errno));
    free_entries(entries, count);
    tree_remove(restore->staging);
    if (to >= 0) {
        fsync(to);
        close(to);
    }
    if (from >= 0)
        close(from);
    return failure->code;
}

static void undo(const struct restore *restore)
{
    if (restore->staging)
        tree_remove(restore->staging);
    if (restore->old_mode)
        chmod(folder_of(restore), restore->old_mode & 07777);
    char *folder = text_copy(folder_of(restore));
    while (restore->first_made && text_starts_with(folder, restore->first_made) && rmdir(folder) == 0)
        *strrchr(folder, '/') = '\0';
    free(folder);
}

static void report(const struct restore *restore)
{
    const struct outcome *outcome = restore->outcome;
    const struct revival *revival = &outcome->revival;
    const char *folder = folder_of(restore);
    char made[CLOCK_ISO_SIZE];
    clock_format_iso(outcome->created_at, made);
    printf("Restored the backup of %.10s %.5s UTC into %s%s.\n", made, made + strlen("2026-01-02T"), folder,
           outcome->has_faults ? ", but not all of it: see above" : "");
    if (revival->sessions > revival->lost)
        printf("Sessions that are paused, and wake when they are used: %lld.\n",
               (long long)(revival->sessions - revival->lost));
    if (revival->lost > 0)
        printf("Sessions that were already lost, and need a `resume`: %lld.\n", (long long)revival->lost);
    if (clock_unix_ms() - DAY_MS > outcome->created_at)
        puts("Tokens, audit records and history keep their dates, so those whose time has run out since are "
             "gone.");
    printf("Start it with:\n\n    kernelgate up --state-dir %s", folder);
    if (revival->has_settings)
        printf(" --config %s/" RESTORED_SETTINGS, folder);
    printf("\n\n");
}

int command_restore(struct options *options)
{
    struct failure failure = {0};
    struct restore restore = {options->settings, .fd = -1, .lock = -1};
    restore.outcome =
        mmap(NULL, sizeof *restore.outcome, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (restore.outcome == MAP_FAILED)
        abort();
    interruption_catch();
    int status;
    if (open_archive(&restore, options->operand, &failure) == 0 && open_folder(&restore, &failure) == 0 &&
        identity_run(&restore.identity, unpack, &restore, &failure) == 0 &&
        interruption_check(&failure) == 0 && commit(&restore, &failure) == 0) {
        report(&restore);
        status = restore.outcome->has_faults ? EX_IOERR : EXIT_SUCCESS;
    } else {
        undo(&restore);
        interruption_check(&failure);
        failure_hint(&failure, "Nothing was changed.");
        status = command_fail(&failure, failure.code == FAILURE_BAD_REQUEST ? EX_USAGE : EXIT_FAILURE);
    }
    if (restore.fd >= 0)
        close(restore.fd);
    if (restore.lock >= 0)
        close(restore.lock);
    free(restore.staging);
    free(restore.first_made);
    return status;
}
