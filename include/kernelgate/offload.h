/*
 * Work whose cost grows with the size of a message. For a large one it runs in libuv's pool, so that the loop
 * goes on serving others. For a small one it runs at once, which is quicker than waking a thread.
 */
#ifndef KERNELGATE_OFFLOAD_H
#define KERNELGATE_OFFLOAD_H

#include <stdbool.h>
#include <uv.h>

enum {
    /* The slowest shape of JSON takes a few milliseconds at this size. */
    OFFLOAD_BYTES = 128 * 1024
};

/* Embed it in what it works on, which must live until `done`. */
struct offload {
    /* May run on another thread, so it must touch nothing that the loop may change meanwhile. */
    void (*work)(struct offload *offload);
    /* Runs once, on the loop, after `work`. It may free the struct or use it again. */
    void (*done)(struct offload *offload);
    bool is_in_pool; /* Until `done` begins. Meanwhile, hold back whatever must follow this message. */
    uv_work_t request;
};

/* Returns whether the work went to the pool. If it did not, both callbacks have run. */
bool offload_run(uv_loop_t *loop, struct offload *offload, size_t size);

#endif
