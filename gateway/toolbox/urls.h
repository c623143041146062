/* The addresses of a session's parts, as MCP resources and in the notebook. The caller owns each. */
#ifndef GATEWAY_TOOLBOX_URLS_H
#define GATEWAY_TOOLBOX_URLS_H

#include "gateway/toolbox/tool.h"

#define SESSION_SCHEME "session://"

/* The gateway's own addresses, as JSON strings. */
json_t *url_of_mcp(const struct tool_user *user);
json_t *url_of_notebook(const struct tool_user *user, const char *session);
json_t *url_of_download(const char *base_url, const char *session, const char *path);

/* The URIs of resources. */
char *url_of_file(const char *session, const char *path);
char *url_of_output(const char *session, const char *execution);

/* `resource_link` content items. */
json_t *url_file_item(const char *session, const char *path);
json_t *url_output_item(const char *session, const char *execution);

/* The media type of an image that models can see, going by its name; otherwise NULL. */
const char *url_image_type(const char *path);

#endif
