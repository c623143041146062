#include "worker/volume/leftovers.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernelgate/file.h"
#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/text.h"
#include "worker/volume/layers.h"
#include "worker/volume/record.h"
#include "worker/volume/tree.h"

enum {
    KILL_ROUNDS = 500,
    KILL_ROUND_MS = 20
};

void leftovers_each(const char *folder, void (*visit)(void *context, const char *name), void *context)
{
    DIR *listing = opendir(folder);
    for (const struct dirent *member; listing && (member = readdir(listing));)
        if (member->d_name[0] != '.')
            visit(context, member->d_name);
    if (listing)
        closedir(listing);
}

struct search {
    char *home, *tmp; /* How those two variables begin in a sandbox's environment. */
    int found;
};

static bool is_of_a_sandbox(const struct search *search, const char *pid)
{
    char *path = text_format("/proc/%s/environ", pid);
    struct buffer variables = {0};
    bool found = false;
    file_read(path, &variables);
    for (size_t at = 0; !found && at < variables.size; at += strlen(variables.data + at) + 1)
        found = text_starts_with(variables.data + at, search->home) ||
                text_starts_with(variables.data + at, search->tmp);
    buffer_free(&variables);
    free(path);
    return found;
}

static void kill_if_left_over(void *context, const char *name)
{
    struct search *search = context;
    pid_t pid = (pid_t)strtol(name, NULL, 10);
    /* Opened first, so that the signal cannot reach a newer process with the same number. */
    int handle = pid > 0 && pid != getpid() ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
    if (handle < 0)
        return;
    if (is_of_a_sandbox(search, name))
        search->found += syscall(SYS_pidfd_send_signal, handle, SIGKILL, NULL, 0) == 0;
    close(handle);
}

/*
 * Keepers end their sandboxes when the worker dies, but that takes a moment, and they may have been killed
 * too. Every kernel has its template's variables, and without namespaces every child has its sandbox's.
 */
void leftovers_end_processes(const char *root)
{
    struct search search = {text_format("HOME=%s/", root), text_format("TMPDIR=%s/", root)};
    for (int round = 0; round < KILL_ROUNDS; round++) {
        search.found = 0;
        leftovers_each("/proc", kill_if_left_over, &search);
        if (search.found == 0)
            break;
        uv_sleep(KILL_ROUND_MS);
    }
    if (search.found > 0)
        log_warning("%d processes of an earlier run were killed, but have not ended", search.found);
    free(search.home);
    free(search.tmp);
}

bool leftovers_set_aside(const struct volume_roots *roots, const char *id, const char *why)
{
    char *home = text_format("%s/%s/home", roots->homes, id);
    char *shelf =
        text_format("%.*s/unclaimed", (int)(strrchr(roots->homes, '/') - roots->homes), roots->homes);
    char *target = text_format("%s/%s", shelf, id);
    char *folder = text_format("%s/%s", roots->homes, id);
    int merged = layers_merge(roots->shelf, folder, VOLUME_HOME, home);
    bool is_safe = merged == 0 && tree_is_empty(home);
    if (!is_safe) {
        errno = -merged;
        is_safe = merged == 0 && folder_make(shelf, 0700) == 0 && chmod(home, 0700) == 0 &&
                  rename(home, target) == 0;
        if (is_safe)
            log_warning(
                "A session's files were set aside in %s, since %s. Take what you need, and delete it.",
                target, why);
        else
            log_error("The files in %s belong to no session, and cannot be set aside: %s.", home,
                      strerror(errno));
    }
    free(folder);
    free(target);
    free(shelf);
    free(home);
    return is_safe;
}

static void tidy(void *context, const char *id)
{
    const struct volume_roots *roots = context;
    json_t *record = volume_read_record(roots, id);
    char *folder = text_format("%s/%s", roots->homes, id);
    if (record && json_get_integer(record, "format", 0) != VOLUME_RECORD_FORMAT)
        log_warning("%s is from a later version of kernelgate, and is left as it is", folder);
    else if (record ? !json_get_text(record, "session")
                    : leftovers_set_aside(roots, id, "nothing says whose they are"))
        tree_remove(folder);
    free(folder);
    json_decref(record);
}

static void hold_snapshots(void *context, const char *id)
{
    const struct volume_roots *roots = context;
    char *folder = text_format("%s/%s", roots->homes, id);
    layers_hold_again(roots->shelf, folder);
    free(folder);
}

void leftovers_tidy(const struct volume_roots *roots)
{
    leftovers_each(roots->homes, hold_snapshots, (void *)roots);
    leftovers_each(roots->homes, tidy, (void *)roots);
}

static void tidy_packages(void *context, const char *id)
{
    const struct volume_roots *roots = context;
    char *folder = text_format("%s/%s", roots->homes, id),
         *packages = text_format("%s/%s", roots->packages, id);
    if (access(folder, F_OK) != 0 && errno == ENOENT)
        tree_remove(packages);
    free(packages);
    free(folder);
}

void leftovers_tidy_packages(const struct volume_roots *roots)
{
    leftovers_each(roots->packages, tidy_packages, (void *)roots);
}
