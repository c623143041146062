/* The worker's process: it starts its parts, hands the bus's news to sessions, and drains before it stops. */
#include "worker/worker.h"

#include <signal.h>
#include <stdlib.h>
#include <sysexits.h>

#include "kernelgate/deferred.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/services.h"
#include "kernelgate/text.h"
#include "worker/folders/folders.h"
#include "worker/intake/intake.h"
#include "worker/launcher/launcher.h"
#include "worker/model/model.h"
#include "worker/notify/notifier.h"
#include "worker/policy/policy.h"
#include "worker/service/archiving.h"
#include "worker/service/offers.h"
#include "worker/session/session.h"
#include "worker/store/store.h"
#include "worker/workspaces/workspaces.h"

enum {
    REDIS_POLL_MS = 10,
    POLLS_BEFORE_WARNING = 100,
};

struct service {
    struct worker worker;
    struct intake *intake;       /* NULL unless the worker's bus is open. */
    struct archiving *archiving; /* Or NULL. */
    struct searches *searches;   /* The same. */
    uv_signal_t signals[2];
    struct deferred closer; /* So that no part is closed from inside one of its own callbacks. */
    uv_timer_t redis_poll;  /* While a stop waits for Redis to confirm checkpoints. */
    int redis_polls;
    size_t started_modules;
    bool closing;
    int status;
};

static void close_parts(void *context)
{
    struct service *service = context;
    struct worker *worker = &service->worker;
    archiving_stop(service->archiving);
    while (service->started_modules > 0)
        if (worker_modules[--service->started_modules]->stop)
            worker_modules[service->started_modules]->stop();
    notifier_close(worker->notifier);
    if (worker->policy)
        policy_free(worker->policy);
    if (worker->folders)
        worker->unsaved_sessions += folders_close(worker->folders);
    if (worker->unsaved_sessions > 0) {
        log_error("%zu of the sessions could not be saved. Keep %s, which has their files.",
                  worker->unsaved_sessions, settings_text(worker->settings, "state.dir"));
        service->status = EX_IOERR;
    }
    uv_close((uv_handle_t *)&service->redis_poll, NULL);
    if (worker->checkpoints)
        checkpoints_close(worker->checkpoints);
    if (worker->launcher)
        launcher_stop(worker->launcher);
    for (size_t i = 0; i < COUNT_OF(service->signals); i++)
        uv_close((uv_handle_t *)&service->signals[i], NULL);
    uv_close((uv_handle_t *)&worker->room_check, NULL);
}

static void stop_when_empty(struct service *service);

static void on_redis_poll(uv_timer_t *timer)
{
    struct service *service = CONTAINER_OF(timer, struct service, redis_poll);
    if (++service->redis_polls == POLLS_BEFORE_WARNING)
        log_warning("waiting for Redis to record the sessions' checkpoints");
    stop_when_empty(service);
}

static void on_close_due(struct deferred *closer)
{
    struct service *service = CONTAINER_OF(closer, struct service, closer);
    if (service->closing || service->worker.allocated_sessions > 0 || !intake_is_empty(service->intake))
        return;
    struct worker *worker = &service->worker;
    if (worker->bus && folders_await_redis(worker->folders) &&
        (int64_t)uv_now(worker->loop) < worker->drain_ends_ms) {
        uv_timer_start(&service->redis_poll, on_redis_poll, REDIS_POLL_MS, 0);
        return;
    }
    service->closing = true;
    intake_stop(service->intake);
    searches_close(service->searches);
    workspaces_stop(service->worker.workspaces);
    if (service->worker.bus)
        bus_worker_close(service->worker.bus, close_parts);
    else
        close_parts(service);
}

static void stop_when_empty(struct service *service)
{
    if (service->worker.stopping && !service->closing)
        deferred_start(service->worker.loop, &service->closer, on_close_due);
}

void worker_session_freed(struct worker *worker)
{
    if (--worker->allocated_sessions == 0 && worker->draining)
        log_info("worker drained");
    stop_when_empty(CONTAINER_OF(worker, struct service, worker));
}

static void move_session(void *session, void *context)
{
    session_move(session, "Its worker is being drained.");
}

static void drain(struct worker *worker, double timeout_s)
{
    log_info("draining %zu sessions; running cells have %g s", table_size(&worker->sessions), timeout_s);
    worker->draining = true;
    worker->drain_ends_ms = (int64_t)uv_now(worker->loop) + (int64_t)(timeout_s * 1000);
    bus_worker_drain(worker->bus);
    intake_drain(CONTAINER_OF(worker, struct service, worker)->intake, (uint64_t)(timeout_s * 1000));
    table_each(&worker->sessions, move_session, NULL);
    for (struct session *frozen = TAILQ_FIRST(&worker->frozen); frozen;
         frozen = TAILQ_NEXT(frozen, frozen_order))
        move_session(frozen, NULL);
}

static void on_signal(uv_signal_t *signal, int number)
{
    struct service *service = signal->data;
    struct worker *worker = &service->worker;
    bool again = worker->stopping;
    worker->stopping = true;
    if (worker->bus && !service->closing)
        drain(worker, again ? 0 : settings_number(worker->settings, "worker.drain_timeout_s"));
    stop_when_empty(service);
}

static void on_registered(void *context)
{
    struct worker *worker = context;
    log_write(LOG_LEVEL_INFO,
              json_pack("{ss ss}", "worker", bus_worker_name(worker->bus), "sandbox",
                        launcher_tier(worker->launcher)),
              "worker ready");
}

static void on_joined(void *context)
{
    struct worker *worker = context;
    folders_offer_all(worker->folders, worker->bus);
    workspaces_publish(worker->workspaces, worker->bus);
}

static void on_parcel(void *context, struct bus_session *session, json_t *parcel)
{
    recovery_add(session->data, parcel);
}

static void on_assigned(void *context, struct bus_session *session, const struct bus_assignment *assignment)
{
    session_new(context, session, assignment);
}

static void on_thawed(void *context, struct bus_session *session)
{
    freezing_thaw(session->data, session);
}

static void on_frozen_unwanted(void *context, void *session)
{
    freezing_unwanted(session);
}

static void on_request(void *context, struct bus_session *session, struct bus_request *request)
{
    calls_receive(session->data, request);
}

static void on_workspace_request(void *context, const char *user, struct bus_request *request)
{
    if (text_equal(request->type, "search_history"))
        searches_receive(((struct service *)context)->searches, user, request);
    else
        calls_receive_for_workspace(context, user, request);
}

static void on_tickets(void *context)
{
    intake_look(((struct service *)context)->intake);
}

static void on_program(void *context, const char *ticket, struct bus_request *request)
{
    intake_receive(((struct service *)context)->intake, ticket, request);
}

static void on_intake_empty(void *service)
{
    stop_when_empty(service);
}

static void on_stored(void *context, struct bus_session *session)
{
    events_stored(session->data);
}

static void on_fenced(void *context, struct bus_session *session)
{
    session_fenced(session->data);
}

static void on_drain(void *context)
{
    struct worker *worker = context;
    if (!worker->draining)
        drain(worker, settings_number(worker->settings, "worker.drain_timeout_s"));
}

static void on_checkpoint_format(void *context, int format)
{
    struct worker *worker = context;
    checkpoints_set_format(worker->checkpoints, format);
}

static void on_discard(void *context, const char *incarnation, json_t *checkpoint)
{
    struct worker *worker = context;
    if (checkpoint)
        checkpoint_delete(worker->checkpoints, checkpoint);
}

static void give_up(struct service *service, const struct failure *failure)
{
    log_error("%s%s%s", failure->message, failure->hint[0] ? " " : "", failure->hint);
    service->status = failure->code == FAILURE_UNAVAILABLE ? EX_UNAVAILABLE : EX_CONFIG;
    service->worker.stopping = true;
    stop_when_empty(service);
}

/* The worker joins the cluster only now, so that no session is placed here before it can start. */
static void on_launcher_ready(void *context, const struct failure *problem)
{
    static const struct bus_worker_handlers handlers = {.on_ready = on_registered,
                                                        .on_joined = on_joined,
                                                        .on_assigned = on_assigned,
                                                        .on_parcel = on_parcel,
                                                        .on_thawed = on_thawed,
                                                        .on_frozen_unwanted = on_frozen_unwanted,
                                                        .on_request = on_request,
                                                        .on_workspace_request = on_workspace_request,
                                                        .on_tickets = on_tickets,
                                                        .on_program = on_program,
                                                        .on_stored = on_stored,
                                                        .on_fenced = on_fenced,
                                                        .on_drain = on_drain,
                                                        .on_checkpoint_format = on_checkpoint_format,
                                                        .on_discard = on_discard};
    struct service *service = context;
    struct worker *worker = &service->worker;
    if (worker->stopping)
        return;
    if (problem) {
        give_up(service, problem);
        service->status = EX_CONFIG;
        return;
    }
    struct failure failure;
    json_t *info = offers_describe(worker);
    workspaces_offer(worker->workspaces, info);
    worker->bus = bus_worker_open(worker->loop, worker->settings, info, &handlers, service, &failure);
    json_decref(info);
    if (!worker->bus) {
        give_up(service, &failure);
        return;
    }
    struct model_parts model = {worker->loop, worker->settings, worker->launcher,
                                bus_worker_bus(worker->bus)};
    subagents_open(&model);
    service->searches = searches_open(&model);
    service->intake =
        intake_start(&(struct intake_parts){worker->loop, worker->settings, worker->launcher, worker->policy,
                                            worker->bus, on_intake_empty, service});
}

/* A store that refuses this worker would cost every session at its first stop. One that is away may return.
 */
static int check_store(const struct settings *settings, struct failure *failure)
{
    const char *weakness;
    int rv = store_check(settings, &weakness, failure);
    if (weakness)
        log_warning("%s", weakness);
    if (rv != FAILURE_UNAVAILABLE && rv != FAILURE_NOT_FOUND)
        return rv;
    log_error("sessions cannot be saved until the store works. %s %s", failure->message, failure->hint);
    return 0;
}

static int start_parts(struct service *service, struct failure *failure)
{
    struct worker *worker = &service->worker;
    if (handlers_check_all(failure) != 0 || model_check_settings(worker->settings, failure) != 0 ||
        bus_check(worker->settings, NULL, failure) != 0 || check_store(worker->settings, failure) != 0)
        return failure->code;
    if (notifier_open(&worker->notifier, worker->loop, worker->settings, failure) != 0)
        return failure->code;
    worker->checkpoints = checkpoints_new(worker->loop, worker->settings, failure);
    if (!worker->checkpoints)
        return failure->code;
    worker->workspaces = workspaces_new(worker->loop, worker->settings, failure);
    if (!worker->workspaces)
        return failure->code;
    worker->launcher = launcher_start(worker->loop, worker->settings, on_launcher_ready, service, failure);
    if (!worker->launcher)
        return failure->code;
    worker->folders =
        folders_open(worker->loop, launcher_volume_roots(worker->launcher), worker->checkpoints);
    service->archiving = archiving_start(worker);
    worker->policy = policy_new(worker->loop, worker->settings, worker->launcher);
    for (; worker_modules[service->started_modules]; service->started_modules++) {
        const struct worker_module *module = worker_modules[service->started_modules];
        if (module->start && module->start(worker->loop, worker->settings, failure) != 0)
            return failure->code;
    }
    return 0;
}

int worker_run(const struct settings *settings)
{
    static const int stop_signals[] = {SIGTERM, SIGINT};
    uv_loop_t loop = {0};
    struct service service = {.worker = {.loop = &loop, .settings = settings}};
    signal(SIGPIPE, SIG_IGN);
    uv_loop_init(&loop);
    TAILQ_INIT(&service.worker.frozen);
    uv_timer_init(&loop, &service.worker.room_check);
    uv_timer_init(&loop, &service.redis_poll);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        uv_signal_init(&loop, &service.signals[i]);
        service.signals[i].data = &service;
        uv_signal_start(&service.signals[i], on_signal, stop_signals[i]);
    }
    struct failure failure;
    if (start_parts(&service, &failure) != 0)
        give_up(&service, &failure);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    workspaces_free(service.worker.workspaces);
    table_free(&service.worker.sessions);
    return service.status;
}
