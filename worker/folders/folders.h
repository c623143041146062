/*
 * The sessions' folders on this worker, including those that no session is using. A folder is deleted only
 * when its session was closed or expired, or when a checkpoint that holds it is stored and recorded. Until
 * then it is kept, through restarts too, and offered to the cluster again and again.
 */
#ifndef WORKER_FOLDERS_FOLDERS_H
#define WORKER_FOLDERS_FOLDERS_H

#include "kernelgate/bus_folders.h"
#include "worker/checkpoint/checkpoint.h"
#include "worker/volume/volume.h"

struct folders;
struct folder;

/* Takes on the volumes that earlier runs left in `roots`, which is borrowed. It blocks. */
struct folders *folders_open(uv_loop_t *loop, const struct volume_roots *roots,
                             struct checkpoints *checkpoints);
/* The worker has registered, perhaps with a Redis that has lost something. */
void folders_offer_all(struct folders *folders, struct bus_worker *bus);
/* Whether a session has left with a checkpoint that Redis has yet to confirm. */
bool folders_await_redis(const struct folders *folders);
/* After every session has gone and the bus has closed. Logs those sessions, and gives their number. */
size_t folders_close(struct folders *folders);

/*
 * The folder that an assigned session should resume in, or NULL. `last` is the mark of the folder that it
 * last ran in. Wait until the volume has one holder before using it.
 */
struct folder *folders_take(struct folders *folders, const struct bus_session *session, const json_t *last,
                            const json_t *checkpoint, const json_t *mounts);
/* For a volume that a session is about to work in. `was_restored`: its files came from a checkpoint. */
struct folder *folders_add(struct folders *folders, struct volume *volume, bool was_restored);
/* The session is done with what one of those two gave it. Accepts NULL. */
void folder_put_back(struct folder *folder);

struct volume *folder_volume(const struct folder *folder);
/* What the session's details are to keep as `folder` once it works there, as a new object: {id, epoch, at}.
 */
json_t *folder_new_mark(const struct folder *folder, const struct bus_session *session);
/* Writes down that the folder is the session's, whose details have that mark. */
void folder_claim(struct folder *folder, const struct bus_session *session, bool lacks_dependencies);
/* As it was last claimed. */
bool folder_lacks_dependencies(const struct folder *folder);

/* One of these three comes just before the session is released, or once it is fenced. */
void folder_close(struct folder *folder);
void folder_keep(struct folder *folder);
/* `checkpoint` holds the folder. `farewell` is logged once Redis has confirmed that. */
void folder_leave_saved(struct folder *folder, struct bus_session *session, json_t *checkpoint,
                        const char *farewell);

/* Marks a volume as one to delete after a crash, since the store holds all that is put in it. */
void folders_note_scratch(struct volume *volume);

#endif
