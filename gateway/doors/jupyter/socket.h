/*
 * One client's WebSocket to one kernel. Its requests become the core's, and the session's log becomes its
 * messages. A request's header travels with the execution, in `client`, so any gateway can address what comes
 * of it.
 */
#ifndef GATEWAY_DOORS_JUPYTER_SOCKET_H
#define GATEWAY_DOORS_JUPYTER_SOCKET_H

#include "gateway/doors/jupyter/framing.h"
#include "gateway/doors/jupyter/jupyter.h"
#include "gateway/websocket/websocket.h"
#include "kernelgate/crypto.h"

/* `message` is whatever was given with the call. */
typedef void jupyter_call_ended(struct jupyter_socket *socket, json_t *message, json_t *reply,
                                const struct failure *failure);

/* A request to the hub that was made for a client's message. */
struct jupyter_call {
    LIST_ENTRY(jupyter_call) entry;
    struct jupyter_socket *socket;
    json_t *message; /* Or NULL. */
    jupyter_call_ended *ended;
};

struct jupyter_socket {
    LIST_ENTRY(jupyter_socket) entry;
    struct jupyter *door;
    struct gateway *gateway;
    struct caller caller;
    char kernel[ID_SIZE];
    char client[SHA256_HEX_SIZE]; /* From the URL's session_id; it says who gets the replies. */
    bool resumable;               /* The client gave a session_id, and so may come back. */
    bool v1;
    char python_version[PYTHON_VERSION_SIZE]; /* Empty until its kernel has told. */

    struct http_request *upgrade; /* Until the socket is accepted. */
    struct websocket *websocket;
    struct hub_follower *follower;
    LIST_HEAD(, jupyter_call) calls;
    uv_timer_t retry_timer, save_timer;

    /* The cursor: all that is needed to carry on from `seq`, on any gateway. */
    char incarnation[ID_SIZE];
    int64_t seq, count;
    char session[UUID_SIZE]; /* For headers. Clients take a change for a restart. */
    json_t *executions; /* The open ones, by id: {parent, mine, code, silent, comm, started, error, ...}. */
    json_t *prompts;    /* The open `ask_user` events of this client's cells, oldest first. */
    bool saved;

    json_t *latest;  /* The execution that started last, or NULL. */
    json_t *waiting; /* Shell messages that are not yet the worker's. */
    size_t waiting_bytes;
    int outstanding; /* This socket's executions that have not ended. */
    size_t outstanding_bytes;
    int control_calls;
    bool querying, throttled, lost, session_is_stale;
    char id_prefix[17];
    uint64_t sent;
};

/* socket.c. Takes `request`, and adds its `session`. `ended` may be NULL. */
void socket_call(struct jupyter_socket *socket, json_t *request, json_t *message, jupyter_call_ended *ended);
/* hub_find_execution; the message given back is the id. */
void socket_find_execution(struct jupyter_socket *socket, const char *id, jupyter_call_ended *ended);
/* hub_list_prompts; the message given back is the socket's seq as it is now. */
void socket_list_prompts(struct jupyter_socket *socket, jupyter_call_ended *ended);

/* send.c. `parent` is a header as JSON text, or NULL. */
void send_message(struct jupyter_socket *socket, const char *type, const char *parent,
                  struct framing_message message);
/* These two take `content`. */
void send_json(struct jupyter_socket *socket, const char *channel, const char *type, const char *parent,
               json_t *content);
void send_execute_reply(struct jupyter_socket *socket, const char *parent, int64_t started_ms,
                        json_t *content);
void send_status(struct jupyter_socket *socket, const char *parent, const char *state);
void send_note(struct jupyter_socket *socket, const char *parent, const char *text);
/* {ename, evalue, traceback} for what went wrong outside Python. */
json_t *send_error_content(const char *name, const char *words);

/* requests.c */
void requests_receive(struct jupyter_socket *socket, json_t *message, size_t size);
/* Starts the waiting requests whose turn has come. */
void requests_advance(struct jupyter_socket *socket);
/* After a cell with stop_on_error has failed. */
void requests_abort_waiting(struct jupyter_socket *socket);

/* events.c */
void events_prepare(const struct hub_event *event, struct hub_prepared *prepared);
void events_translate(struct jupyter_socket *socket, const struct hub_event *event);
/* Ends an execution for which there will be no `done`. */
void events_fail_execution(struct jupyter_socket *socket, const char *id, const char *name,
                           const char *words);

/* input.c */
void input_open(struct jupyter_socket *socket, json_t *execution, json_t *prompt);
void input_close(struct jupyter_socket *socket, const char *prompt);
/* After a gap, in which prompts may have been opened or answered. */
void input_recover(struct jupyter_socket *socket);
void input_reply(struct jupyter_socket *socket, json_t *message);

#endif
