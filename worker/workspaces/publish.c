/*
 * Keeps the cluster's list of this worker's workspaces true. The dir is read every few seconds, since a
 * person may add or remove a folder there, and the list is sent when it differs from the last one.
 */
#include <stdlib.h>

#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/records.h"
#include "worker/workspaces/internal.h"

enum {
    EVERY_MS = 5000,
    RETRY_MS = 200,
    REST_FACTOR = 100 /* Reading the dir is followed by a rest this many times as long. */
};

struct publisher {
    struct workspaces *workspaces;
    struct bus_worker *bus;
    uv_timer_t timer;
    struct bus_call *call;
    json_t *sent; /* The last list, or JSON's null for an unreadable dir. NULL if Redis may have another. */
    json_t *holders;
    bool has_new_holders; /* They are not on disk yet. */
    bool is_due, was_readable;

    /* While `reading`, the pool owns what follows. */
    bool reading;
    uv_work_t work;
    json_t *to_save, *found;
    struct failure failure;
    uint64_t took_ms;
};

static void read_dir(uv_work_t *work)
{
    struct publisher *publisher = CONTAINER_OF(work, struct publisher, work);
    const struct workspaces *workspaces = publisher->workspaces;
    uint64_t started_ns = uv_hrtime();
    publisher->found = dir_list(&workspaces->dir, &publisher->failure);
    publisher->took_ms = (uv_hrtime() - started_ns) / 1000000;
    if (publisher->found && workspaces->given_folder &&
        !json_array_has_text(publisher->found, GIVEN_FOLDER_ID))
        json_array_append_new(publisher->found, json_string(GIVEN_FOLDER_ID));
    if (publisher->found && publisher->to_save && dir_save_holders(&workspaces->dir, publisher->to_save)) {
        json_decref(publisher->to_save);
        publisher->to_save = NULL;
    }
}

static void on_due(uv_timer_t *timer);

static void look_in(struct publisher *publisher, uint64_t delay_ms)
{
    publisher->is_due = delay_ms == 0;
    uv_timer_start(&publisher->timer, on_due, delay_ms, 0);
}

static void forget_sent(struct publisher *publisher)
{
    json_decref(publisher->sent);
    publisher->sent = NULL;
}

static void rest(struct publisher *publisher)
{
    look_in(publisher, publisher->is_due ? 0 : EVERY_MS + publisher->took_ms * REST_FACTOR);
}

static void on_listed(void *context, json_t *result, const struct failure *failure)
{
    struct publisher *publisher = context;
    publisher->call = NULL;
    if (!json_get_flag(result, "is_settled", false))
        forget_sent(publisher);
    if (failure) {
        look_in(publisher, RETRY_MS);
        return;
    }
    json_t *holders = json_object_get(result, "holders");
    if (json_is_object(holders) && !json_equal(holders, publisher->holders)) {
        json_decref(publisher->holders);
        publisher->holders = json_incref(holders);
        publisher->has_new_holders = publisher->is_due = true;
    }
    rest(publisher);
}

static void on_dir_read(uv_work_t *work, int status)
{
    struct publisher *publisher = CONTAINER_OF(work, struct publisher, work);
    json_t *found = publisher->found ? publisher->found : json_null();
    publisher->reading = false;
    publisher->has_new_holders |= publisher->to_save != NULL;
    json_decref(publisher->to_save);
    if (!publisher->found && publisher->was_readable)
        log_error("%s %s", publisher->failure.message, publisher->failure.hint);
    publisher->was_readable = publisher->found != NULL;
    if (publisher->workspaces->stopping) {
        json_decref(found);
    } else if (json_equal(found, publisher->sent)) {
        json_decref(found);
        rest(publisher);
    } else {
        forget_sent(publisher);
        publisher->sent = found;
        publisher->call =
            bus_worker_list_workspaces(publisher->bus, publisher->workspaces->dir.id, publisher->found,
                                       publisher->holders, on_listed, publisher);
    }
}

/* If a round is under way, `is_due` starts the next as soon as it ends. */
static void on_due(uv_timer_t *timer)
{
    struct publisher *publisher = CONTAINER_OF(timer, struct publisher, timer);
    if (publisher->reading || publisher->call)
        return;
    publisher->reading = true;
    publisher->to_save = publisher->has_new_holders ? json_deep_copy(publisher->holders) : NULL;
    publisher->has_new_holders = publisher->is_due = false;
    uv_queue_work(timer->loop, &publisher->work, read_dir, on_dir_read);
}

static void list_again(void *context, json_t *message)
{
    struct publisher *publisher = context;
    if (publisher->workspaces->stopping)
        return;
    forget_sent(publisher);
    look_in(publisher, 0);
}

void workspaces_publish(struct workspaces *workspaces, struct bus_worker *bus)
{
    if (!workspaces->publisher) {
        struct publisher *publisher = workspaces->publisher = memory_new(sizeof *publisher);
        *publisher = (struct publisher){.workspaces = workspaces,
                                        .bus = bus,
                                        .holders = json_incref(workspaces->first_holders),
                                        .was_readable = true};
        uv_timer_init(workspaces->loop, &publisher->timer);
        /* A dir has got its first workspace or lost its last, and the reply to a list says which. */
        signal_listen(bus_worker_bus(bus), "workspaces", list_again, publisher);
    }
    list_again(workspaces->publisher, NULL);
}

void publish_news(const struct workspace *workspace, enum bus_workspace_news news)
{
    struct publisher *publisher = workspace->all->publisher;
    if (!publisher || workspace->all->stopping || workspace->is_given_folder)
        return;
    if (news != BUS_WORKSPACE_PRESENT || !json_array_has_text(publisher->sent, workspace->id))
        forget_sent(publisher);
    bus_worker_note_workspace(publisher->bus, workspace->all->dir.id, workspace->id, news);
}

void publish_stop(struct workspaces *workspaces)
{
    if (!workspaces->publisher)
        return;
    bus_cancel(workspaces->publisher->call);
    uv_close((uv_handle_t *)&workspaces->publisher->timer, NULL);
}

void publish_free(struct workspaces *workspaces)
{
    if (!workspaces->publisher)
        return;
    json_decref(workspaces->publisher->sent);
    json_decref(workspaces->publisher->holders);
    free(workspaces->publisher);
}
