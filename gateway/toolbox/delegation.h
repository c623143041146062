#ifndef GATEWAY_TOOLBOX_DELEGATION_H
#define GATEWAY_TOOLBOX_DELEGATION_H

#include "gateway/toolbox/tool.h"
#include "kernelgate/bus.h"

/* For a delegated caller: a record whose value has `allowed_tools`. Without that record it may do nothing. */
void delegation_load(struct gateway *gateway, const struct caller *caller, bus_callback *callback,
                     void *context);

#endif
