/*
 * The options of `create` that steer Python or widen the sandbox, when whoever chose them needs approval.
 * Until a person has approved them no process starts in the session's sandbox. A kernel in a plain sandbox of
 * its own answers what editors ask meanwhile, and runs no cell.
 */
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "worker/launcher/launcher.h"
#include "worker/session/limits.h"
#include "worker/session/session.h"

static const char *const gated[] = {"env",    "cwd",   "mounts",       "network",  "parent",
                                    "limits", "tools", "dependencies", "workspace"};

static bool is_set(const json_t *option)
{
    return json_is_true(option) ||
           json_array_size(option) + json_object_size(option) + json_string_length(option) > 0;
}

static json_t *pick_gated(const json_t *options)
{
    json_t *picked = json_object();
    for (size_t i = 0; i < COUNT_OF(gated); i++)
        if (is_set(json_object_get(options, gated[i])))
            json_object_set(picked, gated[i], json_object_get(options, gated[i]));
    return picked;
}

/* `chooser` has `by` and `caller`, or is NULL if it is not known. Takes `options`. */
static void withhold(struct session *session, const json_t *chooser, json_t *options)
{
    json_t *setup = json_pack("{sO* sO* so}", "by", json_object_get(chooser, "by"), "caller",
                              json_object_get(chooser, "caller"), "options", options);
    if (json_object_size(options) > 0)
        machine_withhold_setup(session->machine, setup);
    json_decref(setup);
}

void setup_review(struct session *session, const json_t *request)
{
    const struct session *parent = session->parent;
    const json_t *inherited = parent ? machine_withheld_setup(parent->machine) : NULL;
    bool untrusted = json_get_flag(json_object_get(request, "caller"), "approval", false) ||
                     (parent && json_get_flag(parent->options, "approval", false));
    json_t *options = untrusted ? pick_gated(request) : json_object();
    json_object_update_missing(options, json_object_get(inherited, "options"));
    withhold(session, untrusted ? request : inherited, options);
}

json_t *setup_to_record(const struct session *session)
{
    json_t *setup = machine_withheld_setup(session->machine), *record = json_copy(setup), *value;
    if (!setup)
        return NULL;
    /* Names alone, since the session's options are stored already and `env` may be large. */
    json_t *names = json_array();
    const char *name;
    json_object_foreach(json_object_get(setup, "options"), name, value)
    {
        json_array_append_new(names, json_string(name));
    }
    json_object_set_new(record, "options", names);
    return record;
}

void setup_restore(struct session *session, const struct bus_assignment *from)
{
    /* Its first worker died before it could record who made the session. */
    if (!session->is_new && !json_is_object(from->details)) {
        withhold(session, NULL, pick_gated(from->options));
        return;
    }
    const json_t *record = json_object_get(from->details, "unapproved");
    const json_t *names = json_object_get(record, "options");
    json_t *options = json_object();
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        json_object_set(options, name, json_object_get(session->options, name));
    }
    withhold(session, record, options);
}

struct sandbox *setup_kernel_sandbox(struct session *session, struct failure *failure)
{
    if (!machine_withheld_setup(session->machine))
        return session->sandbox;
    if (!session->plain_sandbox) {
        json_t *none = json_object(), *defaults = limits_apply(session->worker->settings, none);
        const json_t *limits = json_object_get(defaults, "limits");
        session->plain_sandbox =
            sandbox_create(session->worker->launcher,
                           &(struct sandbox_options){.memory_mb = json_get_integer(limits, "memory_mb", 0),
                                                     .disk_mb = json_get_integer(limits, "disk_mb", 0),
                                                     .processes = json_get_integer(limits, "processes", 0),
                                                     .user = session->user,
                                                     .environment = request_environment(session->options)},
                           failure);
        json_decref(defaults);
        json_decref(none);
    }
    return session->plain_sandbox;
}

void setup_step(struct session *session)
{
    if (!session->plain_sandbox || !life_is_awake(session->life) || machine_withheld_setup(session->machine))
        return;
    life_setup_approved(session->life, session_now(session));
    lifecycle_run(session);
}

void setup_apply(struct session *session)
{
    sandbox_destroy(session->plain_sandbox);
    session->plain_sandbox = NULL;
}
