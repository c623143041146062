/*
 * A gateway's life. A signal begins the stop: no new connections, and those that exist get what was queued
 * for them. Once they have gone, or time is up, the parts close from the outside in: clients, doors, tokens,
 * the hub.
 */
#include <signal.h>
#include <stdlib.h>
#include <sysexits.h>

#include "gateway/auth/auth.h"
#include "gateway/doors/router.h"
#include "gateway/doors/sign_on.h"
#include "gateway/gateway.h"
#include "gateway/http/server.h"
#include "gateway/hub/hub.h"
#include "gateway/websocket/server.h"
#include "kernelgate/deferred.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/services.h"

enum {
    STOP_POLL_MS = 10,
    CLOSE_TIMEOUT_MS = 3000
};

struct service {
    struct gateway gateway;
    uv_loop_t loop;
    uv_signal_t signals[2];
    uv_timer_t stop_timer;
    uint64_t stop_deadline_ms;
    struct deferred close_inside;
};

static void on_close_timeout(uv_timer_t *timer)
{
    log_warning("Some of the gateway's work was still under way when it stopped.");
    uv_stop(timer->loop);
}

static void close_inside(struct deferred *deferred)
{
    struct service *service = CONTAINER_OF(deferred, struct service, close_inside);
    struct gateway *gateway = &service->gateway;
    router_stop(gateway->router);
    if (gateway->auth)
        auth_stop(gateway->auth);
    if (gateway->hub)
        hub_close(gateway->hub);
    uv_timer_start(&service->stop_timer, on_close_timeout, CLOSE_TIMEOUT_MS, 0);
    uv_unref((uv_handle_t *)&service->stop_timer);
}

static void close_outside(struct service *service)
{
    struct gateway *gateway = &service->gateway;
    gateway->stopping = true;
    uv_timer_stop(&service->stop_timer);
    if (gateway->http)
        http_server_close(gateway->http);
    if (gateway->websockets)
        websocket_server_close(gateway->websockets);
    /* Deferred, so that it runs after the doors' `on_gone` callbacks, which may still use the hub. */
    deferred_start(gateway->loop, &service->close_inside, close_inside);
}

static void on_stop_poll(uv_timer_t *timer)
{
    struct service *service = CONTAINER_OF(timer, struct service, stop_timer);
    if (service->gateway.connections == 0 || uv_now(timer->loop) >= service->stop_deadline_ms)
        close_outside(service);
}

static void on_signal(uv_signal_t *signal, int number)
{
    struct service *service = signal->data;
    struct gateway *gateway = &service->gateway;
    if (gateway->stopping) {
        service->stop_deadline_ms = 0;
        return;
    }
    log_info("gateway stopping");
    gateway->stopping = true;
    service->stop_deadline_ms =
        uv_now(gateway->loop) +
        (uint64_t)(settings_number(gateway->settings, "gateway.stop_timeout_s") * 1000);
    http_server_stop(gateway->http);
    websocket_server_stop(gateway->websockets);
    uv_timer_start(&service->stop_timer, on_stop_poll, STOP_POLL_MS, STOP_POLL_MS);
}

static int open_parts(struct gateway *gateway, struct failure *failure)
{
    gateway->http = http_server_new(gateway, router_dispatch, failure);
    if (!gateway->http || auth_check_settings(gateway, failure) != 0 ||
        sign_on_check_settings(gateway->settings, failure) != 0)
        return failure->code;
    gateway->hub = hub_open(gateway->loop, gateway->settings, failure);
    if (!gateway->hub)
        return failure->code;
    gateway->bus = hub_bus(gateway->hub);
    gateway->auth = auth_new(gateway);
    gateway->websockets = websocket_server_new(gateway, failure);
    if (!gateway->websockets)
        return failure->code;
    return router_open(gateway, failure);
}

static void free_parts(struct service *service)
{
    struct gateway *gateway = &service->gateway;
    for (size_t i = 0; i < COUNT_OF(service->signals); i++)
        uv_close((uv_handle_t *)&service->signals[i], NULL);
    uv_close((uv_handle_t *)&service->stop_timer, NULL);
    uv_run(&service->loop, UV_RUN_NOWAIT);

    websocket_server_free(gateway->websockets);
    router_free(gateway->router);
    auth_free(gateway->auth);
    http_server_free(gateway->http);
    uv_loop_close(&service->loop);
}

int gateway_run(const struct settings *settings)
{
    struct service service = {.gateway = {.loop = &service.loop, .settings = settings}};
    struct gateway *gateway = &service.gateway;
    signal(SIGPIPE, SIG_IGN);
    uv_loop_init(&service.loop);
    uv_timer_init(&service.loop, &service.stop_timer);

    static const int stop_signals[] = {SIGTERM, SIGINT};
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        uv_signal_init(&service.loop, &service.signals[i]);
        service.signals[i].data = &service;
        uv_signal_start(&service.signals[i], on_signal, stop_signals[i]);
        uv_unref((uv_handle_t *)&service.signals[i]);
    }

    struct failure failure;
    int status = EXIT_SUCCESS;
    if (open_parts(gateway, &failure) == 0) {
        log_write(LOG_LEVEL_INFO, json_pack("{ss}", "listen", http_server_address(gateway->http)),
                  "gateway ready");
    } else {
        log_error("%s", failure.message);
        status = failure.code == FAILURE_UNAVAILABLE ? EX_UNAVAILABLE : EX_CONFIG;
        close_outside(&service);
    }
    uv_run(&service.loop, UV_RUN_DEFAULT);
    free_parts(&service);
    return status;
}
