/* What the native API's routes have in common. */
#ifndef GATEWAY_DOORS_REPLIES_H
#define GATEWAY_DOORS_REPLIES_H

#include "gateway/http/http.h"

enum {
    PAGE_DEFAULT = 100,
    PAGE_MAX = 1000
};

/* For a route's documentation: what a paged listing takes, and gives. */
#define PAGE_QUERY_FIELDS                                                                                    \
    {"limit", FIELD_INTEGER, "The most to give.", .min = 1, .max = PAGE_MAX, .default_json = "100"},         \
    {                                                                                                        \
        "after", FIELD_TEXT, "The `next` of the page before."                                                \
    }
#define PAGE_NEXT_FIELD                                                                                      \
    {                                                                                                        \
        "next", FIELD_TEXT, "Present if there may be more; pass it as `after`."                              \
    }

/* The query's `limit`. If that is bad, this refuses the request and returns 0. */
int door_page_limit(struct http_request *request);

/* A callback whose context is the request: replies 200 with the result, or fails. */
void door_reply(void *request, json_t *result, const struct failure *failure);

#endif
