#ifndef GATEWAY_TOOLBOX_DEADLINE_H
#define GATEWAY_TOOLBOX_DEADLINE_H

#include <stdbool.h>
#include <stdint.h>

/* Reads an ISO 8601 date, which lasts to its end, or date and time. Without an offset it is UTC. */
bool deadline_parse(const char *text, int64_t *unix_ms);

#endif
