#include "worker/machine/timeout.h"

enum {
    SAMPLE_EVERY_MS = 250
};

static bool only_threads_ask(const struct timeout *timeout)
{
    return timeout->prompts > 0 && timeout->prompts == timeout->threads_prompts;
}

static void advance(struct timeout *timeout, int64_t now_ms)
{
    if (timeout->prompts == 0)
        timeout->left_ms -= now_ms - timeout->since_ms;
    timeout->since_ms = now_ms;
}

void timeout_start(struct timeout *timeout, int64_t now_ms, int64_t length_ms)
{
    *timeout = (struct timeout){.armed = true, .left_ms = length_ms, .since_ms = now_ms};
}

void timeout_count_prompt(struct timeout *timeout, int64_t now_ms, bool by_thread, int change)
{
    advance(timeout, now_ms);
    timeout->prompts += change;
    timeout->threads_prompts += by_thread ? change : 0;
}

void timeout_note_activity(struct timeout *timeout, int64_t now_ms, int64_t cpu_ms, bool sleeping)
{
    int64_t used_ms = cpu_ms - timeout->cpu_ms, passed_ms = now_ms - timeout->since_ms;
    if (only_threads_ask(timeout) && (sleeping || used_ms > 0))
        timeout->left_ms -= sleeping || used_ms > passed_ms ? passed_ms : used_ms;
    timeout->cpu_ms = cpu_ms;
    advance(timeout, now_ms);
}

int64_t timeout_deadline(const struct timeout *timeout)
{
    if (!timeout->armed)
        return INT64_MAX;
    if (timeout->prompts == 0 || timeout->left_ms <= 0)
        return timeout->since_ms + timeout->left_ms;
    return only_threads_ask(timeout) ? timeout->since_ms + SAMPLE_EVERY_MS : INT64_MAX;
}

bool timeout_take_expiry(struct timeout *timeout, int64_t now_ms)
{
    advance(timeout, now_ms);
    bool expired = timeout->armed && timeout->left_ms <= 0;
    timeout->armed &= !expired;
    return expired;
}
