#include "gateway/hub/program_approval.h"

#include <stdio.h>
#include <stdlib.h>

#include "gateway/auth/caller.h"
#include "kernelgate/crypto.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"

struct program_approval {
    struct hub *hub;
    struct caller caller;
    char session[ID_SIZE];
    struct buffer program;
    struct hub_call *call;
    program_approval_callback *callback;
    void *context;
};

static json_t *make_request(const struct program_approval *approval, const char *type)
{
    return json_pack("{ss ss}", "type", type, "session", approval->session);
}

void program_approval_cancel(struct program_approval *approval)
{
    if (!approval)
        return;
    json_t *request = make_request(approval, "close");
    hub_cancel(approval->call);
    approval->caller.expires_at_ms = 0; /* The token's end may be why it is cancelled. */
    hub_request(approval->hub, &approval->caller, request, NULL, NULL);
    json_decref(request);
    buffer_free(&approval->program);
    free(approval);
}

static void finish(struct program_approval *approval, const struct failure *refusal)
{
    program_approval_callback *callback = approval->callback;
    void *context = approval->context;
    approval->call = NULL;
    program_approval_cancel(approval);
    callback(context, refusal);
}

static void on_decided(void *context, json_t *result, const char *payload, size_t size,
                       const struct failure *failure)
{
    finish(context, failure);
}

static void on_created(void *context, json_t *result, const struct failure *failure)
{
    struct program_approval *approval = context;
    if (failure) {
        finish(approval, failure);
        return;
    }
    json_t *request = make_request(approval, "approve_program");
    approval->call = hub_request_payload(approval->hub, &approval->caller, request, approval->program.data,
                                         approval->program.size, on_decided, approval);
    buffer_free(&approval->program);
    json_decref(request);
}

struct program_approval *program_approval_ask(struct hub *hub, const struct caller *caller,
                                              const json_t *program, program_approval_callback *callback,
                                              void *context, struct failure *failure)
{
    struct buffer text = {.max_size = BUS_MAX_PAYLOAD_BYTES};
    if (json_rough_size(program, text.max_size) >= text.max_size || !json_append(&text, program)) {
        buffer_free(&text);
        failure_set(
            failure, FAILURE_TOO_LARGE,
            "This token needs approval, and a person can be shown at most 1 MB of code, input and files.");
        failure_hint(failure, "Send less, or upload the files to a session and run the code there.");
        return NULL;
    }
    struct program_approval *approval = memory_new(sizeof *approval);
    *approval = (struct program_approval){
        .hub = hub, .caller = *caller, .program = text, .callback = callback, .context = context};
    char random[17];
    crypto_random_hex(random, sizeof random);
    snprintf(approval->session, sizeof approval->session, "program-%s", random);
    json_t *request = make_request(approval, "create");
    json_object_set_new(request, "on_expiry", json_string("close")); /* In case this gateway dies. */
    approval->call = hub_request(hub, caller, request, on_created, approval);
    json_decref(request);
    return approval;
}
