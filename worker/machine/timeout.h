/*
 * The time that a cell has left. It stands still while the cell waits for a person. When only other threads
 * than the main one ask, the cell may be waiting for them or going about its own business: what counts then
 * is the time in which it computes, or its main thread sleeps.
 */
#ifndef KERNELGATE_MACHINE_TIMEOUT_H
#define KERNELGATE_MACHINE_TIMEOUT_H

#include <stdbool.h>
#include <stdint.h>

/* A zeroed one never expires. */
struct timeout {
    bool armed;
    int64_t left_ms, since_ms;    /* What was left at that time. */
    int prompts, threads_prompts; /* Open ones, and how many of those the main thread did not ask. */
    int64_t cpu_ms;
};

void timeout_start(struct timeout *timeout, int64_t now_ms, int64_t length_ms);
/* `change` is +1 as a prompt for a person opens, and -1 as it closes. */
void timeout_count_prompt(struct timeout *timeout, int64_t now_ms, bool by_thread, int change);
void timeout_note_activity(struct timeout *timeout, int64_t now_ms, int64_t cpu_ms, bool sleeping);
/* When it expires or next needs a note of activity; INT64_MAX for neither. */
int64_t timeout_deadline(const struct timeout *timeout);
/* True once, when the time has run out. */
bool timeout_take_expiry(struct timeout *timeout, int64_t now_ms);

#endif
