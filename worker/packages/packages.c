#include "worker/packages/internal.h"

#include <stdlib.h>

#include "kernelgate/memory.h"
#include "worker/launcher/installer.h"

enum {
    MAX_AUDITED_FAILURES = 100,
    AUDIT_PERIOD_MS = 3600 * 1000
};

struct packages {
    struct sandbox *sandbox;
    struct package_index *index; /* It has one or the other. */
    struct pip_server *pip;
    struct install *install;
    struct packages_events events;
    void *context;
    struct {
        packages_audit_callback *record;
        void *context;
        uint64_t period_ends_ms, failures;
    } audit;
};

/* Code can fail as fast as it can ask, and would push everyone else's records out of the audit. */
static void on_own_install(void *context, json_t *requirements, const struct failure *failure)
{
    struct packages *packages = context;
    uint64_t now_ms = uv_now(sandbox_loop(packages->sandbox));
    if (failure && now_ms >= packages->audit.period_ends_ms) {
        packages->audit.period_ends_ms = now_ms + AUDIT_PERIOD_MS;
        packages->audit.failures = 0;
    }
    if (!failure || ++packages->audit.failures <= MAX_AUDITED_FAILURES) {
        packages->audit.record(packages->audit.context, requirements, failure);
    } else if (packages->audit.failures == MAX_AUDITED_FAILURES + 1) {
        json_t *rest = json_pack("[s]", "(further failures in this hour are not recorded)");
        packages->audit.record(packages->audit.context, rest, failure);
        json_decref(rest);
    }
}

struct packages *packages_open(struct sandbox *sandbox, packages_audit_callback *audit, void *context)
{
    struct packages *packages = memory_new(sizeof *packages);
    packages->sandbox = sandbox;
    packages->audit.record = audit;
    packages->audit.context = context;
    if (sandbox_runs_real_pip(sandbox))
        packages->index = index_open(sandbox, on_own_install, packages);
    else
        packages->pip = pip_server_open(sandbox, on_own_install, packages);
    return packages;
}

void packages_close(struct packages *packages)
{
    packages_cancel(packages);
    index_close(packages->index);
    if (packages->pip)
        pip_server_close(packages->pip);
    free(packages);
}

static void on_progress(void *context, const char *text, size_t size)
{
    const struct packages *packages = context;
    if (packages->events.progress)
        packages->events.progress(packages->context, text, size);
}

static void on_done(void *context, const struct failure *failure)
{
    struct packages *packages = context;
    packages->install = NULL;
    packages->events.done(packages->context, failure);
}

int packages_install(struct packages *packages, json_t *requirements, const struct packages_events *events,
                     void *context, struct failure *failure)
{
    static const struct packages_events relay = {on_progress, on_done};
    if (packages->install)
        return failure_set(failure, FAILURE_CONFLICT, "the session is already installing packages");
    if (packages_check(sandbox_settings(packages->sandbox), requirements, failure) != 0)
        return failure->code;
    packages->events = *events;
    packages->context = context;
    packages->install = install_start(packages->sandbox, requirements, false, &relay, packages, failure);
    return packages->install ? 0 : (int)failure->code;
}

void packages_cancel(struct packages *packages)
{
    if (packages->install)
        install_cancel(packages->install);
    packages->install = NULL;
}
