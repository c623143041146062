/* What a path in a request means. */
#ifndef WORKER_FILES_PATH_H
#define WORKER_FILES_PATH_H

#include <limits.h>

#include "kernelgate/failure.h"

enum path_root {
    PATH_IN_HOME,
    PATH_IN_TMP
};

struct path {
    enum path_root root;
    char relative[PATH_MAX]; /* With no empty, `.` or `..` part; "" is the root itself. */
};

/* Takes a relative path, or one that starts with ~, /home/user, /tmp or one of `aliases`
 * (kernelgate/aliases.h). Any other is `bad_request`. */
int path_parse(struct path *path, const char *text, unsigned aliases, struct failure *failure);
/* The last part. */
const char *path_name(const char *relative);
/* As replies give it, with `below` (which may be "") appended. To free(). */
char *path_show(const struct path *path, const char *below);

#endif
