#include "kernelgate/requests.h"
#include "worker/commands/commands.h"
#include "worker/files/files.h"
#include "worker/files/transfers.h"
#include "worker/files/watchers.h"
#include "worker/intake/approval.h"
#include "worker/model/model.h"
#include "worker/ports/ports.h"
#include "worker/service/usage.h"
#include "worker/session/session.h"
#include "worker/streams/released_gateway.h"
#include "worker/worker.h"

const struct worker_module *const worker_modules[MAX_MODULES + 1] = {
    &files_module,    &transfers_module,        &watchers_module,         &usage_module, &subagents_module,
    &commands_module, &released_gateway_module, &program_approval_module, &ports_module, NULL,
};

int handlers_check(const struct request_handler *handlers, struct failure *failure)
{
    for (; handlers && handlers->name; handlers++) {
        const struct request_type *type = request_type_find(handlers->name);
        if (!type)
            return failure_set(failure, FAILURE_BAD_REQUEST, "The request `%s` has no row.", handlers->name);
        /* The dispatcher calls a handler that needs no turn at once, without asking. */
        bool asks = handlers->approval_question && !(handlers->needs & NEEDS_NO_TURN);
        if (asks != (type->approval == APPROVAL_QUESTION))
            return failure_set(failure, FAILURE_BAD_REQUEST,
                               "The handler of `%s` %s for approval, against its row.", type->name,
                               asks ? "asks" : "does not ask");
    }
    return 0;
}

int handlers_check_all(struct failure *failure)
{
    int rv = handlers_check(session_handlers, failure);
    for (size_t i = 0; rv == 0 && worker_modules[i]; i++)
        rv = handlers_check(worker_modules[i]->handlers, failure);
    return rv;
}
