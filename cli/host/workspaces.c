#include "cli/host/workspaces.h"

#include <errno.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/host/program.h"
#include "cli/host/state.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    READ_ONLY_MAX_PARTS = 16 /* CONFINEMENT_MAX_READ_ONLY */
};

static char *expand_home(const char *path)
{
    const char *home = getenv("HOME");
    return home && text_starts_with(path, "~/") ? text_format("%s%s", home, path + 1) : text_copy(path);
}

/* With every link resolved, as far as it exists. To free(). */
static char *resolve(const char *path)
{
    char *resolved = realpath(path, NULL);
    if (resolved || text_equal(path, ".") || text_equal(path, "/"))
        return resolved ? resolved : text_copy(path);
    const char *slash = strrchr(path, '/');
    char *parent = !slash ? text_copy(".") : memory_copy(path, slash == path ? 1 : slash - path);
    char *resolved_parent = resolve(parent);
    resolved = text_format("%s/%s", text_equal(resolved_parent, "/") ? "" : resolved_parent,
                           slash ? slash + 1 : path);
    free(resolved_parent);
    free(parent);
    return resolved;
}

static bool is_within(const char *path, const char *folder)
{
    size_t length = text_equal(folder, "/") ? 0 : strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '\0' || path[length] == '/');
}

static int check_apart(const char *folder, const char *ours, const char *what, const char *flag,
                       struct failure *failure)
{
    char *resolved = resolve(ours);
    int rv = 0;
    if (is_within(resolved, folder) || is_within(folder, resolved))
        rv = failure_set(
            failure, FAILURE_BAD_REQUEST,
            "Cannot serve %s: it overlaps %s, %s, which code must not reach. Serve a folder apart from "
            "that, or move that with %s.",
            folder, what, resolved, flag);
    free(resolved);
    return rv;
}

static int check_read_only(const json_t *paths, struct failure *failure)
{
    int parts = 0;
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i)), *at = path;
        do {
            size_t size = strcspn(at, "/");
            if (size <= 2 && strspn(at, ".") == size)
                return failure_set(
                    failure, FAILURE_BAD_REQUEST,
                    "workspaces.read_only takes plain relative paths such as .git/hooks, not `%s`.", path);
            parts++;
            at += size;
        } while (*at++ != '\0');
    }
    if (parts > READ_ONLY_MAX_PARTS)
        return failure_set(
            failure, FAILURE_BAD_REQUEST,
            "The paths of workspaces.read_only may have %d parts in all: list a folder above some.",
            READ_ONLY_MAX_PARTS);
    return 0;
}

/*
 * Code can write in the folder, and a .venv or node_modules/.bin there is often on PATH. We must not take
 * bwrap or redis-server from it. A Python that the person has named is their own choice.
 */
static void take_off_path(struct settings *settings, const char *folder)
{
    const char *named = settings_text(settings, "python.path");
    char *python = *named ? program_find(named) : NULL, *entries = text_copy(getenv("PATH"));
    if (python)
        settings_set(settings, "python.path", python, &(struct failure){0});
    struct buffer kept = {0};
    for (char *rest = entries, *entry; (entry = strsep(&rest, ":"));) {
        char *resolved = *entry == '/' ? resolve(entry) : NULL;
        if (resolved && !is_within(resolved, folder) && !is_within(entry, folder))
            buffer_printf(&kept, "%s%s", kept.size > 0 ? ":" : "", entry);
        free(resolved);
    }
    setenv("PATH", kept.size > 0 ? kept.data : "/usr/bin:/bin", 1);
    buffer_free(&kept);
    free(entries);
    free(python);
}

int workspaces_prepare_folder(struct settings *settings, struct failure *failure)
{
    if (settings_text(settings, "workspaces.folder")[0] == '\0')
        return 0;
    char *given = expand_home(settings_text(settings, "workspaces.folder")), *folder = resolve(given);
    char *state = state_folder(settings), *dir = expand_home(settings_text(settings, "workspaces.dir"));
    const char *store = settings_text(settings, "store.url");
    struct stat status;
    int error = stat(folder, &status) != 0 ? errno : S_ISDIR(status.st_mode) ? 0 : ENOTDIR, rv;
    if (error != 0)
        rv = failure_set(failure, FAILURE_BAD_REQUEST,
                         "Cannot serve %s: %s. --folder takes a folder that exists.", given, strerror(error));
    else if (check_read_only(settings_list(settings, "workspaces.read_only"), failure) != 0 ||
             check_apart(folder, state, "the state folder", "--state-dir", failure) != 0 ||
             (*dir && check_apart(folder, dir, "everyone's workspaces", "workspaces.dir", failure) != 0) ||
             (text_starts_with(store, "file:///") &&
              check_apart(folder, store + strlen("file://"), "the store", "store.url", failure) != 0))
        rv = failure->code;
    else
        rv = settings_set(settings, "workspaces.folder", folder, failure);
    if (rv == 0)
        take_off_path(settings, folder);
    free(given);
    free(folder);
    free(state);
    free(dir);
    return rv;
}

int workspaces_prepare_dir(struct settings *settings, const struct identity *identity,
                           struct failure *failure)
{
    const char *given = settings_text(settings, "workspaces.dir");
    char *path = *given ? expand_home(given) : state_path(settings, "workspaces"), *dir = resolve(path);
    int rv =
        is_within(settings_text(settings, "state.dir"), dir)
            ? failure_set(
                  failure, FAILURE_BAD_REQUEST,
                  "workspaces.dir, %s, holds the state folder, which would then be somebody's workspace: "
                  "give it a folder of its own.",
                  dir)
            : identity_make_folder(identity, dir, failure);
    if (rv == 0)
        rv = settings_set(settings, "workspaces.dir", dir, failure);
    free(path);
    free(dir);
    return rv;
}

/* getpwuid's result lasts only until the next call. */
static void name_user(uid_t uid, char *name, size_t size)
{
    const struct passwd *account = getpwuid(uid);
    if (account)
        snprintf(name, size, "%s", account->pw_name);
    else
        snprintf(name, size, "user %u", (unsigned)uid);
}

/* To free(). */
static char *advise(const char *folder, const char *runner)
{
    struct stat status;
    if (stat(folder, &status) != 0)
        return text_copy("A folder above it keeps that user out: start kernelgate as its owner, or move it.");
    if (status.st_uid == geteuid())
        return text_copy("Its own permissions forbid that.");
    if (status.st_uid == 0)
        return text_format(
            "It is root's, and code never runs as root: give it to an ordinary user, or let %s in.", runner);
    char owner[64];
    name_user(status.st_uid, owner, sizeof owner);
    return text_format("It belongs to %s: start kernelgate as that user.", owner);
}

static void announce_folder(const char *folder, const char *dir)
{
    char *covered = text_format("%s/operator/default", dir);
    log_info("The operator's workspace `default` is the folder %s.", folder);
    if (access(covered, F_OK) == 0)
        log_warning("The earlier workspace `default` stays in %s. Rename that folder to use it too.",
                    covered);
    free(covered);
}

int workspaces_check_folder(const struct settings *settings, struct failure *failure)
{
    const char *folder = settings_text(settings, "workspaces.folder");
    if (!*folder)
        return 0;
    announce_folder(folder, settings_text(settings, "workspaces.dir"));
    if (access(folder, R_OK | W_OK | X_OK) == 0)
        return 0;
    char runner[64];
    name_user(geteuid(), runner, sizeof runner);
    char *advice = advise(folder, runner);
    int rv = 0;
    if (access(folder, R_OK | X_OK) == 0)
        log_warning("Code runs as %s, who can read %s but not write there. %s", runner, folder, advice);
    else
        rv = failure_set(failure, FAILURE_BAD_REQUEST, "Code runs as %s, who cannot read %s. %s", runner,
                         folder, advice);
    free(advice);
    return rv;
}
