#include "gateway/toolbox/file_write.h"

#include <stdio.h>
#include <stdlib.h>

#include "gateway/hub/hub.h"
#include "gateway/toolbox/files.h"
#include "gateway/toolbox/report.h"
#include "gateway/transfer/transfer.h"
#include "kernelgate/clock.h"
#include "kernelgate/crypto.h"
#include "kernelgate/memory.h"
#include "kernelgate/records.h"
#include "kernelgate/shares.h"
#include "kernelgate/text.h"

#define KIND "file_write"

enum {
    FORMAT = 1,
    POLL_MS = 250,
    RESULT_TTL_MS = 3600000,
    /* A record that still says `waiting` this long after its prompt has lost its gateway. */
    GRACE_MS = 60000,
    MAX_USER_BYTES = 200000000, /* Past this, a call waits for its write to end. */
};

/* The bytes of the writes whose calls have returned. */
static struct shares parked;

struct file_write {
    struct tool_call *call; /* NULL once it has returned. */
    struct gateway *gateway;
    struct caller caller;
    char session[ID_SIZE], id[ID_SIZE];
    char *base_url;
    size_t size;
    struct holding holding;
    struct transfer *transfer;
    struct hub_call *lookup;
    uv_timer_t timer;
};

static void free_owner(uv_handle_t *timer)
{
    free(timer->data);
}

static void release(struct file_write *writing)
{
    hub_cancel(writing->lookup);
    free(writing->base_url);
    uv_close((uv_handle_t *)&writing->timer, free_owner);
}

/* Takes `result`. */
static void record(const struct file_write *writing, json_t *result, int64_t ttl_ms, bus_callback *callback,
                   void *context)
{
    json_t *value = json_pack("{si so}", "format", FORMAT, "result", result);
    records_put(writing->gateway->bus, (struct record_id){KIND, writing->caller.user, writing->id}, value,
                &(struct record_write){RECORD_ANY_VERSION, ttl_ms}, callback, context);
    json_decref(value);
}

static void on_written(void *context, json_t *ok, const struct failure *failure)
{
    struct file_write *writing = context;
    const json_t *entry = json_object_get(ok, "entry");
    json_t *result = failure ? tool_failure(failure)
                             : tool_result(files_describe(writing->base_url, writing->session, entry), NULL);
    holding_remove(&writing->holding);
    if (writing->call)
        tool_finish(writing->call, result);
    else if (!writing->gateway->stopping)
        record(writing, result, RESULT_TTL_MS, NULL, NULL);
    else
        json_decref(result);
    release(writing);
}

static void on_wait_recorded(void *context, json_t *stored, const struct failure *failure)
{
    struct tool_call *call = context;
    tool_finish(call, json_incref(json_object_get(call->notes, "result")));
}

static void return_early(struct file_write *writing, json_t *prompt)
{
    struct tool_call *call = writing->call;
    json_t *result = report_open_approval(call->user, prompt, writing->id);
    json_object_set(call->notes, "result", result);

    call->on_cancel = NULL;
    writing->call = NULL;
    shares_add(&parked, &writing->holding, writing->caller.user, writing->size);
    uv_timer_stop(&writing->timer);
    int64_t open_ms = json_get_integer(prompt, "expires_at", 0) - clock_unix_ms();
    record(writing, result, (open_ms > 0 ? open_ms : 0) + GRACE_MS, on_wait_recorded, call);
}

static void on_prompts_listed(void *context, json_t *listing, const struct failure *failure)
{
    struct file_write *writing = context;
    const json_t *prompts = json_object_get(listing, "prompts");
    writing->lookup = NULL;
    if (!shares_have_room(&parked, writing->caller.user, writing->size, MAX_USER_BYTES))
        return;
    for (size_t i = json_array_size(prompts); i-- > 0;) {
        json_t *prompt = json_array_get(prompts, i);
        if (text_equal(json_get_text(prompt, "kind"), "approval") && !json_get_text(prompt, "execution") &&
            text_equal(json_get_text(prompt, "session"), writing->session) &&
            text_equal(json_get_text(json_object_get(prompt, "by"), "token_id"), writing->caller.token_id)) {
            return_early(writing, prompt);
            return;
        }
    }
}

static void look_for_approval(uv_timer_t *timer)
{
    struct file_write *writing = timer->data;
    if (!writing->lookup)
        writing->lookup =
            hub_list_prompts(writing->gateway->hub, &writing->caller, on_prompts_listed, writing);
}

static void on_cancel(struct tool_call *call)
{
    struct file_write *writing = call->work;
    transfer_cancel(writing->transfer);
    release(writing);
    tool_finish(call, NULL);
}

void file_write_start(struct tool_call *call, const char *data, size_t size)
{
    char random[25];
    struct file_write *writing = call->work = memory_new(sizeof *writing);
    *writing = (struct file_write){call, call->user->gateway, call->user->caller, .size = size,
                                   .base_url = text_copy(call->user->base_url)};
    snprintf(writing->session, sizeof writing->session, "%s", tool_session(call));
    crypto_random_hex(random, sizeof random);
    snprintf(writing->id, sizeof writing->id, FILE_WRITE_ID_PREFIX "%s", random);
    uv_timer_init(writing->gateway->loop, &writing->timer);
    writing->timer.data = writing;
    uv_timer_start(&writing->timer, look_for_approval, POLL_MS, POLL_MS);
    call->on_cancel = on_cancel;
    struct transfer_target target = {writing->gateway->hub, &writing->caller, writing->session,
                                     tool_text(call, "path")};
    writing->transfer = transfer_write(&target, data, size, on_written, writing);
}

struct result_poll {
    struct tool_call *call;
    const char *id;
    uint64_t deadline_ms;
    uv_timer_t timer;
};

static void read_record(uv_timer_t *timer);

static void on_record(void *context, json_t *found, const struct failure *failure)
{
    struct result_poll *poll = context;
    json_t *result = json_object_get(json_object_get(found, "value"), "result");
    if (text_equal(json_get_text(json_object_get(result, "structuredContent"), "status"), "waiting") &&
        !poll->call->cancelled && uv_now(poll->timer.loop) < poll->deadline_ms) {
        uv_timer_start(&poll->timer, read_record, POLL_MS, 0);
        return;
    }
    uv_close((uv_handle_t *)&poll->timer, free_owner);
    if (failure && failure->code == FAILURE_NOT_FOUND)
        tool_refuse(poll->call, FAILURE_NOT_FOUND, "read_file shows whether the file was written.",
                    "What became of that write is no longer known.");
    else if (!tool_failed(poll->call, failure))
        tool_finish(poll->call, json_incref(result));
}

static void read_record(uv_timer_t *timer)
{
    struct result_poll *poll = timer->data;
    const struct tool_user *user = poll->call->user;
    records_get(user->gateway->bus, (struct record_id){KIND, user->caller.user, poll->id}, on_record, poll);
}

void file_write_wait(struct tool_call *call, const char *id, double wait_s)
{
    struct result_poll *poll = memory_new(sizeof *poll);
    *poll = (struct result_poll){call, id, tool_deadline_ms(call, wait_s)};
    uv_timer_init(call->user->gateway->loop, &poll->timer);
    poll->timer.data = poll;
    read_record(&poll->timer);
}
