#include "worker/streams/released_gateway.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/stream_carrier.h"
#include "kernelgate/text.h"
#include "worker/streams/accept.h"
#include "worker/streams/backlog.h"

enum {
    POLL_MS = 10000,            /* A read is answered by then, even with nothing. */
    READER_PATIENCE_MS = 60000, /* A command's reader that asks nothing for so long has left. */
};

struct stand_in {
    LIST_ENTRY(stand_in) link;
    char *key;             /* Shared by all the readers of one command. */
    struct stream *stream; /* NULL once it has a result or a failure. */
    json_t *result;
    struct failure failure;
    struct backlog arrived;
    int64_t offset;    /* That the next request must name. */
    struct call *call; /* The request that waits, or NULL. */
    size_t written;    /* Of its payload. */
    bool is_upload;
    uint64_t patience_ms;
    uv_timer_t timer;
};

static uv_loop_t *loop;
static uint64_t transfer_timeout_ms;
static LIST_HEAD(, stand_in) stand_ins;

static bool is_type(const struct call *call, const char *type)
{
    return text_equal(json_get_text(call->request, "type"), type);
}

static char *key_of(const struct call *call)
{
    const char *transfer = json_get_text(call->request, "transfer");
    return text_format("%s/%s/%s/%lld", call_user(call), json_get_text(call->request, "session"),
                       transfer ? transfer : "", (long long)json_get_integer(call->request, "pid", 0));
}

static void on_timer_closed(uv_handle_t *timer)
{
    struct stand_in *stand_in = timer->data;
    backlog_free(&stand_in->arrived);
    json_decref(stand_in->result);
    free(stand_in->key);
    free(stand_in);
}

static void drop(struct stand_in *stand_in)
{
    if (!stand_in->failure.code)
        fail_broken_transfer(&stand_in->failure);
    if (stand_in->call)
        call_refuse(stand_in->call, &stand_in->failure);
    stream_close(stand_in->stream, NULL);
    LIST_REMOVE(stand_in, link);
    uv_close((uv_handle_t *)&stand_in->timer, on_timer_closed);
}

static void on_abandoned(uv_timer_t *timer)
{
    drop(timer->data);
}

static void answer(struct stand_in *stand_in, json_t *fields, const char *data, size_t size, bool is_last)
{
    call_reply_payload(stand_in->call, fields, data, size);
    stand_in->call = NULL;
    uv_timer_start(&stand_in->timer, on_abandoned, stand_in->patience_ms, 0);
    if (is_last)
        drop(stand_in);
}

/* A file's reader looks at `last`, and a command's at the rest. */
static void answer_read(struct stand_in *stand_in)
{
    int tag = 0;
    const char *data = "";
    backlog_trim(&stand_in->arrived, stand_in->offset);
    size_t size = backlog_peek(&stand_in->arrived, stand_in->offset, &tag, &data);
    size = MIN(size, STREAM_WINDOW_BYTES);
    stand_in->offset += (int64_t)size;
    bool is_drained = stand_in->offset == stand_in->arrived.end, is_last = is_drained && stand_in->result;
    if (is_drained && stand_in->stream)
        stream_resume(stand_in->stream);
    answer(stand_in,
           json_pack("{sb sI ss sO*}", "last", is_last, "next", (json_int_t)stand_in->offset, "name",
                     tag == 0 ? "stdout" : "stderr", "exit", is_last ? stand_in->result : NULL),
           data, size, is_last);
}

static void on_poll_due(uv_timer_t *timer)
{
    answer_read(timer->data);
}

static void write_chunk(struct stand_in *stand_in)
{
    const struct call *call = stand_in->call;
    stream_offer(stand_in->stream, (int64_t)(call->payload_size - stand_in->written));
    for (size_t room; (room = stream_room(stand_in->stream)) > 0; stand_in->written += room)
        stream_write(stand_in->stream, 0, call->payload + stand_in->written, room);
    if (stand_in->written < call->payload_size)
        return;
    if (json_get_flag(call->request, "last", false)) {
        stream_end(stand_in->stream, NULL);
        return;
    }
    stand_in->offset += (int64_t)call->payload_size;
    answer(stand_in, NULL, NULL, 0, false);
}

static void advance(void *context)
{
    struct stand_in *stand_in = context;
    if (!stand_in->call)
        return;
    if (!stand_in->is_upload && (stand_in->offset < stand_in->arrived.end || stand_in->result))
        answer_read(stand_in);
    else if (stand_in->result)
        answer(stand_in, json_incref(stand_in->result), NULL, 0, true);
    else if (!stand_in->stream)
        drop(stand_in);
    else if (stand_in->is_upload)
        write_chunk(stand_in);
    else
        uv_timer_start(&stand_in->timer, on_poll_due, POLL_MS, 0);
}

static void on_data(void *context, int tag, const char *data, size_t size)
{
    struct stand_in *stand_in = context;
    backlog_append(&stand_in->arrived, tag, data, size);
    stream_pause(stand_in->stream);
    advance(stand_in);
}

static void on_end(void *context, json_t *result)
{
    struct stand_in *stand_in = context;
    stand_in->result = json_incref(result);
    stream_close(stand_in->stream, NULL);
    stand_in->stream = NULL;
    advance(stand_in);
}

static void on_closed(void *context, const struct failure *failure)
{
    struct stand_in *stand_in = context;
    stand_in->stream = NULL;
    if (failure)
        stand_in->failure = *failure;
    advance(stand_in);
}

struct stream *released_gateway_stand_in(const struct call *call, json_t *fields, size_t size)
{
    static const struct stream_handlers handlers = {
        .on_data = on_data, .on_room = advance, .on_end = on_end, .on_closed = on_closed};
    struct stand_in *stand_in = memory_new(sizeof *stand_in);
    stand_in->key = key_of(call);
    stand_in->is_upload = is_type(call, "file_write");
    stand_in->offset = json_get_integer(fields, "next", (int64_t)(call->payload_size + size));
    stand_in->arrived.start = stand_in->arrived.end = stand_in->offset;
    stand_in->patience_ms = is_type(call, "command_read") ? READER_PATIENCE_MS : transfer_timeout_ms;
    uv_timer_init(loop, &stand_in->timer);
    stand_in->timer.data = stand_in;
    uv_timer_start(&stand_in->timer, on_abandoned, stand_in->patience_ms, 0);
    LIST_INSERT_HEAD(&stand_ins, stand_in, link);
    json_object_set_new(fields, "last", json_false());
    stand_in->stream = stream_new(call_streams(call), call_user(call), &handlers, stand_in);
    return stand_in->stream;
}

/* The request does not say which of a command's readers leaves. All are dropped; the others ask again. */
static void handle_leave(struct call *call)
{
    char *key = key_of(call);
    for (struct stand_in *stand_in = LIST_FIRST(&stand_ins), *next; stand_in; stand_in = next) {
        next = LIST_NEXT(stand_in, link);
        if (!text_equal(stand_in->key, key))
            continue;
        /* Had any bytes or the end arrived, the call would not be waiting. */
        if (stand_in->call && !stand_in->is_upload)
            answer_read(stand_in);
        drop(stand_in);
    }
    free(key);
    call_reply(call, NULL);
}

bool released_gateway_is_later_chunk(const struct call *call)
{
    return !is_type(call, "command_read") && json_get_integer(call->request, "offset", 0) > 0;
}

static struct stand_in *find(const struct call *call)
{
    char *key = key_of(call);
    struct stand_in *stand_in = LIST_FIRST(&stand_ins);
    while (stand_in &&
           (stand_in->call || stand_in->offset != json_get_integer(call->request, "offset", -1) ||
            stand_in->is_upload != is_type(call, "file_write") || !text_equal(stand_in->key, key)))
        stand_in = LIST_NEXT(stand_in, link);
    free(key);
    return stand_in;
}

bool released_gateway_take(struct call *call)
{
    if (json_object_get(call->request, "stream"))
        return false;
    struct stand_in *stand_in = find(call);
    struct failure failure;
    if (json_get_flag(call->request, "leave", false)) {
        handle_leave(call);
    } else if (stand_in) {
        stand_in->call = call;
        stand_in->written = 0;
        uv_timer_stop(&stand_in->timer);
        advance(stand_in);
    } else if (released_gateway_is_later_chunk(call)) {
        fail_broken_transfer(&failure);
        call_refuse(call, &failure);
    } else {
        return false;
    }
    return true;
}

static int start(uv_loop_t *worker_loop, const struct settings *settings, struct failure *failure)
{
    loop = worker_loop;
    transfer_timeout_ms = (uint64_t)(settings_number(settings, "files.transfer_timeout_s") * 1000);
    return 0;
}

static void stop(void)
{
    for (struct stand_in *stand_in = LIST_FIRST(&stand_ins), *next; stand_in; stand_in = next) {
        next = LIST_NEXT(stand_in, link);
        drop(stand_in);
    }
}

static const struct request_handler handlers[] = {
    {"file_abort", 0, handle_leave},
    {0},
};

const struct worker_module released_gateway_module = {.handlers = handlers, .start = start, .stop = stop};
