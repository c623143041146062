#ifndef COMMON_BUS_GATEWAY_TARGET_H
#define COMMON_BUS_GATEWAY_TARGET_H

#include "common/bus/calls.h"
#include "kernelgate/bus_gateway.h"

/* Starts a call of a script whose first arguments are a session's id, USER:NAME, and its incarnation. */
struct redis_command target_script(const struct bus *bus, const char *name, struct bus_target target);

#endif
