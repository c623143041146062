/* All the tools: which ones a caller is offered, their descriptions, and starting a call. */
#ifndef GATEWAY_TOOLBOX_CATALOG_H
#define GATEWAY_TOOLBOX_CATALOG_H

#include "gateway/toolbox/tool.h"
#include "kernelgate/bus.h"

/* Each ends with a NULL name. */
extern const struct tool code_tools[], job_tools[], session_tools[], variable_tools[], file_tools[],
    ask_tools[], temp_code_tools[], saved_tool_tools[], skill_tools[], memory_tools[], task_tools[],
    history_tools[], delegation_tools[], subagent_tools[];

/* A built-in tool, whether or not it is offered. */
const struct tool *catalog_find(const char *name);
/* Whether no saved tool may have that name. One may have the name of a newer built-in, which it then hides.
 */
bool catalog_reserves(const char *name);
/* Whether this user may call the built-in or saved tool `name`. */
bool catalog_offers(const struct tool_user *user, const char *name);

/* Whether this user may call a saved tool of that name, if there is one. */
bool catalog_offers_saved(const struct tool_user *user, const char *name);

/* Calls back once, perhaps before returning, with {tools: [...]}. `user` must last until then. */
void catalog_list(const struct tool_user *user, bus_callback *callback, void *context);

/* Runs the call. If no such tool exists, `unknown` is called instead, and must end it. */
void catalog_call(struct tool_call *call, void (*unknown)(struct tool_call *call));

#endif
