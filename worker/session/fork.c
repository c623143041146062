/*
 * `fork`: claim the new name, save the original, and open the copy from that checkpoint, which is the copy's
 * own. The original takes no other request meanwhile.
 */
#include <stdlib.h>

#include "kernelgate/crypto.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "worker/session/session.h"

struct claim {
    struct session *original; /* NULL if it has gone meanwhile. */
};

static void end_fork(struct session *original, json_t *skipped, const struct failure *failure)
{
    struct session *copy = original->copy;
    original->copy = copy->original = NULL;
    if (failure)
        call_refuse(&original->current->call, failure);
    else
        call_reply(&original->current->call, json_pack("{sssO}", "session", copy->name, "skipped", skipped));
}

void fork_copy_opened(struct session *copy, const struct failure *failure)
{
    if (!copy->original)
        return;
    end_fork(copy->original, json_object_get(copy->resumed, "skipped"), failure);
}

static void on_saved(void *context, json_t *description, const struct failure *failure)
{
    struct session *original = context, *copy = original->copy;
    struct worker *worker = original->worker;
    if (failure) {
        end_fork(original, NULL, failure);
        session_leave(copy, BUS_RELEASE_CLOSED, failure->message);
        return;
    }
    saving_keep(copy, description);
    if (worker->draining ||
        (int64_t)table_size(&worker->sessions) > settings_integer(worker->settings, "worker.max_sessions")) {
        session_describe(copy);
        end_fork(original, json_object_get(description, "skipped"), NULL);
        session_leave(copy, BUS_RELEASE_MOVED, "Its original's worker has no room for it.");
        return;
    }
    opening_begin(copy);
    session_wake(copy);
}

static void on_claimed(void *context, struct bus_session *claimed, const struct failure *failure)
{
    struct session *original = ((struct claim *)context)->original;
    free(context);
    if (!original) {
        if (claimed)
            bus_session_release(claimed, BUS_RELEASE_CLOSED);
        return;
    }
    original->claim = NULL;
    struct call *call = &original->current->call;
    if (failure) {
        call_refuse(call, failure);
        return;
    }
    json_t *details =
        json_pack("{sO so*}", "labels", original->labels, "unapproved", setup_to_record(original));
    struct session *copy = session_new(
        original->worker, claimed,
        &(struct bus_assignment){.from = "paused", .options = original->options, .details = details});
    json_decref(details);
    expiry_configure(copy, call->request);
    copy->original = original;
    original->copy = copy;
    saving_begin(original, true, on_saved);
}

void handle_fork(struct call *call)
{
    struct session *session = call->session;
    if (session->parent) {
        struct failure failure;
        failure_set(&failure, FAILURE_CONFLICT,
                    "This session shares the folder of '%s'; fork that one instead.", session->parent->name);
        call_refuse(call, &failure);
        return;
    }
    char made_up[17];
    crypto_random_hex(made_up, sizeof made_up);
    const char *into = json_get_text(call->request, "into");
    call_block(call);
    session->claim = memory_new(sizeof *session->claim);
    session->claim->original = session;
    bus_session_claim(session->current->bus_request, into ? into : made_up, on_claimed, session->claim);
}

void fork_cancel(struct session *session)
{
    if (session->claim)
        session->claim->original = NULL;
    session->claim = NULL;

    struct session *copy = session->copy, *original = session->original;
    if (copy) {
        session->copy = copy->original = NULL;
        session_leave(copy, BUS_RELEASE_CLOSED, "Its original ended before it could be copied.");
    } else if (original) {
        struct failure failure;
        failure_set(&failure, FAILURE_CONFLICT, "The copy '%s' was closed before it was ready.",
                    session->name);
        saving_cancel(original);
        original->state = SESSION_READY;
        end_fork(original, NULL, &failure);
    }
}
