/*
 * Workers post to notify.url, not gateways. A gateway that was given it names each worker that will not, or
 * those workers' prompts would go unannounced without a word.
 */
#include "gateway/hub/internal.h"
#include "kernelgate/json.h"
#include "kernelgate/log.h"

static void on_workers(void *context, json_t *result, const struct failure *failure)
{
    size_t i;
    json_t *worker;
    json_array_foreach(json_object_get(result, "workers"), i, worker)
    {
        if (!json_get_flag(json_object_get(worker, "extra"), "notifies", false))
            log_write(
                LOG_LEVEL_WARNING, json_pack("{ss}", "worker", json_get_text(worker, "name")),
                "This worker posts nothing to notify.url. Give it that setting too, and upgrade it if it "
                "is of an earlier release.");
    }
}

void notify_check_workers(struct hub *hub)
{
    if (settings_text(hub->settings, "notify.url")[0] != '\0')
        bus_list_workers(hub->bus, BUS_EXTRA_INFO, on_workers, NULL);
}
