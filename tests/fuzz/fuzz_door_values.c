/* Values that one door alone takes apart. Those functions are static, so their files are included. */
#include <assert.h>

/* NOLINTBEGIN(bugprone-suspicious-include) */
#include "gateway/doors/codebox/sessions.c"
#include "gateway/doors/e2b/listing.c"
#include "gateway/doors/e2b/signatures.c"
#include "gateway/doors/files/door.c"
#include "gateway/doors/guard.c"
#include "gateway/doors/jupyter/input.c"
#include "gateway/doors/mcp/modern.c"
#include "gateway/toolbox/output.c"
/* NOLINTEND(bugprone-suspicious-include) */

#include "gateway/http/internal.h"
#include "tests/fuzz/choice.h"

static struct exchange with_header(const char *name, const char *value)
{
    struct exchange exchange = {.head.headers = json_object()};
    json_object_set_new(exchange.head.headers, name, json_string_nocheck(value));
    return exchange;
}

static void check_memory_size(const char *text, size_t size)
{
    double mb = parse_size_mb(text);
    assert(mb >= 0 && isfinite(mb) && mb == floor(mb));
}

/* As a filter, and as a value that was encoded as the SDKs do it. */
static void check_metadata(const char *text, size_t size)
{
    json_decref(parse_metadata(text));
    struct buffer once = {0}, form = {0};
    buffer_append_text(&once, "");
    text_append_url_encoded(&once, text);
    buffer_append_text(&form, "key=");
    text_append_url_encoded(&form, once.data ? once.data : "");
    json_t *metadata = parse_metadata(form.data), *expected = json_from_bytes(text, strlen(text));
    assert(json_equal(json_object_get(metadata, "key"), expected));
    json_decref(metadata);
    json_decref(expected);
    buffer_free(&once);
    buffer_free(&form);
}

static void check_digests(const char *text, size_t size)
{
    char digest[SHA256_HEX_SIZE];
    struct exchange exchange = with_header("if-match", text);
    struct upload upload = {.request = &exchange.request};
    read_conditions(&upload);
    assert(!upload.sha256[0] || (size >= SHA256_HEX_SIZE + 1 && text_starts_with(text + 1, upload.sha256)));
    if (decode_signature(text, digest))
        assert(strspn(digest, "0123456789abcdef") == SHA256_HEX_SIZE - 1);
    json_decref(exchange.head.headers);
}

/* As the header, and as a password that must come back. */
static void check_basic(const char *text, size_t size)
{
    struct buffer header = {0}, pair = {0};
    buffer_printf(&pair, "user:%s", text);
    buffer_append_text(&header, "Basic ");
    base64_append(&header, pair.data, pair.size);
    struct exchange raw = with_header("authorization", text),
                    made = with_header("authorization", header.data);
    char *found = basic_password(&raw.request), *password = basic_password(&made.request);
    assert((!found || found[0] != '\0') && (text[0] ? text_equal(password, text) : !password));
    free(found);
    free(password);
    json_decref(raw.head.headers);
    json_decref(made.head.headers);
    buffer_free(&header);
    buffer_free(&pair);
}

static void check_typed_choices(const char *text, size_t size)
{
    json_t *items = utf8_is_valid(text, size) ? split_at_commas(text) : NULL;
    for (size_t i = 0; i < json_array_size(items); i++) {
        const char *item = json_string_value(json_array_get(items, i));
        assert(item[0] != '\0' && item[0] != ' ' && item[strlen(item) - 1] != ' ' && !strchr(item, ','));
    }
    json_decref(items);
}

/* As MCP's header, and as a name that must match its own encoded form and no other name. */
static void check_mcp_header(const char *text, size_t size)
{
    struct buffer header = {0};
    buffer_append_text(&header, ENCODED_START);
    base64_append(&header, text, strlen(text));
    buffer_append_text(&header, ENCODED_END);
    struct exchange raw = with_header("name", text), made = with_header("name", header.data);
    assert(!header_repeats(&(struct mcp_post){.http = &raw.request}, "name", "exec") ||
           strstr(text, "exec") || strstr(text, ENCODED_START));
    assert(!text[0] || header_repeats(&(struct mcp_post){.http = &made.request}, "name", text));
    json_decref(raw.head.headers);
    json_decref(made.head.headers);
    buffer_free(&header);
}

/* Clients decode an image strictly: whole groups of four, with padding only at the end. */
static void check_image(const char *text, size_t size)
{
    json_t *bundle = json_pack("{so}", "image/png", json_from_bytes(text, size));
    json_t *item = image_item(bundle, "image/png");
    const char *data = json_get_text(item, "data");
    if (data) {
        const char *end =
            data + strspn(data, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/");
        assert(strlen(data) % 4 == 0 && strspn(end, "=") == strlen(end) && strlen(end) <= 2);
    }
    json_decref(item);
    json_decref(bundle);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    static fuzz_check *const checks[] = {check_memory_size,   check_metadata,   check_digests, check_basic,
                                         check_typed_choices, check_mcp_header, check_image};
    return check_chosen(checks, COUNT_OF(checks), data, size);
}
