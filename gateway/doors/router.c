#include "gateway/doors/router.h"

#include <stdlib.h>
#include <string.h>

#include "gateway/http/dispatch.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

#define DOOR(name) extern const struct door name##_door;
#include "doors.def"
#undef DOOR

static const struct door *const doors[] = {
#define DOOR(name) &name##_door,
#include "doors.def"
#undef DOOR
};

struct router {
    void *states[COUNT_OF(doors)];
    size_t opened; /* So many of the doors are open. */
    struct mounted_route *routes;
    size_t route_count;
};

void door_add_route(struct gateway *gateway, const struct door *door, const struct route *route)
{
    struct router *router = gateway->router;
    for (size_t i = 0; i < COUNT_OF(doors); i++) {
        if (doors[i] != door)
            continue;
        router->routes = memory_resize(router->routes, (router->route_count + 1) * sizeof *router->routes);
        router->routes[router->route_count++] = (struct mounted_route){route, door, &router->states[i]};
    }
}

int router_open(struct gateway *gateway, struct failure *failure)
{
    struct router *router = gateway->router = memory_new(sizeof *router);
    for (; router->opened < COUNT_OF(doors); router->opened++) {
        const struct door *door = doors[router->opened];
        for (const struct route *route = door->routes; route && route->pattern; route++)
            door_add_route(gateway, door, route);
        if (door->open && door->open(gateway, &router->states[router->opened], failure) != 0)
            return failure->code;
    }
    return 0;
}

void router_stop(struct router *router)
{
    for (size_t i = 0; router && i < router->opened; i++) {
        if (doors[i]->stop)
            doors[i]->stop(router->states[i]);
    }
}

void router_free(struct router *router)
{
    if (!router)
        return;
    for (size_t i = 0; i < router->opened; i++) {
        if (doors[i]->free)
            doors[i]->free(router->states[i]);
    }
    free(router->routes);
    free(router);
}

/* 0 if the route does not take the method, and otherwise higher for a closer fit. */
static uint64_t rank_method(const struct route *route, const char *method)
{
    if (strcmp(route->method, method) == 0)
        return 3;
    if (strcmp(route->method, "GET") == 0 && strcmp(method, "HEAD") == 0)
        return 2;
    return strcmp(route->method, "*") == 0;
}

static const struct mounted_route *find_route(const struct router *router, const struct http_request *request,
                                              const struct target *target)
{
    const struct mounted_route *best = NULL;
    uint64_t best_rank = 0;
    for (size_t i = 0; i < router->route_count; i++) {
        const struct route *route = router->routes[i].route;
        uint64_t method_rank = route->owns_host ? 0 : rank_method(route, request->method);
        uint64_t path_rank = method_rank != 0 ? target_match(target, route->pattern, NULL) : 0;
        if (path_rank == 0 || (route->wants && !route->wants(request)))
            continue;
        uint64_t rank = path_rank << 3 | method_rank << 1 | (route->wants != NULL);
        if (rank > best_rank) {
            best = &router->routes[i];
            best_rank = rank;
        }
    }
    return best;
}

/* The methods that serve this path, as for an Allow header, to free(); NULL if none does. */
static char *allowed_methods(const struct router *router, const struct target *target)
{
    struct buffer methods = {0};
    for (size_t i = 0; i < router->route_count; i++) {
        const struct route *route = router->routes[i].route;
        if (!route->wants && !route->owns_host && target_match(target, route->pattern, NULL) != 0 &&
            (methods.size == 0 || !strstr(methods.data, route->method)))
            buffer_printf(&methods, "%s%s", methods.size > 0 ? ", " : "", route->method);
    }
    return methods.size > 0 ? buffer_take(&methods) : NULL;
}

static void refuse_unrouted(struct http_request *request)
{
    struct failure failure;
    char *methods = allowed_methods(request->gateway->router, http_target(request));
    if (!methods) {
        failure_set(&failure, FAILURE_NOT_FOUND, "There is no route %s %s.", request->method, request->path);
        failure_hint(&failure, "/openapi.json lists the routes.");
        http_fail(request, &failure);
        return;
    }
    failure_set(&failure, FAILURE_BAD_REQUEST, "This path takes %s, not %s.", methods, request->method);
    http_set_header(request, "Allow", "%s", methods);
    http_fail_as(request, 405, &failure);
    free(methods);
}

static const struct mounted_route *find_host_owner(const struct gateway *gateway, const char *host)
{
    const struct router *router = gateway->router;
    for (size_t i = 0; host && i < router->route_count; i++) {
        const struct route *route = router->routes[i].route;
        if (route->owns_host && route->owns_host(gateway, host))
            return &router->routes[i];
    }
    return NULL;
}

/*
 * Even with a token, which a sign-on proxy may add to whatever the browser sends. A page can have its origin
 * sent as `null`; without a token, guard_check_origin refuses that. Some programs send `null` too, so it is
 * refused only where ports are served behind a proxy.
 */
static int check_not_from_port(const struct http_request *request, struct failure *failure)
{
    const char *origin = http_header(request, "origin");
    const char *host = origin ? strstr(origin, "://") : NULL;
    if (host && find_host_owner(request->gateway, host + strlen("://")))
        return failure_set(failure, FAILURE_FORBIDDEN, "A page that a session serves may not use the API.");
    if (text_equal(origin, "null") && guard_authorization(request, "Bearer") &&
        *settings_text(request->gateway->settings, "ports.url"))
        return failure_set(failure, FAILURE_FORBIDDEN, "A page that hides its origin may not use the API.");
    return 0;
}

/* NULL if the request has been refused. */
static const struct mounted_route *choose_route(struct http_request *request)
{
    const struct mounted_route *found = find_host_owner(request->gateway, http_header(request, "host"));
    struct failure failure;
    if (found)
        return found;
    if (http_check_target(request, &failure) != 0 || check_not_from_port(request, &failure) != 0)
        http_fail(request, &failure);
    else if (!(found = find_route(request->gateway->router, request, http_target(request))))
        refuse_unrouted(request);
    return found;
}

void router_dispatch(struct http_request *request)
{
    guard_begin(request);
    const struct mounted_route *found = choose_route(request);
    if (!found)
        return;
    const struct route *route = request->route = found->route;
    request->shared_state = *found->door_state;
    http_bind_params(request, route->pattern);
    http_set_refuser(request, route->refuse ? route->refuse : found->door->refuse);

    if (route->authenticate)
        route->authenticate(request);
    else if (found->door->authenticate)
        found->door->authenticate(request);
    else
        guard_standard(request);
}

const struct mounted_route *router_route(const struct router *router, size_t index)
{
    return index < router->route_count ? &router->routes[index] : NULL;
}
