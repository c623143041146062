/*
 * Users' names. A stored name fits in ID_SIZE, and goes as it is into a Redis key, a folder's name, JSON or a
 * log line. It is one of:
 *
 *   ada, john.doe          letters, digits, `_`, `-` and, after the first, `.`
 *   ada+lab@example.org    an e-mail address, in lower case
 *   jos__-example.org~HEX  a longer or stranger address: its start, and 128 bits of its SHA-256
 *
 * Only the second has `@` and only the third has `~`, so no form can pass for another.
 */
#ifndef KERNELGATE_USER_NAME_H
#define KERNELGATE_USER_NAME_H

#include "kernelgate/requests.h"

enum {
    USER_ADDRESS_MAX_BYTES = 254
};

/* Completes "... must be". */
#define USER_NAME_RULE "an e-mail address, or 1 to 64 letters, digits, dots, _ or -"

/* The stored name for a name or an address, as a person wrote it. A stored name gives itself. */
bool user_name_parse(const char *text, char name[ID_SIZE]);
/* The same for the field or argument `user`. */
int user_name_read(const char *text, char name[ID_SIZE], struct failure *failure);
bool user_name_is_stored(const char *text);
/* Whether a stored name stands for an address that it does not spell out. */
bool user_name_is_digest(const char *text);

#endif
