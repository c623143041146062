#include "gateway/transfer/serve.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

struct serving {
    struct http_request *request;
    struct transfer_target target;
    struct transfer *transfer;
    folder_handler *on_folder;
};

/* Never a script or a style sheet: with the `nosniff` of every reply, no page can then load one as such. */
static const char *media_type(const char *name)
{
    static const char *const types[][2] = {
        {".csv", "text/csv; charset=utf-8"},
        {".gif", "image/gif"},
        {".html", "text/html; charset=utf-8"},
        {".jpeg", "image/jpeg"},
        {".jpg", "image/jpeg"},
        {".json", "application/json"},
        {".log", "text/plain; charset=utf-8"},
        {".md", "text/plain; charset=utf-8"},
        {".mp3", "audio/mpeg"},
        {".mp4", "video/mp4"},
        {".pdf", "application/pdf"},
        {".png", "image/png"},
        {".py", "text/plain; charset=utf-8"},
        {".svg", "image/svg+xml"},
        {".txt", "text/plain; charset=utf-8"},
        {".wav", "audio/wav"},
        {".webp", "image/webp"},
        {".zip", "application/zip"},
    };
    const char *extension = strrchr(name, '.');
    for (size_t i = 0; extension && i < COUNT_OF(types); i++) {
        if (strcasecmp(extension, types[i][0]) == 0)
            return types[i][1];
    }
    return "application/octet-stream";
}

static void set_disposition(struct http_request *request, const char *name)
{
    struct buffer value = {0};
    buffer_printf(&value, "%s; filename*=UTF-8''", http_query(request, "download") ? "attachment" : "inline");
    text_append_url_encoded(&value, name);
    http_set_header(request, "Content-Disposition", "%s", value.data);
    buffer_free(&value);
}

/* Ends the serving, and gives back the request to finish. */
static struct http_request *serving_end(struct serving *serving)
{
    struct http_request *request = serving->request;
    http_on_gone(request, NULL, NULL);
    http_on_drain(request, NULL, NULL);
    transfer_cancel(serving->transfer);
    free(serving);
    return request;
}

static void on_opened(void *context, json_t *entry)
{
    struct serving *serving = context;
    struct http_request *request = serving->request;
    if (!text_equal(json_get_text(entry, "type"), "file")) {
        folder_handler *on_folder = serving->on_folder;
        struct transfer_target target = serving->target;
        on_folder(serving_end(serving), &target);
        return;
    }
    const char *name = json_get_text(entry, "name");
    http_set_header(request, "Content-Security-Policy", "sandbox");
    set_disposition(request, name);
    http_begin(request, 200, media_type(name), json_get_integer(entry, "size", 0));
    if (text_equal(request->method, "HEAD"))
        http_end(serving_end(serving));
}

static void on_data(void *context, const char *data, size_t size)
{
    struct serving *serving = context;
    if (!http_write(serving->request, data, size))
        transfer_pause(serving->transfer);
}

static void on_done(void *context, json_t *ok, const struct failure *failure)
{
    struct serving *serving = context;
    serving->transfer = NULL;
    if (failure)
        http_fail(serving_end(serving), failure);
    else
        http_end(serving_end(serving));
}

static void on_drain(void *context)
{
    transfer_resume(((struct serving *)context)->transfer);
}

static void on_gone(void *context)
{
    http_abort(serving_end(context));
}

void transfer_serve(struct http_request *request, const struct transfer_target *target,
                    folder_handler *on_folder)
{
    static const struct download_callbacks callbacks = {on_opened, on_data, on_done};
    struct serving *serving = memory_new(sizeof *serving);
    serving->request = request;
    serving->target = *target;
    serving->on_folder = on_folder;
    serving->transfer = transfer_download(target, &callbacks, serving);
    http_on_drain(request, on_drain, serving);
    http_on_gone(request, on_gone, serving);
}
