/* `doctor`: checks what a worker needs, as the user that it would run as. */
#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/host/identity.h"
#include "cli/host/python.h"
#include "cli/host/state.h"
#include "cli/up/private_redis.h"
#include "kernelgate/bus.h"
#include "kernelgate/text.h"
#include "worker/launcher/launcher.h"
#include "worker/store/store.h"

static bool report(const char *subject, const struct failure *failure, const char *finding)
{
    if (failure == NULL)
        printf("ok    %-8s %s\n", subject, finding);
    else
        printf("FAIL  %-8s %s%s%s\n", subject, failure->message, failure->hint[0] != '\0' ? " " : "",
               failure->hint);
    fflush(stdout);
    return failure == NULL;
}

static bool check_redis(const struct settings *settings)
{
    struct failure failure;
    char *finding = NULL;
    if (settings_text(settings, "redis.url")[0] != '\0') {
        bus_check(settings, &finding, &failure);
    } else {
        char *program = private_redis_find(&failure);
        finding = program != NULL ? text_format("up starts its own, with %s", program) : NULL;
        free(program);
    }
    bool sound = report("Redis", finding != NULL ? NULL : &failure, finding);
    free(finding);
    return sound;
}

static bool check_python(struct settings *settings, const struct identity *identity)
{
    struct failure failure;
    if (python_needs_building(settings))
        return report("Python", python_check_buildable(&failure) == 0 ? NULL : &failure,
                      "the next start builds the environment in the state folder");
    bool sound = python_prepare(settings, &failure) == 0 &&
                 identity_try(identity, python_check, settings, &failure) == 0;
    return report("Python", sound ? NULL : &failure, settings_text(settings, "python.path"));
}

static bool check_sandbox(const struct settings *settings)
{
    struct failure advice = {0};
    const char *tier = launcher_probe(settings, &advice);
    if (tier == NULL || text_equal(tier, "bubblewrap"))
        return report("Sandbox", tier != NULL ? NULL : &advice, tier);
    printf("weak  %-8s %s. %s %s\n", "Sandbox", tier, advice.message, advice.hint);
    return true;
}

int command_doctor(struct options *options)
{
    struct settings *settings = options->settings;
    struct identity identity;
    struct failure failure, store_failure;
    if (state_open_for_services(settings, &identity, &failure) != 0)
        return command_fail(&failure, EXIT_FAILURE);
    bool has_store = state_prepare_store(settings, &identity, &store_failure) == 0;
    bool sound = check_python(settings, &identity);
    if (identity_assume(&identity, &failure) != 0)
        return command_fail(&failure, EXIT_FAILURE);

    sound &= report("State", state_check_reach(settings, &failure) == 0 ? NULL : &failure,
                    settings_text(settings, "state.dir"));
    sound &= check_redis(settings);
    sound &= check_sandbox(settings);
    const char *weakness = NULL;
    has_store = has_store && store_check(settings, &weakness, &store_failure) == 0;
    if (weakness != NULL)
        printf("weak  %-8s %s\n", "Store", weakness);
    else
        sound &= report("Store", has_store ? NULL : &store_failure, settings_text(settings, "store.url"));
    return sound ? EXIT_SUCCESS : EXIT_FAILURE;
}
