#include "common/bus/worker/budget.h"

#include <stdlib.h>
#include <sys/param.h>

#include "kernelgate/memory.h"

enum {
    MAX_SEGMENT_BYTES = 256 << 10,
    MIN_SEGMENTS = 8
};

struct log_segment {
    TAILQ_ENTRY(log_segment) account_link, budget_link;
    struct log_account *account;
    int64_t last_seq;
    size_t bytes;
};

void log_budget_init(struct log_budget *budget, size_t max_bytes)
{
    *budget = (struct log_budget){.max_bytes = max_bytes};
    TAILQ_INIT(&budget->segments);
}

void log_account_init(struct log_account *account, size_t keep_bytes)
{
    *account = (struct log_account){.keep_bytes = keep_bytes};
    TAILQ_INIT(&account->segments);
}

static void drop(struct log_budget *budget, struct log_segment *segment)
{
    struct log_account *account = segment->account;
    TAILQ_REMOVE(&account->segments, segment, account_link);
    TAILQ_REMOVE(&budget->segments, segment, budget_link);
    account->bytes -= segment->bytes;
    budget->bytes -= segment->bytes;
    account->first_seq = segment->last_seq + 1;
    free(segment);
}

void log_account_add(struct log_budget *budget, struct log_account *account, int64_t seq, size_t bytes)
{
    size_t full_bytes = MIN(MAX_SEGMENT_BYTES, MIN(account->keep_bytes, budget->max_bytes) / MIN_SEGMENTS);
    struct log_segment *segment = TAILQ_LAST(&account->segments, account_segments);
    if (segment && segment->bytes < full_bytes) {
        TAILQ_REMOVE(&budget->segments, segment, budget_link);
    } else {
        segment = memory_new(sizeof *segment);
        segment->account = account;
        TAILQ_INSERT_TAIL(&account->segments, segment, account_link);
    }
    TAILQ_INSERT_TAIL(&budget->segments, segment, budget_link);
    segment->last_seq = seq;
    segment->bytes += bytes;
    account->bytes += bytes;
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
    struct log_segment *oldest = TAILQ_FIRST(&budget->segments);
    /* The newest segment stays whatever its size, or no one could read a large event. */
    if (budget->bytes <= budget->max_bytes || !TAILQ_NEXT(oldest, budget_link))
        return NULL;
    struct log_account *account = oldest->account;
    drop(budget, oldest);
    return account;
}
