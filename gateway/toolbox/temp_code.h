/* Calls the `run(args)` that some code defines, in a session that lasts for that one call. */
#ifndef GATEWAY_TOOLBOX_TEMP_CODE_H
#define GATEWAY_TOOLBOX_TEMP_CODE_H

#include "gateway/toolbox/tool.h"
#include "kernelgate/bus.h"

extern const struct field temp_code_output[];

/* Takes over the call. Borrows `code`, a string, and `args`, an object. */
void temp_code_run(struct tool_call *call, json_t *code, json_t *args);

/* Starts a throw-away session. The callback gets the call, and the reply to `create`. */
void temp_code_open(struct tool_call *call, bus_callback *callback);
void temp_code_discard(const struct tool_call *call, const char *session);

/* Whether this execution is such a run. */
bool temp_code_owns(const char *session, const char *execution);
/* Ends the call with its result. If the run is over, its files are kept and its session is closed. */
void temp_code_present(struct tool_call *call, json_t *result);

#endif
