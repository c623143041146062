/*
 * An image's Python, or one that is not ours, may run anything as it starts. So its template lives in an
 * enclosure: a bubblewrap sandbox with no network, no session's files and nothing of the host's to write to.
 * The environment's sandboxes are nested in it, which is what lets the template's forks enter those and no
 * others; see worker/kernel/native/enclosure.c. It is built when it is first wanted, and if it is killed they
 * all end with it.
 */
#include "worker/launcher/internal.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/sandbox/mounts.h"

enum {
    SCRATCH_MB = 256
};

int enclosure_grant(const struct environment *environment, struct confinement *confinement,
                    struct failure *failure)
{
    int fds[CONFINEMENT_MAX_FOREIGN], count = 0;
    const char *inner;
    json_t *host;
    json_object_foreach(json_object_get(environment->description, "foreign"), inner, host)
    {
        assert(count < CONFINEMENT_MAX_FOREIGN);
        if ((fds[count] = mounts_open_source(json_string_value(host))) < 0) {
            failure_set(failure, FAILURE_UNAVAILABLE, "the Python of `%s` is no longer at %s (%s)",
                        environment->options.name, inner,
                        errno == ELOOP ? "a link is in its place" : strerror(errno));
            while (count > 0)
                close(fds[--count]);
            return failure->code;
        }
        count++;
    }
    confinement_set_origins(confinement, environment->origins, fds, count);
    return 0;
}

static char *filter_path(const struct launcher *launcher)
{
    return text_format("%s/enclosure.bpf", launcher->runtime);
}

bool enclosure_put_filter(const struct launcher *launcher)
{
    char *path = filter_path(launcher);
    int result = filter_write_enclosure(path);
    free(path);
    return result == 0;
}

/* With no `reason`, they are built. */
static void release_waiting(struct environment *environment, const char *reason)
{
    struct enclosure *enclosure = &environment->enclosure;
    struct sandbox **waiting = enclosure->waiting;
    size_t count = enclosure->waiting_count;
    enclosure->waiting = NULL;
    enclosure->waiting_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct sandbox *sandbox = waiting[i];
        if (reason)
            sandbox_on_broken(sandbox, "environment", reason);
        else if (!sandbox->destroyed)
            environment->launcher->tier->build(sandbox);
        sandbox_release(sandbox);
    }
    free(waiting);
}

static void on_packet(void *context, const char *text, pid_t sender)
{
    struct environment *environment = context;
    if (!text_equal(text, "ready") || environment->enclosure.init_pid != 0) {
        helper_note(&environment->enclosure.helper, text);
        return;
    }
    environment->enclosure.init_pid = sender;
    release_waiting(environment, NULL);
}

static void on_ended(void *context)
{
    struct environment *environment = context;
    char *reason = helper_finish(&environment->enclosure.helper, environment->launcher->loop);
    environment->enclosure.init_pid = 0;
    release_waiting(environment, reason);
    free(reason);
    launcher_release(environment->launcher);
}

static int start(struct environment *environment, struct failure *failure)
{
    static const struct report_events events = {on_packet, on_ended};
    struct launcher *launcher = environment->launcher;
    struct confinement confinement = {.is_enclosure = true,
                                      .tmp_bytes = (int64_t)SCRATCH_MB * MB,
                                      .shared_memory_bytes = (int64_t)SCRATCH_MB * MB};
    if (enclosure_grant(environment, &confinement, failure) != 0)
        return failure->code;
    json_t *argv = bubblewrap_command(&confinement, launcher->tier_program, launcher->runtime,
                                      environment->shared_paths);
    /* Process 1 runs on the image's C library, so it is no more trusted than the template. */
    json_array_insert_new(argv, 1, json_string("--seccomp"));
    json_array_insert_new(argv, 2, json_sprintf("%d", 3 + confinement.mount_count));
    char *path = filter_path(launcher);
    int rv = 0, filter = open(path, O_RDONLY | O_CLOEXEC);
    if (filter >= 0)
        confinement.mount_fds[confinement.mount_count++] = filter;
    if (filter >= 0 && helper_start(&environment->enclosure.helper, launcher->loop, &events, environment,
                                    argv, NULL, "/", &confinement))
        launcher_hold(launcher);
    else
        rv = failure_set(failure, FAILURE_UNAVAILABLE, "%s", strerror(errno));
    confinement_free(&confinement);
    json_decref(argv);
    free(path);
    return rv;
}

bool enclosure_admit(struct sandbox *sandbox)
{
    struct environment *environment = sandbox->environment;
    struct enclosure *enclosure = &environment->enclosure;
    struct failure failure;
    if (!environment->origins)
        return true;
    if (enclosure_grant(environment, &sandbox->confinement, &failure) != 0 ||
        (!enclosure->helper.reports && start(environment, &failure) != 0)) {
        sandbox_on_broken(sandbox, "environment", failure.message);
        return false;
    }
    if (enclosure->init_pid != 0)
        return true;
    sandbox_hold(sandbox);
    enclosure->waiting =
        memory_resize(enclosure->waiting, (enclosure->waiting_count + 1) * sizeof(struct sandbox *));
    enclosure->waiting[enclosure->waiting_count++] = sandbox;
    return false;
}

void enclosure_stop(struct environment *environment)
{
    struct enclosure *enclosure = &environment->enclosure;
    /* An image's process 1 might not heed the hang-up. */
    if (enclosure->init_pid > 0)
        kill(enclosure->init_pid, SIGKILL);
    if (enclosure->helper.reports)
        reports_hang_up(enclosure->helper.reports);
}

static json_t *begin_command(const struct environment *environment, const char *mode)
{
    const struct launcher *launcher = environment->launcher;
    char *filter = filter_path(launcher);
    json_t *argv = json_pack("[s+ s o s]", launcher->runtime, "/kernelgate_kernel/enclosure", mode,
                             json_sprintf("%d", environment->enclosure.init_pid), filter);
    free(filter);
    return argv;
}

json_t *enclosure_nest(const struct environment *environment, json_t *bubblewrap)
{
    if (!environment->origins)
        return bubblewrap;
    json_t *argv = begin_command(environment, "nest");
    json_array_extend(argv, bubblewrap);
    json_decref(bubblewrap);
    return argv;
}

json_t *enclosure_enter(const struct environment *environment, const json_t *command)
{
    json_t *argv = begin_command(environment, "enter"), *value;
    json_t *env = task_basic_env(environment, "/tmp", "/tmp");
    const char *name;
    json_object_update_missing(env, environment_variables(environment));
    ADD_STRINGS(argv, INNER_RUNTIME);
    json_object_foreach(env, name, value)
        json_array_append_new(argv, json_sprintf("%s=%s", name, json_string_value(value)));
    json_array_extend(argv, (json_t *)command);
    json_decref(env);
    return argv;
}
