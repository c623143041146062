/*
 * Follows a cell or a question for one tool call, and gets each prompt to a person.
 *
 * A prompt goes to the host if that can ask. Otherwise the call returns and names it, once; later calls wait
 * for its answer. All that a later call needs is in the session's log, so it may come to any gateway, and it
 * never sends the code again.
 */
#ifndef GATEWAY_TOOLBOX_TRACKER_H
#define GATEWAY_TOOLBOX_TRACKER_H

#include "gateway/toolbox/asking.h"

/* Starts the id of each question that ask_user makes, which tells it from a cell's. */
#define QUESTION_ID_PREFIX "ask-"

/* Each of these takes over the call. `request` is borrowed, and has `session` and `id`. */
void tracker_execute(struct tool_call *call, json_t *request);
/* `owner`: cancelling the call interrupts the cell. `wait_s` is 0 for the default. */
void tracker_existing(struct tool_call *call, const char *session, const char *id, bool owner, double wait_s);
/* Goes on from where the host's `park` left off. `problem` says why an answer was refused, or is NULL. */
void tracker_resume(struct tool_call *call, const json_t *state, enum asking_reply reply,
                    const char *problem);

/* After the host's `ask`, and before its `withdraw`. */
void tracker_replied(struct tool_call *call, enum asking_reply reply, const char *problem);

#endif
