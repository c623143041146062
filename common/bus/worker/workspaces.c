/* Telling the cluster which workspaces this worker holds. */
#include "common/bus/worker/worker.h"

static struct redis_command start_news(struct bus_worker *worker, const char *dir, const char *news)
{
    struct redis_command command = bus_script(worker->bus, "list_workspaces");
    redis_add_text(&command, worker->run);
    redis_add_text(&command, dir);
    redis_add_text(&command, news);
    return command;
}

struct bus_call *bus_worker_list_workspaces(struct bus_worker *worker, const char *dir, const json_t *ids,
                                            const json_t *holders, bus_callback *callback, void *context)
{
    struct redis_command command = start_news(worker, dir, ids ? "all" : "unreadable");
    redis_add_json(&command, holders);
    for (size_t i = 0; i < json_array_size(ids); i++)
        redis_add_text(&command, json_string_value(json_array_get(ids, i)));
    return bus_call_json(worker->bus, &command, callback, context);
}

void bus_worker_note_workspace(struct bus_worker *worker, const char *dir, const char *id,
                               enum bus_workspace_news news)
{
    struct redis_command command = start_news(worker, dir, news == BUS_WORKSPACE_GONE ? "absent" : "present");
    redis_add_text(&command, id);
    redis_add_integer(&command, news == BUS_WORKSPACE_NOT_DELETED);
    bus_call(worker->bus, &command, NULL, NULL);
}
