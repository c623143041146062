/* Users' names, and the ranges of trusted proxies. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "gateway/http/address.h"
#include "kernelgate/memory.h"
#include "kernelgate/user_name.h"

static void a_name_is_stored_in_one_form(void **state)
{
    static const char *const cases[][2] = {
        {"Ada_1", "Ada_1"},
        {"john.doe", "john.doe"},
        {"Ada.O'L+x@Example.ORG", "ada.o'l+x@example.org"},
        {"JOS\xc3\xa9@example.org", "jos__-example.org~55303a7975b541f6d6d4c6efb8fcc2d4"},
        {".a/b@example.org", "_a_b-example.org~8b7ae957a83ea27e29ca75aab691fea8"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char name[ID_SIZE];
        assert_true(user_name_parse(cases[i][0], name));
        assert_string_equal(name, cases[i][1]);
        assert_true(user_name_is_stored(name));
    }
    static const char *const bad[] = {"",   ".",  "..",    ".a",    "a/b",   "a:b",    "a~b", "lost+found",
                                      "@b", "a@", "a@b@c", "a b@c", "a\n@b", "\xc3@b", NULL};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(user_name_parse(bad[i], (char[ID_SIZE]){0}));
}

static bool holds(const char *text, const char *host)
{
    struct address_range range, single;
    assert_true(address_range_parse(text, &range) && address_range_parse(host, &single));
    return address_range_holds(&range, single.first);
}

static void a_range_holds_its_own_addresses(void **state)
{
    assert_true(holds("10.1.0.0/17", "10.1.127.255") && !holds("10.1.0.0/17", "10.1.128.0"));
    assert_true(holds("10.1.0.1", "::ffff:10.1.0.1") && !holds("10.1.0.1", "10.1.0.0"));
    assert_true(holds("fc00::/7", "fdff::1") && !holds("fc00::/7", "fe00::"));
    assert_true(holds("::1", "0:0::1") && !holds("::1", "127.0.0.1") && !holds("127.0.0.1", "::1"));
    assert_true(!holds("::/0", "10.0.0.1") && !holds("0.0.0.0/0", "::1"));

    static const char *const bad[] = {"",           "/8",          "10.0.0.0/",   "10.0.0.0/33",
                                      "10.0.0.1/8", "10.0.0.0/-1", "10.0.0.0/8 ", "10.1",
                                      "::/129",     "[::1]",       "localhost"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(address_range_parse(bad[i], &(struct address_range){0}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_is_stored_in_one_form),
        cmocka_unit_test(a_range_holds_its_own_addresses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
