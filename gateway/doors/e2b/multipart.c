#include "gateway/doors/e2b/multipart.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    HEADERS_MAX_BYTES = 16384,
    BOUNDARY_MAX_BYTES = 200,
};

enum {
    IN_PREAMBLE,
    AFTER_DELIMITER,
    IN_CONTENT,
    AT_END,
    BROKEN
};

/* The value of a `; name=value` on the line at `text`, quoted or not, to free(); or NULL. */
static char *parameter(const char *text, const char *name)
{
    while (*(text += strcspn(text, ";\r")) == ';') {
        text += 1 + strspn(text + 1, " \t");
        size_t length = strcspn(text, "=;\r");
        if (text[length] != '=')
            continue;
        bool quoted = text[length + 1] == '"',
             wanted = length == strlen(name) && strncasecmp(text, name, length) == 0;
        const char *value = text + length + 1 + quoted;
        text = value + strcspn(value, quoted ? "\"\r" : "; \t\r");
        if (wanted)
            return memory_copy(value, text - value);
    }
    return NULL;
}

/* Forms escape only these in a file's name, and httpx also doubles a backslash. */
static void unescape(char *name)
{
    static const char *const escapes[][2] = {{"%22", "\""}, {"%0D", "\r"}, {"%0A", "\n"}, {"\\\\", "\\"}};
    const char *in = name;
    while (*in) {
        size_t i = 0;
        while (i < COUNT_OF(escapes) && !text_starts_with(in, escapes[i][0]))
            i++;
        *name++ = *(i < COUNT_OF(escapes) ? escapes[i][1] : in);
        in += i < COUNT_OF(escapes) ? strlen(escapes[i][0]) : 1;
    }
    *name = '\0';
}

bool multipart_init(struct multipart *parser, const char *content_type)
{
    *parser = (struct multipart){0};
    char *boundary = content_type && strncasecmp(content_type, "multipart/", 10) == 0
                         ? parameter(content_type, "boundary")
                         : NULL;
    if (boundary && *boundary && strlen(boundary) <= BOUNDARY_MAX_BYTES)
        parser->delimiter = text_format("\r\n--%s", boundary);
    free(boundary);
    /* The first delimiter needs no line break before it. */
    buffer_append_text(&parser->input, "\r\n");
    return parser->delimiter != NULL;
}

void multipart_free(struct multipart *parser)
{
    buffer_free(&parser->input);
    free(parser->delimiter);
    free(parser->filename);
}

static void drop_given_data(struct multipart *parser)
{
    buffer_consume(&parser->input, parser->size);
    parser->size = 0;
}

void multipart_feed(struct multipart *parser, const char *data, size_t size)
{
    drop_given_data(parser);
    if (parser->place < AT_END)
        buffer_append(&parser->input, data, size);
}

static enum multipart_step read_content(struct multipart *parser)
{
    struct buffer *input = &parser->input;
    size_t length = strlen(parser->delimiter);
    const char *found =
        input->size >= length ? memmem(input->data, input->size, parser->delimiter, length) : NULL;
    if (found && found == input->data) {
        buffer_consume(input, length);
        parser->place = AFTER_DELIMITER;
        return MULTIPART_PART_END;
    }
    /* The input may end with the start of a delimiter. */
    parser->data = input->data;
    parser->size = found                   ? (size_t)(found - input->data)
                   : input->size >= length ? input->size - length + 1
                                           : 0;
    return parser->size > 0 ? MULTIPART_DATA : MULTIPART_MORE;
}

static enum multipart_step read_headers(struct multipart *parser)
{
    struct buffer *input = &parser->input;
    if (input->size < 2)
        return MULTIPART_MORE;
    if (memcmp(input->data, "--", 2) == 0) {
        parser->place = AT_END;
        return MULTIPART_END;
    }
    const char *end =
        memmem(input->data, input->size < HEADERS_MAX_BYTES ? input->size : HEADERS_MAX_BYTES, "\r\n\r\n", 4);
    if (!end && input->size < HEADERS_MAX_BYTES)
        return MULTIPART_MORE;
    if (!end || memchr(input->data, '\0', end - input->data)) {
        parser->place = BROKEN;
        return MULTIPART_BROKEN;
    }
    char *headers = memory_copy(input->data, end - input->data);
    const char *disposition = strcasestr(headers, "\r\ncontent-disposition:");
    free(parser->filename);
    parser->filename = disposition ? parameter(disposition + 2, "filename") : NULL;
    if (parser->filename)
        unescape(parser->filename);
    free(headers);
    buffer_consume(input, end + 4 - input->data);
    parser->place = IN_CONTENT;
    return MULTIPART_BEGIN;
}

enum multipart_step multipart_next(struct multipart *parser)
{
    drop_given_data(parser);
    while (parser->place == IN_PREAMBLE) {
        if (read_content(parser) == MULTIPART_MORE)
            return MULTIPART_MORE;
        drop_given_data(parser);
    }
    if (parser->place == AFTER_DELIMITER)
        return read_headers(parser);
    if (parser->place == IN_CONTENT)
        return read_content(parser);
    return parser->place == AT_END ? MULTIPART_END : MULTIPART_BROKEN;
}
