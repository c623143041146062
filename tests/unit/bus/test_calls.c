/* The rule by which calls on the bus end, against a Redis of the test's own. */
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "kernelgate/memory.h"
#include "kernelgate/records.h"
#include "kernelgate/text.h"

static char folder[] = "/tmp/kernelgate-calls-XXXXXX";
static pid_t redis;
static struct settings *settings;
static const struct record_id ID = {"note", "", "a"};

struct outcome {
    int count;
    struct failure failure;
};

static void on_outcome(void *context, json_t *result, const struct failure *failure)
{
    struct outcome *outcome = context;
    outcome->count++;
    outcome->failure = failure ? *failure : (struct failure){0};
}

static int start_redis(void **state)
{
    assert_non_null(mkdtemp(folder));
    char *url = text_format("unix://%s/socket", folder);
    char *argv[] = {"redis-server", "--port", "0",         "--unixsocket", url + strlen("unix://"),
                    "--save",       "",       "--logfile", "/dev/null",    NULL};
    redis = fork();
    if (redis == 0) {
        execvp(argv[0], argv);
        _exit(127);
    }
    struct failure failure;
    settings = settings_new();
    assert_int_equal(settings_set(settings, "redis.url", url, &failure), 0);
    free(url);
    while (bus_check(settings, NULL, &failure) == FAILURE_UNAVAILABLE) {
        assert_int_equal(waitpid(redis, NULL, WNOHANG), 0);
        usleep(10000);
    }
    return failure.code;
}

static int stop_redis(void **state)
{
    kill(redis, SIGTERM);
    waitpid(redis, NULL, 0);
    settings_free(settings);
    return rmdir(folder);
}

static struct bus *open_bus(uv_loop_t *loop)
{
    struct failure failure;
    uv_loop_init(loop);
    struct bus *bus = bus_open(loop, settings, &failure);
    assert_non_null(bus);
    return bus;
}

static void close_bus(uv_loop_t *loop, struct bus *bus)
{
    bus_close(bus);
    uv_run(loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(loop), 0);
}

static void a_cancelled_call_takes_effect_and_never_calls_back(void **state)
{
    uv_loop_t loop = {0};
    struct bus *bus = open_bus(&loop);
    struct outcome cancelled = {0}, read = {0};
    bus_cancel(records_put(bus, ID, json_true(), NULL, on_outcome, &cancelled));
    records_get(bus, ID, on_outcome, &read);
    while (read.count == 0)
        uv_run(&loop, UV_RUN_ONCE);
    bus_cancel(records_get(bus, ID, on_outcome, &cancelled));
    close_bus(&loop, bus);
    assert_int_equal(read.failure.code, FAILURE_NONE);
    assert_int_equal(read.count, 1);
    assert_int_equal(cancelled.count, 0);
}

static void a_call_that_finds_no_room_fails_once_on_a_later_turn(void **state)
{
    uv_loop_t loop = {0};
    struct bus *bus = open_bus(&loop);
    /* The bus connects only when the loop runs, and holds 32 MB of calls until then. */
    size_t size = 34 << 20;
    char *key = memset(memory_new(size + 1), 'k', size);
    struct outcome refused = {0};
    records_get(bus, (struct record_id){"note", "", key}, on_outcome, &refused);
    free(key);
    assert_int_equal(refused.count, 0);
    while (refused.count == 0)
        uv_run(&loop, UV_RUN_ONCE);
    close_bus(&loop, bus);
    assert_int_equal(refused.count, 1);
    assert_string_equal(refused.failure.message, "Redis cannot serve just now (BUSY too much is waiting).");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cancelled_call_takes_effect_and_never_calls_back),
        cmocka_unit_test(a_call_that_finds_no_room_fails_once_on_a_later_turn),
    };
    return cmocka_run_group_tests(tests, start_redis, stop_redis);
}
