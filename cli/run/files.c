#include "cli/run/files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/api.h"
#include "kernelgate/file.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

/* Both are the protocol's: see docs/files.md. */
enum {
    DONE_MAX_PATHS = 1000,
    LISTING_MAX_DEPTH = 64
};

static int fail_to_read(const char *path, struct failure *failure)
{
    return failure_set(failure, FAILURE_BAD_REQUEST, "Cannot read %s: %s.", path, strerror(errno));
}

int run_files_check(const json_t *paths, struct failure *failure)
{
    json_t *by_name = json_object();
    int rv = 0;
    for (size_t i = 0; rv == 0 && i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i));
        const char *namesake = json_get_text(by_name, basename(path));
        struct stat found;
        if (stat(path, &found) != 0 || access(path, R_OK) != 0)
            rv = fail_to_read(path, failure);
        else if (S_ISDIR(found.st_mode))
            rv = failure_set(failure, FAILURE_BAD_REQUEST, "%s is a folder: give --upload each of its files.",
                             path);
        else if (namesake && !text_equal(namesake, path))
            rv =
                failure_set(failure, FAILURE_BAD_REQUEST,
                            "%s and %s would have the same name in the session: rename one.", namesake, path);
        json_object_set_nocheck(by_name, basename(path), json_array_get(paths, i));
    }
    json_decref(by_name);
    return rv;
}

int run_files_upload(const struct endpoint *endpoint, const char *session, const json_t *paths,
                     struct failure *failure)
{
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i));
        FILE *source = fopen(path, "rbe");
        if (!source)
            return fail_to_read(path, failure);
        int rv = api_upload(endpoint, session, basename(path), source, failure);
        fclose(source);
        if (rv != 0)
            return rv;
    }
    return 0;
}

/* Adds every file of the session to `names`. False if there may be more. */
static bool add_whole_folder(const struct endpoint *endpoint, const char *session, json_t *names,
                             struct printer *printer)
{
    struct failure failure;
    char *path = text_format("/v1/sessions/%s/files/?depth=%d", session, LISTING_MAX_DEPTH);
    json_t *listing = api_call(endpoint, "GET", path, NULL, &failure);
    const json_t *entries = json_object_get(listing, "entries");
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        if (text_equal(json_get_text(entry, "type"), "file"))
            json_object_set_new(names, json_get_text(entry, "path"), json_true());
    }
    bool whole = listing && !json_get_flag(listing, "truncated", false);
    if (!whole)
        printer_remark(printer, "Not every file can be saved. %s",
                       !listing ? failure.message : "The code wrote too many: put them in an archive.");
    json_decref(listing);
    free(path);
    return whole;
}

/* The working folder is also $HOME, so its hidden entries are libraries' caches and settings. */
static bool is_wanted(const char *name)
{
    return name[0] != '.' && !strstr(name, "/../") && !strstr(name, "__pycache__/");
}

static int download_file(const struct endpoint *endpoint, const char *session, const char *name,
                         const char *path, struct failure *failure)
{
    char *parent = memory_copy(path, strrchr(path, '/') - path);
    FILE *target = folder_make(parent, 0777) == 0 ? fopen(path, "wbe") : NULL;
    free(parent);
    int rv = target ? api_download(endpoint, session, name, target, failure) : 0;
    if (!target || fclose(target) != 0)
        rv = failure_set(failure, FAILURE_UNAVAILABLE, "%s.", strerror(errno));
    if (rv != 0 && target)
        unlink(path);
    return rv;
}

/* Downloads go into a folder of their own, so that code cannot replace a file of the user's. */
bool run_files_download(const struct endpoint *endpoint, const char *session, json_t *written,
                        struct printer *printer)
{
    bool complete =
        json_object_size(written) < DONE_MAX_PATHS || add_whole_folder(endpoint, session, written, printer);
    const char *name;
    json_t *unused;
    json_object_foreach(written, name, unused)
    {
        if (!is_wanted(name))
            continue;
        struct failure failure;
        char *path = text_format("%s/%s-files/%s", printer->folder, printer->stem, name);
        int rv = download_file(endpoint, session, name, path, &failure);
        if (rv == 0)
            printer_saved(printer, path);
        else if (rv != FAILURE_NOT_FOUND) /* A later cell deleted it. */
            printer_remark(printer, "Cannot save %s: %s", path, failure.message);
        complete &= rv == 0 || rv == FAILURE_NOT_FOUND;
        free(path);
    }
    return complete;
}
