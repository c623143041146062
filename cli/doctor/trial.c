#include "cli/doctor/trial.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/api.h"
#include "cli/host/notice.h"
#include "cli/host/program.h"
#include "cli/host/state.h"
#include "cli/up/private_redis.h"
#include "kernelgate/bus.h"
#include "kernelgate/file.h"
#include "kernelgate/json.h"
#include "kernelgate/text.h"

enum {
    POLL_MS = 10,
    LOG_MAX_BYTES = 1000000
};

/* Redis's last line says why it ended, after its process id, the time and a #. */
static int explain_redis_death(const struct private_redis *redis, struct failure *failure)
{
    struct buffer log = {.max_size = LOG_MAX_BYTES};
    const char *reason = "it left no log";
    file_read(redis->log_path, &log);
    for (const char *at = log.data; at && (at = strstr(at, " # "));)
        reason = at += strlen(" # ");
    failure_set(failure, FAILURE_UNAVAILABLE, "Redis cannot start in %s: %.*s", redis->folder,
                (int)strcspn(reason, "\n"), reason);
    buffer_free(&log);
    return failure->code;
}

int trial_redis(struct settings *settings, const struct identity *identity, struct failure *failure)
{
    struct private_redis redis = {0};
    struct child child = {0};
    int rv, status;
    /* Holding UP_LOCK keeps `up` from starting a second Redis on the same files meanwhile. */
    if ((rv = notice_claim(settings, failure)) != 0 ||
        (rv = private_redis_prepare(&redis, &child, settings, identity, failure)) != 0)
        goto out;
    child_start(&child, 0);
    while (child.pid != 0 && !child_reap(&child, 0, &status) && !private_redis_is_ready(&redis))
        poll(NULL, 0, POLL_MS);
    if (child.pid == 0) {
        rv = explain_redis_death(&redis, failure);
        goto out;
    }
    rv = bus_check(settings, NULL, failure);
    kill(child.pid, SIGTERM);
    TEMP_FAILURE_RETRY(waitpid(child.pid, NULL, 0));
out:
    child_environment_free(child.environment);
    private_redis_free(&redis);
    return rv;
}

/* Only the port changes, since some settings are allowed only on a loopback address. */
static char *with_any_port(const char *address)
{
    const char *colon = strrchr(address, ':');
    if (!colon || text_starts_with(address, "fd:"))
        return text_copy("127.0.0.1:0");
    return text_format("%.*s:0", (int)(colon - address), address);
}

static void isolate(struct settings *settings, const char *folder)
{
    struct failure ignored;
    char *address = with_any_port(settings_text(settings, "gateway.listen"));
    settings_set(settings, "gateway.listen", address, &ignored);
    free(address);
    settings_set(settings, "state.dir", folder, &ignored);
    settings_set(settings, "redis.url", "", &ignored);
    settings_set(settings, "redis.sentinels", "[]", &ignored);
    settings_set(settings, "store.url", "", &ignored);
    settings_set(settings, "client.url", "", &ignored);
    /* They have been checked already, and would all be built again in the trial's folder. */
    settings_drop_environments(settings);
}

static int run_cell(const struct endpoint *endpoint, struct failure *failure)
{
    json_t *reply = api_call(endpoint, "POST", "/v1/execute", json_pack("{ss}", "code", "6 * 7"), failure);
    if (!reply)
        return failure->code;
    int rv = 0;
    if (!text_equal(json_get_text(reply, "status"), "ok")) {
        char *error = json_dumps(json_object_get(reply, "error"), JSON_ENCODE_ANY);
        rv = failure_set(failure, FAILURE_UNAVAILABLE, "A kernel could not work out 6 * 7: %s",
                         error ? error : "it gave no reason");
        free(error);
    }
    json_decref(reply);
    return rv;
}

static void remove_folder(const char *path)
{
    program_run((const char *const[]){"/bin/rm", "-rf", "--", path, NULL}, NULL);
}

int trial_cell(struct settings *settings, struct failure *failure)
{
    if (state_lock(settings, "trial.lock", LOCK_EX) < 0)
        return failure_set(failure, FAILURE_UNAVAILABLE, "Cannot write in %s: %s.",
                           settings_text(settings, "state.dir"), strerror(errno));
    /* Inside the real state folder, to meet the same disk and the same mount options. */
    char *folder = state_path(settings, "trial");
    remove_folder(folder);
    isolate(settings, folder);
    struct endpoint endpoint;
    int rv = endpoint_open(&endpoint, settings, failure);
    if (rv == 0)
        rv = run_cell(&endpoint, failure);
    endpoint_close(&endpoint);
    remove_folder(folder);
    free(folder);
    return rv;
}
