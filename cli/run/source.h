/* What `run` runs: a script is one cell, and a notebook is its code cells. */
#ifndef CLI_RUN_SOURCE_H
#define CLI_RUN_SOURCE_H

#include <jansson.h>

#include "kernelgate/failure.h"

/* An array of strings, or NULL. The path "-" means standard input. */
json_t *source_load(const char *path, struct failure *failure);

/* The same for bytes; a `name` that ends in .ipynb makes them a notebook. */
json_t *source_parse(const char *name, const char *data, size_t size, struct failure *failure);

#endif
