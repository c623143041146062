/*
 * One install: packages/install.py, in a sandbox that has the session's packages but none of its files. Where
 * sessions run real pip, it has an index as they do, and nothing else. In the other tiers it has the host's
 * network and uv's cache. Installing a wheel runs none of its code, so nothing that a session chooses can
 * touch that cache; where source builds are allowed that does not hold, and it has none.
 */
#include "worker/packages/internal.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/text.h"
#include "worker/launcher/installer.h"

enum {
    FORBIDDEN_STATUS = 3,
    MAX_TEXT_BYTES = 65536,
    MAX_PROGRESS_BYTES = 1000000
};

struct output_pipe {
    uv_poll_t poll;
    int fd;
    struct buffer text;
};

struct install {
    struct sandbox *session, *sandbox;
    struct process *process;
    struct package_index *index;
    struct output_pipe reason, progress;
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
    assert(!install->finished);
    install->finished = true;
    process_close(install->process);
    index_close(install->index);
    sandbox_destroy(install->sandbox);
    sandbox_note_written(install->session);
    uv_close((uv_handle_t *)&install->reason.poll, on_handle_closed);
    uv_close((uv_handle_t *)&install->progress.poll, on_handle_closed);
    uv_close((uv_handle_t *)&install->timer, on_handle_closed);
    close(install->reason.fd);
    close(install->progress.fd);
}

static void finish(struct install *install, const struct failure *failure)
{
    metric_add(&installs, !failure ? "ok" : "failed", 1);
    install_cancel(install);
    install->events.done(install->context, failure);
}

static void pass_on_lines(struct install *install)
{
    struct buffer *text = &install->progress.text, clean = {0};
    const char *end = text->size > 0 ? memrchr(text->data, '\n', text->size) : NULL;
    if (!end)
        return;
    size_t size = end + 1 - text->data;
    utf8_append_repaired(&clean, text->data, size);
    buffer_consume(text, size);
    install->progress_bytes += size;
    if (install->events.progress && install->progress_bytes <= MAX_PROGRESS_BYTES)
        install->events.progress(install->context, clean.data, clean.size);
    buffer_free(&clean);
}

/* One read takes all that a pipe can hold. What passes the buffer's cap is dropped. */
static void read_output(struct install *install, struct output_pipe *output)
{
    char bytes[MAX_TEXT_BYTES];
    ssize_t size = read(output->fd, bytes, sizeof bytes);
    if (size > 0)
        buffer_append(&output->text, bytes, size);
    else if (size == 0 || errno != EAGAIN)
        uv_poll_stop(&output->poll);
    pass_on_lines(install);
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    read_output(poll->data, CONTAINER_OF(poll, struct output_pipe, poll));
}

static void on_exited(void *context, const struct process_exit *exit)
{
    struct install *install = context;
    read_output(install, &install->progress);
    if (!install->finished)
        read_output(install, &install->reason);
    if (install->finished)
        return;
    if (!exit->failure && exit->signal == 0 && exit->code == 0) {
        finish(install, NULL);
        return;
    }
    struct failure failure;
    const struct buffer *reason = &install->reason.text;
    if (exit->failure && exit->failure->code != FAILURE_TOO_LARGE) {
        failure = *exit->failure;
    } else if (exit->failure) {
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
                settings_number(sandbox_settings(install->session), "packages.timeout_s"));
    finish(install, &failure);
}

static bool builds_outside(const struct settings *settings)
{
    return text_equal(settings_text(settings, "packages.source_builds"), "true");
}

static struct sandbox *create_installer(struct sandbox *session, struct failure *failure)
{
    const struct settings *settings = sandbox_settings(session);
    if (sandbox_runs_real_pip(session))
        return installer_create(session, &(struct installer_options){0}, failure);
    bool with_cache = !builds_outside(settings);
    json_t *env = sources_env(settings, with_cache ? sandbox_package_cache(session) : "cache");
    json_t *read_paths = sources_read_paths(settings, env);
    struct sandbox *installer =
        installer_create(session, &(struct installer_options){env, read_paths, with_cache}, failure);
    json_decref(read_paths);
    json_decref(env);
    return installer;
}

static json_t *make_job(const struct sandbox *session, json_t *requirements, bool upgrade)
{
    const struct settings *settings = sandbox_settings(session);
    json_t *job = json_pack("{sO sb}", "requirements", requirements, "upgrade", upgrade);
    /* One that has an index runs packages' code, and the settings may hold credentials. */
    if (!sandbox_runs_real_pip(session))
        json_object_set_new(job, "sources", sources_job(settings));
    json_object_set_new(job, "source_builds",
                        json_boolean(sandbox_runs_real_pip(session) || builds_outside(settings)));
    return job;
}

static void watch_output(struct install *install, struct output_pipe *output, int fd)
{
    *output = (struct output_pipe){.poll.data = install, .fd = fd, .text.max_size = 2 * MAX_TEXT_BYTES};
    uv_poll_init(sandbox_loop(install->session), &output->poll, fd);
    uv_poll_start(&output->poll, UV_READABLE, on_readable);
}

struct install *install_start(struct sandbox *session, json_t *requirements, bool upgrade,
                              const struct packages_events *events, void *context, struct failure *failure)
{
    const struct settings *settings = sandbox_settings(session);
    struct sandbox *installer = create_installer(session, failure);
    if (!installer)
        return NULL;
    struct install *install = memory_new(sizeof *install);
    *install = (struct install){.session = session,
                                .sandbox = installer,
                                .events = *events,
                                .context = context,
                                .open_handles = 3,
                                .timer.data = install};
    struct process_pipes pipes;
    json_t *job = make_job(session, requirements, upgrade);
    install->process = installer_start(installer, job, &pipes, on_exited, install, failure);
    json_decref(job);
    if (!install->process) {
        sandbox_destroy(installer);
        free(install);
        return NULL;
    }
    if (sandbox_runs_real_pip(installer))
        install->index = index_open(installer, NULL, NULL);
    watch_output(install, &install->reason, pipes.output);
    watch_output(install, &install->progress, pipes.errors);
    uv_timer_init(sandbox_loop(session), &install->timer);
    uv_timer_start(&install->timer, on_timeout,
                   (uint64_t)(settings_number(settings, "packages.timeout_s") * 1000), 0);
    return install;
}
