/* `status`: tables of the workers, the users and one user's sessions. */
#include <stdlib.h>
#include <string.h>

#include "cli/api.h"
#include "cli/commands.h"
#include "kernelgate/json.h"
#include "kernelgate/text.h"

enum {
    MAX_COLUMNS = 8
};

struct column {
    const char *heading, *key;
};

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

/* Line 0 holds the headings. To free(). */
static char *cell_text(const json_t *rows, size_t line, const struct column *column)
{
    if (line == 0)
        return text_copy(column->heading);
    const json_t *value = json_object_get(json_array_get(rows, line - 1), column->key);
    if (json_is_number(value))
        return text_format("%.0f", json_number_value(value));
    return text_copy(json_is_string(value) ? json_string_value(value) : "-");
}

static int column_width(const json_t *rows, const struct column *column)
{
    size_t width = 0;
    for (size_t line = 0; line <= json_array_size(rows); line++) {
        char *text = cell_text(rows, line, column);
        width = strlen(text) > width ? strlen(text) : width;
        free(text);
    }
    return (int)width;
}

static void print_table(const struct column *columns, const json_t *rows)
{
    int widths[MAX_COLUMNS] = {0};
    for (int i = 0; columns[i].heading; i++)
        widths[i] = column_width(rows, &columns[i]);
    for (size_t line = 0; line <= json_array_size(rows); line++) {
        for (int i = 0; columns[i].heading; i++) {
            char *text = cell_text(rows, line, &columns[i]);
            if (columns[i + 1].heading)
                printf("%-*s  ", widths[i], text);
            else
                puts(text);
            free(text);
        }
    }
}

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
    print_table(columns, json_object_get(reply, name));
    if (json_get_integer(reply, "total", 0) > (int64_t)json_array_size(json_object_get(reply, name)))
        puts("...");
    putchar('\n');
    json_decref(reply);
    return 0;
}

static int print_sessions(const struct endpoint *endpoint, const char *user, struct failure *failure)
{
    json_t *sessions = json_array();
    char *escaped = user ? api_escape(user) : NULL;
    char *first = user ? text_format("/v1/sessions?user=%s&", escaped) : text_copy("/v1/sessions?");
    int rv = 0;
    for (char *path = text_copy(first); path;) {
        json_t *page = api_call(endpoint, "GET", path, NULL, failure);
        rv = page ? 0 : (int)failure->code;
        json_array_extend(sessions, json_object_get(page, "sessions"));
        char *next = json_get_text(page, "next") ? api_escape(json_get_text(page, "next")) : NULL;
        free(path);
        path = next ? text_format("%safter=%s", first, next) : NULL;
        free(next);
        json_decref(page);
    }
    if (rv == 0)
        print_table(SESSION_COLUMNS, sessions);
    json_decref(sessions);
    free(first);
    free(escaped);
    return rv;
}

/* An `up` that `mcp` started has no terminal, so this is how the user gets the notebook's link. */
static void print_link(const struct endpoint *endpoint)
{
    char *link = api_notebook_link(endpoint->url, endpoint->token);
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
