/* Search by keyword: every word of the query must occur, in any letter case. */
#ifndef GATEWAY_TOOLBOX_KEYWORDS_H
#define GATEWAY_TOOLBOX_KEYWORDS_H

#include <jansson.h>
#include <stdbool.h>

/* Looks in the text members of `object` that `members`, which ends with NULL, names. A NULL query matches. */
bool keywords_match(const char *query, const json_t *object, const char *const *members);

/* Up to `length` characters around the query's first word in those members; NULL if it is in none. */
json_t *keywords_excerpt(const char *query, const json_t *object, const char *const *members, size_t length);

bool keywords_is_blank(const char *text);

#endif
