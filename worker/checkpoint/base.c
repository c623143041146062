#include "worker/checkpoint/base.h"

#include <sys/param.h>

#include "kernelgate/clock.h"

enum {
    SLACK_DIVISOR = 16 /* A pool gets this fraction more than it needs, so that it is seldom renewed. */
};

static int64_t new_expiry_ms(int64_t keep_ms)
{
    return clock_unix_ms() + keep_ms + keep_ms / SLACK_DIVISOR;
}

static bool is_last(const struct checkpoint_base *base, const struct checkpoint_id *id)
{
    return id_shares_pool(&base->id, id) && base->id.save == id->save;
}

int64_t base_renewal_ms(const struct checkpoint_base *base, int64_t keep_ms)
{
    return base->id.format == 2 && base->expires_at_ms < clock_unix_ms() + keep_ms ? new_expiry_ms(keep_ms)
                                                                                   : 0;
}

void base_plan_save(const struct checkpoint_base *base, struct step *save, int format, int64_t keep_ms)
{
    /* A sweeper may be at work in a pool that has expired. */
    if (format == 1 || !base || base->id.format != 2 || base->expires_at_ms <= clock_unix_ms()) {
        save->pool.id = id_new(format, format == 1 ? clock_unix_ms() + keep_ms : new_expiry_ms(keep_ms));
        save->expires_at_ms = group_expiry_ms(format, save->pool.id.group);
        return;
    }
    save->pool.id = id_next(&base->id);
    save->expires_at_ms = MAX(base->expires_at_ms, base_renewal_ms(base, keep_ms));
    save->renews = save->expires_at_ms > base->expires_at_ms;
    for (enum part_kind part = 0; part < PART_KINDS; part++) {
        /* Kept variables pass their inventory on, so it must be theirs. */
        if (part != PART_VARIABLES || !save->kept.format || is_last(base, &save->kept))
            save->previous[part] = inventory_hold(base->inventories[part]);
    }
}

void base_forget(struct checkpoint_base *base)
{
    for (enum part_kind part = 0; part < PART_KINDS; part++) {
        inventory_release(base->inventories[part]);
        base->inventories[part] = NULL;
    }
}

void base_learn(struct checkpoint_base *base, const struct step *step)
{
    if (!is_last(base, &step->pool.id))
        base_forget(base);
    base->expires_at_ms =
        MAX(step->expires_at_ms, id_shares_pool(&base->id, &step->pool.id) ? base->expires_at_ms : 0);
    base->id = step->pool.id;
    for (enum part_kind part = 0; part < PART_KINDS; part++) {
        if (!step->inventories[part])
            continue;
        inventory_release(base->inventories[part]);
        base->inventories[part] = inventory_hold(step->inventories[part]);
    }
}
