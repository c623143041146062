/*
 * What `kernelgate backup` asks of the worker whose state folder it copies. It connects to a socket there,
 * and sends nothing. The worker saves its live sessions in the background, and answers with one line of JSON:
 *
 *   {saved: [ID], notes: [{text, is_fault}]}   or   {error}
 *
 * `saved` lists the volumes whose files are all in a checkpoint that Redis names. Nothing is deleted from the
 * store from when the connection is made until either side closes it.
 */
#ifndef WORKER_SERVICE_ARCHIVING_H
#define WORKER_SERVICE_ARCHIVING_H

/* Reached through a descriptor of the folder `worker`, whose own path may be too long for a socket's. */
#define ARCHIVING_SOCKET_FORMAT "/proc/self/fd/%d/archiving.sock"

struct worker;
struct archiving;

/* NULL, after a warning, if the socket cannot be made. */
struct archiving *archiving_start(struct worker *worker);
/* Accepts NULL. The loop runs on until it has closed. */
void archiving_stop(struct archiving *archiving);

#endif
