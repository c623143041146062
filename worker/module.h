/*
 * How a part of the worker, such as files or commands, handles its own request types on a session. The
 * dispatcher finds the session, wakes it and gets approval; the handler only does the work and replies.
 */
#ifndef KERNELGATE_WORKER_MODULE_H
#define KERNELGATE_WORKER_MODULE_H

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <uv.h>

#include "kernelgate/events.h"
#include "kernelgate/failure.h"
#include "kernelgate/settings.h"

struct sandbox;
struct session;
struct stream_carrier;
struct workspace;

/* One request. It lasts, and keeps its session allocated, until one of the call_ replies below ends it. */
struct call {
    struct session *session; /* NULL only if its row has `on_workspace`, and it was sent to one. */
    struct workspace
        *workspace;      /* That one, or the session's, or NULL. A handler that needs no turn has none. */
    json_t *request;     /* Checked against the request table, with `by` and `caller` added. */
    const char *payload; /* The bytes that came with it, or NULL. */
    size_t payload_size;
};

const char *call_user(const struct call *call);
bool call_may_execute(const struct call *call);

/* Each takes `fields`, the members of `ok`, which may be NULL. The payload is copied. */
void call_reply(struct call *call, json_t *fields);
void call_reply_payload(struct call *call, json_t *fields, const void *payload, size_t size);
void call_refuse(struct call *call, const struct failure *failure);

/* A handler has the session's sandbox and folder, unless it needs no turn. These say what else it needs. */
enum handler_needs {
    NEEDS_KERNEL = 1 << 0,  /* An interpreter that has not been lost. */
    NEEDS_IDLE = 1 << 1,    /* It is `conflict` while a cell runs. */
    NEEDS_NO_TURN = 1 << 2, /* It does not wait for earlier requests, nor for the session to be ready. */
    NEEDS_SETUP = 1 << 3,   /* It starts a process, so the session's own options must have been approved. */
    NEEDS_POLICY =
        1 << 4, /* Its `command` or `argv` must pass the operator's policy, before anyone is asked. */
};

struct request_handler {
    const char *name;
    unsigned needs;
    /* Ends the call exactly once, now or later. The session does not pause while a call is open. */
    void (*handle)(struct call *call);
    /*
     * For a request whose row says APPROVAL_QUESTION, and no other. Returns the question for the person, as a
     * string to free(), or NULL if this request changes nothing. `handle` runs only after a yes. It goes to
     * notify.url, so what may be secret must be in the details.
     */
    char *(*approval_question)(const struct call *call);
    /* Optional. What else the person must see, as a list of {title, text} to release. */
    json_t *(*approval_details)(const struct call *call);
};

/* Listed in worker/service/modules.c. Every member is optional. */
struct worker_module {
    const struct request_handler *handlers; /* Ends with a NULL name. */
    int (*start)(uv_loop_t *loop, const struct settings *settings, struct failure *failure);
    void (*stop)(void);
    /*
     * The session is about to lose its sandbox, because it closes, pauses or moves. End its open calls soon,
     * and free what session_data holds: the sandbox is destroyed once the last call has ended.
     */
    void (*release)(struct session *session);
};

/* One pointer that a module may keep for each session; NULL at first, and again after `release`. */
void **session_data(struct session *session, const struct worker_module *module);

/* In `release`: whether it has ended, rather than being about to pause or move. */
bool session_has_ended(const struct session *session);
/* The options of `create`, with every member of `limits` filled in. Borrowed. */
json_t *session_options(const struct session *session);
/* Never NULL, except in a handler that needs no turn. */
struct sandbox *session_sandbox(const struct session *session);

/* What the session's next cell will be told that it has lost: a new array of strings. */
json_t *session_notices(const struct session *session);

/* Records in the audit what a call did, adding who, when and the session. Takes `fields`. */
void call_audit(const struct call *call, const char *action, json_t *fields);
/* Interrupts that token's cells, and withdraws its requests that wait for approval. */
void session_stop_work_of(struct session *session, const char *token_id);
/* Work that outlasts its call, such as a running command, keeps the session from counting as idle. */
void session_hold(struct session *session);
void session_unhold(struct session *session);
/* Brief work on the session's folder, such as a job for a stream. It keeps the session as an open call does.
 */
void session_begin_work(struct session *session);
void session_end_work(struct session *session);
/* Jobs: commands that have an id and events, as a cell does. Each of these takes `fields`, the event's. */
bool session_knows_id(const struct session *session, const char *id);
bool session_knows_job(const struct session *session, const char *id);
/* Gives its time limit, or 0 for none. False if that ended the call: it was a repeat, or is refused. */
bool call_admit_job(struct call *call, double *timeout_s);
/* Logs `job_started`, and ends the call. */
void call_begin_job(struct call *call, json_t *fields);
void session_log_job(struct session *session, enum event_type type, json_t *fields);
void session_end_job(struct session *session, const json_t *request, json_t *fields);
/* Too much waits to be stored, so a job's output should be left unread for now. */
bool session_log_is_congested(const struct session *session);

/* For worker/streams/; a module uses call_accept_stream. */
struct stream_carrier *call_streams(const struct call *call);

#endif
