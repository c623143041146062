/* `status`: tables of the workers and the caller's sessions. */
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
    for (int i = 0; columns[i].heading != NULL; i++)
        widths[i] = column_width(rows, &columns[i]);
    for (size_t line = 0; line <= json_array_size(rows); line++) {
        for (int i = 0; columns[i].heading != NULL; i++) {
            char *text = cell_text(rows, line, &columns[i]);
            if (columns[i + 1].heading != NULL)
                printf("%-*s  ", widths[i], text);
            else
                puts(text);
            free(text);
        }
    }
}

static int print_workers(const struct connection *connection, struct failure *failure)
{
    json_t *reply = api_call(connection, "GET", "/v1/workers", NULL, failure);
    if (reply == NULL)
        return failure->code == FAILURE_FORBIDDEN ? 0 : (int)failure->code; /* Only an admin sees them. */
    print_table(WORKER_COLUMNS, json_object_get(reply, "workers"));
    putchar('\n');
    json_decref(reply);
    return 0;
}

static int print_sessions(const struct connection *connection, struct failure *failure)
{
    json_t *sessions = json_array();
    int rv = 0;
    for (char *path = text_copy("/v1/sessions"); path != NULL;) {
        json_t *page = api_call(connection, "GET", path, NULL, failure);
        rv = page != NULL ? 0 : (int)failure->code;
        json_array_extend(sessions, json_object_get(page, "sessions"));
        char *next = json_get_text(page, "next") != NULL ? api_escape(json_get_text(page, "next")) : NULL;
        free(path);
        path = next != NULL ? text_format("/v1/sessions?after=%s", next) : NULL;
        free(next);
        json_decref(page);
    }
    if (rv == 0)
        print_table(SESSION_COLUMNS, sessions);
    json_decref(sessions);
    return rv;
}

/* An `up` that mcp started has shown its link to nobody. */
static void print_link(const struct connection *connection)
{
    char *link = api_notebook_link(connection->url, connection->token);
    printf("\nNotebook: %s\n", link);
    free(link);
}

int command_status(struct options *options)
{
    struct connection connection;
    struct failure failure;
    bool shown = connection_open(&connection, options->settings, &failure) == 0 &&
                 print_workers(&connection, &failure) == 0 && print_sessions(&connection, &failure) == 0;
    if (shown && settings_text(options->settings, "client.url")[0] == '\0')
        print_link(&connection);
    connection_close(&connection);
    return shown ? EXIT_SUCCESS : command_fail(&failure, EXIT_FAILURE);
}
