#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "kernelgate/memory.h"
#include "worker/worker.h"

static char *ask(const struct call *call)
{
    return NULL;
}

static void the_workers_handlers_agree_with_their_rows(void **state)
{
    struct failure failure = {0};
    handlers_check_all(&failure);
    assert_string_equal(failure.message, "");
}

static void a_handler_that_disagrees_with_its_row_is_named(void **state)
{
    static const struct {
        struct request_handler handler;
        const char *message;
    } cases[] = {
        {{"file_delete"}, "The handler of `file_delete` does not ask for approval, against its row."},
        {{"file_delete", NEEDS_NO_TURN, .approval_question = ask},
         "The handler of `file_delete` does not ask for approval, against its row."},
        {{"file_stat", .approval_question = ask},
         "The handler of `file_stat` asks for approval, against its row."},
        {{"fly"}, "The request `fly` has no row."},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct request_handler handlers[] = {{"file_move", .approval_question = ask}, cases[i].handler, {0}};
        struct failure failure;
        assert_int_not_equal(handlers_check(handlers, &failure), 0);
        assert_string_equal(failure.message, cases[i].message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_workers_handlers_agree_with_their_rows),
        cmocka_unit_test(a_handler_that_disagrees_with_its_row_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
