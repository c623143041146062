/* `status`: tables of the workers, the users and one user's sessions. */
#include <stdlib.h>

#include "cli/api.h"
#include "cli/columns.h"
#include "cli/commands.h"
#include "kernelgate/json.h"
#include "kernelgate/text.h"

static const struct column WORKER_COLUMNS[] = {{"WORKER", "name"},
                                               {"STATE", "state"},
                                               {"SESSIONS", "sessions"},
                                               {"SLOTS", "max_sessions"},
                                               {"FREE MB", "free_memory_mb"},
                                               {"SANDBOX", "sandbox"},
                                               {0}};
static const struct column USER_COLUMNS[] = {
    {"USER", "user"}, {"LIVE", "live_sessions"}, {"IN ALL", "kept_sessions"}, {0}};
static const struct column SESSION_COLUMNS[] = {
    {"SESSION", "session"}, {"STATE", "state"}, {"WORKER", "worker"}, {"EVENTS", "seq"}, {0}};

/* Prints nothing if the caller is no admin, or the gateway is too old to have the list. */
static int print_admin_list(const struct endpoint *endpoint, const char *name, const struct column *columns,
                            struct failure *failure)
{
    char *path = text_format("/v1/%s", name);
    json_t *reply = api_call(endpoint, "GET", path, NULL, failure);
    free(path);
    if (!reply)
        return failure->code == FAILURE_FORBIDDEN || failure->code == FAILURE_NOT_FOUND ? 0
                                                                                        : (int)failure->code;
    columns_print(columns, json_object_get(reply, name));
    if (json_get_integer(reply, "total", 0) > (int64_t)json_array_size(json_object_get(reply, name)))
        puts("...");
    putchar('\n');
    json_decref(reply);
    return 0;
}

static int print_sessions(const struct endpoint *endpoint, const char *user, struct failure *failure)
{
    json_t *sessions = api_list(endpoint, "sessions", user, failure);
    if (!sessions)
        return failure->code;
    columns_print(SESSION_COLUMNS, sessions);
    json_decref(sessions);
    return 0;
}

/* An `up` that `mcp` started has no terminal, so this is how the user gets the notebook's link. */
static void print_link(const struct endpoint *endpoint)
{
    char *link = api_notebook_link(endpoint->url, endpoint->token, NULL);
    printf("\nNotebook: %s\n", link);
    free(link);
}

int command_status(struct options *options)
{
    struct endpoint endpoint;
    struct failure failure;
    bool shown = endpoint_open(&endpoint, options->settings, &failure) == 0 &&
                 print_admin_list(&endpoint, "workers", WORKER_COLUMNS, &failure) == 0 &&
                 print_admin_list(&endpoint, "users", USER_COLUMNS, &failure) == 0 &&
                 print_sessions(&endpoint, options->user, &failure) == 0;
    if (shown && settings_text(options->settings, "client.url")[0] == '\0')
        print_link(&endpoint);
    endpoint_close(&endpoint);
    return shown ? EXIT_SUCCESS : command_fail(&failure, EXIT_FAILURE);
}
