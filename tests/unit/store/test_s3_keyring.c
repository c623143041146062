/* When a role's keys are renewed, on a fake clock. The role is played here too, so nothing connects. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <cmocka.h>

#include "kernelgate/text.h"
#include "worker/store/s3_keyring.h"

enum {
    MINUTE = 60
};

static struct story {
    struct s3_keyring *keyring;
    time_t now_s, lifetime_s;
    int asked;
    bool is_down;
    void (*meanwhile)(void);
    struct failure failure;
} story;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    if (clock != CLOCK_REALTIME)
        return (int)syscall(SYS_clock_gettime, clock, now);
    *now = (struct timespec){story.now_s};
    return 0;
}

/* Each key is the number of the request that it answered. */
int s3_role_fetch(const struct s3_role *role, long timeout_ms, const atomic_bool *stop, struct s3_keys *keys,
                  struct failure *failure)
{
    story.asked++;
    if (story.meanwhile)
        story.meanwhile();
    if (story.is_down)
        return failure_set(failure, FAILURE_UNAVAILABLE, "It is down.");
    *keys = (struct s3_keys){text_format("%d", story.asked), text_copy("secret"),
                             text_format("%d", story.asked), (story.now_s + story.lifetime_s) * 1000};
    return 0;
}

/* 0 if there is none. */
static long key_after(time_t seconds)
{
    struct s3_keys keys;
    story.now_s += seconds;
    if (s3_keyring_get(story.keyring, NULL, &keys, &story.failure) != 0)
        return 0;
    long number = strtol(keys.access_key, NULL, 10);
    s3_keys_free(&keys);
    return number;
}

static int set_up(void **state)
{
    clearenv();
    setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", "https://keys.test/", 1);
    struct settings *settings = settings_new();
    story = (struct story){.now_s = 1900000000, .lifetime_s = 60L * MINUTE};
    story.keyring = s3_keyring_new(settings, "eu-west-1", &story.failure);
    settings_free(settings);
    return story.keyring ? 0 : -1;
}

static int tear_down(void **state)
{
    s3_keyring_free(story.keyring);
    return 0;
}

static void renews_a_quarter_of_an_hour_ahead_or_at_half_time(void **state)
{
    assert_int_equal(key_after(0), 1);
    assert_int_equal(key_after(45L * MINUTE - 1), 1);
    story.lifetime_s = 10L * MINUTE;
    assert_int_equal(key_after(1), 2);
    assert_int_equal(key_after(5L * MINUTE - 1), 2);
    assert_int_equal(key_after(1), 3);
}

static void keeps_the_old_keys_until_they_expire(void **state)
{
    assert_int_equal(key_after(0), 1);
    story.is_down = true;
    assert_int_equal(key_after(45L * MINUTE), 1);
    assert_int_equal(key_after(29), 1);
    assert_int_equal(story.asked, 2);
    assert_int_equal(key_after(1), 1);
    assert_int_equal(story.asked, 3);
    assert_int_equal(key_after(14L * MINUTE + 29), 1);
    assert_int_equal(key_after(1), 0);
    assert_string_equal(story.failure.message, "It is down.");
    story.is_down = false;
    assert_int_equal(key_after(0), 6);
}

static void expect_the_first_key(void)
{
    assert_int_equal(key_after(0), 1);
}

static void others_do_not_wait_for_a_renewal(void **state)
{
    assert_int_equal(key_after(0), 1);
    story.meanwhile = expect_the_first_key;
    assert_int_equal(key_after(50L * MINUTE), 2);
}

static void drops_only_the_keys_that_s3_calls_expired(void **state)
{
    const struct s3_keys first = {.session_token = "1"};
    assert_int_equal(key_after(0), 1);
    for (int i = 0; i < 2; i++) {
        assert_true(s3_keyring_distrust(story.keyring, &first));
        assert_int_equal(key_after(0), 2);
    }
}

static void refuses_keys_that_come_expired(void **state)
{
    story.lifetime_s = -1;
    assert_int_equal(key_after(0), 0);
    assert_string_equal(story.failure.hint, "Check this host's clock.");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(renews_a_quarter_of_an_hour_ahead_or_at_half_time, set_up, tear_down),
        cmocka_unit_test_setup_teardown(keeps_the_old_keys_until_they_expire, set_up, tear_down),
        cmocka_unit_test_setup_teardown(others_do_not_wait_for_a_renewal, set_up, tear_down),
        cmocka_unit_test_setup_teardown(drops_only_the_keys_that_s3_calls_expired, set_up, tear_down),
        cmocka_unit_test_setup_teardown(refuses_keys_that_come_expired, set_up, tear_down)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
