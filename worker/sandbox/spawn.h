/* Starting the worker's helper programs, and the descriptors that they are given. */
#ifndef WORKER_SANDBOX_SPAWN_H
#define WORKER_SANDBOX_SPAWN_H

#include <jansson.h>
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

/* A descriptor from which `value` can be read, or -1 with errno. */
int json_to_descriptor(const json_t *value);
/* Closes it unless it is -1, and sets it to -1. */
void descriptor_close(int *fd);

#endif
