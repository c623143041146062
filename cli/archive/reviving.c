#include "cli/archive/reviving.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/archive/interruption.h"
#include "cli/archive/layout.h"
#include "cli/host/last_settings.h"
#include "cli/host/state.h"
#include "cli/up/private_redis.h"
#include "common/settings/table.h"
#include "kernelgate/bus.h"
#include "kernelgate/file.h"
#include "kernelgate/json.h"
#include "kernelgate/text.h"
#include "worker/checkpoint/pool.h"
#include "worker/volume/leftovers.h"

enum {
    POLL_MS = 10,
    LEASE_MARGIN_MS = 3600 * 1000, /* A checkpoint must outlast the record that names it. */
};

struct job {
    struct revival *revival;
    const char *folder;
    struct failure *failure;
};

static int fail_to_write(const struct job *job, const char *what, int error)
{
    return error == ENOSPC || error == EDQUOT
               ? failure_set(
                     job->failure, FAILURE_TOO_LARGE,
                     "The disk is too full for this backup: make room, or choose another --state-dir.")
               : failure_set(job->failure, FAILURE_UNAVAILABLE, "Cannot write %s: %s.", what,
                             strerror(error));
}

/* Where it was before, a private folder above it may have been what kept other users out. */
static void make_private(const struct job *job, const char *entry)
{
    char *path = text_format("%s/%s", job->folder, entry);
    chmod(path, 0700);
    free(path);
}

/* The archive has brought these into the state folder, wherever they were. */
static void drop_old_places(const struct job *job, json_t *record)
{
    json_t *values = json_object_get(record, "values");
    const char *store = json_get_text(values, "store.url"), *dir = json_get_text(values, "workspaces.dir");
    if (text_starts_with(store, "file:///")) {
        notes_add(job->revival->notes, NOTE_GENERAL,
                  "The checkpoints of %s are now in the state folder: leave store.url unset.", store);
        json_object_del(values, "store.url");
    }
    if (dir) {
        notes_add(job->revival->notes, NOTE_GENERAL,
                  "The workspaces of %s are now in the state folder: leave workspaces.dir unset.", dir);
        json_object_del(values, "workspaces.dir");
    }
    json_object_del(values, "state.user");
    make_private(job, "store");
    make_private(job, "workspaces");
}

/* Loads them too, so that one which this version does not know is told of now, and does not stop `up`. */
static void load_settings(const struct job *job, json_t *record, struct settings *settings)
{
    json_t *values = json_object_get(record, "values"), *value;
    const char *name;
    void *next;
    json_object_foreach_safe(values, next, name, value)
    {
        struct failure refusal = {0};
        if (!text_equal(name, "state.dir") &&
            settings_set_value(settings, name, json_incref(value), &refusal) == 0)
            continue;
        notes_add(job->revival->notes, NOTE_GENERAL, "The setting %s is left out. %s", name, refusal.message);
        json_object_del(values, name);
    }
}

/* A secret that the archive lacks must leave the service shut, and not less guarded. */
static void shut_without_secrets(const struct job *job, const struct settings *settings, json_t *record)
{
    const json_t *secrets = json_object_get(record, "secrets");
    const char *header = last_settings_text(record, "auth.user_header");
    if (header && json_array_has_text(secrets, "auth.proxy_secret")) {
        notes_add(job->revival->notes, NOTE_GENERAL,
                  "Sign-on is off until you set auth.proxy_secret again, and auth.user_header to %s.",
                  header);
        json_object_del(json_object_get(record, "values"), "auth.user_header");
    }
    /* The file's token is one that the operator had replaced, perhaps because it leaked. */
    char *token = state_path(settings, "token");
    if (json_array_has_text(secrets, "auth.token"))
        unlink(token);
    free(token);
}

/* JSON's strings, numbers and lists are TOML's too. */
static void write_toml(const struct job *job, const struct settings *settings, const json_t *record)
{
    json_t *values = json_object_get(record, "values"), *secrets = json_object_get(record, "secrets"), *value;
    char *path = state_path(settings, RESTORED_SETTINGS);
    struct buffer text = {0};
    const char *name;
    buffer_append_text(&text, "# The settings that `up` had when it was backed up.\n");
    json_object_foreach(values, name, value)
    {
        buffer_printf(&text, "%s = ", name);
        json_append(&text, value);
        buffer_append_text(&text, "\n");
    }
    for (size_t i = 0; i < json_array_size(secrets); i++)
        if (setting_find(name = json_string_value(json_array_get(secrets, i)) ?: ""))
            buffer_printf(&text, "# %s was set too, but a backup holds no secret setting.\n", name);
    job->revival->has_settings = json_object_size(values) > 0 || json_array_size(secrets) > 0;
    unlink(path); /* An earlier restore's. */
    if (job->revival->has_settings && file_replace(path, text.data, text.size, 0600) != 0)
        fail_to_write(job, RESTORED_SETTINGS, errno);
    buffer_free(&text);
    free(path);
}

static void explain_redis_end(const struct job *job, const struct private_redis *redis)
{
    struct buffer log = {.max_size = 1 << 20};
    file_read(redis->log_path, &log);
    const char *text = log.size > 0 ? log.data : "", *tail = log.size > 400 ? text + log.size - 400 : text;
    if (strstr(text, strerror(ENOSPC)))
        fail_to_write(job, "Redis's data", ENOSPC);
    else
        failure_set(
            job->failure, FAILURE_UNAVAILABLE,
            "This host's Redis, which may be older than the one that was backed up, cannot use the data. "
            "Its log ends: %s",
            tail);
    buffer_free(&log);
}

static json_t *ask_redis(const struct job *job, const struct settings *settings, struct private_redis *redis,
                         struct child *child)
{
    int status = 0;
    child_start(child, 0);
    while (child->pid != 0 && !child_reap(child, 0, &status) && !private_redis_is_ready(redis) &&
           interruption_check(job->failure) == 0)
        poll(NULL, 0, POLL_MS);
    json_t *result = NULL;
    if (child->pid != 0 && !job->failure->code) {
        /* Redis then ends, rather than reply, if it cannot write down a change. */
        free(bus_ask_local(redis->socket_path, "CONFIG SET appendfsync always"));
        result = bus_revive(redis->socket_path, settings, job->failure);
    }
    if (child->pid != 0) {
        kill(child->pid, result ? SIGTERM : SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(child->pid, &status, 0));
    }
    if (child->pid == 0 || (WIFEXITED(status) && WEXITSTATUS(status) != 0))
        explain_redis_end(job, redis);
    return result;
}

static void lease_checkpoints(const struct job *job, struct settings *settings, const json_t *checkpoints)
{
    struct store *store = NULL;
    const atomic_bool stop = false;
    if (settings_text(settings, "store.url")[0] != '\0' ||
        state_prepare_store(settings, &(struct identity){geteuid(), getegid()}, job->failure) != 0 ||
        !(store = store_new(settings, job->failure)))
        return;
    for (size_t i = 0; i < json_array_size(checkpoints) && !job->failure->code; i++) {
        const json_t *checkpoint = json_array_get(checkpoints, i);
        struct pool pool = {store, .stop = &stop, .failure = job->failure};
        for (int format = 1; format <= NEWEST_FORMAT; format++)
            if (id_from_text(&pool.id, format, json_get_text(checkpoint, "id")))
                pool_renew(&pool, json_get_integer(checkpoint, "until", 0) + LEASE_MARGIN_MS);
    }
    store_free(store);
}

static void revive_sessions(const struct job *job, struct settings *settings)
{
    const struct identity identity = {geteuid(), getegid()};
    struct private_redis redis = {0};
    struct child child = {.inherited_fd = -1};
    json_t *result = private_redis_prepare(&redis, &child, settings, &identity, job->failure) == 0
                         ? ask_redis(job, settings, &redis, &child)
                         : NULL;
    if (!job->failure->code)
        lease_checkpoints(job, settings, json_object_get(result, "checkpoints"));
    job->revival->sessions += json_get_integer(result, "sessions", 0);
    job->revival->lost += json_get_integer(result, "lost", 0);
    json_decref(result);
    if (child.inherited_fd >= 0)
        close(child.inherited_fd);
    child_environment_free(child.environment);
    private_redis_free(&redis);
    char *lock = state_path(settings, "redis.lock");
    unlink(lock);
    free(lock);
}

static void revive(const struct job *job, bool is_nested)
{
    struct settings *settings = settings_new();
    settings_set(settings, "state.dir", job->folder, job->failure);
    json_t *record = last_settings_read(settings);
    drop_old_places(job, record);
    shut_without_secrets(job, settings, record);
    json_object_update(json_object_get(record, "values"), job->revival->given);
    load_settings(job, record, settings);
    if (last_settings_write(settings, record) != 0)
        fail_to_write(job, LAST_SETTINGS, errno);
    /* `notebook` works out its own. */
    if (!is_nested)
        write_toml(job, settings, record);
    char *redis = state_path(settings, "redis");
    if (!job->failure->code && access(redis, F_OK) == 0)
        revive_sessions(job, settings);
    free(redis);
    json_decref(record);
    settings_free(settings);
}

static void revive_if_nested(void *context, const char *entry)
{
    const struct job *outer = context;
    if (layout_kind_of(entry) != LAYOUT_NESTED || outer->failure->code)
        return;
    char *folder = text_format("%s/%s", outer->folder, entry);
    revive(&(struct job){outer->revival, folder, outer->failure}, true);
    free(folder);
}

int reviving_run(struct revival *revival, const char *folder, struct failure *failure)
{
    struct job job = {revival, folder, failure};
    revive(&job, false);
    leftovers_each(folder, revive_if_nested, &job);
    return failure->code;
}
