/* Starting the worker's helper programs, and the packet sockets on which they and keepers report. */
#ifndef WORKER_SANDBOX_SPAWN_H
#define WORKER_SANDBOX_SPAWN_H

#include <jansson.h>
#include <stdbool.h>
#include <uv.h>

/* The path of a program in PATH or the system's folders, to free(); or NULL. */
char *spawn_find(const char *name);

/*
 * Runs `argv` (strings; the first is a path) in `folder`, in a session of its own, with only `env` (strings,
 * or NULL). It gets `channel` as descriptors 0 to 2 and `extra` from 3 on. Returns its pid, or -1 with errno.
 */
pid_t spawn_program(const json_t *argv, const json_t *env, const char *folder, int channel, const int *extra,
                    int extra_count);
/* Collects a child once it has exited. */
void spawn_reap(uv_loop_t *loop, pid_t pid);

struct reports;

struct report_events {
    /* `text` ends in a NUL. Linux vouches for `sender`, and gives it as a pid of the worker's namespace. */
    void (*packet)(void *context, const char *text, pid_t sender);
    /* Every holder of the other end has closed it. The socket is freed after this. */
    void (*ended)(void *context);
};

/* Stores the other end, which is the caller's to close, in `far_end`. NULL with errno on failure. */
struct reports *reports_open(uv_loop_t *loop, const struct report_events *events, void *context,
                             int *far_end);
/* Sends one byte with descriptors. False with errno on failure. */
bool reports_send(struct reports *reports, char byte, const int *fds, int count);
/* Lets the other side see the end of its input, which tells a keeper to clean up and exit. */
void reports_hang_up(struct reports *reports);

/* A descriptor from which `value` can be read, or -1 with errno. */
int json_to_descriptor(const json_t *value);
/* Closes it unless it is -1, and sets it to -1. */
void descriptor_close(int *fd);

#endif
