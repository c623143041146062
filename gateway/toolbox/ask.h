#ifndef GATEWAY_TOOLBOX_ASK_H
#define GATEWAY_TOOLBOX_ASK_H

#include "gateway/toolbox/tool.h"

/* Ends the call with a question's `answered` event, or with {prompt: its `ask_user` event} while it is open.
 */
void ask_present(struct tool_call *call, json_t *state);

#endif
