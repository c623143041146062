/* Every door's routes, and the life of the doors. */
#ifndef GATEWAY_ROUTER_H
#define GATEWAY_ROUTER_H

#include "gateway/doors/door.h"
#include "gateway/http/target.h"

struct mounted_route {
    const struct route *route;
    const struct door *door;
    void **door_state;
};

/* Sets `gateway->router` and opens the doors. Whatever it returns, stop and free the router. */
int router_open(struct gateway *gateway, struct failure *failure);
void router_stop(struct router *router);
void router_free(struct router *router);

const struct mounted_route *router_find(const struct router *router, const struct http_request *request,
                                        const struct target *target);
/* The methods that serve this path, as for an Allow header, to free(); NULL if none does. */
char *router_methods(const struct router *router, const struct target *target);

/* The routes in turn; NULL past the last. */
const struct mounted_route *router_route(const struct router *router, size_t index);

#endif
