#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h>

#include <cmocka.h>

#include "common/stream/flow.h"
#include "kernelgate/stream.h"

enum {
    SPARE = 4096,
    MAX_FRAMES = 1 << 16
};

struct frame {
    struct flow_header header;
    size_t size;
    bool ends;
};

/* One end, and the frames that it has sent and the other has not had yet. */
struct end {
    struct flow flow;
    struct frame wire[MAX_FRAMES];
    size_t first, last;
    int64_t to_make, ready, received, cost_on_wire;
};

static void put(struct end *end, size_t size, bool ends)
{
    assert_true(end->last - end->first < MAX_FRAMES);
    end->wire[end->last++ % MAX_FRAMES] = (struct frame){flow_send(&end->flow, size, ends), size, ends};
    end->ready -= (int64_t)size;
    end->cost_on_wire += size > 0 ? (int64_t)size + FLOW_FRAME_COST : 0;
}

static const char *take(struct end *to, struct end *from)
{
    const struct frame *frame = &from->wire[from->first++ % MAX_FRAMES];
    to->received += (int64_t)frame->size;
    from->cost_on_wire -= frame->size > 0 ? (int64_t)frame->size + FLOW_FRAME_COST : 0;
    return flow_receive(&to->flow, &frame->header, frame->size, frame->ends);
}

static void offer(struct end *end, int64_t more)
{
    end->ready += more;
    flow_offer(&end->flow, end->ready);
}

static void give_credit(struct end *to, struct end *from)
{
    flow_give_credit(&from->flow);
    put(from, 0, false);
    assert_null(take(to, from));
}

static int set_up(void **state)
{
    *state = calloc(2, sizeof(struct end));
    return !*state;
}

static int tear_down(void **state)
{
    free(*state);
    return 0;
}

static void a_keystroke_goes_at_once_on_spare_credit(void **state)
{
    struct end *sender = *state, *receiver = sender + 1;
    receiver->flow.spare = SPARE;
    give_credit(sender, receiver);
    offer(sender, 1);
    assert_false(flow_must_announce(&sender->flow));
    put(sender, 1, false);
    assert_null(take(receiver, sender));
    assert_int_equal(flow_credit_due(&receiver->flow), 0);
    assert_int_equal(flow_expected(&receiver->flow), 0);
}

static void a_long_offer_is_announced_once_and_gets_one_window(void **state)
{
    struct end *sender = *state, *receiver = sender + 1;
    offer(sender, 100 << 20);
    assert_true(flow_must_announce(&sender->flow));
    put(sender, 0, false);
    offer(sender, 1);
    assert_false(flow_must_announce(&sender->flow));
    assert_null(take(receiver, sender));
    while (flow_credit_due(&receiver->flow) > 0)
        give_credit(sender, receiver);
    assert_int_equal(flow_expected(&receiver->flow), STREAM_WINDOW_BYTES);
    while (flow_room(&sender->flow) > 0)
        put(sender, flow_room(&sender->flow), false);
    assert_true(sender->last - sender->first > 1);
    assert_int_equal(sender->cost_on_wire, STREAM_WINDOW_BYTES);
}

static void a_frame_out_of_turn_or_beyond_its_credit_changes_nothing(void **state)
{
    const int64_t ten = 10 + FLOW_FRAME_COST;
    const struct flow before = {.in = {.frames = 5, .offered = 10, .limit = ten}, .out.limit = 7};
    const struct frame wrong[] = {
        {{6, ten, 7}, 10}, {{4, ten, 7}, 10}, {{5, ten + 1, 7}, 11},       {{5, ten - 1, 7}, 10},
        {{5, ten, 6}, 10}, {{5, 9, 7}, 0},    {{5, ten + 1, 7}, 10, true},
    };
    struct flow flow = before;
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        assert_non_null(flow_receive(&flow, &wrong[i].header, wrong[i].size, wrong[i].ends));
        assert_true(flow.in.frames == 5 && flow.in.position == 0 && flow.out.limit == 7 && !flow.in.ended);
    }
    assert_null(flow_receive(&flow, &(struct flow_header){5, ten, 7}, 10, true));
    assert_non_null(flow_receive(&flow, &(struct flow_header){6, ten + 1, 7}, 0, false));
    assert_non_null(flow_receive(&flow, &(struct flow_header){6, ten, 7}, 0, true));
    /* The other direction goes on, so credit for it must still be taken. */
    assert_null(flow_receive(&flow, &(struct flow_header){6, ten, 99}, 0, false));
}

static int64_t up_to(unsigned *seed, int64_t most)
{
    int64_t scale = (int64_t)1 << (4 + rand_r(seed) % 17);
    return 1 + rand_r(seed) % MIN(most, scale);
}

/* Does one of the things that `end` can do, if it is possible now. */
static bool act(struct end *end, struct end *peer, int what, unsigned *seed)
{
    struct flow *flow = &end->flow;
    if (what == 0 && end->to_make > 0) {
        int64_t size = up_to(seed, end->to_make);
        end->to_make -= size;
        offer(end, size);
    } else if (what == 1 && flow_room(flow) > 0) {
        put(end, (size_t)up_to(seed, (int64_t)flow_room(flow)), false);
    } else if (what == 2 && (flow_must_announce(flow) || flow_credit_due(flow) > 0)) {
        flow_give_credit(flow);
        put(end, 0, false);
    } else if (what == 3 && end->to_make + end->ready == 0 && !flow->out.ended) {
        put(end, 0, true);
    } else if (what == 4 && peer->first < peer->last) {
        assert_null(take(end, peer));
    } else {
        return false;
    }
    assert_true(peer->cost_on_wire <= (int64_t)flow_expected(flow) + flow->spare);
    assert_true(peer->cost_on_wire <= STREAM_WINDOW_BYTES);
    return true;
}

static void in_any_order_all_arrives_and_no_more_is_on_the_way_than_was_budgeted(void **state)
{
    struct end *ends = *state;
    for (unsigned run = 0; run < 200; run++) {
        unsigned seed = run;
        int64_t sizes[2];
        for (int i = 0; i < 2; i++) {
            sizes[i] = 4 * (up_to(&seed, 1 << 20) - 1);
            ends[i].flow = (struct flow){.spare = rand_r(&seed) % 2 ? SPARE : 0};
            ends[i].to_make = sizes[i];
            ends[i].received = 0;
        }
        for (int failed = 0, next = 0; failed < 10;) {
            next = failed ? (next + 1) % 10 : rand_r(&seed) % 10;
            failed = act(&ends[next % 2], &ends[1 - next % 2], next / 2, &seed) ? 0 : failed + 1;
        }
        for (int i = 0; i < 2; i++) {
            assert_true(ends[i].flow.in.ended);
            assert_int_equal(ends[i].received, sizes[1 - i]);
            assert_int_equal(flow_expected(&ends[i].flow), 0);
        }
    }
}

static void the_largest_file_gets_credit_and_a_larger_offer_is_refused(void **state)
{
    struct end *sender = *state, *receiver = sender + 1;
    assert_non_null(flow_receive(&receiver->flow, &(struct flow_header){.offered = INT64_MAX}, 0, false));
    offer(sender, INT64_MAX);
    put(sender, 0, false);
    assert_null(take(receiver, sender));
    give_credit(sender, receiver);
    assert_int_equal(flow_room(&sender->flow), STREAM_FRAME_BYTES - FLOW_FRAME_COST);
    put(sender, flow_room(&sender->flow), false);
    assert_null(take(receiver, sender));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_keystroke_goes_at_once_on_spare_credit),
        TEST(a_long_offer_is_announced_once_and_gets_one_window),
        TEST(a_frame_out_of_turn_or_beyond_its_credit_changes_nothing),
        TEST(the_largest_file_gets_credit_and_a_larger_offer_is_refused),
        TEST(in_any_order_all_arrives_and_no_more_is_on_the_way_than_was_budgeted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
