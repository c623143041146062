/* The addresses of a session's parts, as MCP resources and in the notebook. The caller owns each. */
#ifndef GATEWAY_TOOLBOX_LINKS_H
#define GATEWAY_TOOLBOX_LINKS_H

#include "gateway/toolbox/tool.h"

#define SESSION_SCHEME "session://"

/* The gateway's own addresses, as JSON strings. */
json_t *link_to_mcp(const struct tool_user *user);
json_t *link_to_notebook(const struct tool_user *user, const char *session);
json_t *link_to_download(const char *base_url, const char *session, const char *path);

/* The URIs of resources. */
char *link_to_file(const char *session, const char *path);
char *link_to_output(const char *session, const char *execution);

/* `resource_link` content items. */
json_t *link_file_item(const char *session, const char *path);
json_t *link_output_item(const char *session, const char *execution);

/* The media type of an image that models can see, going by its name; otherwise NULL. */
const char *link_image_type(const char *path);

#endif
