/* TCP sockets that belong to a sandbox's network, with which the worker reaches what listens inside. */
#ifndef WORKER_LAUNCHER_SOCKETS_H
#define WORKER_LAUNCHER_SOCKETS_H

#include "worker/launcher/launcher.h"

struct socket_request;

/* `fd` is a new non-blocking socket, which is the callee's to close, or else minus an errno. */
typedef void socket_callback(void *context, int fd);

/* Refuses, naming the tier, if code in the sandbox can have no sockets. */
int sandbox_check_sockets(const struct sandbox *sandbox, struct failure *failure);

/*
 * It follows the completion rule (deferred.h). NULL with errno: ENETDOWN while the sandbox is not built, and
 * EAGAIN while too many are being made.
 */
struct socket_request *sandbox_open_socket(struct sandbox *sandbox, int family, socket_callback *callback,
                                           void *context);
void socket_request_cancel(struct socket_request *request);

#endif
