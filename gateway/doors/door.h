/* A door is one outside protocol: a folder whose door.c exports `const struct door NAME_door`. */
#ifndef GATEWAY_DOORS_DOOR_H
#define GATEWAY_DOORS_DOOR_H

#include "gateway/doors/guard.h"
#include "gateway/http/http.h"

enum route_body {
    BODY_BYTES,  /* Read whole into `request->body`. */
    BODY_JSON,   /* Also parsed into `request->json`. It must be an object; an empty body counts as {}. */
    BODY_STREAM, /* The handler runs once the headers are in, and calls http_read_body. */
};

/* A route's entry in /openapi.json. Path parameters and the error replies are added for it. */
struct route_doc {
    const char *name; /* The operationId. NULL leaves the route out. */
    const char *summary;
    const struct field *query;
    int status;                /* Of success; 0 means 200. */
    int other_status;          /* A second status with the same reply, or 0. */
    const struct field *reply; /* The members of a JSON reply, or NULL. */
    const char *const *media;  /* CHOICES(...) of the reply's other media types, or NULL. */
};

struct route {
    const char *method; /* A GET route serves HEAD too. "*" is any method that no other route takes. */
    /*
     * As in /v1/sessions/{session}/files/{path...}: {name} is one segment, and a final {name...} is all the
     * rest, which may be empty. Doubled and trailing slashes are ignored. A literal segment wins over a
     * parameter.
     */
    const char *pattern;
    http_handler handle;

    /* The rest is optional. */
    enum route_body body;
    size_t max_body_bytes;      /* 0 means REQUEST_MAX_BYTES; none for BODY_STREAM; 64 KiB with no token. */
    const struct field *fields; /* With BODY_JSON, checked before the handler runs. */
    unsigned scopes;            /* The caller needs one of these. Requests to the hub are checked there. */
    bool allows_delegated;      /* Every other route refuses a delegated token. */
    bool frees_room;            /* It is served even when the gateway is full, as every DELETE is. */
    /* Where two doors share a path: a route with this is tried first, and passed over if it returns false. */
    bool (*wants)(const struct http_request *request);
    /*
     * A route with this takes every request to the hosts that it accepts, whatever the method and path, and
     * no others. Pages from those hosts are users' own, so all other routes refuse them.
     */
    bool (*owns_host)(const struct gateway *gateway, const char *host);
    http_handler authenticate; /* In place of the door's. */
    http_refuser refuse;       /* In place of the door's. */
    const void *data;          /* For the handler. */
    struct route_doc doc;
};

struct door {
    const char *name;
    const struct route *routes; /* Ends with a NULL pattern. */

    /* The rest is optional. */
    http_handler authenticate; /* Runs before the body is read. The default is guard_standard. */
    http_refuser refuse; /* Replies to a failure in the door's own shape. The default is {"error": {...}}. */
    /* Before serving. May set `*state`, which requests carry as `shared_state`. A failure stops the gateway.
     */
    int (*open)(struct gateway *gateway, void **state, struct failure *failure);
    /* Close timers here: every client has gone, and the hub has yet to fail what still waits. */
    void (*stop)(void *state);
    /* After the loop has ended. */
    void (*free)(void *state);
};

/* Adds a route that the door's `open` has made. It must outlive the gateway's loop. */
void door_add_route(struct gateway *gateway, const struct door *door, const struct route *route);

#endif
