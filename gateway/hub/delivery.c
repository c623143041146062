#include "gateway/hub/delivery.h"

enum {
    BULK_BYTES = 64 << 10
};

struct bus_delivery delivery_plan(const struct request_type *type, unsigned scopes, size_t payload_size)
{
    struct bus_delivery plan = {.is_direct = type->travel == TRAVEL_DIRECT || payload_size > 0,
                                .takes_room = type->takes_room,
                                .if_paused = BUS_DESCRIBE,
                                .if_lost = BUS_DESCRIBE};
    /* Reading, answering and freeing room must all work when Redis is out of memory. */
    plan.is_urgent = plan.is_direct || type->frees_room || (type->scopes & SCOPE_WATCH);

    enum bus_unowned_action wake = scopes & SCOPE_EXECUTE ? BUS_WAKE : BUS_DESCRIBE;
    switch (type->if_unowned) {
    case UNOWNED_WAKE:
        plan.if_paused = wake;
        break;
    case UNOWNED_WAKE_EVEN_LOST:
        plan.if_paused = plan.if_lost = wake;
        break;
    case UNOWNED_WAKE_FOR_PROMPT:
        plan.if_paused = plan.if_lost = BUS_WAKE_FOR_PROMPT;
        break;
    case UNOWNED_CLOSE:
        plan.if_paused = plan.if_lost = BUS_CLOSE;
        break;
    case UNOWNED_REPEAT_SAVE:
        plan.if_paused = BUS_END_PROCESSES;
        break;
    case UNOWNED_SUCCEED:
    case UNOWNED_COMPARE_OPTIONS:
        break;
    }
    return plan;
}

bool delivery_is_bulk(const struct request_type *type, size_t payload_size)
{
    return type->travel == TRAVEL_BULK || payload_size > BULK_BYTES;
}
