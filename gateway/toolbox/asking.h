/* How a prompt is to reach a person, given what one tool call has tried so far. It only decides. */
#ifndef GATEWAY_TOOLBOX_ASKING_H
#define GATEWAY_TOOLBOX_ASKING_H

#include "gateway/toolbox/tool.h"

/* What came of a prompt that the host showed. */
enum asking_reply {
    ASKING_DELIVERED, /* It was answered or declined, or the person went to the notebook. */
    ASKING_DISMISSED,
    ASKING_AGAIN,
};

enum asking_step {
    ASKING_WAIT,      /* An answer is on its way. */
    ASKING_SHOW,      /* By the host's `ask`. */
    ASKING_PARK,      /* By the host's `park`. */
    ASKING_TELL_ONCE, /* Return the prompt to the agent, unless an earlier call did. */
    ASKING_RETURN,    /* Return it in any case; a new call can ask. */
};

/* A zeroed one has tried nothing. */
struct asking {
    char prompt[ID_SIZE];
    enum asking_reply reply; /* To that prompt. */
    char *problem;           /* Owned. Why its last answer was refused, or NULL. */
    int asks;                /* Of that prompt. */
    int rounds;              /* How often the call has been parked. */
};

/* `prompt` is the `ask_user` event that is open. */
enum asking_step asking_next(struct asking *asking, const struct tool_call *call, const json_t *prompt);
void asking_take_reply(struct asking *asking, enum asking_reply reply, const char *problem);

/* What must outlast a parked call, as members of the object `state`. */
void asking_save(const struct asking *asking, json_t *state);
void asking_load(struct asking *asking, const json_t *state);
void asking_free(struct asking *asking);

#endif
