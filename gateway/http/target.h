/* A request's target, such as /v1/sessions/a%2Db?after=3, taken apart; and route patterns. No I/O. */
#ifndef GATEWAY_HTTP_TARGET_H
#define GATEWAY_HTTP_TARGET_H

#include "kernelgate/json.h"

struct target {
    char *path;        /* As sent, less the prefix. */
    char *query;       /* As sent. */
    json_t *segments;  /* The path's decoded segments, without empty ones. */
    json_t *arguments; /* The decoded query; of a repeated name, the last. */
};

/* Drops `prefix` ("" or like "/python") if the path starts with it. Free the target whatever this returns. */
int target_parse(struct target *target, const char *text, const char *prefix, struct failure *failure);
void target_free(struct target *target);

/*
 * 0 if the path does not fit the pattern; otherwise a rank, which is higher the further left the pattern has
 * literal segments. If it fits, the parameters are added to `params`, which may be NULL.
 */
uint64_t target_match(const struct target *target, const char *pattern, json_t *params);

#endif
