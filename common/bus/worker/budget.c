#include "common/bus/worker/budget.h"

#include <stdlib.h>
#include <sys/param.h>

#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    MAX_SEGMENT_BYTES = 256 << 10,
    MIN_SEGMENTS = 8
};

struct log_user {
    LIST_ENTRY(log_user) link;
    char *name;
    TAILQ_HEAD(, log_segment) segments;
    size_t bytes;
};

struct log_segment {
    TAILQ_ENTRY(log_segment) account_link, user_link;
    struct log_user *user;
    struct log_account *account;
    int64_t last_seq;
    size_t bytes;
};

void log_budget_init(struct log_budget *budget, size_t max_bytes)
{
    *budget = (struct log_budget){.max_bytes = max_bytes};
    LIST_INIT(&budget->users);
}

void log_account_init(struct log_account *account, const char *user, size_t keep_bytes)
{
    *account = (struct log_account){.user = user, .keep_bytes = keep_bytes};
    TAILQ_INIT(&account->segments);
}

static struct log_user *find_or_add_user(struct log_budget *budget, const char *name)
{
    struct log_user *user;
    LIST_FOREACH(user, &budget->users, link)
    {
        if (text_equal(user->name, name))
            return user;
    }
    user = memory_new(sizeof *user);
    user->name = text_copy(name);
    TAILQ_INIT(&user->segments);
    LIST_INSERT_HEAD(&budget->users, user, link);
    return user;
}

static void drop(struct log_budget *budget, struct log_segment *segment)
{
    struct log_account *account = segment->account;
    struct log_user *user = segment->user;
    TAILQ_REMOVE(&account->segments, segment, account_link);
    TAILQ_REMOVE(&user->segments, segment, user_link);
    user->bytes -= segment->bytes;
    account->bytes -= segment->bytes;
    budget->bytes -= segment->bytes;
    account->first_seq = segment->last_seq + 1;
    free(segment);
    if (TAILQ_EMPTY(&user->segments)) {
        LIST_REMOVE(user, link);
        free(user->name);
        free(user);
    }
}

void log_account_add(struct log_budget *budget, struct log_account *account, int64_t seq, size_t bytes)
{
    size_t full_bytes = MIN(MAX_SEGMENT_BYTES, MIN(account->keep_bytes, budget->max_bytes) / MIN_SEGMENTS);
    struct log_segment *segment = TAILQ_LAST(&account->segments, account_segments);
    struct log_user *user = segment ? segment->user : find_or_add_user(budget, account->user);
    if (segment && segment->bytes < full_bytes) {
        TAILQ_REMOVE(&user->segments, segment, user_link);
    } else {
        segment = memory_new(sizeof *segment);
        segment->account = account;
        segment->user = user;
        TAILQ_INSERT_TAIL(&account->segments, segment, account_link);
    }
    TAILQ_INSERT_TAIL(&user->segments, segment, user_link);
    segment->last_seq = seq;
    segment->bytes += bytes;
    account->bytes += bytes;
    user->bytes += bytes;
    budget->bytes += bytes;
    log_account_trim(budget, account, account->keep_bytes);
}

void log_account_trim(struct log_budget *budget, struct log_account *account, size_t keep_bytes)
{
    struct log_segment *oldest = TAILQ_FIRST(&account->segments);
    while (oldest && account->bytes - oldest->bytes >= keep_bytes) {
        struct log_segment *next = TAILQ_NEXT(oldest, account_link);
        drop(budget, oldest);
        oldest = next;
    }
}

struct log_account *log_budget_trim(struct log_budget *budget)
{
    if (budget->bytes <= budget->max_bytes)
        return NULL;
    struct log_user *heaviest = LIST_FIRST(&budget->users), *user;
    LIST_FOREACH(user, &budget->users, link)
    {
        if (user->bytes > heaviest->bytes)
            heaviest = user;
    }
    struct log_segment *oldest = TAILQ_FIRST(&heaviest->segments);
    /* Keep a user's only segment even if it alone is over the budget, or a large event is unreadable. */
    if (!TAILQ_NEXT(oldest, user_link) && budget->bytes - oldest->bytes <= budget->max_bytes)
        return NULL;
    struct log_account *account = oldest->account;
    drop(budget, oldest);
    return account;
}
