#include "worker/packages/internal.h"

#include <stdlib.h>

#include "kernelgate/memory.h"
#include "worker/launcher/installer.h"

struct packages {
    struct sandbox *sandbox;
    struct package_index *index; /* It has one or the other. */
    struct pip_server *pip;
    struct install *install;
    struct packages_events events;
    void *context;
};

struct packages *packages_open(struct sandbox *sandbox, packages_audit_callback *audit, void *context)
{
    struct packages *packages = memory_new(sizeof *packages);
    packages->sandbox = sandbox;
    if (sandbox_runs_real_pip(sandbox))
        packages->index = index_open(sandbox, audit, context);
    else
        packages->pip = pip_server_open(sandbox, audit, context);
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
