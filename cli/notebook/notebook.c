/* `notebook` is `up --folder`, with settings that suit a person's own project, and a browser. */
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>
#include <unistd.h>

#include "cli/api.h"
#include "cli/commands.h"
#include "cli/environments/environments.h"
#include "cli/host/listener.h"
#include "cli/host/notice.h"
#include "cli/host/python.h"
#include "cli/host/state.h"
#include "cli/host/workspaces.h"
#include "cli/notebook/browser.h"
#include "cli/notebook/project.h"
#include "common/settings/table.h"
#include "kernelgate/crypto.h"
#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/text.h"
#include "worker/sandbox/confinement.h"
#include "worker/sandbox/network.h"
#include "worker/sandbox/tier_choice.h"

#define VENV_SETTING "environments.venv.python"

enum {
    FIRST_PORT = 20000,
    PORT_COUNT = 10000
};

struct launch {
    struct settings *settings;
    struct project project;
    struct identity identity;
    char digest[SHA256_HEX_SIZE]; /* Of the folder's path. */
};

/*
 * Each folder has a state folder of its own inside the usual one, so that two projects share no sessions, and
 * can be open at once and beside `up`. They do share the default Python, which takes long to build.
 */
static int enter_state_folder(struct launch *launch, struct failure *failure)
{
    struct settings *settings = launch->settings;
    if (settings_set(settings, "workspaces.folder", launch->project.folder, failure) != 0 ||
        workspaces_prepare_folder(settings, failure) != 0 ||
        state_open_for_services(settings, &launch->identity, failure) != 0 ||
        python_prepare(settings, failure) != 0)
        return failure->code;
    crypto_sha256_hex(launch->project.folder, strlen(launch->project.folder), launch->digest);
    char *own = text_format("%s/folder-%.12s", settings_text(settings, "state.dir"), launch->digest);
    int rv = settings_set(settings, "state.dir", own, failure);
    free(own);
    return rv != 0 ? rv : state_open_for_services(settings, &launch->identity, failure);
}

/* Where bubblewrap works, the outcome is 0. */
static int check_bubblewrap(const struct settings *settings, struct failure *failure)
{
    if (tier_choose(settings, failure) == TIER_BUBBLEWRAP)
        return 0;
    failure->code = FAILURE_UNAVAILABLE;
    return failure->code;
}

static int do_without_bubblewrap(const struct launch *launch, const struct failure *advice,
                                 struct failure *failure)
{
    if (project_has(&launch->project, ".git") &&
        !settings_was_given(launch->settings, "workspaces.read_only")) {
        failure_set(failure, FAILURE_UNAVAILABLE,
                    "Only the bubblewrap sandbox can keep .git/hooks and .git/config read-only, and %s.",
                    advice->message);
        return failure_hint(failure, "To let code change them, add --set 'workspaces.read_only=[]'. %s",
                            advice->hint);
    }
    log_warning("A network and the folder's .venv are offered only in the bubblewrap sandbox, and %s. %s",
                advice->message, advice->hint);
    return 0;
}

static void offer_network(const struct launch *launch)
{
    struct failure failure = {0};
    if (settings_was_given(launch->settings, "sandbox.network"))
        return;
    if (identity_try(&launch->identity, network_check, launch->settings, &failure) == 0)
        settings_set(launch->settings, "sandbox.network", "true", &failure);
    else
        log_warning("Code will have no network, since %s. %s", failure.message, failure.hint);
}

/* An editable install names its source by the path that it has on this machine. */
static void show_sources(const struct launch *launch)
{
    if (!project_is_installed_editable(&launch->project))
        return;
    json_t *paths = json_copy(settings_list(launch->settings, "sandbox.read_paths"));
    ADD_STRINGS(paths, launch->project.folder);
    settings_set_value(launch->settings, "sandbox.read_paths", paths, &(struct failure){0});
}

/* A broken .venv must not keep the person from their notebooks. */
static void offer_venv(const struct launch *launch)
{
    struct failure failure = {0};
    char *python = project_python(&launch->project);
    if (python && !settings_was_given(launch->settings, VENV_SETTING)) {
        if (settings_set(launch->settings, VENV_SETTING, python, &failure) == 0 &&
            environments_prepare(launch->settings, &launch->identity, &failure) == 0) {
            show_sources(launch);
        } else {
            json_object_del(settings_given(launch->settings), VENV_SETTING);
            log_warning("Going on without the folder's .venv. %s %s", failure.message, failure.hint);
        }
    }
    free(python);
}

static int set_reach(const struct launch *launch, struct failure *failure)
{
    struct settings *settings = launch->settings;
    struct failure advice = {0};
    if (identity_try(&launch->identity, check_bubblewrap, settings, &advice) != 0)
        return do_without_bubblewrap(launch, &advice, failure);
    offer_network(launch);
    offer_venv(launch);
    if (project_has(&launch->project, ".git"))
        log_info("Code can change what you later run from this folder, and could make git run a program "
                 "through a repository that it nests here. Open only notebooks that you trust.");
    return settings_was_given(settings, "workspaces.read_only")
               ? 0
               : settings_set_value(settings, "workspaces.read_only", project_trusted_paths(&launch->project),
                                    failure);
}

/* The same port each time if it is free, since bookmarks and the browser's storage go by the address. */
static void choose_port(const struct launch *launch)
{
    struct failure failure;
    if (settings_was_given(launch->settings, "gateway.listen"))
        return;
    char *start = text_format("%.7s", launch->digest);
    char *address = text_format("127.0.0.1:%ld", FIRST_PORT + strtol(start, NULL, 16) % PORT_COUNT);
    settings_set(launch->settings, "gateway.listen", address, &failure);
    if (listener_open(launch->settings, &failure) < 0)
        settings_set(launch->settings, "gateway.listen", "127.0.0.1:0", &failure);
    free(address);
    free(start);
}

static int serve(struct launch *launch, struct options *options)
{
    struct failure failure;
    if (enter_state_folder(launch, &failure) != 0)
        return command_fail(&failure, EX_CONFIG);
    json_t *running = notice_read(launch->settings);
    const struct visit visit = {(pid_t)json_get_integer(running, "pid", getpid()), launch->project.notebook};
    if (running) {
        char *link =
            api_notebook_link(json_get_text(running, "url"), json_get_text(running, "token"), visit.notebook);
        printf("%s is already being served:\n\n    %s\n\n", launch->project.folder, link);
        free(link);
        json_decref(running);
        if (!options->no_browser)
            browser_open_when_ready(launch->settings, &visit);
        return 0;
    }
    if (set_reach(launch, &failure) != 0)
        return command_fail(&failure, EX_CONFIG);
    log_info("Other commands reach this server with --state-dir %s.",
             settings_text(launch->settings, "state.dir"));
    /* Before the port is opened, which the waiting process must not hold. */
    if (!options->no_browser)
        browser_open_when_ready(launch->settings, &visit);
    choose_port(launch);
    options->notebook = visit.notebook;
    return command_up(options);
}

int command_notebook(struct options *options)
{
    struct launch launch = {options->settings};
    struct failure failure;
    const char *folder = settings_text(options->settings, "workspaces.folder");
    const char *path = options->operand ? options->operand : *folder ? folder : ".";
    int status = project_find(&launch.project, path, &failure) == 0 ? serve(&launch, options)
                                                                    : command_fail(&failure, EX_USAGE);
    project_free(&launch.project);
    return status;
}
