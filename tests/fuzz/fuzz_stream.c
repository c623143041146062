/* A stream's frames, one after another. Whatever they say, the receiver's credit stays within its window. */
#include <assert.h>
#include <string.h>

#include "common/bus/frames.h"
#include "common/stream/flow.h"
#include "kernelgate/stream.h"
#include "kernelgate/text.h"

/* Here TAG is the size of the frame's bytes, so that the next frame can follow at once. */
enum {
    NAME,
    KIND,
    NUMBER,
    OFFERED,
    LIMIT,
    TAG,
    WORDS
};

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    struct flow flow = {.spare = size % 2 ? 4096 : 0};
    flow_offer(&flow, 1000000);
    for (struct bus_frame frame = {.rest = data, .rest_size = size};
         bus_frame_parse(frame.rest, frame.rest_size, WORDS, &frame);) {
        struct flow_header header = {bus_frame_integer(&frame, NUMBER), bus_frame_integer(&frame, OFFERED),
                                     bus_frame_integer(&frame, LIMIT)};
        const struct flow before = flow;
        if (flow_receive(&flow, &header, (uint32_t)bus_frame_integer(&frame, TAG),
                         text_equal(frame.words[KIND], "end"))) {
            assert(flow.in.position == before.in.position && flow.out.limit == before.out.limit);
            continue;
        }
        assert(flow_credit_due(&flow) <= STREAM_FRAME_BYTES);
        flow_give_credit(&flow);
        assert(flow.in.position <= flow.in.limit && flow_expected(&flow) <= STREAM_WINDOW_BYTES);
        flow_send(&flow, flow_room(&flow), false);
        assert(flow.out.position <= flow.out.limit);
    }
    return 0;
}
