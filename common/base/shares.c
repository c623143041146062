#include "kernelgate/shares.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/memory.h"

struct share {
    struct shares *shares;
    TAILQ_ENTRY(share) turn;
    TAILQ_HEAD(, holding) holdings; /* Oldest first, and never empty. */
    size_t amount;
    char user[];
};

static struct share *share_new(struct shares *shares, const char *user)
{
    size_t user_size = strlen(user) + 1;
    struct share *share = memory_new(sizeof *share + user_size);
    share->shares = shares;
    memcpy(share->user, user, user_size);
    TAILQ_INIT(&share->holdings);
    if (TAILQ_EMPTY(&shares->turns))
        TAILQ_INIT(&shares->turns);
    TAILQ_INSERT_TAIL(&shares->turns, share, turn);
    table_put(&shares->by_user, share->user, share);
    return share;
}

void shares_add(struct shares *shares, struct holding *holding, const char *user, size_t amount)
{
    assert(!holding->share);
    struct share *share = table_get(&shares->by_user, user);
    if (!share)
        share = share_new(shares, user);
    *holding = (struct holding){.share = share, .amount = amount};
    TAILQ_INSERT_TAIL(&share->holdings, holding, link);
    share->amount += amount;
    shares->total += amount;
}

void holding_remove(struct holding *holding)
{
    struct share *share = holding->share;
    if (!share)
        return;
    struct shares *shares = share->shares;
    holding->share = NULL;
    TAILQ_REMOVE(&share->holdings, holding, link);
    share->amount -= holding->amount;
    shares->total -= holding->amount;
    if (!TAILQ_EMPTY(&share->holdings))
        return;
    TAILQ_REMOVE(&shares->turns, share, turn);
    free(table_remove(&shares->by_user, share->user));
    if (TAILQ_EMPTY(&shares->turns))
        table_free(&shares->by_user);
}

void holding_renew(struct holding *holding)
{
    if (!holding->share)
        return;
    TAILQ_REMOVE(&holding->share->holdings, holding, link);
    TAILQ_INSERT_TAIL(&holding->share->holdings, holding, link);
}

size_t shares_held_by(const struct shares *shares, const char *user)
{
    const struct share *share = table_get(&shares->by_user, user);
    return share ? share->amount : 0;
}

bool shares_have_room(const struct shares *shares, const char *user, size_t amount, size_t limit)
{
    return (shares_held_by(shares, user) + amount) + (shares->total + amount) <= 2 * limit;
}

struct holding *shares_find_surplus(const struct shares *shares, size_t amount)
{
    struct holding *oldest = NULL;
    struct share *share;
    TAILQ_FOREACH(share, &shares->turns, turn)
    {
        if (share->amount > amount) {
            amount = share->amount;
            oldest = TAILQ_FIRST(&share->holdings);
        }
    }
    return oldest;
}

struct holding *shares_next_turn(struct shares *shares, bool (*is_ready)(const char *user, void *context),
                                 void *context)
{
    struct share *share = TAILQ_FIRST(&shares->turns);
    while (share && !is_ready(share->user, context))
        share = TAILQ_NEXT(share, turn);
    if (!share)
        return NULL;
    TAILQ_REMOVE(&shares->turns, share, turn);
    TAILQ_INSERT_TAIL(&shares->turns, share, turn);
    return TAILQ_FIRST(&share->holdings);
}
