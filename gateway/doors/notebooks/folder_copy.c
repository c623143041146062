#include "gateway/doors/notebooks/folder_copy.h"

#include <stdlib.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    MAX_LEFT = 100,
    MAX_WAITING = 200000
};

struct copying {
    const struct transfer_target *from, *to;
    json_t *waiting, *entry, *left;
    int more_left;
    char *destination; /* Of `entry`. */
    struct transfer *download, *upload;
    transfer_done done;
    void *context;
};

static void copy_next(struct copying *copying);

static void copying_end(struct copying *copying, const struct failure *failure)
{
    json_t *ok = json_pack("{so si}", "left", copying->left, "more_left", copying->more_left);
    copying->done(copying->context, failure ? NULL : ok, failure);
    json_decref(ok);
    json_decref(copying->waiting);
    json_decref(copying->entry);
    free(copying->destination);
    free(copying);
}

static void leave_entry(struct copying *copying)
{
    if (json_array_size(copying->left) < MAX_LEFT)
        json_array_append(copying->left, json_object_get(copying->entry, "path"));
    else
        copying->more_left++;
}

static struct transfer_target at(const struct transfer_target *target, const char *path)
{
    struct transfer_target result = *target;
    result.path = path;
    return result;
}

/* A file that has gone or is closed to us must not keep all the others from being copied. */
static void on_read_failed(struct copying *copying, const struct failure *failure)
{
    if (failure->code != FAILURE_NOT_FOUND && failure->code != FAILURE_FORBIDDEN) {
        copying_end(copying, failure);
        return;
    }
    leave_entry(copying);
    copy_next(copying);
}

static void on_drained(void *context)
{
    struct copying *copying = context;
    if (copying->download)
        transfer_resume(copying->download);
}

static void on_uploaded(void *context, json_t *ok, const struct failure *failure)
{
    struct copying *copying = context;
    transfer_cancel(copying->download);
    copying->download = copying->upload = NULL;
    if (failure)
        copying_end(copying, failure);
    else
        copy_next(copying);
}

static void on_opened(void *context, json_t *entry)
{
    static const struct upload_callbacks callbacks = {on_drained, on_uploaded};
    struct copying *copying = context;
    struct transfer_target target = at(copying->to, copying->destination);
    copying->upload = transfer_upload(&target, json_get_integer(entry, "size", -1), &callbacks, copying);
    transfer_replace_nothing(copying->upload);
    if (json_get_integer(entry, "mode", 0) & 0100)
        transfer_make_executable(copying->upload);
}

static void on_data(void *context, const char *data, size_t size)
{
    struct copying *copying = context;
    if (!transfer_send(copying->upload, data, size))
        transfer_pause(copying->download);
}

static void on_downloaded(void *context, json_t *ok, const struct failure *failure)
{
    struct copying *copying = context;
    copying->download = NULL;
    if (!failure) {
        transfer_finish(copying->upload);
        return;
    }
    transfer_cancel(copying->upload);
    copying->upload = NULL;
    on_read_failed(copying, failure);
}

static void on_listed(void *context, json_t *listing, const struct failure *failure)
{
    struct copying *copying = context;
    json_t *entries = json_object_get(listing, "entries");
    if (failure) {
        on_read_failed(copying, failure);
        return;
    }
    bool fits = json_array_size(copying->waiting) + json_array_size(entries) <= MAX_WAITING;
    if (!fits || json_get_flag(listing, "truncated", false))
        leave_entry(copying);
    if (fits)
        json_array_extend(copying->waiting, entries);
    copy_next(copying);
}

static void on_folder_made(void *context, json_t *ok, const struct failure *failure)
{
    struct copying *copying = context;
    struct transfer_target source = at(copying->from, json_get_text(copying->entry, "path"));
    if (failure)
        copying_end(copying, failure);
    else
        transfer_list(&source, 1, on_listed, copying);
}

/* False if it is nothing that can be copied. */
static bool start_entry(struct copying *copying)
{
    static const struct download_callbacks callbacks = {on_opened, on_data, on_downloaded};
    const char *path = json_get_text(copying->entry, "path"), *type = json_get_text(copying->entry, "type");
    const char *reached = json_get_text(json_object_get(copying->entry, "leads_to"), "path");
    bool is_link_to_file =
        text_equal(json_get_text(json_object_get(copying->entry, "leads_to"), "type"), "file");
    free(copying->destination);
    copying->destination = text_format("%s/%s", copying->to->path, path);
    struct transfer_target source = at(copying->from, is_link_to_file ? reached : path);
    struct transfer_target target = at(copying->to, copying->destination);
    if (text_equal(type, "folder"))
        transfer_make_folder(&target, on_folder_made, copying);
    else if (text_equal(type, "file") || is_link_to_file)
        copying->download = transfer_download(&source, &callbacks, copying);
    else
        return false;
    return true;
}

static void copy_next(struct copying *copying)
{
    for (size_t count; (count = json_array_size(copying->waiting)) > 0;) {
        json_decref(copying->entry);
        copying->entry = json_incref(json_array_get(copying->waiting, count - 1));
        json_array_remove(copying->waiting, count - 1);
        if (start_entry(copying))
            return;
        leave_entry(copying);
    }
    copying_end(copying, NULL);
}

void folder_copy(const struct transfer_target *from, const struct transfer_target *to, transfer_done done,
                 void *context)
{
    struct copying *copying = memory_new(sizeof *copying);
    *copying = (struct copying){from,
                                to,
                                json_pack("[{ss ss}]", "path", from->path, "type", "folder"),
                                .left = json_array(),
                                .done = done,
                                .context = context};
    copy_next(copying);
}
