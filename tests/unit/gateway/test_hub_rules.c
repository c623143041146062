#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "gateway/hub/delivery.h"
#include "gateway/hub/liveness.h"
#include "kernelgate/memory.h"

static void a_row_and_the_senders_scopes_say_what_wakes_a_session(void **state)
{
    static const struct {
        const char *type;
        unsigned scopes;
        enum bus_unowned_action if_paused, if_lost;
    } cases[] = {
        {"execute", SCOPE_EXECUTE, BUS_WAKE, BUS_DESCRIBE},
        {"restart", SCOPE_EXECUTE, BUS_WAKE, BUS_WAKE},
        {"resume", SCOPE_EXECUTE, BUS_WAKE, BUS_WAKE},
        {"file_read", SCOPE_EXECUTE, BUS_WAKE, BUS_DESCRIBE},
        {"file_read", SCOPE_WATCH, BUS_DESCRIBE, BUS_DESCRIBE},
        {"answer", SCOPE_ANSWER, BUS_WAKE_FOR_PROMPT, BUS_WAKE_FOR_PROMPT},
        {"close", SCOPE_EXECUTE, BUS_CLOSE, BUS_CLOSE},
        {"create", SCOPE_ALL, BUS_DESCRIBE, BUS_DESCRIBE},
        {"pause", SCOPE_ALL, BUS_END_PROCESSES, BUS_DESCRIBE},
        {"interrupt", SCOPE_ALL, BUS_DESCRIBE, BUS_DESCRIBE},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct bus_delivery plan = delivery_plan(request_type_find(cases[i].type), cases[i].scopes, 0);
        assert_int_equal(plan.if_paused, cases[i].if_paused);
        assert_int_equal(plan.if_lost, cases[i].if_lost);
    }
}

static void a_row_and_the_payload_say_how_a_request_travels(void **state)
{
    static const struct {
        const char *type;
        size_t payload_size;
        bool is_direct, is_urgent, is_bulk;
    } cases[] = {
        {"execute", 0, false, false, false},      {"close", 0, false, true, false},
        {"answer", 0, true, true, false},         {"file_read", 0, false, true, true},
        {"file_write", 65536, true, true, false}, {"file_write", 65537, true, true, true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct request_type *type = request_type_find(cases[i].type);
        struct bus_delivery plan = delivery_plan(type, SCOPE_ALL, cases[i].payload_size);
        assert_int_equal(plan.is_direct, cases[i].is_direct);
        assert_int_equal(plan.is_urgent, cases[i].is_urgent);
        assert_int_equal(delivery_is_bulk(type, cases[i].payload_size), cases[i].is_bulk);
    }
}

static void only_a_whole_timeout_of_unexcused_silence_is_death(void **state)
{
    const struct liveness_look silent = {.beat = 7, .timeout_ms = 3000, .elapsed_ms = 1000};
    const struct liveness_look excuses[] = {
        {.beat = 7, .timeout_ms = 3000, .elapsed_ms = 60000},
        {.beat = 7, .timeout_ms = 3000, .elapsed_ms = 1000, .redis_refuses_beats = true},
    };
    for (size_t i = 0; i < COUNT_OF(excuses); i++) {
        struct liveness worker = LIVENESS_NEW;
        for (int look = 0; look < 3; look++)
            assert_false(liveness_observe(&worker, silent));
        assert_false(liveness_observe(&worker, excuses[i]));
        assert_false(liveness_observe(&worker, silent));
        assert_false(liveness_observe(&worker, silent));
        assert_true(liveness_observe(&worker, silent));
    }
}

static void after_an_outage_a_worker_is_back_once_its_beat_is_seen_to_change(void **state)
{
    struct liveness worker = LIVENESS_NEW;
    liveness_observe(&worker, (struct liveness_look){7, 3000, 1000});
    liveness_note_outage(&worker);
    for (int look = 0; look < 2; look++) {
        liveness_observe(&worker, (struct liveness_look){5, 3000, 1000});
        assert_int_equal(worker.presence, LIVENESS_AWAITED);
    }
    liveness_observe(&worker, (struct liveness_look){8, 3000, 1000});
    assert_int_equal(worker.presence, LIVENESS_PRESENT);
    assert_int_equal(worker.silent_ms, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_row_and_the_senders_scopes_say_what_wakes_a_session),
        cmocka_unit_test(a_row_and_the_payload_say_how_a_request_travels),
        cmocka_unit_test(only_a_whole_timeout_of_unexcused_silence_is_death),
        cmocka_unit_test(after_an_outage_a_worker_is_back_once_its_beat_is_seen_to_change),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
