/* The request table, whose rows are in common/requests/. It drives validation, REST and OpenAPI. */
#ifndef KERNELGATE_REQUESTS_H
#define KERNELGATE_REQUESTS_H

#include "kernelgate/schema.h"

enum {
    REQUEST_MAX_BYTES = 16000000,
    CODE_MAX_BYTES = 1000000,
    ID_SIZE = 65
};

enum scope {
    SCOPE_EXECUTE = 1 << 0,
    SCOPE_WATCH = 1 << 1,
    SCOPE_ANSWER = 1 << 2,
    SCOPE_APPROVE = 1 << 3,
    SCOPE_ADMIN = 1 << 4,
    SCOPE_ALL = (1 << 5) - 1,
};

/* 0 for an unknown name. */
unsigned scope_from_name(const char *name);
/* An array of names, owned by the caller. */
json_t *scopes_to_json(unsigned scopes);

struct request_type {
    const char *name;
    const char *description;
    unsigned scopes;            /* The caller needs one of these. */
    bool socket_only;           /* It concerns a connection, so it has no REST route. */
    bool internal;              /* Only doors send it: the native socket and REST do not know it. */
    bool frees_room;            /* It is served even when a gateway is full. */
    const struct field *fields; /* Besides `type` and `id`. */
    const struct field *reply;  /* What `ok` carries. */
};

#define SESSION_FIELD                                                                                        \
    {                                                                                                        \
        "session", FIELD_ID, "The session's name.", .required = true                                         \
    }

/* Ends with a NULL name. */
extern const struct request_type request_types[];

const struct request_type *request_type_find(const char *name);

/*
 * Checks a request's `type`, `id` and fields, and removes members that the table does not name, so that a
 * client cannot supply what only the gateway may add. NULL on failure.
 */
const struct request_type *request_check(json_t *request, struct failure *failure);

#endif
