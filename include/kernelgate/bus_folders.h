/*
 * The worker's calls about folders that outlive their sessions' stay with it. A folder that its session has
 * moved on from travels through the store as a parcel: a checkpoint's description, with the member `folder`.
 */
#ifndef KERNELGATE_BUS_FOLDERS_H
#define KERNELGATE_BUS_FOLDERS_H

#include "kernelgate/bus_worker.h"

/*
 * A new object that says whose folder it is, and is enough to make the session's record again:
 * {user, session, incarnation, epoch, run, seq, created_at, options, details}. It is stored on disk.
 */
json_t *bus_session_identity(const struct bus_session *session);
int64_t bus_session_epoch(const struct bus_session *session);

/* For just before bus_session_release. The callback comes once, and says whether Redis confirmed it. */
void bus_session_await_release(struct bus_session *session, void (*on_settled)(void *context, bool confirmed),
                               void *context);

/* All of it is borrowed. */
struct bus_offer {
    const char *folder;
    json_t *identity;
    json_t *checkpoint; /* The one that the session was to leave with, which holds the folder; or NULL. */
    bool is_stored;     /* That checkpoint has not expired. */
    bool was_recorded;  /* Redis has confirmed that checkpoint before. */
    bool is_unfit;      /* The session cannot resume in it, even if it has run nowhere else. */
    bool is_whole;      /* Send all, so that Redis can make good what it lacks. */
    json_t *parcel;     /* One that has just been stored, or NULL. */
};

/*
 * Tells the cluster of a folder, and asks what is to become of it. False, with no callback, while the worker
 * is not registered. The result is {outcome, recorded: whether the session has `checkpoint`}, with one of:
 *   current    the session will resume in it, and is placed here if it can be. After a whole offer,
 *              `checkpoint?` is the session's;
 *   send       the session has run elsewhere, and needs a parcel;
 *   sent       it has yet to unpack its parcel;
 *   drop       it was closed, a checkpoint holds the folder, or the parcel has been unpacked;
 *   missing    Redis knows nothing of the session, and the offer was not whole;
 *   nameless   the same, but another session has taken its name.
 */
bool bus_offer_folder(struct bus_worker *worker, const struct bus_offer *offer, bus_callback *callback,
                      void *context);

/*
 * Deletes a parcel: if it was `unpacked`, once the session's next checkpoint is recorded. If not, at once,
 * and the worker that has the folder sends another.
 */
void bus_session_settle_parcel(struct bus_session *session, json_t *parcel, bool unpacked);

#endif
