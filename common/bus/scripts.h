/* The Lua scripts in common/bus/scripts/, joined with the files of common/bus/lua/ that they use. */
#ifndef COMMON_BUS_SCRIPTS_H
#define COMMON_BUS_SCRIPTS_H

#include "common/bus/connection.h"

/* Sends SCRIPT LOAD for each; `callback` gets every reply. */
void scripts_load(struct redis_connection *connection, redis_callback *callback, void *context);
/* The digest by which EVALSHA knows a script, such as "route". An unknown name is a bug: it aborts. */
const char *script_digest(const char *name);
/* Its whole text, for EVAL. To free(). */
char *script_source(const char *name);

#endif
