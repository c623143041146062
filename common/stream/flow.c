#include "common/stream/flow.h"

#include <assert.h>
#include <sys/param.h>

#include "kernelgate/stream.h"

/* No stream gets this far, though a sparse file can claim to. Below it, no sum of positions overflows. */
#define MAX_POSITION (INT64_MAX / 2)

static int64_t cost_of(int64_t size)
{
    return size > 0 ? size + FLOW_FRAME_COST : 0;
}

/* The limit that would let all that is offered go in one frame. */
static int64_t limit_wanted(const struct flow_direction *direction)
{
    return direction->position + cost_of(direction->offered - direction->position);
}

static void count_frame(struct flow_direction *direction, size_t size, bool ends)
{
    direction->frames++;
    direction->position += cost_of((int64_t)size);
    direction->ended |= ends;
}

void flow_offer(struct flow *flow, int64_t size)
{
    size = MIN(size, MAX_POSITION / 2);
    assert(flow->out.position + size >= flow->out.offered);
    assert(size == 0 || !flow->out.ended);
    flow->out.offered = flow->out.position + size;
}

size_t flow_room(const struct flow *flow)
{
    const struct flow_direction *out = &flow->out;
    int64_t room = MIN(out->offered, out->limit - FLOW_FRAME_COST) - out->position;
    return (size_t)MIN(MAX(room, 0), STREAM_FRAME_BYTES);
}

bool flow_must_announce(const struct flow *flow)
{
    const struct flow_direction *out = &flow->out;
    return flow_room(flow) == 0 && out->offered > out->position && flow->announced <= out->position;
}

struct flow_header flow_send(struct flow *flow, size_t size, bool ends)
{
    struct flow_direction *out = &flow->out;
    assert(size <= flow_room(flow));
    assert(!ends || (!out->ended && out->position + (int64_t)size == out->offered));
    out->offered += size > 0 ? FLOW_FRAME_COST : 0;
    struct flow_header header = {out->frames, out->offered, flow->in.limit};
    count_frame(out, size, ends);
    flow->announced = out->offered;
    return header;
}

const char *flow_receive(struct flow *flow, const struct flow_header *header, size_t size, bool ends)
{
    struct flow_direction *in = &flow->in;
    int64_t position = in->position + cost_of((int64_t)size);
    if (header->number != in->frames)
        return "a frame was lost or came out of order";
    if (header->offered < in->offered || header->limit < flow->out.limit)
        return "an offer or credit was taken back";
    if (header->offered > MAX_POSITION)
        return "more was offered than a stream can carry";
    if (position > MIN(header->offered, in->limit))
        return "bytes came without credit";
    if (in->ended && (ends || header->offered > in->offered))
        return "more came after its end";
    if (ends && position < header->offered)
        return "it ended short of what was offered";
    count_frame(in, size, ends);
    in->offered = header->offered;
    flow->out.limit = header->limit;
    return NULL;
}

size_t flow_credit_due(const struct flow *flow)
{
    const struct flow_direction *in = &flow->in;
    int64_t wanted = limit_wanted(in);
    int64_t target = MIN(wanted + flow->spare, in->position + STREAM_WINDOW_BYTES);
    int64_t due = MIN(target - in->limit, STREAM_FRAME_BYTES);
    bool is_needed = in->limit - wanted < flow->spare / 2;
    /* A sliver of credit for a long offer would make every later frame a sliver too. */
    bool is_enough = due >= STREAM_FRAME_BYTES / 2 || target >= wanted;
    return !in->ended && is_needed && is_enough ? (size_t)due : 0;
}

void flow_give_credit(struct flow *flow)
{
    flow->in.limit += (int64_t)flow_credit_due(flow);
}

size_t flow_expected(const struct flow *flow)
{
    return (size_t)(MIN(limit_wanted(&flow->in), flow->in.limit) - flow->in.position);
}
