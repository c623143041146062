/* How a request is to reach its session, given its row and its sender. Pure. */
#ifndef GATEWAY_HUB_DELIVERY_H
#define GATEWAY_HUB_DELIVERY_H

#include "kernelgate/bus_gateway.h"
#include "kernelgate/requests.h"

struct bus_delivery delivery_plan(const struct request_type *type, unsigned scopes, size_t payload_size);
/* Whether the request or its reply is so large that only a few such may be under way at once. */
bool delivery_is_bulk(const struct request_type *type, size_t payload_size);

#endif
