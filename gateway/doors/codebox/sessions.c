/* Making a session: create it, then run one silent cell if it has packages to install. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "gateway/doors/codebox/codebox.h"
#include "gateway/hub/hub.h"
#include "gateway/run/ceiling.h"
#include "gateway/run/run.h"
#include "kernelgate/clock.h"
#include "kernelgate/crypto.h"
#include "kernelgate/json.h"
#include "kernelgate/text.h"

enum {
    DEFAULT_TIMEOUT_S = 300,
    MAX_CPUS = 4096
};

/* clang-format off */
const struct field codebox_session_fields[] = {
    {"dependencies", FIELD_LIST, .max = 100, .item = ITEM(.type = FIELD_TEXT, .min = 1, .max = 256)},
    {"execution_options", FIELD_OBJECT, .fields = FIELDS(
        {"timeout", FIELD_INTEGER, .min = 1, .max = 600},
        {"memory_limit", FIELD_TEXT, .max = 32},
        {"cpu_limit", FIELD_TEXT, .max = 32},
        {"environment_variables", FIELD_MAP, .item = ITEM(.type = FIELD_TEXT)},
        {"mount_points", FIELD_LIST, .item = ITEM(.type = FIELD_OBJECT, .fields = FIELDS(
            {"host_path", FIELD_TEXT, .required = true},
            {"container_path", FIELD_TEXT, .required = true},
            {"read_only", FIELD_FLAG}))})},
    {0},
};
/* clang-format on */

/* A size as Docker reads it, such as 512m or 2GB, in MB; 0 if it is none. */
static double parse_size_mb(const char *text)
{
    static const char units[] = "kmgt";
    char *rest = NULL;
    double bytes = strtod(text, &rest);
    rest += strspn(rest, " ");
    const char *unit = *rest != '\0' ? strchr(units, tolower((unsigned char)*rest)) : NULL;
    if (unit) {
        bytes *= pow(1024, (double)(unit - units + 1));
        rest += 1 + (tolower((unsigned char)rest[1]) == 'i');
    }
    rest += tolower((unsigned char)*rest) == 'b';
    return *rest == '\0' && isfinite(bytes) && bytes > 0 ? ceil(bytes / 1e6) : 0;
}

/* Whole CPUs, rounded up: 0 if there is no limit, -1 if it is no number. */
static int read_cpu_limit(const struct http_request *request)
{
    const char *text = json_get_text(json_object_get(request->json, "execution_options"), "cpu_limit");
    if (!text)
        return 0;
    char *rest = NULL;
    double cpus = strtod(text, &rest);
    return *rest == '\0' && cpus > 0 && cpus <= MAX_CPUS ? (int)ceil(cpus) : -1;
}

static json_t *make_create(const struct http_request *request, const char *name, struct failure *failure)
{
    const json_t *options = json_object_get(request->json, "execution_options");
    const char *memory = json_get_text(options, "memory_limit");
    if (memory && parse_size_mb(memory) == 0) {
        failure_set(failure, FAILURE_BAD_REQUEST, "`memory_limit` must be a size such as 512M or 2G.");
        return NULL;
    }
    if (read_cpu_limit(request) < 0) {
        failure_set(failure, FAILURE_BAD_REQUEST, "`cpu_limit` must be a number of CPUs, such as \"1\".");
        return NULL;
    }
    json_t *limits =
        json_pack("{sf so*}", "timeout_s",
                  json_get_number(options, "timeout",
                                  ceiling_apply(request->gateway, "limits.max_timeout_s", DEFAULT_TIMEOUT_S)),
                  "memory_mb", memory ? json_real(parse_size_mb(memory)) : NULL);
    json_t *env = json_object();
    json_object_update(env, json_object_get(options, "environment_variables"));
    if (read_cpu_limit(request) > 0)
        json_object_set_new(env, "SANDBOX_CPUS", json_sprintf("%d", read_cpu_limit(request)));
    json_t *create = json_pack("{ss ss so sb so s{ss}}", "type", "create", "session", name, "limits", limits,
                               "network", settings_flag(request->gateway->settings, "codebox.network"), "env",
                               env, "labels", "door", "codebox");
    json_t *mounts = json_object_get(options, "mount_points");
    for (size_t i = 0; i < json_array_size(mounts); i++)
        json_object_set(json_array_get(mounts, i), "path",
                        json_object_get(json_array_get(mounts, i), "container_path"));
    if (json_array_size(mounts) > 0)
        json_object_set(create, "mounts", mounts);
    return create;
}

static void close_session(struct http_request *request, const char *name, bus_callback *callback)
{
    json_t *close = json_pack("{ss ss}", "type", "close", "session", name);
    hub_request(request->gateway->hub, request->caller, close, callback, request);
    json_decref(close);
}

static void reply_created(struct http_request *request)
{
    http_reply_json(request, 200,
                    json_pack("{ss ss so}", "session_id", json_get_text(request->json, "session_id"),
                              "status", "created", "created_at", codebox_time(clock_unix_ms())));
}

static void on_prepared(void *arg, json_t *result, const struct failure *failure)
{
    struct http_request *request = arg;
    if (text_equal(json_get_text(result, "status"), "ok") && !http_is_gone(request)) {
        reply_created(request);
        return;
    }
    if (!request->gateway->stopping)
        close_session(request, json_get_text(request->json, "session_id"), NULL);
    if (failure) {
        http_fail(request, failure);
        return;
    }
    const char *cause = json_get_text(json_object_get(result, "error"), "message");
    if (!cause)
        cause = json_get_text(json_object_get(result, "exception"), "evalue");
    char *detail = text_format("Failed to install dependencies: %s\n%s", cause ? cause : "",
                               json_get_text(result, "stderr"));
    codebox_reply_detail(request, 400, detail);
    free(detail);
}

static void on_created(void *context, json_t *ok, const struct failure *failure)
{
    static const struct run_handlers handlers = {.on_end = on_prepared};
    struct http_request *request = context;
    json_t *dependencies = json_object_get(request->json, "dependencies");
    if (failure) {
        /* CodeBox reports a mount that it will not make as a bad field. */
        struct failure shown = *failure;
        shown.code = failure->code == FAILURE_FORBIDDEN ? FAILURE_BAD_REQUEST : failure->code;
        http_fail(request, &shown);
    } else if (json_array_size(dependencies) == 0) {
        reply_created(request);
    } else {
        json_t *execute = json_pack("{sO so sO* s[s] sb}", "session", json_object_get(ok, "session"), "code",
                                    json_string(""), "dependencies", dependencies, "rules",
                                    "package_installation", "silent", true);
        run_start(request->gateway, request->caller, execute, &(struct run_options){.collect = true},
                  &handlers, request);
        json_decref(execute);
    }
}

void codebox_create_session(struct http_request *request)
{
    char name[UUID_SIZE];
    struct failure failure;
    crypto_random_uuid(name);
    json_t *create = make_create(request, name, &failure);
    if (!create) {
        http_fail(request, &failure);
        return;
    }
    json_object_set_new(request->json, "session_id", json_string(name));
    hub_request(request->gateway->hub, request->caller, create, on_created, request);
    json_decref(create);
}

static void on_deleted(void *request, json_t *ok, const struct failure *failure)
{
    if (!failure)
        http_reply_json(request, 200, json_pack("{ss}", "status", "cleaned up"));
    else if (failure->code == FAILURE_NOT_FOUND || failure->code == FAILURE_BAD_REQUEST)
        codebox_reply_detail(request, 404, "Session not found");
    else
        http_fail(request, failure);
}

void codebox_delete_session(struct http_request *request)
{
    close_session(request, http_param(request, "session"), on_deleted);
}
