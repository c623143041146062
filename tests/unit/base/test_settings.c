#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "common/settings/table.h"

static void every_default_is_valid_and_survives_the_environment(void **state)
{
    struct settings *parent = settings_new(), *child = settings_new();
    for (const struct setting *setting = setting_table; setting->name; setting++) {
        struct failure failure;
        assert_ptr_equal(setting_find(setting->name), setting);
        char *environment[] = {settings_export(parent, setting), NULL};
        if (settings_load_environment(child, environment, &failure) != 0)
            fail_msg("%s", failure.message);
        assert_true(settings_was_given(child, setting->name));
        assert_true(json_equal(settings_value(parent, setting->name), settings_value(child, setting->name)));
        free(environment[0]);
    }
    settings_free(child);
    settings_free(parent);
}

static void typed_values_are_read_as_people_write_them(void **state)
{
    struct settings *settings = settings_new();
    struct failure failure;
    assert_int_equal(settings_set(settings, "auth.disabled", "YES", &failure), 0);
    assert_int_equal(settings_set(settings, "log.level", "Debug", &failure), 0);
    assert_int_equal(settings_set(settings, "python.packages", " scipy , polars,", &failure), 0);
    assert_true(settings_flag(settings, "auth.disabled"));
    assert_string_equal(settings_text(settings, "log.level"), "debug");
    json_t *expected = json_pack("[s s]", "scipy", "polars");
    assert_true(json_equal(settings_list(settings, "python.packages"), expected));
    json_decref(expected);
    settings_free(settings);
}

static void variables_saved_with_crlf_read_the_same(void **state)
{
    struct settings *settings = settings_new();
    struct failure failure;
    char *saved[] = {"KERNELGATE_STATE_DIR=/srv/state\r", "KERNELGATE_AUTH_DISABLED=true\r", NULL};
    assert_int_equal(settings_load_environment(settings, saved, &failure), 0);
    assert_string_equal(settings_text(settings, "state.dir"), "/srv/state");
    assert_true(settings_flag(settings, "auth.disabled"));
    settings_free(settings);
}

static void a_number_must_be_whole_finite_and_in_range(void **state)
{
    struct settings *settings = settings_new();
    for (const char *const *text = (const char *const[]){"", "0", "1.5", "nan", "inf", "12x", NULL}; *text;
         text++) {
        struct failure failure;
        assert_int_equal(settings_set(settings, "worker.max_sessions", *text, &failure), FAILURE_BAD_REQUEST);
        assert_non_null(strstr(failure.message, "worker.max_sessions must be a whole number"));
    }
    settings_free(settings);
}

static void kubernetes_service_variables_are_not_settings(void **state)
{
    struct settings *settings = settings_new();
    struct failure failure;
    char *links[] = {"KERNELGATE_PORT=tcp://a:1", "KERNELGATE_REDIS_SERVICE_HOST=a",
                     "KERNELGATE_PORT_80_TCP=a", NULL};
    assert_int_equal(settings_load_environment(settings, links, &failure), 0);
    assert_int_not_equal(settings_load_environment(settings, (char *[]){"KERNELGATE_TOKN=a", NULL}, &failure),
                         0);
    settings_free(settings);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_default_is_valid_and_survives_the_environment),
        cmocka_unit_test(typed_values_are_read_as_people_write_them),
        cmocka_unit_test(variables_saved_with_crlf_read_the_same),
        cmocka_unit_test(a_number_must_be_whole_finite_and_in_range),
        cmocka_unit_test(kubernetes_service_variables_are_not_settings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
