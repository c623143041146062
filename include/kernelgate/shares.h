/* How much of something scarce each user holds, so that no user can take it all. A zeroed one is empty. */
#ifndef KERNELGATE_SHARES_H
#define KERNELGATE_SHARES_H

#include <stdbool.h>
#include <sys/queue.h>

#include "kernelgate/table.h"

/* Embed it in what is held. A zeroed one belongs to nobody. */
struct holding {
    struct share *share;
    TAILQ_ENTRY(holding) link;
    size_t amount;
};

/* It holds no memory once its last holding has been removed. */
struct shares {
    struct table by_user;
    TAILQ_HEAD(, share) turns;
    size_t total;
};

void shares_add(struct shares *shares, struct holding *holding, const char *user, size_t amount);
/* These two ignore a holding that belongs to nobody. The second makes it its user's newest. */
void holding_remove(struct holding *holding);
void holding_renew(struct holding *holding);

size_t shares_held_by(const struct shares *shares, const char *user);
/*
 * Whether the user may add `amount`. A user who is alone may hold `limit`, and all together less than twice
 * that: nobody may hold more than is left of it, so something is left for the next.
 */
bool shares_have_room(const struct shares *shares, const char *user, size_t amount, size_t limit);
/* The oldest holding of whoever holds the most, if that is more than `amount`; otherwise NULL. */
struct holding *shares_find_surplus(const struct shares *shares, size_t amount);

/* Takes the users in turn, and gives the oldest holding of the first that `is_ready` accepts, or NULL. */
struct holding *shares_next_turn(struct shares *shares, bool (*is_ready)(const char *user, void *context),
                                 void *context);

#endif
