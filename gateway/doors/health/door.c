/* For load balancers and monitoring. */
#include "gateway/doors/door.h"

#include "gateway/hub/hub.h"
#include "kernelgate/metrics.h"

#define STATUS_FIELDS                                                                                        \
    FIELDS({"status", FIELD_TEXT, "Always ok.", .required = true},                                           \
           {"version", FIELD_TEXT, "The gateway's version.", .required = true})

static struct metric connections = {.name = "kernelgate_connections",
                                    .help = "Open HTTP and WebSocket connections."};
static struct metric ready = {.name = "kernelgate_ready",
                              .help = "1 while Redis answers and a worker takes sessions."};

static void handle_health(struct http_request *request)
{
    http_reply_json(request, 200, json_pack("{ss ss}", "status", "ok", "version", KERNELGATE_VERSION));
}

static void handle_ready(struct http_request *request)
{
    struct failure failure;
    if (request->gateway->stopping)
        http_refuse(request, FAILURE_UNAVAILABLE, "This gateway is stopping.");
    else if (hub_check_ready(request->gateway->hub, &failure) != 0)
        http_fail(request, &failure);
    else
        handle_health(request);
}

static void on_worker_metrics(void *context, json_t *workers, const struct failure *failure)
{
    struct http_request *request = context;
    struct failure unready;
    metric_set(&connections, NULL, (double)request->gateway->connections);
    metric_set(&ready, NULL, !failure && hub_check_ready(request->gateway->hub, &unready) == 0);

    /* If Redis is down the workers' metrics are missing. Serve the gateway's own all the same. */
    json_t *snapshots = json_pack("{so}", "", metrics_snapshot());
    json_object_update_missing(snapshots, workers);
    struct buffer text = {0};
    metrics_render(&text, snapshots);
    json_decref(snapshots);
    http_reply(request, 200, "text/plain; version=0.0.4; charset=utf-8", text.data, text.size);
    buffer_free(&text);
}

static void handle_metrics(struct http_request *request)
{
    hub_worker_metrics(request->gateway->hub, on_worker_metrics, request);
}

static const struct route routes[] = {
    {"GET", "/healthz", handle_health, .authenticate = guard_public,
     .doc = {"health", "See that the gateway is running.", .reply = STATUS_FIELDS}},
    {"GET", "/readyz", handle_ready, .authenticate = guard_public,
     .doc = {"ready", "See that Redis answers and a worker is up.", .reply = STATUS_FIELDS}},
    {"GET", "/metrics", handle_metrics, .scopes = SCOPE_ADMIN,
     .doc = {"metrics", "Read this gateway's and every worker's Prometheus metrics.",
             .media = CHOICES("text/plain")}},
    {0},
};

const struct door health_door = {.name = "health", .routes = routes};
