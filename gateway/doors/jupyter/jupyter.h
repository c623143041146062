/* What the files of this door share. A kernel is a session, named by a UUID and marked by a label. */
#ifndef GATEWAY_DOORS_JUPYTER_JUPYTER_H
#define GATEWAY_DOORS_JUPYTER_JUPYTER_H

#include <sys/queue.h>

#include "gateway/doors/door.h"
#include "gateway/hub/hub.h"

#define JUPYTER_KERNEL_NAME "python3"

struct jupyter {
    LIST_HEAD(, jupyter_socket) sockets;
    int64_t started_at_ms;
    char python_version[32]; /* As a kernel last gave it. */
};

/* kernels.c. The callbacks are given Jupyter's model of a kernel, or for a listing {id: model}. */
bool jupyter_kernel_name_is_known(const char *name);
void jupyter_kernel_start(struct http_request *request, const char *id, json_t *env, bus_callback *callback,
                          void *context);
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
