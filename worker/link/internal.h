/*
 * Besides its pipes, a kernel has two sockets. Frames cross the control socket. The notice socket takes what
 * must be written from a signal handler: a byte when Python takes an interrupt, and faulthandler's report.
 *
 * A kernel that breaks the protocol is killed, and from then on it is handled like any other death.
 */
#ifndef WORKER_LINK_INTERNAL_H
#define WORKER_LINK_INTERNAL_H

#include <sys/queue.h>

#include "worker/launcher/launcher.h"
#include "worker/link/control.h"
#include "worker/link/link.h"
#include "worker/link/pipes.h"

struct query {
    STAILQ_ENTRY(query) entry;
    link_query_callback *callback;
    void *argument;
};

STAILQ_HEAD(queries, query);

struct link {
    uv_timer_t exit_timer, probe_timer;
    struct link_callbacks callbacks;
    void *context;
    struct process *process;
    struct pipes *pipes;
    struct control control;
    struct watch *notices;
    struct buffer report;
    struct queries queries;
    char *kill_cause;

    int64_t serial; /* Of the latest execution sent. */
    int64_t cpu_before_ms;
    struct link_usage usage;

    struct {
        int socket;     /* Its control socket to be; closing it ends the standby. -1 for none. */
        int64_t behind; /* Executions that have finished since it was made. */
        bool current;
    } standby;
    int idle_rollbacks;
    bool running, paused, closed;
};

/* link.c */
void link_end_cell(struct link *link);
struct query link_take_query(struct queries *queries);
/* Returns whether an interrupt was taken, and keeps the rest as the report. */
bool link_read_notices(struct link *link);

/* messages.c */
void messages_connect(struct link *link, int socket);
enum control_result messages_receive(struct link *link);

/* death.c */
void death_on_exit(void *context, const struct process_exit *exit);

#endif
