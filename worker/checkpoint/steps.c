#include "worker/checkpoint/steps.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <uv.h>

#include "kernelgate/clock.h"
#include "kernelgate/crypto.h"
#include "kernelgate/text.h"
#include "worker/checkpoint/tar.h"
#include "worker/volume/beneath.h"

#define ID_PREFIX "checkpoint-"

enum {
    ID_TIME_DIGITS = 11,
    ID_RANDOM_DIGITS = 20,
    STOP_CHECK_MS = 100,
    BYTES_PER_EXTRA_MS = 10000,
};

void checkpoint_make_id(char id[CHECKPOINT_ID_SIZE], int64_t expires_at_ms)
{
    int length = snprintf(id, CHECKPOINT_ID_SIZE, ID_PREFIX "%0*lld-", ID_TIME_DIGITS,
                          (long long)(expires_at_ms + 999) / 1000);
    crypto_random_hex(id + length, ID_RANDOM_DIGITS + 1);
}

int64_t checkpoint_id_expiry_ms(const char *id)
{
    if (!text_starts_with(id, ID_PREFIX))
        return 0;
    const char *time = id + strlen(ID_PREFIX);
    if (strspn(time, "0123456789") != ID_TIME_DIGITS || time[ID_TIME_DIGITS] != '-')
        return 0;
    const char *random = time + ID_TIME_DIGITS + 1;
    if (strspn(random, "0123456789abcdef") != ID_RANDOM_DIGITS || random[ID_RANDOM_DIGITS])
        return 0;
    return strtoll(time, NULL, 10) * 1000;
}

/* The time limit covers all waits together. Otherwise a kernel could restart it by sending a byte. */
static int await_kernel(struct step *step, short events)
{
    while (step->kernel_waited_ms < step->kernel_timeout_ms + step->piped_bytes / BYTES_PER_EXTRA_MS) {
        if (step->stop)
            return failure_set(&step->failure, FAILURE_UNAVAILABLE, "The checkpoint was cancelled.");
        uint64_t start_ms = uv_hrtime() / 1000000;
        int ready = poll(&(struct pollfd){step->pipe, events}, 1, STOP_CHECK_MS);
        step->kernel_waited_ms += (int64_t)(uv_hrtime() / 1000000 - start_ms);
        if (ready > 0)
            return 0;
    }
    step->kernel_silent = true;
    failure_set(&step->failure, FAILURE_CONFLICT, "The kernel did not finish with its variables in %g s.",
                (double)step->kernel_timeout_ms / 1000);
    return failure_hint(&step->failure,
                        "An object's own pickling code may be stuck. The limit is store.kernel_timeout_s.");
}

/* Closing the pipe can make the kernel's query fail too. Note first whether the step failed by itself, so
 * that the user is told the real cause. */
static void close_pipe(struct step *step)
{
    step->failed_first = step->failure.code && !step->stop;
    close(step->pipe);
    step->pipe = -1;
}

static int drain_kernel(struct step *step, struct part *part)
{
    for (;;) {
        size_t size;
        void *room = part_room(part, &size);
        ssize_t count = read(step->pipe, room, size);
        if (count == 0)
            return 0;
        if ((count < 0 ? await_kernel(step, POLLIN) : part_advance(part, count)) != 0)
            return step->failure.code;
        step->piped_bytes = part_size(part);
        if (step->piped_bytes > step->max_variables_bytes) {
            failure_set(&step->failure, FAILURE_TOO_LARGE, "The variables take up more than %lld MB.",
                        (long long)step->max_variables_bytes / 1000000);
            return failure_hint(&step->failure,
                                "Delete some, or ask the operator to raise store.max_variables_mb.");
        }
    }
}

/* With no `folder`, saves what the kernel sends. */
static int64_t save_part(struct step *step, const char *name, const char *folder)
{
    struct part *part = part_create(step->store, step->id, name, &step->stop, &step->failure);
    if (!part)
        return 0;
    if ((folder ? tar_pack(folder, part, &step->failure) : drain_kernel(step, part)) == 0)
        part_finish(part);
    int64_t size = part_size(part);
    step->bytes += size;
    part_close(part);
    return size;
}

static int stop_at_first(void *context, const struct walk_entry *entry)
{
    return -ENOTEMPTY;
}

static bool is_empty(const char *path)
{
    int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return errno == ENOENT;
    int rv = beneath_walk(folder, &(struct walker){.visit = stop_at_first}, NULL);
    close(folder);
    return rv == 0;
}

void step_save(struct step *step)
{
    /* Variables come first: pickling can flush open files, and the archive must hold those bytes. */
    if (step->pipe >= 0) {
        step->variables_bytes = save_part(step, "variables", NULL);
        close_pipe(step);
    }
    if (!step->failure.code && step->home)
        save_part(step, "files", step->home);
    if (step->packages && is_empty(step->packages)) {
        free(step->packages);
        step->packages = NULL;
    }
    if (!step->failure.code && step->packages)
        save_part(step, "packages", step->packages);
}

static void restore_part(struct step *step, const char *name, const char *folder)
{
    struct part *part = part_open(step->store, step->id, name, &step->stop, &step->failure);
    if (part)
        tar_unpack(folder, part, &step->failure);
    part_close(part);
}

void step_restore_files(struct step *step)
{
    if (step->home)
        restore_part(step, "files", step->home);
    if (!step->failure.code && step->packages)
        restore_part(step, "packages", step->packages);
}

/* False if the kernel will take no more; if it has stopped reading, its reply says why. */
static bool feed_kernel(struct step *step, const char *data, size_t size)
{
    while (size > 0) {
        ssize_t count = write(step->pipe, data, size);
        if (count < 0 && (errno != EAGAIN || await_kernel(step, POLLOUT) != 0))
            return false;
        count = count > 0 ? count : 0;
        data += count;
        size -= count;
        step->piped_bytes += count;
    }
    return true;
}

void step_feed_variables(struct step *step)
{
    struct part *part = part_open(step->store, step->id, "variables", &step->stop, &step->failure);
    const void *data;
    ssize_t size;
    while (part && (size = part_read(part, &data)) > 0 && feed_kernel(step, data, size))
        continue;
    part_close(part);
    close_pipe(step);
}

void step_delete(struct step *step)
{
    store_delete(step->store, step->id, &step->stop, &step->failure);
}

void step_sweep(struct step *step)
{
    json_t *groups = json_array();
    int rv = store_list(step->store, ID_PREFIX, groups, &step->stop, &step->failure);
    for (size_t i = 0; rv == 0 && !step->stop && i < json_array_size(groups); i++) {
        const char *id = json_string_value(json_array_get(groups, i));
        int64_t expiry_ms = checkpoint_id_expiry_ms(id);
        if (expiry_ms > 0 && expiry_ms < clock_unix_ms())
            store_delete(step->store, id, &step->stop, &step->failure);
    }
    json_decref(groups);
}
