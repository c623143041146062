/* `gateway`, `worker` and `prepare`: the set-up that comes before a service gives up root.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sysexits.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/environments/environments.h"
#include "cli/host/identity.h"
#include "cli/host/listener.h"
#include "cli/host/python.h"
#include "cli/host/state.h"
#include "cli/host/workspaces.h"
#include "kernelgate/memory.h"
#include "kernelgate/services.h"

/* libwebsockets sizes a table by the limit, and misreads a huge one. */
enum {
    DESCRIPTOR_LIMIT = 65536
};

static void raise_descriptor_limit(void)
{
    struct rlimit limit = {DESCRIPTOR_LIMIT, DESCRIPTOR_LIMIT};
    if (setrlimit(RLIMIT_NOFILE, &limit) != 0 && getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static int prepare_service(const struct settings *settings, struct failure *failure)
{
    if (settings_text(settings, "redis.url")[0] == '\0')
        return failure_set(
            failure, FAILURE_BAD_REQUEST,
            "Say where Redis is with --redis URL, or use `kernelgate up`, which starts its own.");
    raise_descriptor_limit();
    memory_tune();
    return 0;
}

int command_gateway(struct options *options)
{
    struct identity identity;
    struct failure failure;
    if (prepare_service(options->settings, &failure) != 0 ||
        identity_find(options->settings, &identity, &failure) != 0 ||
        listener_open(options->settings, &failure) < 0 || identity_assume(&identity, &failure) != 0)
        return command_fail(&failure, EX_CONFIG);
    return gateway_run(options->settings);
}

static int claim_folders(struct settings *settings, const struct identity *identity, struct failure *failure)
{
    /* The descriptor stays open for the life of the process. */
    if (state_lock(settings, "worker.lock", LOCK_EX | LOCK_NB) < 0)
        return failure_set(failure, FAILURE_CONFLICT,
                           "Cannot claim %s (%s): give each worker its own --state-dir.",
                           settings_text(settings, "state.dir"),
                           errno == EWOULDBLOCK ? "another worker uses it" : strerror(errno));
    char *folder = state_path(settings, "worker");
    int rv = identity_make_folder(identity, folder, failure);
    free(folder);
    if (rv == 0)
        rv = workspaces_prepare_dir(settings, identity, failure);
    return rv != 0 ? rv : state_prepare_store(settings, identity, failure);
}

int command_worker(struct options *options)
{
    struct settings *settings = options->settings;
    struct identity identity;
    struct failure failure;
    if (prepare_service(settings, &failure) != 0 || workspaces_prepare_folder(settings, &failure) != 0 ||
        state_open_for_services(settings, &identity, &failure) != 0 ||
        claim_folders(settings, &identity, &failure) != 0 || python_prepare(settings, &failure) != 0 ||
        environments_prepare(settings, &identity, &failure) != 0 ||
        identity_assume(&identity, &failure) != 0 || state_check_reach(settings, &failure) != 0 ||
        workspaces_check_folder(settings, &failure) != 0 || python_check(settings, &failure) != 0)
        return command_fail(&failure, EX_CONFIG);
    return worker_run(settings);
}

int command_prepare(struct options *options)
{
    struct identity identity;
    struct failure failure;
    if (state_open_for_services(options->settings, &identity, &failure) != 0 ||
        python_prepare(options->settings, &failure) != 0 ||
        environments_prepare(options->settings, &identity, &failure) != 0)
        return command_fail(&failure, EX_CONFIG);
    puts(settings_text(options->settings, "python.path"));
    return 0;
}
