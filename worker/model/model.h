/* What a worker does with the operator's model: it runs sub-agents, and searches histories by meaning. */
#ifndef WORKER_MODEL_MODEL_H
#define WORKER_MODEL_MODEL_H

#include "worker/module.h"

struct bus;
struct bus_request;
struct launcher;

/* All of it is borrowed until the worker has stopped. */
struct model_parts {
    uv_loop_t *loop;
    const struct settings *settings;
    struct launcher *launcher;
    struct bus *bus;
};

/* Refuses `model.*` settings that cannot work. */
int model_check_settings(const struct settings *settings, struct failure *failure);

/* subagents.c. List the module before commands_module, which must find no job running when it is released. */
extern const struct worker_module subagents_module;
void subagents_open(const struct model_parts *parts);

/* searches.c. Close it before the bus; that refuses the searches that are under way. */
struct searches;
struct searches *searches_open(const struct model_parts *parts);
/* Takes a `search_history`. */
void searches_receive(struct searches *searches, const char *user, struct bus_request *request);
/* Accepts NULL. */
void searches_close(struct searches *searches);

#endif
