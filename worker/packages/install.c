/*
 * One install: packages_install.py, in a sandbox that has the host's network, the cache and the session's
 * packages, but none of its files. Installing a wheel runs none of its code, so nothing that a session
 * chooses can touch the cache. Where source builds are allowed that does not hold, and the installer sees
 * only the one session's folder.
 */
#include "worker/packages/internal.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/text.h"
#include "worker/launcher/internal.h"

enum {
    FORBIDDEN_STATUS = 3,
    MAX_TEXT_BYTES = 65536,
    MAX_PROGRESS_BYTES = 1000000
};
enum {
    INSTALLER_MEMORY_MB = 4096,
    INSTALLER_SCRATCH_MB = 8192,
    INSTALLER_PROCESSES = 1024
};

struct stream {
    uv_poll_t poll;
    int fd;
    struct buffer text;
};

struct install {
    struct sandbox *session, *sandbox;
    struct process *process;
    struct stream reason, progress;
    size_t progress_bytes;
    uv_timer_t timer;
    int open_handles;
    bool finished;
    struct packages_events events;
    void *context;
};

static struct metric installs = {"kernelgate_installs_total", "Package installs that ended.", "outcome"};

static void on_handle_closed(uv_handle_t *handle)
{
    struct install *install = handle->data;
    if (--install->open_handles > 0)
        return;
    buffer_free(&install->reason.text);
    buffer_free(&install->progress.text);
    free(install);
}

void install_cancel(struct install *install)
{
    install->finished = true;
    process_close(install->process);
    cache_release(install->session->launcher);
    sandbox_destroy(install->sandbox);
    watchdog_wake(install->session);
    uv_close((uv_handle_t *)&install->reason.poll, on_handle_closed);
    uv_close((uv_handle_t *)&install->progress.poll, on_handle_closed);
    uv_close((uv_handle_t *)&install->timer, on_handle_closed);
    close(install->reason.fd);
    close(install->progress.fd);
}

static void finish(struct install *install, const struct failure *failure)
{
    metric_add(&installs, failure == NULL ? "ok" : "failed", 1);
    install_cancel(install);
    install->events.done(install->context, failure);
}

static void pass_on_lines(struct install *install)
{
    struct buffer *text = &install->progress.text, clean = {0};
    const char *end = text->size > 0 ? memrchr(text->data, '\n', text->size) : NULL;
    if (end == NULL)
        return;
    size_t size = end + 1 - text->data;
    utf8_append_repaired(&clean, text->data, size);
    buffer_consume(text, size);
    install->progress_bytes += size;
    if (install->events.progress != NULL && install->progress_bytes <= MAX_PROGRESS_BYTES)
        install->events.progress(install->context, clean.data, clean.size);
    buffer_free(&clean);
}

/* One read takes all that a pipe can hold. What passes the buffer's cap is dropped. */
static void read_stream(struct install *install, struct stream *stream)
{
    char bytes[MAX_TEXT_BYTES];
    ssize_t size = read(stream->fd, bytes, sizeof bytes);
    if (size > 0)
        buffer_append(&stream->text, bytes, size);
    else if (size == 0 || errno != EAGAIN)
        uv_poll_stop(&stream->poll);
    pass_on_lines(install);
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    read_stream(poll->data, CONTAINER_OF(poll, struct stream, poll));
}

static void on_exited(void *context, const struct process_exit *exit)
{
    struct install *install = context;
    read_stream(install, &install->progress);
    if (!install->finished)
        read_stream(install, &install->reason);
    if (install->finished)
        return;
    if (exit->failure == NULL && exit->signal == 0 && exit->code == 0) {
        finish(install, NULL);
        return;
    }
    struct failure failure;
    const struct buffer *reason = &install->reason.text;
    if (exit->failure != NULL && exit->failure->code != FAILURE_TOO_LARGE) {
        failure = *exit->failure;
    } else if (exit->failure != NULL) {
        failure_set(&failure, FAILURE_TOO_LARGE,
                    "cannot install: the installer ran out of memory, disk or processes");
    } else {
        failure_set(&failure, exit->code == FORBIDDEN_STATUS ? FAILURE_POLICY : FAILURE_BAD_REQUEST,
                    "cannot install: %s",
                    reason->size > 0 ? reason->data : "the installer ended unexpectedly");
        failure_hint(&failure,
                     "Check the names and versions; the operator sets the index and what is allowed.");
    }
    finish(install, &failure);
}

static void on_timeout(uv_timer_t *timer)
{
    struct install *install = timer->data;
    struct failure failure;
    failure_set(&failure, FAILURE_UNAVAILABLE,
                "cannot install: it took longer than %g s (packages.timeout_s)",
                settings_number(install->session->launcher->settings, "packages.timeout_s"));
    finish(install, &failure);
}

static struct sandbox *build_sandbox(struct sandbox *session, const char *cache, struct failure *failure)
{
    struct launcher *launcher = session->launcher;
    bool builds = settings_flag(launcher->settings, "packages.source_builds");
    const struct sandbox_options options = {INSTALLER_MEMORY_MB, INSTALLER_SCRATCH_MB, INSTALLER_PROCESSES,
                                            .env = sources_env(launcher->settings, builds ? "cache" : cache),
                                            .user = session->user};
    struct sandbox *sandbox = sandbox_new(launcher, &options, failure);
    json_decref(options.env);
    if (sandbox == NULL)
        return NULL;
    sandbox->walls.host_network = true;
    /* Held so that the session's folder is not removed while uv may still be writing to it. */
    sandbox->target = volume_hold(session->volume);
    /* Hard links cannot cross mounts, so the cache and the target are given as one. */
    char *both = text_format("%s/packages", launcher->root);
    const char *writable = builds ? volume_packages(session->volume) : both;
    walls_grant(&sandbox->walls, writable, writable, ACCESS_WRITE);
    free(both);
    sources_grant(sandbox);
    sandbox_build(sandbox);
    watchdog_enroll(sandbox);
    return sandbox;
}

static json_t *make_task(const struct install *install, json_t *requirements, bool upgrade)
{
    const struct launcher *launcher = install->session->launcher;
    const struct settings *settings = launcher->settings;
    /* Only a read-only mount keeps a session from changing a file that it shares with the cache. */
    const char *link_mode = launcher->tier == TIER_BUBBLEWRAP ? "hardlink" : "copy";
    json_t *task = task_new(install->sandbox, "install");
    json_object_update_new(task,
                           json_pack("{sOsbsssssOsOsOsbsb}", "requirements", requirements, "upgrade", upgrade,
                                     "target", volume_packages(install->session->volume), "link_mode",
                                     link_mode, "allow", settings_list(settings, "packages.allow"), "deny",
                                     settings_list(settings, "packages.deny"), "find_links",
                                     settings_list(settings, "packages.find_links"), "offline",
                                     settings_flag(settings, "packages.offline"), "source_builds",
                                     settings_flag(settings, "packages.source_builds")));
    json_object_set_new(task, "pip_files", sources_pip_files());
    json_object_set_new(task, "own_index",
                        json_boolean(settings_text(settings, "packages.index_url")[0] != '\0'));
    return task;
}

static void watch_stream(struct install *install, struct stream *stream, int fd)
{
    *stream = (struct stream){.poll.data = install, .fd = fd, .text.max_size = 2 * MAX_TEXT_BYTES};
    uv_poll_init(install->session->launcher->loop, &stream->poll, fd);
    uv_poll_start(&stream->poll, UV_READABLE, on_readable);
}

struct install *install_start(struct sandbox *session, json_t *requirements, bool upgrade,
                              const struct packages_events *events, void *context, struct failure *failure)
{
    struct launcher *launcher = session->launcher;
    if (sandbox_disk_room(session) == 0) {
        failure_set(failure, FAILURE_TOO_LARGE,
                    "cannot install: the session has used all of its disk limit (limits.disk_mb)");
        return NULL;
    }
    if (sandbox_check_room_to_install(session, failure) != 0)
        return NULL;
    struct install *install = memory_new(sizeof *install);
    *install = (struct install){
        .session = session, .events = *events, .context = context, .open_handles = 3, .timer.data = install};
    char *cache = cache_hold(launcher);
    install->sandbox = build_sandbox(session, cache, failure);
    free(cache);
    struct process_pipes pipes;
    struct process *process =
        install->sandbox != NULL ? process_new(install->sandbox, INPUT_NONE, failure) : NULL;
    if (process != NULL)
        install->process = process_assign(process, make_task(install, requirements, upgrade), &pipes,
                                          on_exited, install, failure);
    if (install->process == NULL) {
        if (install->sandbox != NULL)
            sandbox_destroy(install->sandbox);
        cache_release(launcher);
        free(install);
        return NULL;
    }
    watch_stream(install, &install->reason, pipes.output);
    watch_stream(install, &install->progress, pipes.errors);
    uv_timer_init(launcher->loop, &install->timer);
    uv_timer_start(&install->timer, on_timeout,
                   (uint64_t)(settings_number(launcher->settings, "packages.timeout_s") * 1000), 0);
    return install;
}
