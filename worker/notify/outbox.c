#include "worker/notify/outbox.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

/* What one user has had posted lately, and has waiting. */
struct allowance {
    struct allowance *next;
    char *user;
    int due_count;
    int64_t refilled_ms; /* When a whole burst is allowed again. */
};

struct notification {
    LIST_ENTRY(notification) of_session;
    TAILQ_ENTRY(notification) order;
    json_t *excerpt;
    struct allowance *allowance; /* NULL while it is in `young`. */
    int64_t due_ms, next_attempt_ms;
    int64_t back_off_ms; /* 0 until an attempt has failed. */
};

TAILQ_HEAD(queue, notification);

struct outbox {
    /* The bounds count only `due`. Most of `young` are answered in time, and a session has 64 at most. */
    struct queue young, due;
    int due_count;
    struct allowance *allowances;
    json_t *posted_excerpt;      /* Between outbox_take and outbox_finish. */
    struct notification *posted; /* The same, unless it was withdrawn meanwhile. */
    int64_t quiet_until_ms;
    bool receiver_is_gone;
    void (*on_loss)(const json_t *excerpt, enum outbox_loss why);
};

struct outbox *outbox_new(void (*on_loss)(const json_t *excerpt, enum outbox_loss why))
{
    struct outbox *outbox = memory_new(sizeof *outbox);
    TAILQ_INIT(&outbox->young);
    TAILQ_INIT(&outbox->due);
    outbox->on_loss = on_loss;
    return outbox;
}

static void forget_idle_users(struct outbox *outbox, int64_t now_ms)
{
    for (struct allowance **place = &outbox->allowances, *allowance; (allowance = *place);) {
        if (allowance->due_count > 0 || allowance->refilled_ms > now_ms) {
            place = &allowance->next;
            continue;
        }
        *place = allowance->next;
        free(allowance->user);
        free(allowance);
    }
}

void outbox_free(struct outbox *outbox)
{
    assert(TAILQ_EMPTY(&outbox->young) && TAILQ_EMPTY(&outbox->due));
    forget_idle_users(outbox, INT64_MAX);
    json_decref(outbox->posted_excerpt);
    free(outbox);
}

void outbox_add(struct outbox *outbox, struct notifications *list, json_t *excerpt, int64_t now_ms)
{
    struct notification *notification = memory_new(sizeof *notification);
    *notification = (struct notification){.excerpt = excerpt, .due_ms = now_ms + OUTBOX_PATIENCE_MS};
    LIST_INSERT_HEAD(list, notification, of_session);
    TAILQ_INSERT_TAIL(&outbox->young, notification, order);
}

static void discard(struct outbox *outbox, struct notification *notification)
{
    struct queue *queue = notification->allowance ? &outbox->due : &outbox->young;
    TAILQ_REMOVE(queue, notification, order);
    LIST_REMOVE(notification, of_session);
    if (notification->allowance) {
        notification->allowance->due_count--;
        outbox->due_count--;
    }
    if (outbox->posted == notification)
        outbox->posted = NULL;
    json_decref(notification->excerpt);
    free(notification);
}

static void lose(struct outbox *outbox, struct notification *notification, enum outbox_loss why)
{
    outbox->on_loss(notification->excerpt, why);
    discard(outbox, notification);
}

void outbox_withdraw(struct outbox *outbox, struct notifications *list, const char *prompt)
{
    for (struct notification *notification = LIST_FIRST(list), *next; notification; notification = next) {
        next = LIST_NEXT(notification, of_session);
        if (!prompt || text_equal(json_get_text(notification->excerpt, "prompt"), prompt))
            discard(outbox, notification);
    }
}

json_t *outbox_list_prompts(const struct notifications *list)
{
    json_t *ids = json_array();
    for (struct notification *each = LIST_FIRST(list); each; each = LIST_NEXT(each, of_session))
        json_array_append(ids, json_object_get(each->excerpt, "prompt"));
    return ids;
}

static struct allowance *find_allowance(struct outbox *outbox, const char *user)
{
    struct allowance *allowance = outbox->allowances;
    while (allowance && !text_equal(allowance->user, user))
        allowance = allowance->next;
    if (!allowance) {
        allowance = memory_new(sizeof *allowance);
        *allowance = (struct allowance){.next = outbox->allowances, .user = text_copy(user)};
        outbox->allowances = allowance;
    }
    return allowance;
}

/* Moves those that have waited long enough to `due`, and gives the time at which the next will have. */
static int64_t admit_due(struct outbox *outbox, int64_t now_ms)
{
    for (struct notification *first = TAILQ_FIRST(&outbox->young), *next; first; first = next) {
        next = TAILQ_NEXT(first, order);
        if (first->due_ms > now_ms)
            return first->due_ms;
        struct allowance *allowance = find_allowance(outbox, json_get_text(first->excerpt, "user"));
        if (allowance->due_count >= OUTBOX_MAX_DUE_OF_USER || outbox->due_count >= OUTBOX_MAX_DUE) {
            lose(outbox, first, LOSS_TOO_MANY);
            continue;
        }
        TAILQ_REMOVE(&outbox->young, first, order);
        TAILQ_INSERT_TAIL(&outbox->due, first, order);
        first->allowance = allowance;
        allowance->due_count++;
        outbox->due_count++;
    }
    return INT64_MAX;
}

/* Only a first attempt counts against the user's allowance. */
static int64_t earliest_attempt_ms(const struct outbox *outbox, const struct notification *notification)
{
    int64_t allowed_ms =
        notification->allowance->refilled_ms - (int64_t)(OUTBOX_BURST - 1) * OUTBOX_INTERVAL_MS;
    return MAX(outbox->quiet_until_ms,
               notification->back_off_ms ? notification->next_attempt_ms : allowed_ms);
}

const json_t *outbox_take(struct outbox *outbox, int64_t now_ms, int64_t *wake_ms)
{
    assert(!outbox->posted_excerpt);
    forget_idle_users(outbox, now_ms);
    *wake_ms = admit_due(outbox, now_ms);
    struct notification *chosen = NULL;
    for (struct notification *each = TAILQ_FIRST(&outbox->due), *next; each; each = next) {
        next = TAILQ_NEXT(each, order);
        int64_t attempt_ms = MAX(earliest_attempt_ms(outbox, each), now_ms);
        if (outbox->receiver_is_gone)
            lose(outbox, each, LOSS_RECEIVER_GONE);
        else if (attempt_ms > each->due_ms + OUTBOX_GIVE_UP_MS)
            lose(outbox, each, LOSS_TOO_LATE);
        else if (attempt_ms > now_ms)
            *wake_ms = MIN(*wake_ms, attempt_ms);
        else if (!chosen || each->next_attempt_ms < chosen->next_attempt_ms)
            chosen = each; /* So one that keeps timing out cannot hold up the others. */
    }
    if (!chosen)
        return NULL;
    if (!chosen->back_off_ms)
        chosen->allowance->refilled_ms = MAX(chosen->allowance->refilled_ms, now_ms) + OUTBOX_INTERVAL_MS;
    outbox->posted = chosen;
    return outbox->posted_excerpt = json_incref(chosen->excerpt);
}

int64_t outbox_finish(struct outbox *outbox, const struct outbox_attempt *attempt, int64_t now_ms)
{
    struct notification *posted = outbox->posted;
    outbox->posted = NULL;
    json_decref(outbox->posted_excerpt);
    outbox->posted_excerpt = NULL;
    if (attempt->delivered) {
        if (posted)
            discard(outbox, posted);
        return 0;
    }
    int64_t back_off_ms = posted && posted->back_off_ms ? MIN(2 * posted->back_off_ms, OUTBOX_MAX_RETRY_MS)
                                                        : OUTBOX_FIRST_RETRY_MS;
    int64_t wait_ms =
        MAX((int64_t)((double)back_off_ms * (1 + attempt->chance) / 2), attempt->retry_after_ms);
    if (attempt->retry_after_ms > 0 || attempt->receiver_is_busy)
        outbox->quiet_until_ms = now_ms + (attempt->retry_after_ms > 0 ? attempt->retry_after_ms : wait_ms);
    outbox->receiver_is_gone = attempt->receiver_is_gone;
    if (!posted || attempt->receiver_is_gone)
        return 0;
    posted->back_off_ms = back_off_ms;
    posted->next_attempt_ms = now_ms + wait_ms;
    return posted->next_attempt_ms > posted->due_ms + OUTBOX_GIVE_UP_MS ? 0 : wait_ms;
}
