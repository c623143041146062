#include "worker/service/offers.h"

#include "kernelgate/json.h"
#include "worker/checkpoint/checkpoint.h"
#include "worker/launcher/launcher.h"
#include "worker/sandbox/mounts.h"

json_t *offers_describe(const struct worker *worker)
{
    const char *tier = launcher_tier(worker->launcher);
    const json_t *mounts =
        launcher_has_mounts(worker->launcher) ? settings_list(worker->settings, "sandbox.mounts") : NULL;
    json_t *features = json_array();
    if (launcher_has_network(worker->launcher))
        json_array_append_new(features, json_string("network"));
    json_t *offers = json_pack("{so so so so}", "environment", launcher_environments(worker->launcher),
                               "feature", features, "read_mount", mounts_list_allowed(mounts, false),
                               "write_mount", mounts_list_allowed(mounts, true));
    json_t *formats = json_array();
    for (int format = checkpoints_newest_format(); format >= 1; format--)
        json_array_append_new(formats, json_integer(format));
    json_object_set_new(offers, "checkpoint_format", formats);
    json_object_set_new(offers, "programs", launcher_environments(worker->launcher));
    if (settings_flag(worker->settings, "worker.takes_any_tier"))
        json_object_set_new(offers, "sandbox", json_pack("[s s s]", "none", "landlock", "bubblewrap"));
    json_t *environments = launcher_describe_environments(worker->launcher);
    return json_pack("{ss sO so so sb sb}", "sandbox", tier, "python",
                     json_object_get(json_object_get(environments, DEFAULT_ENVIRONMENT), "python"),
                     "environments", environments, "offers", offers, "notifies", worker->notifier != NULL,
                     "embeddings", settings_text(worker->settings, "model.embeddings")[0] != '\0');
}
