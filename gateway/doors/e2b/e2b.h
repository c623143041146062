/* What the files of the E2B door share. A sandbox is a session of the same name. */
#ifndef GATEWAY_DOORS_E2B_E2B_H
#define GATEWAY_DOORS_E2B_E2B_H

#include <stdlib.h>
#include <string.h>

#include "gateway/doors/door.h"
#include "gateway/hub/hub.h"
#include "kernelgate/json.h"
#include "kernelgate/text.h"

#define E2B_HOME "/home/user"
#define E2B_TEMPLATE "code-interpreter-v1"

/* The session's labels. */
#define LABEL_TEMPLATE "e2b.template"
#define LABEL_METADATA "e2b.metadata"
#define LABEL_RUNS_UNTIL "e2b.runs_until" /* Unix milliseconds; 0 once its client has paused it. */
#define LABEL_AUTO_RESUME "e2b.auto_resume"

/* access.c */

/* For the lifecycle routes, by X-API-KEY. */
void e2b_guard_key(struct http_request *request);
/* For the routes inside a sandbox, by its access token. They answer 502 unless it is running. */
void e2b_guard_sandbox(struct http_request *request);
bool e2b_names_sandbox(const struct http_request *request);
/* From the path, or else from the header. */
const char *e2b_sandbox_id(const struct http_request *request);
/* Lets this request's key into a sandbox, and gives E2B's description of it, with the access token. */
void e2b_grant(struct http_request *request, const char *sandbox, json_t *session, bus_callback *done,
               void *context);
void e2b_withdraw(struct http_request *request, const char *sandbox);

/* replies.c */

/* {code, message}, owned by the caller. */
json_t *e2b_error(const struct failure *failure);
json_t *e2b_rpc_error(const struct failure *failure);
void e2b_refuse(struct http_request *request, const struct failure *failure);
void e2b_refuse_rpc(struct http_request *request, const struct failure *failure);
void e2b_reply_error(struct http_request *request, int status, const char *message);
/* Takes `message`, and sends it to the hub on behalf of the request. */
struct hub_call *e2b_ask(struct http_request *request, json_t *message, bus_callback *done, void *context);
/* A callback whose context is the request, which it ends with 204 or the failure. */
void e2b_on_no_content(void *context, json_t *result, const struct failure *failure);
json_t *e2b_time(int64_t unix_ms);

/* The handlers, by file: lifecycle.c, listing.c, execute.c, contexts.c, files.c, filesystem.c, process.c. */

extern const struct field e2b_create_fields[], e2b_change_fields[], e2b_execute_fields[],
    e2b_context_fields[];

void e2b_create(struct http_request *request);
void e2b_connect(struct http_request *request);
void e2b_kill(struct http_request *request);
void e2b_set_timeout(struct http_request *request);
void e2b_pause(struct http_request *request);
void e2b_fork(struct http_request *request);

void e2b_get_info(struct http_request *request);
void e2b_get_metrics(struct http_request *request);
void e2b_list(struct http_request *request);
/* The members that every description of a sandbox has, in a new object. `session` is its listing, or NULL. */
json_t *e2b_describe(const char *sandbox, const json_t *session);
/* Whether a listed session is what E2B calls running. */
bool e2b_is_running(const json_t *session);

void e2b_execute(struct http_request *request);

void e2b_create_context(struct http_request *request);
void e2b_list_contexts(struct http_request *request);
void e2b_restart_context(struct http_request *request);
void e2b_remove_context(struct http_request *request);
/* The session behind a context, which may be NULL for the default one. False after refusing the request. */
bool e2b_context_session(struct http_request *request, const char *context, char session[ID_SIZE]);
void e2b_refuse_context(struct http_request *request, const char *context);
/* False after refusing a language other than Python. */
bool e2b_check_language(struct http_request *request);

void e2b_read_file(struct http_request *request);
void e2b_write_files(struct http_request *request);

void e2b_list_folder(struct http_request *request);
void e2b_stat(struct http_request *request);
void e2b_make_folder(struct http_request *request);
void e2b_move(struct http_request *request);
void e2b_remove(struct http_request *request);
/* An entry's absolute path. */
json_t *e2b_entry_path(const json_t *entry);

void e2b_start_process(struct http_request *request);
void e2b_connect_process(struct http_request *request);
void e2b_list_processes(struct http_request *request);
void e2b_signal_process(struct http_request *request);
void e2b_send_input(struct http_request *request);
void e2b_close_input(struct http_request *request);

#endif
