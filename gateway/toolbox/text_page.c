#include "gateway/toolbox/text_page.h"

#include "gateway/toolbox/screen.h"

json_t *text_page_result(const struct tool_call *call, const char *text, size_t size, json_t *structured)
{
    size_t page_bytes = (size_t)settings_integer(call->user->gateway->settings, "mcp.output_bytes");
    size_t start = (size_t)json_get_integer(call->arguments, "offset", 0);
    start = start < size ? screen_character_start(text, start) : size;
    size_t end = size - start > page_bytes ? screen_character_start(text, start + page_bytes) : size;
    const char *page = size ? text + start : "";

    struct buffer shown = {0};
    buffer_append(&shown, page, end - start);
    json_object_set_new(structured, "text", json_from_bytes(page, end - start));
    json_object_set_new(structured, "size", json_integer((json_int_t)size));
    if (end < size) {
        json_object_set_new(structured, "next_offset", json_integer((json_int_t)end));
        buffer_printf(&shown, "\n[Bytes %zu to %zu of %zu. For more, call again with offset %zu.]", start,
                      end, size, end);
    }
    json_t *result = tool_result(structured, shown.size ? shown.data : "No text.");
    buffer_free(&shown);
    return result;
}
