#include "gateway/toolbox/artifacts.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gateway/toolbox/sessions.h"
#include "gateway/transfer/transfer.h"
#include "kernelgate/crypto.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

#define FOLDER "artifacts"

enum {
    MAX_FILE_BYTES = 50000000,
    MAX_KEPT_FILES = 20,
    MAX_LENT_FILES = 10,
    MAX_LENT_BYTES = 50000000,
};

/* Carries files from one session to another, one at a time. */
struct copier {
    struct tool_call *call;
    struct caller caller;
    char from[ID_SIZE], to[ID_SIZE];
    json_t *files;
    size_t next;
    artifacts_callback *done;
};

static struct copier *copier_new(struct tool_call *call, const char *from, const char *to,
                                 artifacts_callback *done)
{
    struct copier *copier = memory_new(sizeof *copier);
    *copier = (struct copier){call, tool_internal_caller(call), .files = json_array(), .done = done};
    snprintf(copier->from, sizeof copier->from, "%s", from);
    snprintf(copier->to, sizeof copier->to, "%s", to);
    return copier;
}

static struct transfer_target target_in(struct copier *copier, const char *session, const char *path)
{
    /* In the token's own session it stays tied, or it would reach a workspace that it was not given. */
    const char *own = copier->call->user->caller.session;
    snprintf(copier->caller.session, sizeof copier->caller.session, "%s",
             text_equal(session, own) ? own : "");
    return (struct transfer_target){copier->call->user->gateway->hub, &copier->caller, session, path};
}

static void give_up(json_t *file, const char *reason)
{
    json_object_del(file, "path");
    json_object_set_new(file, "error", json_from_bytes(reason, strlen(reason)));
}

static void carry_next(struct copier *copier);

static void on_written(void *context, json_t *ok, const struct failure *failure)
{
    struct copier *copier = context;
    json_t *file = json_array_get(copier->files, copier->next++);
    if (failure)
        give_up(file, failure->message);
    else
        json_object_set(file, "size", json_object_get(json_object_get(ok, "entry"), "size"));
    carry_next(copier);
}

static void on_read(void *context, json_t *entry, const char *data, size_t size,
                    const struct failure *failure)
{
    struct copier *copier = context;
    const char *path = json_get_text(json_array_get(copier->files, copier->next), "path");
    struct transfer_target target = target_in(copier, copier->to, path);
    if (failure)
        on_written(copier, NULL, failure);
    else
        transfer_write(&target, data, size, on_written, copier);
}

static void carry_next(struct copier *copier)
{
    json_t *file = json_array_get(copier->files, copier->next);
    if (file && json_get_text(file, "path")) {
        struct transfer_target source = target_in(copier, copier->from, json_get_text(file, "name"));
        transfer_read(&source, MAX_FILE_BYTES, on_read, copier);
        return;
    }
    copier->done(copier->call, copier->files);
    json_decref(copier->files);
    free(copier);
}

static size_t find_newest(const json_t *entries)
{
    size_t newest = 0;
    for (size_t i = 1; i < json_array_size(entries); i++)
        if (json_get_integer(json_array_get(entries, i), "modified_at", 0) >
            json_get_integer(json_array_get(entries, newest), "modified_at", 0))
            newest = i;
    return newest;
}

/* A failure means that there is no such session or folder yet, or that they cannot be had just now. */
static void on_listed(void *context, json_t *ok, const struct failure *failure)
{
    struct copier *copier = context;
    json_t *entries = json_object_get(ok, "entries");
    int64_t room = MAX_LENT_BYTES;
    for (int i = 0; i < MAX_LENT_FILES && json_array_size(entries); i++) {
        size_t newest = find_newest(entries);
        const json_t *entry = json_array_get(entries, newest);
        const char *path = json_get_text(entry, "path");
        int64_t size = json_get_integer(entry, "size", 0);
        if (size <= room) {
            room -= size;
            json_array_insert_new(copier->files, 0, json_pack("{ss ss}", "name", path, "path", path));
        }
        json_array_remove(entries, newest);
    }
    carry_next(copier);
}

void artifacts_copy_in(struct tool_call *call, const char *session, artifacts_callback *done)
{
    struct copier *copier = copier_new(call, call->user->default_session, session, done);
    struct transfer_target folder = target_in(copier, copier->from, FOLDER);
    transfer_list(&folder, 1, on_listed, copier);
}

/* After a failure, each write says why it could not be done. */
static void on_keeper_ready(void *context, json_t *session, const struct failure *failure)
{
    carry_next(context);
}

static void choose(json_t *files, const json_t *paths, bool in_folders)
{
    for (size_t i = 0; i < json_array_size(paths) && json_array_size(files) <= MAX_KEPT_FILES; i++) {
        const char *name = json_string_value(json_array_get(paths, i)), *slash = strrchr(name, '/');
        char tag[9];
        if ((slash != NULL) != in_folders || name[0] == '.' || name[0] == '/' || strstr(name, "/.") ||
            strstr(name, "__pycache__/"))
            continue;
        crypto_random_hex(tag, sizeof tag);
        json_t *file = json_pack("{ss so}", "name", name, "path",
                                 json_sprintf(FOLDER "/%s_%s", tag, slash ? slash + 1 : name));
        json_array_append_new(files, file);
        if (json_array_size(files) > MAX_KEPT_FILES)
            give_up(file, "One run keeps at most 20 files, so neither this nor any later one was kept.");
    }
}

void artifacts_keep(struct tool_call *call, const char *session, const json_t *paths,
                    artifacts_callback *done)
{
    struct copier *copier = copier_new(call, session, call->user->default_session, done);
    /* Files outside subfolders come first, so that an unpacked archive cannot crowd out the result. */
    choose(copier->files, paths, false);
    choose(copier->files, paths, true);
    if (json_array_size(copier->files))
        sessions_ensure(call->user->gateway, &copier->caller, copier->to, on_keeper_ready, copier);
    else
        carry_next(copier);
}
