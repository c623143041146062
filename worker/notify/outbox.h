/*
 * The rules for when each prompt's notification is posted, tried again or given up. They have no I/O and no
 * clock. One is posted at a time.
 */
#ifndef WORKER_NOTIFY_OUTBOX_H
#define WORKER_NOTIFY_OUTBOX_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

enum {
    OUTBOX_PATIENCE_MS = 5000,  /* How long a prompt waits before anyone is told. */
    OUTBOX_BURST = 30,          /* How many of a user's go at once. */
    OUTBOX_INTERVAL_MS = 10000, /* Between a user's further ones. */
    OUTBOX_MAX_DUE_OF_USER = 100,
    OUTBOX_MAX_DUE = 5000,
    OUTBOX_FIRST_RETRY_MS = 2000,
    OUTBOX_MAX_RETRY_MS = 300000,
    OUTBOX_GIVE_UP_MS = 3600000,
};

enum outbox_loss {
    LOSS_TOO_MANY,
    LOSS_TOO_LATE,
    LOSS_RECEIVER_GONE,
};

struct outbox;

/* One session's notifications that have not been delivered yet. Zero it to begin. */
LIST_HEAD(notifications, notification);

struct outbox_attempt {
    bool delivered;
    bool receiver_is_gone;  /* It wants no more, ever. */
    bool receiver_is_busy;  /* The others must wait too. */
    int64_t retry_after_ms; /* The least that all must wait. */
    double chance;          /* From 0 to 1, so that workers do not all try again at once. */
};

/* `on_loss` hears of each that will never be posted although its prompt is open. It may not call back in. */
struct outbox *outbox_new(void (*on_loss)(const json_t *excerpt, enum outbox_loss why));
/* Clear every list first. */
void outbox_free(struct outbox *outbox);

/* Takes `excerpt`, which has the prompt's `user` and its id as `prompt`. */
void outbox_add(struct outbox *outbox, struct notifications *list, json_t *excerpt, int64_t now_ms);
/* The prompt has ended, or with NULL all of the list's have left this worker. */
void outbox_withdraw(struct outbox *outbox, struct notifications *list, const char *prompt);
/* A new array of the prompts' ids. */
json_t *outbox_list_prompts(const struct notifications *list);

/*
 * The excerpt to post now, borrowed until outbox_finish. Otherwise NULL, and `wake_ms` is when to ask again,
 * or INT64_MAX.
 */
const json_t *outbox_take(struct outbox *outbox, int64_t now_ms, int64_t *wake_ms);
/* Gives the wait before it is tried again, or 0 if it will not be. */
int64_t outbox_finish(struct outbox *outbox, const struct outbox_attempt *attempt, int64_t now_ms);

#endif
