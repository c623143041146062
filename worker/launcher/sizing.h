/* Tells libraries that size themselves by the host about a sandbox's limits. They would look for a cgroup. */
#ifndef WORKER_LAUNCHER_SIZING_H
#define WORKER_LAUNCHER_SIZING_H

#include <jansson.h>

struct sandbox;

/* Adds the variables that such libraries read. */
void sizing_add_env(const struct sandbox *sandbox, json_t *env);

#endif
