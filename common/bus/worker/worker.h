/* The inside of the worker's side of the bus. */
#ifndef COMMON_BUS_WORKER_WORKER_H
#define COMMON_BUS_WORKER_WORKER_H

#include <sys/queue.h>

#include "common/bus/calls.h"
#include "common/bus/frames.h"
#include "common/bus/worker/budget.h"
#include "kernelgate/buffer.h"
#include "kernelgate/bus_worker.h"
#include "kernelgate/table.h"

enum {
    RUN_ID_SIZE = 17,
    ENTRY_ID_SIZE = 48
};

struct unstored_event;
TAILQ_HEAD(session_queue, owned_session);

struct unsent_reply {
    STAILQ_ENTRY(unsent_reply) link;
    char gateway[RUN_ID_SIZE];
    int64_t number;
    int64_t after_seq; /* -1 until the end of the loop turn in which it was made. */
    struct buffer frame;
};

struct open_request {
    struct bus_request public;
    TAILQ_ENTRY(open_request) link;            /* In the worker's list. */
    STAILQ_ENTRY(open_request) forwarded_link; /* In its session's, once it is handed back. */
    struct bus_worker *worker;
    struct owned_session *session; /* NULL for a workspace or a program. */
    char type[FRAME_WORD_SIZE];
    char gateway[RUN_ID_SIZE]; /* "." if no one waits for it. */
    int64_t number;
    uint64_t arrived_at_ms;
    bool is_direct;
};

struct owned_session {
    struct bus_session public;
    struct bus_worker *worker;
    int references; /* One until it is gone, and one for each request and each call to Redis. */
    char *id;       /* USER:NAME */
    char run[RUN_ID_SIZE];
    int64_t epoch;

    /* Enough to make its record again in a Redis that has lost it. `state` and `open` are as of `stored_seq`.
     */
    int64_t created_at;
    json_t *options, *details, *checkpoint, *last_save;
    json_t *open;
    json_t *running_jobs; /* As `open`. NULL until the session has had a job here. */
    char state[16];

    STAILQ_HEAD(, unstored_event) events;
    STAILQ_HEAD(, unsent_reply) replies;
    STAILQ_HEAD(, open_request) forwarded;
    size_t unstored_bytes;
    int64_t urgent_seq; /* Its last `done` or `status`. */
    struct log_account log;
    bool record_changed;
    int64_t record_version; /* Counts its changes, so that Redis can tell a late call. */
    json_t *replaced;       /* Old checkpoints, to discard once Redis names a newer one. */
    json_t *unpacked; /* Parcels that no checkpoint holds yet. `save` is the last to have begun since. */
    json_t *saved;    /* Parcels to settle once Redis names the checkpoint that holds them. */

    struct {
        size_t bytes;
        int64_t first, last;
    } parts; /* What Redis has of the first event, if that is a large one. */

    TAILQ_ENTRY(owned_session) queue_link;
    struct session_queue *queue; /* The worker's `dirty` or `lingering`, or NULL. */
    uint64_t linger_until_ms;
    struct {
        bool active, releases, has_record;
        int events, replies;
        size_t replaced, saved;
        size_t bytes;
    } batch; /* What is on its way to Redis: one batch at a time, so that a failure leaves no hole. */

    bool released, release_was_sent, gone, fenced;
    enum bus_release release;
    void (*on_settled)(void *context, bool confirmed); /* Or NULL. */
    void *settled_context;
};

struct bus_worker {
    struct bus *bus;
    struct stream_carrier *streams;
    uv_loop_t *loop;
    const struct settings *settings;
    struct bus_worker_handlers handlers;
    void *context;
    char *name;
    json_t *info;
    int64_t started_at;
    char run[RUN_ID_SIZE];

    uv_timer_t heartbeat;
    int64_t beat_count;
    bool listening, registering, registered, beating, has_news, was_ready, draining;

    char last_read[ENTRY_ID_SIZE];
    size_t untrimmed_bytes;
    bool reading;
    int read_halvings; /* After large requests, fewer are read at once. */

    struct table sessions;
    struct table frozen; /* By incarnation. */
    bool checking_frozen, check_frozen_again;
    TAILQ_HEAD(, open_request) requests;
    struct session_queue dirty, lingering; /* With something to store: now, or in a moment. */
    uv_prepare_t flusher;
    uv_timer_t flush_retry, linger;
    size_t unstored_bytes, sending_bytes;
    int batches;
    struct log_budget budget;

    bool closing, leaving, closed;
    uint64_t close_by_ms;
    int references; /* The bus, each handle, each session and each request. */
    void (*on_closed)(void *context);
};

/* registration.c */
void worker_register(struct bus_worker *worker);
void worker_beat(struct bus_worker *worker);
void worker_release(struct bus_worker *worker);

/* inbox.c */
void inbox_read(struct bus_worker *worker);
void inbox_take_direct(struct bus_worker *worker, const char *data, size_t size);

/* programs.c */
void programs_take_request(struct bus_worker *worker, const struct bus_frame *envelope);

/* requests.c */
struct open_request *request_new(struct bus_worker *worker, struct owned_session *session,
                                 const struct bus_frame *envelope, bool is_direct);
void request_free(struct open_request *request);
/* Tells gateways that their slow requests are still in hand. */
void requests_reassure(struct bus_worker *worker);
/* A reply of one word: "again" (route it anew), "wait" (still in hand) or "unknown" (it may have run). */
void reply_send_word(struct bus_worker *worker, const char *gateway, int64_t number, const char *word);

/* sessions.c */
/* `record` is as in an assignment. */
struct owned_session *owned_session_new(struct bus_worker *worker, const char *id, const char *incarnation,
                                        const json_t *record);
void owned_session_unref(struct owned_session *session);
/* Forgets a session once Redis has recorded its release or, if `fenced`, given it to another worker. */
void owned_session_end(struct owned_session *session, bool fenced);
void owned_session_restore(struct owned_session *session);

/* frozen.c */
/* True if the session was frozen here, and has been thawed or, if its request is late, released again. */
bool frozen_take_assignment(struct owned_session *session, const struct bus_assignment *assignment,
                            bool is_late);
void frozen_check(struct bus_worker *worker);
void frozen_free_all(struct bus_worker *worker);

/* parcels.c */
void parcels_note_save(struct owned_session *session, const json_t *begun);
void parcels_note_checkpoint(struct owned_session *session, const json_t *checkpoint);
void parcels_settle_saved(struct owned_session *session, size_t count);

/* batches.c */
void batches_schedule(struct owned_session *session);
void batches_flush(struct bus_worker *worker);
void batches_drop_pending(struct owned_session *session);

#endif
