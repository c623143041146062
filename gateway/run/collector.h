/* Gathers one execution's output events into the members that run.h describes. No I/O. */
#ifndef GATEWAY_RUN_COLLECTOR_H
#define GATEWAY_RUN_COLLECTOR_H

#include "kernelgate/json.h"

struct collector;

/* `by_kind` asks for stdout, stderr, result and so on; `in_order` for `outputs`. */
struct collector *collector_new(bool by_kind, bool in_order, bool apply_clears);
void collector_free(struct collector *collector);

/* Any event of the execution, or a gap. It may keep and change `event`. */
void collector_add(struct collector *collector, json_t *event);
/* Adds what it holds so far to `result`. */
void collector_report(const struct collector *collector, json_t *result);

#endif
