/* Every door's routes, and the life of the doors. */
#ifndef GATEWAY_DOORS_ROUTER_H
#define GATEWAY_DOORS_ROUTER_H

#include "gateway/doors/door.h"

struct mounted_route {
    const struct route *route;
    const struct door *door;
    void **door_state;
};

/* Sets `gateway->router` and opens the doors. Whatever it returns, stop and free the router. */
int router_open(struct gateway *gateway, struct failure *failure);
void router_stop(struct router *router);
void router_free(struct router *router);

/* The HTTP server's `on_request`: finds the route, and has it authenticate the request. */
void router_dispatch(struct http_request *request);

/* The routes in turn; NULL past the last. */
const struct mounted_route *router_route(const struct router *router, size_t index);

#endif
