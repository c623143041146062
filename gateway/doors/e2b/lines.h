/* Our events as the lines of E2B's /execute reply. */
#ifndef GATEWAY_DOORS_E2B_LINES_H
#define GATEWAY_DOORS_E2B_LINES_H

#include <jansson.h>

/* A new line, or NULL for an event that E2B has no word for. `done` is left to the caller. */
json_t *e2b_line_of_event(const json_t *event);
json_t *e2b_error_line(const char *name, const char *value);

#endif
