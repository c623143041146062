/* Keeps each session's connections: first dialled, then relayed. */
#include "worker/ports/ports.h"

#include <stdlib.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/shares.h"
#include "kernelgate/text.h"
#include "worker/launcher/sockets.h"
#include "worker/ports/dial.h"
#include "worker/ports/relay.h"

struct connection {
    LIST_ENTRY(connection) link;
    struct session *session;
    struct holding share;
    struct call *call; /* With `dial`, until there is a `relay`. */
    struct dial *dial;
    struct relay *relay;
};

LIST_HEAD(connections, connection);

static uv_loop_t *loop;
static size_t max_user_connections;
static struct shares open_connections;

static int port_of(const struct call *call)
{
    return (int)json_get_integer(call->request, "port", 0);
}

static char *describe_open(const struct call *call)
{
    return text_format("Let whoever has a link use the server on port %d, without further approval",
                       port_of(call));
}

static void handle_open(struct call *call)
{
    struct failure failure;
    if (sandbox_check_sockets(session_sandbox(call->session), &failure) != 0) {
        call_refuse(call, &failure);
        return;
    }
    call_audit(call, "port_open", json_pack("{si}", "port", port_of(call)));
    call_reply(call, NULL);
}

static void connection_free(void *context)
{
    struct connection *connection = context;
    LIST_REMOVE(connection, link);
    holding_remove(&connection->share);
    session_unhold(connection->session);
    free(connection);
}

static void on_dialled(void *context, int fd, const struct failure *failure)
{
    struct connection *connection = context;
    struct call *call = connection->call;
    if (failure) {
        connection_free(connection);
        call_refuse(call, failure);
    } else {
        connection->relay = relay_start(loop, call, fd, connection_free, connection);
    }
}

static int check_connect(const struct call *call, struct failure *failure)
{
    if (!json_get_text(call->request, "stream"))
        return failure_set(failure, FAILURE_BAD_REQUEST, "`port_connect` must open a stream.");
    if (shares_have_room(&open_connections, call_user(call), 1, max_user_connections))
        return sandbox_check_sockets(session_sandbox(call->session), failure);
    failure_set(failure, FAILURE_RATE_LIMITED, "This user's ports have %zu connections open already.",
                shares_held_by(&open_connections, call_user(call)));
    return failure_hint(failure, "Try again shortly. The operator can raise ports.max_connections.");
}

static void handle_connect(struct call *call)
{
    struct failure failure;
    if (check_connect(call, &failure) != 0) {
        call_refuse(call, &failure);
        return;
    }
    void **slot = session_data(call->session, &ports_module);
    if (!*slot)
        *slot = memory_new(sizeof(struct connections));
    struct connections *connections = *slot;
    struct connection *connection = memory_new(sizeof *connection);
    *connection = (struct connection){.session = call->session, .call = call};
    LIST_INSERT_HEAD(connections, connection, link);
    shares_add(&open_connections, &connection->share, call_user(call), 1);
    session_hold(call->session);
    connection->dial =
        dial_start(loop, session_sandbox(call->session), port_of(call), on_dialled, connection);
}

static int start(uv_loop_t *worker_loop, const struct settings *settings, struct failure *failure)
{
    loop = worker_loop;
    max_user_connections = (size_t)settings_integer(settings, "ports.max_connections");
    return 0;
}

static void release(struct session *session)
{
    struct connections *connections = *session_data(session, &ports_module);
    struct failure failure;
    failure_set(&failure, FAILURE_UNAVAILABLE, "The session %s, which ended its server.",
                session_has_ended(session) ? "was closed" : "was paused or moved");
    for (struct connection *each = connections ? LIST_FIRST(connections) : NULL, *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (each->relay) {
            relay_close(each->relay, &failure);
            connection_free(each);
        } else {
            dial_cancel(each->dial);
            on_dialled(each, -1, &failure);
        }
    }
    free(connections);
}

static const struct request_handler handlers[] = {
    {"port_open", 0, handle_open, describe_open},
    {"port_connect", 0, handle_connect},
    {0},
};

const struct worker_module ports_module = {.handlers = handlers, .start = start, .release = release};
