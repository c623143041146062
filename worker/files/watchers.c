#include "worker/files/watchers.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "kernelgate/crypto.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/files/scan.h"
#include "worker/files/task.h"
#include "worker/launcher/launcher.h"
#include "worker/volume/beneath.h"

enum {
    WATCHERS_MAX = 16,
    ABANDONED_MS = 60000, /* One that has not been read for this long may give way to a new one. */
    SCAN_EVERY_MS = 100,
    REST_FACTOR = 20, /* A scan is followed by a rest this many times as long. */
    QUICK_SCAN_MS = 5,
    /* No scan begins while more than this waits to be read, so that later changes merge. */
    UNREAD_MAX_BYTES = 1000000,
    REPLY_MAX_EVENTS = 2000,
    REPLY_MAX_BYTES = 500000,
};

struct watcher {
    TAILQ_ENTRY(watcher) link;
    struct session *session; /* NULL once it is closing. */
    char id[17];
    bool recursive, with_entries;
    uv_timer_t timer;
    uint64_t scanned_ms, took_ms, read_ms;
    struct call *waiting; /* A read that needs the next scan. */
    bool busy, stale;

    /* The pool's while it is busy. The task's call, if any, is answered by this scan. */
    struct file_task task;
    bool has_scan;
    struct scan scan;
    struct buffer unread; /* For each event, its kind and its path, each with a NUL. */
};

struct watchers {
    TAILQ_HEAD(, watcher) list; /* The one that was read longest ago comes first. */
    int count;
};

static uv_loop_t *loop;

static void add_event(void *context, const char *change, const char *path)
{
    buffer_append(context, change, strlen(change) + 1);
    buffer_append(context, path, strlen(path) + 1);
}

static int scan_again(struct watcher *watcher, struct file_job *job)
{
    struct scan scan = {0};
    int folder = beneath_open(job->root, job->path.relative, O_PATH | O_DIRECTORY), rv = folder;
    if (folder >= 0) {
        rv = scan_take(&scan, folder, watcher->recursive);
        close(folder);
    } else if (watcher->has_scan && (folder == -ENOENT || folder == -ENOTDIR)) {
        rv = 0;
    }
    if (rv == 0) {
        if (watcher->has_scan)
            scan_compare(&watcher->scan, &scan, add_event, &watcher->unread);
        scan_free(&watcher->scan);
        watcher->scan = scan;
        watcher->has_scan = true;
        return 0;
    }
    scan_free(&scan);
    if (rv == -ENOTDIR)
        return failure_set(&job->failure, FAILURE_BAD_REQUEST, "%s is not a folder.", job->path.relative);
    if (rv != -E2BIG)
        return job_fail(job, &job->path, rv);
    failure_set(&job->failure, FAILURE_TOO_LARGE,
                "The folder holds more than can be watched, which is about %d files.", SCAN_MAX_ENTRIES);
    return failure_hint(&job->failure, "Watch a smaller one, or not recursively.");
}

static void hand_over_events(struct watcher *watcher, struct file_job *job)
{
    json_t *events = json_array();
    struct buffer *unread = &watcher->unread;
    for (size_t bytes = 0;
         unread->size > 0 && bytes < REPLY_MAX_BYTES && json_array_size(events) < REPLY_MAX_EVENTS;) {
        const char *change = unread->data, *path = change + strlen(change) + 1;
        bool is_gone = text_equal(change, "remove") || text_equal(change, "rename");
        json_t *entry = watcher->with_entries && !is_gone ? job_entry_below(job, path, &bytes) : NULL;
        json_array_append_new(events, json_pack("{ss so so*}", "change", change, "path",
                                                json_from_bytes(path, strlen(path)), "entry", entry));
        bytes += strlen(path);
        buffer_consume(unread, strlen(change) + strlen(path) + 2);
    }
    json_object_set_new(job->reply, "events", events);
}

static int job_watch(struct file_job *job)
{
    struct watcher *watcher = CONTAINER_OF(job, struct watcher, task.job);
    if (watcher->unread.size <= UNREAD_MAX_BYTES && scan_again(watcher, job) != 0)
        return job->failure.code;
    if (watcher->task.call)
        hand_over_events(watcher, job);
    return 0;
}

static void refuse_unknown(struct call *call)
{
    struct failure failure;
    failure_set(
        &failure, FAILURE_NOT_FOUND,
        "There is no such watcher. Watchers end when their session pauses or moves to another worker.");
    failure_hint(&failure, "Start watching again.");
    call_refuse(call, &failure);
}

static void on_timer_closed(uv_handle_t *timer)
{
    struct watcher *watcher = timer->data;
    file_task_clear(&watcher->task);
    scan_free(&watcher->scan);
    buffer_free(&watcher->unread);
    free(watcher);
}

/* A busy one is closed again when its scan ends. */
static void watcher_close(struct watcher *watcher)
{
    if (watcher->session) {
        struct watchers *watchers = *session_data(watcher->session, &watchers_module);
        TAILQ_REMOVE(&watchers->list, watcher, link);
        watchers->count--;
        watcher->session = NULL;
    }
    if (watcher->waiting)
        refuse_unknown(watcher->waiting);
    watcher->waiting = NULL;
    if (!watcher->busy)
        uv_close((uv_handle_t *)&watcher->timer, on_timer_closed);
}

static void start_scan(struct watcher *watcher);

static void on_due(uv_timer_t *timer)
{
    struct watcher *watcher = timer->data;
    if (watcher->stale || !sandbox_is_still_since(session_sandbox(watcher->session), watcher->scanned_ms))
        start_scan(watcher);
}

static void on_scanned(uv_work_t *work, int status)
{
    struct watcher *watcher = CONTAINER_OF(work, struct watcher, task.work);
    struct file_job *job = &watcher->task.job;
    bool has_told_failure = job->failure.code && watcher->task.call;
    watcher->took_ms = uv_now(loop) - watcher->scanned_ms;
    if (watcher->task.call) {
        json_object_set_new(job->reply, "watcher", json_string(watcher->id));
        file_task_answer(&watcher->task);
        json_decref(job->reply);
        job->reply = json_object();
    }
    watcher->busy = false;
    job->failure.code = FAILURE_NONE;
    uint64_t rest_ms = SCAN_EVERY_MS + watcher->took_ms * REST_FACTOR;
    if (!watcher->session || has_told_failure)
        watcher_close(watcher);
    else if (watcher->waiting || (watcher->stale && watcher->took_ms <= QUICK_SCAN_MS))
        start_scan(watcher);
    else
        uv_timer_start(&watcher->timer, on_due, rest_ms, rest_ms);
}

static void start_scan(struct watcher *watcher)
{
    struct file_task *task = &watcher->task;
    const struct sandbox *sandbox = session_sandbox(watcher->session);
    /* A sandbox that was built again has another /tmp. */
    const char *root = task->job.path.root == PATH_IN_TMP ? sandbox_tmp(sandbox) : sandbox_home(sandbox);
    free(task->root);
    task->root = text_copy(root ? root : "");
    task->call = watcher->waiting;
    watcher->waiting = NULL;
    watcher->busy = true;
    watcher->stale = false;
    watcher->scanned_ms = uv_now(loop);
    uv_timer_stop(&watcher->timer);
    file_task_start(task, loop, on_scanned);
}

void watchers_note_change(struct session *session)
{
    struct watchers *watchers = session ? *session_data(session, &watchers_module) : NULL;
    for (struct watcher *watcher = watchers ? TAILQ_FIRST(&watchers->list) : NULL; watcher;
         watcher = TAILQ_NEXT(watcher, link)) {
        watcher->stale = true;
        if (!watcher->busy && watcher->took_ms <= QUICK_SCAN_MS)
            start_scan(watcher);
    }
}

static bool make_room(struct watchers *watchers)
{
    struct watcher *oldest = TAILQ_FIRST(&watchers->list);
    if (watchers->count == WATCHERS_MAX && uv_now(loop) - oldest->read_ms > ABANDONED_MS)
        watcher_close(oldest);
    return watchers->count < WATCHERS_MAX;
}

static void handle_start(struct call *call)
{
    void **slot = session_data(call->session, &watchers_module);
    struct watchers *watchers = *slot;
    if (!watchers) {
        watchers = *slot = memory_new(sizeof *watchers);
        TAILQ_INIT(&watchers->list);
    }
    struct watcher *watcher = memory_new(sizeof *watcher);
    uv_timer_init(loop, &watcher->timer);
    watcher->timer.data = watcher;
    if (file_task_init(&watcher->task, call, job_watch) == 0 && !make_room(watchers))
        failure_set(&watcher->task.job.failure, FAILURE_RATE_LIMITED,
                    "The session has %d watchers already; stop one.", WATCHERS_MAX);
    if (watcher->task.job.failure.code) {
        file_task_answer(&watcher->task);
        watcher_close(watcher);
        return;
    }
    crypto_random_hex(watcher->id, sizeof watcher->id);
    watcher->session = call->session;
    watcher->recursive = json_get_flag(call->request, "recursive", false);
    watcher->with_entries = json_get_flag(call->request, "entries", false);
    watcher->read_ms = uv_now(loop);
    watcher->waiting = call;
    TAILQ_INSERT_TAIL(&watchers->list, watcher, link);
    watchers->count++;
    start_scan(watcher);
}

static struct watcher *find(const struct call *call)
{
    struct watchers *watchers = *session_data(call->session, &watchers_module);
    struct watcher *watcher = watchers ? TAILQ_FIRST(&watchers->list) : NULL;
    while (watcher && !text_equal(watcher->id, json_get_text(call->request, "watcher")))
        watcher = TAILQ_NEXT(watcher, link);
    return watcher;
}

static void handle_read(struct call *call)
{
    struct watcher *watcher = find(call);
    if (!watcher) {
        refuse_unknown(call);
        return;
    }
    /* The read that waits already will get all that there is. */
    if (watcher->waiting) {
        call_reply(call, json_pack("{s[]}", "events"));
        return;
    }
    struct watchers *watchers = *session_data(call->session, &watchers_module);
    TAILQ_REMOVE(&watchers->list, watcher, link);
    TAILQ_INSERT_TAIL(&watchers->list, watcher, link);
    watcher->read_ms = uv_now(loop);
    watcher->waiting = call;
    if (!watcher->busy)
        start_scan(watcher);
}

static void handle_stop(struct call *call)
{
    struct watcher *watcher = find(call);
    if (watcher)
        watcher_close(watcher);
    call_reply(call, NULL);
}

static int start(uv_loop_t *worker_loop, const struct settings *settings, struct failure *failure)
{
    loop = worker_loop;
    return 0;
}

static void release(struct session *session)
{
    struct watchers *watchers = *session_data(session, &watchers_module);
    for (struct watcher *watcher = watchers ? TAILQ_FIRST(&watchers->list) : NULL, *next; watcher;
         watcher = next) {
        next = TAILQ_NEXT(watcher, link);
        watcher_close(watcher);
    }
    free(watchers);
}

static const struct request_handler handlers[] = {
    {"watch_start", 0, handle_start},
    {"watch_read", 0, handle_read},
    {"watch_stop", 0, handle_stop},
    {0},
};

const struct worker_module watchers_module = {.handlers = handlers, .start = start, .release = release};
