/*
 * The rules of order and credit for one end of a stream, with no I/O and no clock. Both ends follow the same.
 * Positions count from the start of a direction, and every frame restates them. A frame with bytes advances
 * them by FLOW_FRAME_COST more than its size, so that credit also bounds what many tiny frames cost Redis.
 */
#ifndef COMMON_STREAM_FLOW_H
#define COMMON_STREAM_FLOW_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    FLOW_FRAME_COST = 128
};

/* What a frame says besides its content. */
struct flow_header {
    int64_t number;  /* Counts the sender's frames from 0. */
    int64_t offered; /* The sender has bytes up to here. */
    int64_t limit;   /* The receiver may send up to here. */
};

struct flow_direction {
    int64_t frames;
    int64_t position, offered, limit; /* `position` passes neither of the others. */
    bool ended;
};

/* A zeroed one is a new stream's. */
struct flow {
    struct flow_direction out, in;
    int64_t announced; /* `out.offered`, as the peer last heard it. */
    int64_t spare;     /* Credit to give beyond the peer's offer, so that a keystroke need not ask first. */
};

void flow_offer(struct flow *flow, int64_t size);
size_t flow_room(const struct flow *flow);
/* Whether the peer must be sent a frame to learn of an offer. Offers made while one is unanswered wait. */
bool flow_must_announce(const struct flow *flow);
/* Counts a frame with `size` bytes, which may be the one that ends the direction. */
struct flow_header flow_send(struct flow *flow, size_t size, bool ends);

/* The same for a frame that arrives. Gives NULL, or else what is wrong with it, and then changes nothing. */
const char *flow_receive(struct flow *flow, const struct flow_header *header, size_t size, bool ends);
/* The credit that is worth a frame now: at most STREAM_FRAME_BYTES, and often 0. */
size_t flow_credit_due(const struct flow *flow);
void flow_give_credit(struct flow *flow);
/* The credit given for offers that have not arrived yet. At most `spare` more can be on its way. */
size_t flow_expected(const struct flow *flow);

#endif
