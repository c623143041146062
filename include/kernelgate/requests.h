/* The request table, whose rows are in common/requests/. A row says everything about its request: it
 * drives validation, access, routing, approval, REST and OpenAPI. */
#ifndef KERNELGATE_REQUESTS_H
#define KERNELGATE_REQUESTS_H

#include "kernelgate/schema.h"

/* Makes a session a snapshot, if it holds the session's own name. A copy inherits labels, but not that name.
 */
#define SNAPSHOT_LABEL "kernelgate.snapshot"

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

/* What must happen first if the session, or the sender's token, needs approval. */
enum request_approval {
    APPROVAL_NONE = 1,   /* It runs no code and writes no file of the sender's choosing. */
    APPROVAL_QUESTION,   /* A person says yes to its handler's `approval_question` (worker/module.h). */
    APPROVAL_IN_QUEUE,   /* It is accepted, and the session's queue asks when its turn comes. */
    APPROVAL_OF_OPTIONS, /* Risky options are withheld until a person approves them with the first code. */
    APPROVAL_BEFOREHAND, /* It has no session, so the gateway first asks in one that it makes. */
    APPROVAL_IMPOSSIBLE, /* It has no session in which to ask, so a token that needs approval is refused. */
};

/* How it reaches its worker. With a payload it always goes directly, and with a large one also as bulk. */
enum request_travel {
    TRAVEL_INBOX,  /* Through the worker's inbox, in order with the session's other requests. */
    TRAVEL_DIRECT, /* Published to the worker, so Redis never stores it. It may overtake others. */
    TRAVEL_BULK,   /* Through the inbox, but only a few at a time, because the replies are large. */
};

/* What it does to a session that no worker owns: one that is paused or lost. */
enum request_if_unowned {
    /* These give the session to a worker, if the sender has the scope `execute`. */
    UNOWNED_WAKE, /* It is refused if the session was lost. */
    UNOWNED_WAKE_EVEN_LOST,
    /* This does so for any sender, but only while a prompt is open. */
    UNOWNED_WAKE_FOR_PROMPT,
    /* These never do: the gateway replies. */
    UNOWNED_SUCCEED,         /* There is nothing left to do. */
    UNOWNED_CLOSE,           /* The session ends. */
    UNOWNED_COMPARE_OPTIONS, /* The reply describes the session, if it has the options that were asked for. */
    UNOWNED_REPEAT_SAVE,     /* The reply is that of the save which paused it. */
};

/* What it does when it is sent to a workspace in place of a session. */
enum request_on_workspace {
    WORKSPACE_NEVER,
    WORKSPACE_USE,
    WORKSPACE_MAKE, /* It makes the workspace if there is none. */
    WORKSPACE_DELETE,
    WORKSPACE_LIST, /* It concerns all of the user's. */
};

/* A row is written REQUEST("name", APPROVAL_..., .member = value, ...). */
struct request_type {
    const char *name;
    enum request_approval approval;
    const char *description;
    unsigned scopes; /* The caller needs one of these. */
    enum request_travel travel;
    enum request_if_unowned if_unowned;
    enum request_on_workspace on_workspace;
    bool socket_only;           /* It concerns a connection, so it has no REST route. */
    bool internal;              /* Clients cannot send it: the native socket and REST do not know it. */
    bool needs_embeddings;      /* It has no session, and goes to a worker with an embedding model. */
    bool creates;               /* It makes its session if there is none. Its fields are the options. */
    bool makes_copy;            /* It makes a second session, which a token tied to one may not. */
    bool asks_person;           /* A delegated token may not send it. */
    bool takes_room;            /* Redis keeps some of it, so it is refused past quota.redis_mb. */
    bool frees_room;            /* It is served even when a gateway, an inbox or Redis is full. */
    const struct field *fields; /* Besides `type` and `id`. */
    const struct field *reply;  /* What `ok` carries. */
};

/* For a view that refreshes by itself, whose request can cross a pause. */
#define WAKE_FIELD                                                                                           \
    {                                                                                                        \
        "wake", FIELD_FLAG, "If false, a paused session is `conflict`, and stays paused."                    \
    }
#define SESSION_FIELD                                                                                        \
    {                                                                                                        \
        "session", FIELD_ID, "The session's name.", .required = true                                         \
    }

/* In a request that opens a stream, and in its reply. */
#define STREAM_FIELD                                                                                         \
    {                                                                                                        \
        "stream", FIELD_TEXT, "Names the sender's end of the stream.", .max = 39                             \
    }

/* The environment of whatever names none. */
#define DEFAULT_ENVIRONMENT "default"

/* Ends with a NULL name. */
extern const struct request_type request_types[];

const struct request_type *request_type_find(const char *name);

/*
 * Checks a request's `type`, `id` and fields, and removes members that the table does not name, so that a
 * client cannot supply what only the gateway may add. NULL on failure.
 */
const struct request_type *request_check(json_t *request, struct failure *failure);

/* The `environment` of a request, or of options or a reply; DEFAULT_ENVIRONMENT if it has none. */
const char *request_environment(const json_t *request);

/* The options of the session that `fork` makes, from those of its original. A new object. */
json_t *request_options_of_copy(const json_t *fork, json_t *options);

/* Whether a checked request is for a workspace, or for all of them, and not for a session. */
bool request_is_for_workspace(const struct request_type *type, const json_t *request);

#endif
