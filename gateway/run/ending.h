/* Words for how an execution ended, for protocols that have no field for it. */
#ifndef GATEWAY_RUN_ENDING_H
#define GATEWAY_RUN_ENDING_H

#include <jansson.h>

/* Why a finished run was stopped or never ran, to free(). NULL if its code ended by itself. */
char *ending_describe(const json_t *result);

#endif
