/* Decides how much of each log Redis keeps. Logs are counted, and trimmed, in runs of events called segments.
 */
#ifndef COMMON_BUS_WORKER_BUDGET_H
#define COMMON_BUS_WORKER_BUDGET_H

#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

struct log_segment;
struct log_user;

struct log_account {
    TAILQ_HEAD(account_segments, log_segment) segments;
    const char *user; /* Borrowed. */
    size_t bytes;
    size_t keep_bytes; /* Its own limit: it keeps at least this much, unless the budget is spent. */
    int64_t first_seq; /* The events before this one are to be dropped. */
};

/* All the logs of one worker. */
struct log_budget {
    LIST_HEAD(, log_user) users; /* Those who have a segment. */
    size_t bytes;
    size_t max_bytes;
};

void log_budget_init(struct log_budget *budget, size_t max_bytes);
void log_account_init(struct log_account *account, const char *user, size_t keep_bytes);

/* Counts events up to `seq`, and trims the account to its own limit. */
void log_account_add(struct log_budget *budget, struct log_account *account, int64_t seq, size_t bytes);
/* Drops old segments for as long as `keep_bytes` remain. */
void log_account_trim(struct log_budget *budget, struct log_account *account, size_t keep_bytes);
/* If the budget is overspent, drops the oldest segment of the user who holds most, and gives its account;
 * otherwise NULL. */
struct log_account *log_budget_trim(struct log_budget *budget);

#endif
