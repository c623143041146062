/* The files that throw-away runs leave. They are kept in a folder of the caller's default session. */
#ifndef GATEWAY_TOOLBOX_ARTIFACTS_H
#define GATEWAY_TOOLBOX_ARTIFACTS_H

#include "gateway/toolbox/tool.h"

/* `files` is borrowed: {name, path (of the copy), size}, or {name, error} for one that was not copied. */
typedef void artifacts_callback(struct tool_call *call, json_t *files);

/* Copies the newest artifacts into `session`. Calls back once, perhaps before returning; so does the next. */
void artifacts_copy_in(struct tool_call *call, const char *session, artifacts_callback *done);
/* Keeps those of `paths`, in `session`, that are not hidden. */
void artifacts_keep(struct tool_call *call, const char *session, const json_t *paths,
                    artifacts_callback *done);

#endif
