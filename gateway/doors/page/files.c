#include "gateway/doors/page/files.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/assets.h"
#include "kernelgate/gzip.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

struct page_file {
    char *name;
    const char *gzip; /* Within the executable. */
    size_t gzip_size;
    struct buffer plain; /* Made for the first client that takes no gzip. */
};

struct page_files {
    struct page_file *list;
    size_t count;
};

struct page_files *page_files_open(void)
{
    struct page_files *files = memory_new(sizeof *files);
    const struct asset *pack = asset_find("web/page.pack");
    assert(pack);
    for (const char *entry = pack->data; entry < pack->data + pack->size;) {
        size_t name_length = strcspn(entry, " ");
        char *line_end;
        size_t size = strtoul(entry + name_length, &line_end, 10);
        files->list = memory_resize(files->list, (files->count + 1) * sizeof *files->list);
        files->list[files->count++] = (struct page_file){
            .name = memory_copy(entry, name_length), .gzip = line_end + 1, .gzip_size = size};
        entry = line_end + 1 + size;
    }
    return files;
}

void page_files_free(struct page_files *files)
{
    for (size_t i = 0; i < files->count; i++) {
        free(files->list[i].name);
        buffer_free(&files->list[i].plain);
    }
    free(files->list);
    free(files);
}

static const char *content_type(const char *name)
{
    static const char *const types[][2] = {
        {".html", "text/html; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".svg", "image/svg+xml"},
        {".woff2", "font/woff2"},
    };
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (text_equal(strrchr(name, '.'), types[i][0]))
            return types[i][1];
    }
    return "application/octet-stream";
}

static void serve(struct page_file *file, struct http_request *request)
{
    /* An asset's name holds a hash of its content. */
    bool lasting = text_starts_with(file->name, "assets/");
    http_set_header(request, "Cache-Control", lasting ? "public, max-age=31536000, immutable" : "no-cache");
    http_set_header(request, "Vary", "Accept-Encoding");
    if (http_header_lists(request, "accept-encoding", "gzip")) {
        http_set_header(request, "Content-Encoding", "gzip");
        http_reply(request, 200, content_type(file->name), file->gzip, file->gzip_size);
        return;
    }
    if (!file->plain.data)
        gzip_append_decoded(&file->plain, file->gzip, file->gzip_size);
    http_reply(request, 200, content_type(file->name), file->plain.data, file->plain.size);
}

void page_files_serve(struct page_files *files, struct http_request *request, const char *name)
{
    for (size_t i = 0; i < files->count; i++) {
        if (text_equal(files->list[i].name, name)) {
            serve(&files->list[i], request);
            return;
        }
    }
    http_refuse(request, FAILURE_NOT_FOUND,
                "The notebook has no such file. If the gateway was upgraded, reload the page.");
}
