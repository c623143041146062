/*
 * The worker's side of the bus: it registers, beats, takes the sessions and requests that gateways send, and
 * stores its sessions' events. It rides out Redis's outages, restarts and failovers by itself. No handler or
 * callback is ever called from inside one of these functions.
 */
#ifndef KERNELGATE_BUS_WORKER_H
#define KERNELGATE_BUS_WORKER_H

#include <stddef.h>
#include <stdint.h>

#include "kernelgate/buffer.h"
#include "kernelgate/bus.h"
#include "kernelgate/events.h"

enum {
    BUS_TICKET_SIZE = 40
};

struct bus_frozen;
struct bus_worker;
struct stream_carrier;

/* A session that this worker owns. Only `data` is the worker's to change. */
struct bus_session {
    void *data;
    const char *user;
    const char *name;
    const char *incarnation; /* Hex, and unique in the cluster: safe in a path. */
    int64_t seq;             /* Of the last event appended. */
    int64_t stored_seq;      /* Of the last event that Redis has. */
};

/* Where a session comes from. All of it is borrowed. */
struct bus_assignment {
    const char *from;   /* "new", "paused" or "lost". */
    bool from_archive;  /* It is "lost" only in that it was live when `kernelgate backup` copied it. */
    json_t *options;    /* The fields of the `create` that made it. */
    json_t *details;    /* As last given to bus_session_describe, or NULL. */
    json_t *checkpoint; /* As last given to bus_session_set_checkpoint, or NULL. */
    /*
     * The last 10,000 ids that took effect, oldest first, so that none takes effect again here:
     * [{id, type: "queued" or "ask_user", seq, digest, end?: its whole `done` or `answered` event}].
     */
    json_t *remembered;
    int64_t expired_at; /* For a new one: when an earlier session of its name expired, or 0. */
    json_t *parcels;    /* As for on_parcel, or NULL. */
};

/* Lives until it is given to bus_reply, bus_reply_payload, bus_refuse or bus_request_forward. */
struct bus_request {
    const char *type;
    /* The checked request, always with `id` and `session`, plus `by` {user, token_id} and
     * `caller` {scopes (the bits of enum scope), lineage (an array of token ids), approval}. */
    json_t *body;
    const char *payload; /* NULL without one. */
    size_t payload_size;
};

struct bus_worker_handlers {
    /* Registered for the first time: gateways can now place sessions here. */
    void (*on_ready)(void *context);
    /*
     * A session is now this worker's, in the state `starting`. Its first request follows at once: `create` if
     * it is new; `resume` or `restart` if it was lost; if it was paused, those or whichever request needs its
     * kernel. The hub itself answers create, close, pause, interrupt and answer for a paused or lost session.
     */
    void (*on_assigned)(void *context, struct bus_session *session, const struct bus_assignment *assignment);
    /* In place of on_assigned, for a frozen session that can go on as it was. It has its old `data`. */
    void (*on_thawed)(void *context, struct bus_session *session);
    /* The frozen session with this `data` was closed, paused for good or resumed elsewhere. */
    void (*on_frozen_unwanted)(void *context, void *data);
    void (*on_request)(void *context, struct bus_session *session, struct bus_request *request);
    /* A request with no session: for a workspace, or a search of history. Its reply leaves at once. */
    void (*on_workspace_request)(void *context, const char *user, struct bus_request *request);
    /* Tickets may be waiting: call bus_take_tickets. This also comes at each heartbeat. It may be NULL. */
    void (*on_tickets)(void *context);
    /* A gateway has sent the program for a ticket, or NULL if its call has gone. The reply leaves at once. */
    void (*on_program)(void *context, const char *ticket, struct bus_request *request);
    /* After each registration. Redis may have lost what this worker told it, so list the workspaces again. */
    void (*on_joined)(void *context);
    /* A parcel (bus_folders.h), borrowed, waits for the session. This is repeated until it is settled. */
    void (*on_parcel)(void *context, struct bus_session *session, json_t *parcel);
    /* `stored_seq` rose. Start code only once its `queued` is stored; read on if no longer congested. */
    void (*on_stored)(void *context, struct bus_session *session);
    /* The session is another's now: kill its kernel and say nothing. It is freed when this returns; its open
     * requests must still be refused. */
    void (*on_fenced)(void *context, struct bus_session *session);
    /* An operator asked this worker to drain. Nothing more is placed here. */
    void (*on_drain)(void *context);
    /* After each heartbeat: the newest format that every worker in the cluster reads. */
    void (*on_checkpoint_format)(void *context, int format);
    /* Delete this checkpoint: Redis names a newer one, which is its member `replaced_by`; or its paused or
     * lost session was closed or expired; or it is a save that never ended. */
    void (*on_discard)(void *context, const char *incarnation, json_t *checkpoint);
};

/* NULL if bus_open fails. `info` is borrowed and shown in the list of workers, such as {sandbox, python}. */
struct bus_worker *bus_worker_open(uv_loop_t *loop, const struct settings *settings, json_t *info,
                                   const struct bus_worker_handlers *handlers, void *context,
                                   struct failure *failure);
struct bus *bus_worker_bus(struct bus_worker *worker);
struct stream_carrier *bus_worker_streams(struct bus_worker *worker);
/* `worker.name`, or the host's. */
const char *bus_worker_name(const struct bus_worker *worker);
/* Asks that nothing more be placed here. What is already on its way may still be assigned. */
void bus_worker_drain(struct bus_worker *worker);
/*
 * Stores what is pending (waiting a few seconds at most), unregisters, closes the bus and calls `on_closed`,
 * which may be NULL. Sessions not yet released become lost. No handler is called from here on.
 */
void bus_worker_close(struct bus_worker *worker, void (*on_closed)(void *context));

/*
 * Says what the workspaces.dir with the id `dir` holds: `ids`, each USER:NAME, or NULL if it cannot be read.
 * Gives {holders: {DIR: a worker's name}, is_settled}. Keep `holders` on disk and pass it next time, so that
 * the cluster still knows who may hold a workspace after Redis has lost its data. If not `is_settled`, a
 * recent change stood in the way: list them again later.
 */
struct bus_call *bus_worker_list_workspaces(struct bus_worker *worker, const char *dir, const json_t *ids,
                                            const json_t *holders, bus_callback *callback, void *context);

enum bus_workspace_news {
    BUS_WORKSPACE_PRESENT,
    BUS_WORKSPACE_GONE,
    BUS_WORKSPACE_NOT_DELETED, /* After a request to delete it, which others wait for. */
};

/* The same for one workspace. Redis has it before any reply that is made afterwards. */
void bus_worker_note_workspace(struct bus_worker *worker, const char *dir, const char *id,
                               enum bus_workspace_news news);

/* How many programs a worker wants. */
struct bus_appetite {
    const json_t *environments;
    json_t *waiting; /* For each user, how many cases it has in hand that have yet to start. */
    int allowance;   /* A user with so many gets no more. */
    int tickets;     /* The most to take. */
    int idle_cores;  /* That none of those cases will fill. */
};

/*
 * Gives {tickets: [[ticket, user, cases]], held_back (the users who were passed over), has_more (from
 * others), others_are_idle, idle_cores (that are left)}, or {} to a worker that drains. NULL, with no
 * callback, while it is not registered.
 */
struct bus_call *bus_take_tickets(struct bus_worker *worker, const struct bus_appetite *appetite,
                                  bus_callback *callback, void *context);
/* From here on, the ticket's gateway will not queue its call again. */
void bus_tell_started(struct bus_worker *worker, const char *ticket);

/* A reply leaves once the events that its session has appended, up to the end of this loop turn, are stored.
 * These take `fields`, what `ok` carries besides `type` and `id`; NULL is {}. A request may take any time.
 * A reply with a payload, even an empty one, leaves at once instead. */
void bus_reply(struct bus_request *request, json_t *fields);
void bus_reply_payload(struct bus_request *request, json_t *fields, const void *payload, size_t size);
void bus_refuse(struct bus_request *request, const struct failure *failure);
/* For an untouched request that came while its session was being paused: call this just before
 * bus_session_release, and it goes, in order, to whichever worker resumes the session. */
void bus_request_forward(struct bus_request *request);

struct bus_event {
    enum event_type type;
    const char *execution; /* Or NULL. */
    const char *prompt;    /* For `ask_user` and `answered`. */
    const char *state;     /* For `status`. */
    /* What to remember with its id: the digest for `queued` and for an `ask_user` that a request made, and
     * the abridged event for their `done` and `answered`. */
    const char *memo;
    const char *json; /* The whole event as clients get it, whose `seq` is the session's `seq` + 1. */
    size_t size;
    struct buffer *holder; /* If `json` is all of this buffer, it is emptied, which saves a copy. */
};

/* Copies the event and raises `seq`. One loop turn's events go to Redis together. It never refuses. */
void bus_session_append(struct bus_session *session, const struct bus_event *event);
/* Too much waits to be stored: stop reading the kernel until this is false in on_stored. */
bool bus_session_congested(const struct bus_session *session);
/* Makes the log hold at least this much, such as the session's output limit. */
void bus_session_keep_bytes(struct bus_session *session, size_t bytes);
/* Takes an object, such as {limits, sandbox}, whose members listings show, as does `create` while it is
 * paused. */
void bus_session_describe(struct bus_session *session, json_t *details);
/* Takes a small object that finds the session's last checkpoint, or NULL for none. A repeated `pause` is
 * answered with its member `skipped`. */
void bus_session_set_checkpoint(struct bus_session *session, json_t *checkpoint);
/* Whether Redis has confirmed every change of the session's record. */
bool bus_session_is_recorded(struct bus_session *session);
/* Takes the {id, format} of a checkpoint that is being written, which is discarded if this worker dies before
 * it is the session's. */
void bus_session_note_save(struct bus_session *session, json_t *checkpoint);

enum bus_release {
    BUS_RELEASE_CLOSED, /* It is gone, and its name is free. The worker deletes its checkpoint. */
    BUS_RELEASE_PAUSED, /* It is placed again when a request needs it, or expires after `bus.paused_ttl_s`. */
    BUS_RELEASE_MOVED,  /* Paused, and then resumed at once by another worker if one has room. */
    BUS_RELEASE_LOST,   /* It waits for `restart` or `resume`. */
    BUS_RELEASE_FROZEN, /* For bus_session_freeze alone. */
};

/* Gives the session up; append its last `status` first. Do not use `session` afterwards. Its open requests
 * can still be replied to. */
void bus_session_release(struct bus_session *session, enum bus_release how);

/*
 * Releases it as paused, and asks that it be placed here next, since its processes are kept. The result lasts
 * until on_thawed, on_frozen_unwanted or bus_frozen_end.
 */
struct bus_frozen *bus_session_freeze(struct bus_session *session);
/* Its processes have ended, so any worker will do. A child, which has no checkpoint, is closed. */
void bus_frozen_end(struct bus_frozen *frozen);

/*
 * For `fork`: makes the session `name` on this worker, with the user and options of `request`'s session
 * and the request's `env`, within that user's quota. `request` must still be open. The callback gets the
 * session, in the state `starting` and with no on_assigned, or else a failure: `conflict` if the name is
 * taken. To leave a full or draining worker, give the new session a checkpoint and release it as moved.
 */
void bus_session_claim(struct bus_request *request, const char *name,
                       void (*on_claimed)(void *context, struct bus_session *session,
                                          const struct failure *failure),
                       void *context);

#endif
