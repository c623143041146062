/*
 * The bubblewrap tier. A sandbox is built in the background: its process 1 reports from inside, the network
 * is connected if there is one, and only then does anything enter, by joining that process's namespaces.
 */
#include "worker/launcher/internal.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernelgate/text.h"
#include "worker/launcher/read_only.h"
#include "worker/sandbox/mounts.h"
#include "worker/sandbox/network.h"
#include "worker/volume/layers.h"

static int check_host(const struct settings *settings, struct failure *failure)
{
    return settings_flag(settings, "sandbox.network") ? network_check(settings, failure) : 0;
}

static bool prepare(struct launcher *launcher)
{
    launcher->tier_program = spawn_find("bwrap");
    char *etc = text_format("%s/etc", launcher->runtime);
    bool written = confinement_write_etc(etc, true) == 0;
    free(etc);
    return written && runtime_put_filters(launcher, TIER_BUBBLEWRAP) && enclosure_put_filter(launcher);
}

static bool lay_out(struct sandbox *sandbox)
{
    sandbox->inner = (struct inner_paths){INNER_HOME, INNER_PACKAGES, INNER_RUNTIME, INNER_PIP, "/tmp"};
    /* A little past each limit, so that the watchdog sees it passed and can name it. */
    sandbox->confinement.tmp_bytes = (sandbox->disk_mb + 1) * MB;
    sandbox->confinement.shared_memory_bytes = (sandbox->memory_mb + 1) * MB;
    return true;
}

static json_t *resolve_path(const struct sandbox *sandbox, const char *path)
{
    return json_string(path);
}

/* The root is read-only, so a `cwd` such as /app must be a mount of a folder that the sandbox owns. */
static void grant_cwd(struct sandbox *sandbox, const char *cwd)
{
    if (cwd_is_in_own_folders(cwd) || !path_is_plain(cwd) ||
        path_is_reserved(cwd, sandbox->environment->shared_paths))
        return;
    for (size_t i = 0; i < json_array_size(sandbox->confinement.grants); i++)
        if (path_is_within(cwd, json_string_value(json_object_get(
                                    json_array_get(sandbox->confinement.grants, i), "inner"))))
            return;
    char *folder = text_format("%s/cwd", sandbox->folder);
    if (mkdir(folder, 0700) == 0)
        confinement_grant(&sandbox->confinement, folder, cwd, ACCESS_WRITE);
    free(folder);
}

static void on_connector_packet(void *context, const char *text, pid_t sender)
{
    struct sandbox *sandbox = context;
    if (text_equal(text, "ready") && !sandbox->broken)
        sandbox_on_built(sandbox);
    else
        helper_note(&sandbox->connector, text);
}

static void on_connector_ended(void *context)
{
    struct sandbox *sandbox = context;
    char *reason = helper_finish(&sandbox->connector, sandbox->launcher->loop);
    /* Once it is built, the sandbox goes on without a network, since ending it would lose the variables. */
    if (!sandbox->built)
        sandbox_on_broken(sandbox, "network", reason);
    free(reason);
    sandbox_release(sandbox);
}

static void connect_network(struct sandbox *sandbox)
{
    static const struct report_events events = {on_connector_packet, on_connector_ended};
    const struct launcher *launcher = sandbox->launcher;
    char *rules = text_format("%s/network-rules", sandbox->folder);
    struct failure failure;
    json_t *argv = network_command(launcher->settings, launcher->keeper, sandbox->init_pid, rules, &failure);
    if (argv && helper_start(&sandbox->connector, launcher->loop, &events, sandbox, argv, NULL, "/", NULL))
        sandbox_hold(sandbox);
    else
        sandbox_on_broken(sandbox, "network", !argv ? failure.message : strerror(errno));
    json_decref(argv);
    free(rules);
}

static void on_container_packet(void *context, const char *text, pid_t sender)
{
    struct sandbox *sandbox = context;
    /* A live copy's process 1 is not trusted with this socket, so its builder names it. */
    bool is_nested = sandbox->nest.original != NULL;
    bool is_ready = is_nested ? text_starts_with(text, "ready ") : text_equal(text, "ready");
    if (!is_ready || sandbox->init_pid != 0 || sandbox->destroyed) {
        helper_note(&sandbox->container, text);
        return;
    }
    sandbox->init_pid = is_nested ? (pid_t)strtol(strchr(text, ' '), NULL, 10) : sender;
    sandbox->tmp = text_format("/proc/%d/root/tmp", sandbox->init_pid);
    read_only_guard(sandbox);
    if (sandbox->network && !is_nested)
        connect_network(sandbox);
    else
        sandbox_on_built(sandbox);
}

static void on_container_ended(void *context)
{
    struct sandbox *sandbox = context;
    char *reason = helper_finish(&sandbox->container, sandbox->launcher->loop);
    sandbox->init_pid = 0;
    free(sandbox->tmp);
    sandbox->tmp = NULL;
    sandbox_on_broken(sandbox, "sandbox", reason);
    nesting_leave(sandbox);
    free(reason);
    sandbox_release(sandbox);
}

/* A layered volume's folders are whole only in its view, so bubblewrap runs there. */
static bool start_bubblewrap(struct sandbox *sandbox, struct confinement given,
                             const struct report_events *events)
{
    const struct launcher *launcher = sandbox->launcher;
    given.admits_copies = launcher_allows_nesting(launcher) && !given.host_network;
    json_t *command = bubblewrap_command(&given, launcher->tier_program, launcher->runtime,
                                         sandbox->environment->shared_paths);
    json_t *argv = json_array();
    int view = volume_view(sandbox->target ? sandbox->target : sandbox->volume);
    if (view >= 0) {
        ADD_STRINGS(argv, launcher->keeper, "within");
        json_array_append_new(argv, json_sprintf("%d", 3 + given.mount_count));
        given.mount_fds[given.mount_count++] = view;
    }
    command = enclosure_nest(sandbox->environment, command);
    json_array_extend(argv, command);
    bool started =
        helper_start(&sandbox->container, launcher->loop, events, sandbox, argv, NULL, "/", &given);
    json_decref(command);
    json_decref(argv);
    return started;
}

static void build(struct sandbox *sandbox)
{
    static const struct report_events events = {on_container_packet, on_container_ended};
    if (!sandbox->nest.original && !enclosure_admit(sandbox))
        return;
    grant_cwd(sandbox, sandbox->cwd);
    struct failure failure;
    struct confinement now = sandbox->confinement;
    now.grants = json_copy(now.grants);
    if (read_only_grant(sandbox, &now, &failure) != 0) {
        sandbox_on_broken(sandbox, "folder", failure.message);
    } else if (sandbox->nest.original ? nesting_start_container(sandbox, now.grants, &events)
                                      : start_bubblewrap(sandbox, now, &events)) {
        sandbox_hold(sandbox);
    } else {
        sandbox_on_broken(sandbox, "sandbox", strerror(errno));
    }
    while (now.mount_count > sandbox->confinement.mount_count)
        close(now.mount_fds[--now.mount_count]);
    json_decref(now.grants);
    if (!sandbox->container.reports)
        nesting_leave(sandbox);
}

static bool plan_entry(const struct sandbox *sandbox, json_t *plan, int *fd)
{
    *fd = (int)syscall(SYS_pidfd_open, sandbox->init_pid, 0);
    return *fd >= 0;
}

static void adapt_env(const struct sandbox *sandbox, json_t *env)
{
    json_object_update_missing(env, environment_variables(sandbox->environment));
}

static json_t *plan_programs(const struct environment *environment, const char *folder, json_t *plan,
                             json_t *env)
{
    json_t *carried = json_array();
    for (size_t i = 0; i < json_array_size(environment->shared_paths); i++) {
        const char *path = json_string_value(json_array_get(environment->shared_paths, i));
        if (cwd_is_in_own_folders(path) || path_is_within(path, "/dev/shm"))
            ADD_STRINGS(carried, path);
    }
    json_object_update_new(plan, json_pack("{ss ss ss ss so}", "home", INNER_HOME, "tmp", "/tmp", "runtime",
                                           INNER_RUNTIME, "filter", "session", "carried", carried));
    const struct launcher *launcher = environment->launcher;
    return bubblewrap_programs_command(launcher->tier_program, launcher->runtime, environment->shared_paths,
                                       environment->origins);
}

const struct tier tier_bubblewrap = {
    .name = "bubblewrap",
    .confines = true,
    .has_network = true,
    .has_mounts = true,
    .counts_processes = true,
    .check_host = check_host,
    .prepare = prepare,
    .lay_out = lay_out,
    .resolve_path = resolve_path,
    .build = build,
    .plan_entry = plan_entry,
    .adapt_env = adapt_env,
    .plan_programs = plan_programs,
};
