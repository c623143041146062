#include "worker/service/usage.h"

#include "worker/launcher/usage.h"

static void on_history(void *call, json_t *history)
{
    call_reply(call, history);
}

static void handle_history(struct call *call)
{
    sandbox_usage_history(session_sandbox(call->session), on_history, call);
}

static const struct request_handler handlers[] = {{"usage_history", 0, handle_history}, {0}};

const struct worker_module usage_module = {.handlers = handlers};
