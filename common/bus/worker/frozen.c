/*
 * Sessions that this worker has released as paused, but whose processes it keeps. Redis only knows which
 * worker to prefer for them. A gateway of an earlier version may place or close one without a word to us, so
 * each heartbeat asks which of them are still wanted.
 */
#include <stdlib.h>

#include "common/bus/worker/worker.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

/* Releasing a session raises its epoch, and so does assigning it. Anything in between raises it further. */
enum {
    EPOCHS_TO_NEXT_OWNER = 2
};

struct bus_frozen {
    struct bus_worker *worker;
    char *id, *incarnation;
    int64_t epoch; /* That it last ran in. */
    void *data;    /* NULL once its processes have ended, until Redis has heard so. */
};

static void frozen_free(void *value, void *context)
{
    struct bus_frozen *frozen = value;
    table_remove(&frozen->worker->frozen, frozen->incarnation);
    free(frozen->id);
    free(frozen->incarnation);
    free(frozen);
}

struct bus_frozen *bus_session_freeze(struct bus_session *public)
{
    struct owned_session *session = CONTAINER_OF(public, struct owned_session, public);
    struct bus_frozen *frozen = memory_new(sizeof *frozen);
    *frozen = (struct bus_frozen){session->worker, text_copy(session->id), text_copy(public->incarnation),
                                  session->epoch, public->data};
    table_put(&session->worker->frozen, frozen->incarnation, frozen);
    bus_session_release(public, BUS_RELEASE_FROZEN);
    return frozen;
}

void bus_frozen_end(struct bus_frozen *frozen)
{
    frozen->data = NULL;
    frozen_check(frozen->worker);
}

static void give_up(struct bus_frozen *frozen)
{
    struct bus_worker *worker = frozen->worker;
    void *data = frozen->data;
    frozen_free(frozen, NULL);
    if (data && !worker->closing)
        worker->handlers.on_frozen_unwanted(worker->context, data);
}

bool frozen_take_assignment(struct owned_session *session, const struct bus_assignment *assignment,
                            bool is_late)
{
    struct bus_worker *worker = session->worker;
    struct bus_frozen *frozen = table_get(&worker->frozen, session->public.incarnation);
    if (!frozen)
        return false;
    if (!frozen->data || session->epoch != frozen->epoch + EPOCHS_TO_NEXT_OWNER ||
        !text_equal(assignment->from, "paused")) {
        give_up(frozen);
        return false;
    }
    if (is_late) {
        frozen->epoch = session->epoch;
        bus_session_release(&session->public, BUS_RELEASE_FROZEN);
        return true;
    }
    session->public.data = frozen->data;
    frozen_free(frozen, NULL);
    worker->handlers.on_thawed(worker->context, &session->public);
    for (size_t i = 0; i < json_array_size(assignment->parcels) && !session->released; i++)
        worker->handlers.on_parcel(worker->context, &session->public, json_array_get(assignment->parcels, i));
    return true;
}

static void on_checked(void *context, json_t *unwanted, const struct failure *failure)
{
    struct bus_worker *worker = context;
    const char *incarnation;
    json_t *epoch;
    json_object_foreach(json_object_get(unwanted, "epochs"), incarnation, epoch)
    {
        /* It may have woken and frozen again since the question. */
        struct bus_frozen *frozen = table_get(&worker->frozen, incarnation);
        if (frozen && frozen->epoch == json_integer_value(epoch))
            give_up(frozen);
    }
    worker->checking_frozen = false;
    if (worker->check_frozen_again)
        frozen_check(worker);
}

static void add_frozen(void *value, void *command)
{
    const struct bus_frozen *frozen = value;
    redis_add_text(command, frozen->id);
    redis_add_text(command, frozen->incarnation);
    redis_add_integer(command, frozen->epoch);
    redis_add_integer(command, frozen->data != NULL);
}

void frozen_check(struct bus_worker *worker)
{
    worker->check_frozen_again = worker->checking_frozen;
    if (worker->checking_frozen || !worker->registered || worker->leaving || table_size(&worker->frozen) == 0)
        return;
    struct redis_command command = bus_script(worker->bus, "frozen");
    redis_add_text(&command, worker->run);
    table_each(&worker->frozen, add_frozen, &command);
    worker->checking_frozen = true;
    bus_call_json(worker->bus, &command, on_checked, worker);
}

void frozen_free_all(struct bus_worker *worker)
{
    table_each(&worker->frozen, frozen_free, NULL);
    table_free(&worker->frozen);
}
