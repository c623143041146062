/* The filesystem service: Connect's unary calls, in JSON. */
#include "gateway/doors/e2b/e2b.h"

#include "gateway/transfer/transfer.h"
#include "kernelgate/aliases.h"

enum {
    FOLDER_BYTES = 4096 /* E2B gives a folder's own size on disk, which is one block. */
};

json_t *e2b_entry_path(const json_t *entry, const char *asked)
{
    const char *path = json_get_text(entry, "path"), *below = asked ? alias_strip(ALIASES_ALL, asked) : NULL;
    if (path[0] == '/')
        return json_string(path);
    return json_sprintf("%.*s%s%s", below ? (int)(below - asked) : (int)strlen(E2B_HOME),
                        below ? asked : E2B_HOME, *path ? "/" : "", path);
}

/* As in E2B, a link has the type and mode of what it reaches, and its own permissions. */
json_t *e2b_entry(const json_t *entry, const char *asked)
{
    const json_t *reached = json_object_get(entry, "leads_to"), *subject = reached ? reached : entry;
    const char *type = json_get_text(entry, "type");
    json_t *path = e2b_entry_path(entry, asked);
    const char *name = strrchr(json_string_value(path), '/') + 1;
    bool folder = text_equal(type, "folder");
    char permissions[] = "-rwxrwxrwx";
    permissions[0] = folder ? 'd' : text_equal(type, "link") ? 'L' : '-';
    for (int bit = 0; bit < 9; bit++) {
        if (!(json_get_integer(entry, "mode", 0) & 1 << bit))
            permissions[9 - bit] = '-';
    }
    const char *kind = json_get_text(subject, "type");
    return json_pack(
        "{ss so ss so si ss ss ss so so* sO*}", "name", name, "path", path, "type",
        text_equal(kind, "folder") ? "FILE_TYPE_DIRECTORY"
        : text_equal(kind, "link") ? "FILE_TYPE_SYMLINK"
                                   : "FILE_TYPE_FILE",
        "size", json_sprintf("%lld", folder ? FOLDER_BYTES : (long long)json_get_integer(entry, "size", 0)),
        "mode", (int)json_get_integer(subject, "mode", 0) & 0777, "permissions", permissions, "owner", "user",
        "group", "user", "modifiedTime", json_from_time(json_get_integer(entry, "modified_at", 0)),
        "symlinkTarget",
        reached ? e2b_entry_path(reached, asked) : json_incref(json_object_get(entry, "target")), "metadata",
        json_object_get(entry, "attributes"));
}

/* Protocol Buffers leave out a string that is empty. */
static const char *text_of(const struct http_request *request, const char *name)
{
    const char *text = json_get_text(request->json, name);
    return text ? text : "";
}

static struct transfer_target target_of(struct http_request *request, const char *name)
{
    return (struct transfer_target){request->gateway->hub, request->caller, e2b_sandbox_id(request),
                                    text_of(request, name)};
}

static void on_entry(void *context, json_t *ok, const struct failure *failure)
{
    const char *asked = text_of(context, *text_of(context, "destination") ? "destination" : "path");
    if (failure)
        http_fail(context, failure);
    else if (!json_get_flag(ok, "created", true))
        http_reply_json(context, 409,
                        json_pack("{ss ss}", "code", "already_exists", "message", "The folder exists."));
    else
        http_reply_json(context, 200,
                        json_pack("{so}", "entry", e2b_entry(json_object_get(ok, "entry"), asked)));
}

static void on_listed(void *context, json_t *ok, const struct failure *failure)
{
    if (failure) {
        http_fail(context, failure);
    } else if (json_get_flag(ok, "truncated", false)) {
        http_refuse(context, FAILURE_TOO_LARGE,
                    "The folder holds more than one listing can; list its subfolders.");
    } else {
        json_t *entries = json_array(), *found = json_object_get(ok, "entries");
        for (size_t i = 0; i < json_array_size(found); i++)
            json_array_append_new(entries, e2b_entry(json_array_get(found, i), text_of(context, "path")));
        http_reply_json(context, 200, json_pack("{so}", "entries", entries));
    }
}

static void on_removed(void *context, json_t *ok, const struct failure *failure)
{
    if (failure && failure->code != FAILURE_NOT_FOUND)
        http_fail(context, failure);
    else
        http_reply_json(context, 200, json_object());
}

void e2b_list_folder(struct http_request *request)
{
    struct transfer_target target = target_of(request, "path");
    int64_t depth = json_get_integer(request->json, "depth", 1);
    transfer_list(&target, depth < 1 ? 1 : depth > 64 ? 64 : (int)depth, on_listed, request);
}

void e2b_stat(struct http_request *request)
{
    struct transfer_target target = target_of(request, "path");
    transfer_stat(&target, on_entry, request);
}

void e2b_make_folder(struct http_request *request)
{
    struct transfer_target target = target_of(request, "path");
    transfer_make_folder(&target, on_entry, request);
}

void e2b_move(struct http_request *request)
{
    struct transfer_target target = target_of(request, "source");
    transfer_move(&target, text_of(request, "destination"), true, on_entry, request);
}

void e2b_remove(struct http_request *request)
{
    struct transfer_target target = target_of(request, "path");
    transfer_delete(&target, on_removed, request);
}
