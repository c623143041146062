/* What a Sentinel may name as the primary, against one of the test's own. */
#include <netinet/in.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "common/bus/sentinel.h"
#include "kernelgate/text.h"

struct question {
    int listener;
    const char *host, *port;
    char *outcome;
};

static void *answer(void *context)
{
    const struct question *question = context;
    char bytes[256];
    int fd = accept(question->listener, NULL, NULL);
    if (read(fd, bytes, sizeof bytes) > 0)
        dprintf(fd, "*2\r\n+%s\r\n+%s\r\n", question->host, question->port);
    while (read(fd, bytes, sizeof bytes) > 0)
        continue;
    close(fd);
    return NULL;
}

static void on_primary(void *context, const struct redis_endpoint *primary, const struct failure *cause)
{
    struct question *question = context;
    question->outcome =
        primary ? text_format("%s at %d", primary->host, primary->port) : text_copy(cause->message);
}

static void expect(const char *host, const char *port, const char *words)
{
    struct question question = {socket(AF_INET, SOCK_STREAM, 0), host, port};
    struct sockaddr_in own = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    assert_int_equal(bind(question.listener, (struct sockaddr *)&own, sizeof own), 0);
    assert_int_equal(listen(question.listener, 1), 0);
    assert_int_equal(getsockname(question.listener, (struct sockaddr *)&own, &(socklen_t){sizeof own}), 0);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, answer, &question), 0);

    struct failure failure;
    struct settings *settings = settings_new();
    char *list = text_format("[\"127.0.0.1:%d\"]", ntohs(own.sin_port));
    assert_int_equal(settings_set(settings, "redis.sentinels", list, &failure), 0);
    assert_int_equal(settings_set(settings, "redis.timeout_s", "60", &failure), 0);
    uv_loop_t *loop = uv_default_loop();
    struct sentinel *sentinel = sentinel_new(loop, settings, "main", NULL, on_primary, &question, &failure);
    sentinel_ask(sentinel);
    while (!question.outcome)
        uv_run(loop, UV_RUN_ONCE);
    sentinel_free(sentinel);
    uv_run(loop, UV_RUN_DEFAULT);
    pthread_join(thread, NULL);
    assert_non_null(strstr(question.outcome, words));
    free(question.outcome);
    free(list);
    settings_free(settings);
    close(question.listener);
}

static void takes_a_host_and_a_port(void **state)
{
    expect("127.0.0.1", "6379", "127.0.0.1 at 6379");
    expect("::1", "65535", "::1 at 65535");
}

/* With port 0, the host would be taken for the path of a Unix socket. */
static void refuses_anything_else(void **state)
{
    expect("/tmp/socket", "0", "no host and port");
    expect("cache", "x", "no host and port");
    expect("cache", "65536", "no host and port");
    expect("", "6379", "no host and port");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(takes_a_host_and_a_port),
                                       cmocka_unit_test(refuses_anything_else)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
