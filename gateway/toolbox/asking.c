#include "gateway/toolbox/asking.h"

#include <stdio.h>
#include <stdlib.h>

#include "kernelgate/text.h"

enum {
    MAX_PARKED_ROUNDS = 8, /* MCP's npm client gives up on a call after ten rounds. */
    MAX_ASKS_OF_ONE_PROMPT = 4,
};

void asking_take_reply(struct asking *asking, enum asking_reply reply, const char *problem)
{
    asking->reply = reply;
    free(asking->problem);
    asking->problem = text_copy(problem);
}

enum asking_step asking_next(struct asking *asking, const struct tool_call *call, const json_t *prompt)
{
    const char *id = json_get_text(prompt, "prompt");
    if (!text_equal(id, asking->prompt)) {
        snprintf(asking->prompt, sizeof asking->prompt, "%s", id);
        asking->asks = 0;
        asking_take_reply(asking, ASKING_AGAIN, NULL);
    }
    if (asking->reply == ASKING_DELIVERED || text_equal(json_get_text(prompt, "kind"), "tool"))
        return ASKING_WAIT;
    if (asking->reply == ASKING_DISMISSED || asking->asks++ >= MAX_ASKS_OF_ONE_PROMPT ||
        !call->host->can_ask(call, prompt))
        return ASKING_TELL_ONCE;
    if (call->host->ask)
        return ASKING_SHOW;
    return asking->rounds++ < MAX_PARKED_ROUNDS ? ASKING_PARK : ASKING_RETURN;
}

void asking_save(const struct asking *asking, json_t *state)
{
    json_object_update_new(state, json_pack("{ss si si}", "asked", asking->prompt, "asks", asking->asks,
                                            "rounds", asking->rounds));
}

void asking_load(struct asking *asking, const json_t *state)
{
    snprintf(asking->prompt, sizeof asking->prompt, "%s", json_get_text(state, "asked"));
    asking->asks = (int)json_get_integer(state, "asks", 0);
    asking->rounds = (int)json_get_integer(state, "rounds", 0);
}

void asking_free(struct asking *asking)
{
    free(asking->problem);
}
