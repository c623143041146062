/* What the files of this door share. A kernel is a session, named by a UUID and marked by a label. */
#ifndef GATEWAY_DOORS_JUPYTER_JUPYTER_H
#define GATEWAY_DOORS_JUPYTER_JUPYTER_H

#include <sys/queue.h>

#include "gateway/doors/door.h"
#include "gateway/hub/hub.h"

#define JUPYTER_KERNEL_NAME "python3"

enum {
    PYTHON_VERSION_SIZE = 32
};

struct jupyter {
    LIST_HEAD(, jupyter_socket) sockets;
    int64_t started_at_ms;
    /* For a socket whose own kernel has not told yet: the one that all others gave, or "3" if they differ. */
    char python_version[PYTHON_VERSION_SIZE];
};

/* specs.c */
const char *jupyter_spec_of(const char *environment);
/* `name` may be NULL. */
bool jupyter_spec_is_default(const char *name);
/* `not_found` unless the hub's `listing` of environments has it. */
int jupyter_check_spec(const json_t *listing, const char *name, struct failure *failure);
void jupyter_get_specs(struct http_request *request);
void jupyter_get_spec(struct http_request *request);

/* kernels.c. The callbacks are given Jupyter's model of a kernel, or for a listing {id: model}. */
/* It fails with `not_found` if there is no such spec. The arguments are borrowed until the callback. */
void jupyter_kernel_start(struct http_request *request, const char *spec, const char *id, json_t *env,
                          bus_callback *callback, void *context);
void jupyter_kernel_list(struct http_request *request, bus_callback *callback, void *context);
void jupyter_kernel_close(struct http_request *request, const char *id, bus_callback *callback,
                          void *context);

void jupyter_get_status(struct http_request *request);
void jupyter_get_kernels(struct http_request *request);
void jupyter_post_kernel(struct http_request *request);
void jupyter_get_kernel(struct http_request *request);
void jupyter_delete_kernel(struct http_request *request);
void jupyter_interrupt_kernel(struct http_request *request);
void jupyter_restart_kernel(struct http_request *request);

/* sessions.c: Jupyter's sessions, each of which ties a notebook's path to a kernel. */
void jupyter_get_sessions(struct http_request *request);
void jupyter_post_session(struct http_request *request);
void jupyter_get_session(struct http_request *request);
void jupyter_patch_session(struct http_request *request);
void jupyter_delete_session(struct http_request *request);

/* socket.c */
void jupyter_open_channels(struct http_request *request);
/* On this gateway. */
int jupyter_count_connections(const struct jupyter *door, const char *user, const char *kernel);

#endif
