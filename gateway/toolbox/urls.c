#include "gateway/toolbox/urls.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "kernelgate/memory.h"
#include "kernelgate/text.h"

/* Frees `start`. */
static char *with_path(char *start, const char *path)
{
    struct buffer link = {0};
    buffer_append_text(&link, start);
    free(start);
    for (const unsigned char *at = (const unsigned char *)path; *at; at++) {
        bool plain = isalnum(*at) || strchr("-._~", *at) || (*at == '/' && (const char *)at != path);
        buffer_printf(&link, plain ? "%c" : "%%%02X", *at);
    }
    return buffer_take(&link);
}

/* Frees `link`, whose host came from a header and need not be UTF-8. */
static json_t *as_json(char *link)
{
    json_t *value = json_from_bytes(link, strlen(link));
    free(link);
    return value;
}

json_t *url_of_mcp(const struct tool_user *user)
{
    return as_json(text_format("%s/mcp", user->base_url));
}

json_t *url_of_notebook(const struct tool_user *user, const char *session)
{
    return as_json(text_format("%s/?session=%s", user->base_url, session));
}

char *url_of_file(const char *session, const char *path)
{
    return with_path(text_format(SESSION_SCHEME "%s/files/", session), path);
}

json_t *url_of_download(const char *base_url, const char *session, const char *path)
{
    return as_json(with_path(text_format("%s/v1/sessions/%s/files/", base_url, session), path));
}

char *url_of_output(const char *session, const char *execution)
{
    return text_format(SESSION_SCHEME "%s/executions/%s", session, execution);
}

/* Frees `uri`. */
static json_t *item(char *uri, const char *name, const char *media_type)
{
    json_t *link = json_pack("{ss ss ss ss*}", "type", "resource_link", "uri", uri, "name", name, "mimeType",
                             media_type);
    free(uri);
    return link;
}

json_t *url_file_item(const char *session, const char *path)
{
    return item(url_of_file(session, path), path, url_image_type(path));
}

json_t *url_output_item(const char *session, const char *execution)
{
    return item(url_of_output(session, execution), "The whole output", "text/plain");
}

const char *url_image_type(const char *path)
{
    static const char *const types[][2] = {{".png", "image/png"},
                                           {".jpg", "image/jpeg"},
                                           {".jpeg", "image/jpeg"},
                                           {".gif", "image/gif"},
                                           {".webp", "image/webp"}};
    const char *ending = strrchr(path, '.');
    for (size_t i = 0; ending && i < COUNT_OF(types); i++)
        if (strcasecmp(ending, types[i][0]) == 0)
            return types[i][1];
    return NULL;
}
