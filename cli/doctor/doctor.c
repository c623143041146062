/*
 * `doctor`: tries each thing that `up` needs, and then `up` itself. To add a check, write a function and give
 * it a row in CHECKS. Each runs in a process of its own, so it may change the settings, take locks and change
 * user.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/api.h"
#include "cli/commands.h"
#include "cli/doctor/trial.h"
#include "cli/environments/environments.h"
#include "cli/host/identity.h"
#include "cli/host/listener.h"
#include "cli/host/notice.h"
#include "cli/host/program.h"
#include "cli/host/python.h"
#include "cli/host/state.h"
#include "cli/up/private_redis.h"
#include "cli/up/token.h"
#include "kernelgate/assets.h"
#include "kernelgate/bus.h"
#include "kernelgate/cgroup.h"
#include "kernelgate/disk.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/launcher/launcher.h"
#include "worker/model/model.h"
#include "worker/store/store.h"

enum {
    READY_TIMEOUT_MS = 5000
};

enum grade {
    GRADE_OK,
    GRADE_WEAK, /* It works, but the operator should know something. */
    GRADE_FAIL
};

struct host {
    struct settings *settings;
    struct identity identity;
    bool running; /* Whether `up` or a worker is using the state folder. */
    bool failed;  /* Whether an earlier check failed. */
};

/* Puts what a check found where a failure's message would be, and returns the grade. */
static enum grade found(enum grade grade, struct failure *finding, const char *text)
{
    failure_set(finding, FAILURE_UNAVAILABLE, "%s", text);
    return grade;
}

static enum grade check_python(struct host *host, struct failure *finding)
{
    if (python_prepare(host->settings, finding) != 0 ||
        environments_prepare(host->settings, &host->identity, finding) != 0 ||
        identity_assume(&host->identity, finding) != 0 || python_check(host->settings, finding) != 0)
        return GRADE_FAIL;
    return found(GRADE_OK, finding, settings_text(host->settings, "python.path"));
}

static int check_folder(const struct settings *settings, const char *name, struct failure *failure)
{
    char *path = state_path(settings, name);
    int rv = 0;
    if (access(path, R_OK | W_OK | X_OK) != 0 && errno != ENOENT)
        rv = failure_set(failure, FAILURE_BAD_REQUEST,
                         "The services cannot use %s (%s): make it a folder that belongs to their user.",
                         path, strerror(errno));
    free(path);
    return rv;
}

static enum grade check_state(struct host *host, struct failure *finding)
{
    struct settings *settings = host->settings;
    if ((!host->running && notice_claim(settings, finding) != 0) ||
        identity_assume(&host->identity, finding) != 0 || state_check_reach(settings, finding) != 0 ||
        check_folder(settings, "worker", finding) != 0 || check_folder(settings, "redis", finding) != 0)
        return GRADE_FAIL;
    failure_set(finding, FAILURE_UNAVAILABLE, "%s%s", settings_text(settings, "state.dir"),
                host->running ? ", where kernelgate is running already" : "");
    return GRADE_OK;
}

static enum grade check_port(struct host *host, struct failure *finding)
{
    json_t *notice = notice_read(host->settings);
    const char *url = json_get_text(notice, "url");
    if (url) {
        bool ready = api_is_ready(url, READY_TIMEOUT_MS);
        failure_set(finding, FAILURE_UNAVAILABLE, "kernelgate is up at %s%s", url,
                    ready ? "" : ", but is not ready: see its log.");
        json_decref(notice);
        return ready ? GRADE_OK : GRADE_FAIL;
    }
    found(GRADE_OK, finding, settings_text(host->settings, "gateway.listen"));
    if (listener_open(host->settings, finding) >= 0)
        return GRADE_OK;
    if (!host->running || finding->code != FAILURE_UNAVAILABLE)
        return GRADE_FAIL;
    failure_hint(finding, "That is as it should be if the running worker's gateway has the address.");
    return GRADE_WEAK;
}

static enum grade check_redis(struct host *host, struct failure *finding)
{
    if (settings_text(host->settings, "redis.url")[0] != '\0') {
        struct bus_report redis;
        if (identity_assume(&host->identity, finding) != 0 || bus_check(host->settings, &redis, finding) != 0)
            return GRADE_FAIL;
        if (redis.warning[0] != '\0')
            return found(GRADE_WEAK, finding, redis.warning);
        found(GRADE_OK, finding, redis.server);
        if (!redis.knows_policy)
            failure_hint(finding,
                         "(its ACL user lacks +info: see for yourself that maxmemory-policy is noeviction)");
        return GRADE_OK;
    }
    if (host->running)
        return found(GRADE_OK, finding, "up runs its own");
    if (trial_redis(host->settings, &host->identity, finding) != 0)
        return GRADE_FAIL;
    return found(GRADE_OK, finding, "up starts its own, which can load its data");
}

static enum grade check_sandbox(struct host *host, struct failure *finding)
{
    if (identity_assume(&host->identity, finding) != 0)
        return GRADE_FAIL;
    struct failure advice = {0};
    const char *tier = launcher_probe(host->settings, &advice);
    if (tier && advice.code == FAILURE_NONE)
        return found(GRADE_OK, finding, tier);
    *finding = advice;
    if (!tier)
        return GRADE_FAIL;
    failure_set(finding, advice.code, "%s. %s", tier, advice.message);
    failure_hint(finding, "%s", advice.hint);
    return GRADE_WEAK;
}

static enum grade check_store(struct host *host, struct failure *finding)
{
    const char *weakness = NULL;
    if (state_prepare_store(host->settings, &host->identity, finding) != 0 ||
        identity_assume(&host->identity, finding) != 0 ||
        store_check(host->settings, &weakness, finding) != 0)
        return GRADE_FAIL;
    if (weakness)
        return found(GRADE_WEAK, finding, weakness);
    return found(GRADE_OK, finding, settings_text(host->settings, "store.url"));
}

static enum grade check_disk(struct host *host, struct failure *finding)
{
    struct disk_room room =
        disk_room_of(open(settings_text(host->settings, "state.dir"), O_PATH | O_CLOEXEC));
    if (room.free_bytes >= 2 * room.margin_bytes)
        return found(GRADE_OK, finding, "the state folder has room");
    failure_set(finding, FAILURE_UNAVAILABLE,
                "The state folder has %lld MB free, so installs and large uploads are refused.",
                (long long)room.free_bytes / 1000000);
    failure_hint(finding, "Free some room, or choose another disk with --state-dir.");
    return GRADE_WEAK;
}

static enum grade check_memory(struct host *host, struct failure *finding)
{
    if (!cgroup_is_killed_whole(""))
        return found(GRADE_OK, finding, "when it runs out, Linux ends standbys and sessions one by one");
    failure_set(finding, FAILURE_UNAVAILABLE,
                "This cgroup has memory.oom.group set, so running out ends the worker and all its sessions.");
    failure_hint(finding,
                 "In Kubernetes 1.32 or newer, set the kubelet's singleProcessOOMKill. Otherwise allow the "
                 "worker more memory than its sessions can use.");
    return GRADE_WEAK;
}

static enum grade check_kernel(struct host *host, struct failure *finding)
{
    if (host->failed)
        return found(GRADE_FAIL, finding, "Not tried: mend what failed above first.");
    char *redis = private_redis_find(finding);
    if (!redis)
        return found(GRADE_WEAK, finding, "Not tried, since the trial needs redis-server on PATH.");
    free(redis);
    if (token_prepare(host->settings, finding) != 0 || python_prepare(host->settings, finding) != 0 ||
        trial_cell(host->settings, finding) != 0)
        return GRADE_FAIL;
    return found(GRADE_OK, finding, "a trial worker and gateway started with these settings, and ran a cell");
}

/* With the code that workers use. The key goes in a variable, since any user can read a command line. */
static enum grade check_model(struct host *host, struct failure *finding)
{
    struct settings *settings = host->settings;
    if (model_check_settings(settings, finding) != 0)
        return GRADE_FAIL;
    if (settings_text(settings, "model.url")[0] == '\0')
        return found(GRADE_OK, finding, "none is set, so agents have no sub-agents and no search by meaning");
    if (python_prepare(settings, finding) != 0 || identity_assume(&host->identity, finding) != 0)
        return GRADE_FAIL;
    json_t *arguments =
        json_pack("[s s s s f]", settings_text(settings, "model.url"),
                  settings_text(settings, "model.api_key"), settings_text(settings, "model.chat"),
                  settings_text(settings, "model.embeddings"), settings_number(settings, "model.timeout_s"));
    char *given = json_to_text(arguments);
    setenv("MODEL_TRIAL", given, 1);
    char *code =
        text_format("%s\nimport os\nraise SystemExit(try_models(*json.loads(os.environ['MODEL_TRIAL'])))",
                    asset_find("worker/kernel/model/endpoint.py")->data);
    struct buffer output = {.max_size = 65536};
    int status = program_run(
        (const char *const[]){settings_text(settings, "python.path"), "-I", "-c", code, NULL}, &output);
    enum grade grade = found(status == 0 ? GRADE_OK : GRADE_FAIL, finding,
                             output.size > 0 ? output.data : "Python could not try it.");
    buffer_free(&output);
    free(code);
    free(given);
    json_decref(arguments);
    return grade;
}

static const struct check {
    const char *subject;
    /* Starts as the user who ran `doctor`, and fills in `finding` whatever its grade. */
    enum grade (*run)(struct host *host, struct failure *finding);
} CHECKS[] = {
    {"Python", check_python},
    {"State", check_state},
    {"Port", check_port},
    {"Redis", check_redis},
    {"Sandbox", check_sandbox},
    {"Store", check_store},
    {"Disk", check_disk},
    {"Memory", check_memory},
    /* It needs all of those. */
    {"Kernel", check_kernel},
    {"Model", check_model},
};

static void report(const char *subject, enum grade grade, const struct failure *finding)
{
    static const char *const WORDS[] = {[GRADE_OK] = "ok", [GRADE_WEAK] = "weak", [GRADE_FAIL] = "FAIL"};
    printf("%-5s %-8s %s%s%s\n", WORDS[grade], subject, finding->message, finding->hint[0] != '\0' ? " " : "",
           finding->hint);
    fflush(stdout);
}

/* Returns whether it passed. */
static bool run_check(const struct check *check, struct host *host)
{
    struct failure finding = {0};
    pid_t pid = fork();
    if (pid == 0) {
        enum grade grade = check->run(host, &finding);
        report(check->subject, grade, &finding);
        _exit(grade == GRADE_FAIL);
    }
    int status = 0;
    bool ended = pid > 0 && TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid;
    if (ended && WIFEXITED(status))
        return WEXITSTATUS(status) == 0;
    failure_set(&finding, FAILURE_UNAVAILABLE, "The check did not finish: %s.",
                ended ? strsignal(WTERMSIG(status)) : strerror(errno));
    report(check->subject, GRADE_FAIL, &finding);
    return false;
}

static bool is_running(const struct settings *settings)
{
    int lock = state_lock(settings, "worker.lock", LOCK_SH | LOCK_NB);
    bool has_worker = lock < 0 && errno == EWOULDBLOCK;
    if (lock >= 0)
        close(lock);
    return has_worker || notice_is_held(settings);
}

int command_doctor(struct options *options)
{
    struct host host = {.settings = options->settings};
    struct failure failure;
    if (state_open_for_services(host.settings, &host.identity, &failure) != 0)
        return command_fail(&failure, EXIT_FAILURE);
    host.running = is_running(host.settings);
    for (const struct check *check = CHECKS; check < CHECKS + COUNT_OF(CHECKS); check++)
        host.failed |= !run_check(check, &host);
    return host.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
