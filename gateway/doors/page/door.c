/* Serves the browser notebook: its page, its assets, the frame for outputs that need scripts, and sign-in. */
#include "gateway/doors/door.h"

#include <stdlib.h>
#include <string.h>

#include "gateway/doors/page/files.h"
#include "gateway/doors/page/sign_in.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

/* Inline styles are how CodeMirror, KaTeX and outputs lay themselves out. They can fetch from no other host.
 */
#define PAGE_POLICY                                                                                          \
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "        \
    "media-src 'self' data:; font-src 'self'; connect-src 'self'; frame-src 'self'; base-uri 'none'; "       \
    "form-action 'none'; frame-ancestors 'none'"

/* `sandbox` holds even if the frame is opened by itself. 'self' is left out, so the API is beyond its reach.
 */
#define FRAME_POLICY                                                                                         \
    "sandbox allow-scripts allow-downloads; default-src 'unsafe-inline' 'unsafe-eval' data: blob:%s; "       \
    "base-uri 'none'; form-action 'none'; frame-ancestors 'self'"

struct page {
    struct page_files *files;
    struct buffer output_sources; /* Each with a space before it. */
};

static void serve_page(struct http_request *request)
{
    struct page *page = request->shared_state;
    http_set_header(request, "Referrer-Policy", "same-origin");
    if (http_query(request, "token")) {
        sign_in_by_link(request);
        return;
    }
    http_set_header(request, "Content-Security-Policy", PAGE_POLICY);
    page_files_serve(page->files, request, "index.html");
}

static void serve_frame(struct http_request *request)
{
    struct page *page = request->shared_state;
    const struct buffer *sources = &page->output_sources;
    http_set_header(request, "Content-Security-Policy", FRAME_POLICY, sources->size > 0 ? sources->data : "");
    http_set_header(request, "Referrer-Policy", "no-referrer");
    page_files_serve(page->files, request, "frame.html");
}

static void serve_asset(struct http_request *request)
{
    struct page *page = request->shared_state;
    char *name = text_format("assets/%s", http_param(request, "name"));
    page_files_serve(page->files, request, name);
    free(name);
}

static bool is_site(const char *text)
{
    return (text_starts_with(text, "https://") || text_starts_with(text, "http://")) &&
           !strpbrk(text, " \t\r\n;,'");
}

static int open_page(struct gateway *gateway, void **state, struct failure *failure)
{
    const json_t *listed = settings_list(gateway->settings, "notebook.output_sources");
    struct buffer sources = {0};
    for (size_t i = 0; i < json_array_size(listed); i++) {
        const char *source = json_string_value(json_array_get(listed, i));
        if (!is_site(source)) {
            buffer_free(&sources);
            return failure_set(
                failure, FAILURE_BAD_REQUEST,
                "notebook.output_sources has `%.200s`, which is not a site such as https://example.org.",
                source);
        }
        buffer_printf(&sources, " %s", source);
    }
    struct page *page = memory_new(sizeof *page);
    *page = (struct page){.files = page_files_open(), .output_sources = sources};
    *state = page;
    return 0;
}

static void free_page(void *state)
{
    struct page *page = state;
    if (!page)
        return;
    page_files_free(page->files);
    buffer_free(&page->output_sources);
    free(page);
}

static const struct route routes[] = {
    {"GET", "/", serve_page},
    {"GET", "/frame", serve_frame},
    {"GET", "/assets/{name}", serve_asset},
    {"GET", "/sign-in", sign_in_describe, .authenticate = sign_in_guard},
    {"POST", "/sign-in", sign_in_by_form, .body = BODY_JSON, .max_body_bytes = 4096,
     .fields = FIELDS({"token", FIELD_TEXT, "The token to sign in with.", .required = true})},
    {"DELETE", "/sign-in", sign_out, .max_body_bytes = 4096},
    {0},
};

const struct door page_door = {
    .name = "page", .routes = routes, .authenticate = guard_public, .open = open_page, .free = free_page};
