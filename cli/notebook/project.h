/* What `kernelgate notebook` finds at the path that it is given. Nothing there is run. */
#ifndef CLI_NOTEBOOK_PROJECT_H
#define CLI_NOTEBOOK_PROJECT_H

#include <jansson.h>

#include "kernelgate/failure.h"

struct project {
    char *folder;   /* Absolute, with no link in it. */
    char *notebook; /* Relative to `folder`, or NULL. */
};

int project_find(struct project *project, const char *path, struct failure *failure);
void project_free(struct project *project);

/* Whether the folder has a member of that name, of any kind. */
bool project_has(const struct project *project, const char *name);
/* The interpreter of its .venv, to free(); or NULL. */
char *project_python(const struct project *project);
/* Whether its .venv imports from the folder itself, as after `pip install -e .` or `uv sync`. */
bool project_is_installed_editable(const struct project *project);
/* A new array of the paths in it whose content the person's own programs run, for workspaces.read_only. */
json_t *project_trusted_paths(const struct project *project);

#endif
