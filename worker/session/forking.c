/* Claims the name for a fork's copy, and passes events between the lives of the original and the copy. */
#include <stdlib.h>

#include "kernelgate/crypto.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "worker/session/session.h"
#include "worker/workspaces/workspaces.h"

/* The bus always answers a claim, so this outlives an original that ends meanwhile. */
struct name_claim {
    struct session *original; /* NULL once it has ended. */
};

static void make_copy(struct session *original, struct bus_session *claimed)
{
    /* The copy lacks whatever its original has lost, so it is told the same. */
    json_t *details =
        json_pack("{sO so* so*}", "labels", original->labels, "unapproved", setup_to_record(original),
                  "notices", machine_export_notices(original->machine));
    json_t *options = request_options_of_copy(original->calls.blocking->call.request, original->options);
    struct session *copy =
        session_new(original->worker, claimed,
                    &(struct bus_assignment){.from = "fork", .options = options, .details = details});
    json_decref(options);
    json_decref(details);
    life_set_expiry(copy->life, session_now(copy), original->calls.blocking->call.request);
    copy->fork.original = original;
    original->fork.copy = copy;
}

static void on_claimed(void *context, struct bus_session *claimed, const struct failure *failure)
{
    struct session *original = ((struct name_claim *)context)->original;
    free(context);
    if (!original) {
        if (claimed)
            bus_session_release(claimed, BUS_RELEASE_CLOSED);
        return;
    }
    original->fork.claim = NULL;
    if (!failure)
        make_copy(original, claimed);
    life_name_claimed(original->life, failure);
    session_step(original);
}

void forking_claim_name(struct session *original)
{
    const struct open_call *open = original->calls.blocking;
    char made_up[17];
    crypto_random_hex(made_up, sizeof made_up);
    const char *into = json_get_text(open->call.request, "into");
    original->fork.claim = memory_new(sizeof *original->fork.claim);
    original->fork.claim->original = original;
    bus_session_claim(open->bus_request, into ? into : made_up, on_claimed, original->fork.claim);
}

void forking_cancel_claim(struct session *original)
{
    original->fork.claim->original = NULL;
    original->fork.claim = NULL;
}

void forking_open_copy(struct session *original, json_t *checkpoint)
{
    const struct worker *worker = original->worker;
    struct session *copy = original->fork.copy;
    bool has_room = !worker->draining && (int64_t)table_size(&worker->sessions) <=
                                             settings_integer(worker->settings, "worker.max_sessions");
    life_open_copy(copy->life, checkpoint, has_room);
    lifecycle_run(copy);
}

void forking_close_copy(struct session *original, const char *reason)
{
    struct session *copy = original->fork.copy;
    original->fork.copy = copy->fork.original = NULL;
    life_close_copy(copy->life, reason);
    lifecycle_run(copy);
}

void forking_tell_original(struct session *copy, json_t *reply, const struct failure *failure)
{
    struct session *original = copy->fork.original;
    original->fork.copy = copy->fork.original = NULL;
    if (reply && original->workspace)
        json_object_set_new(reply, "workspace", json_string(original->workspace->name));
    if (reply && original->calls.blocking && json_object_get(original->calls.blocking->call.request, "env"))
        json_object_set_new(reply, "env_added", json_true());
    life_copy_opened(original->life, reply, failure);
    lifecycle_run(original);
}
