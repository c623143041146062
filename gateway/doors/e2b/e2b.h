/* What the files of the E2B door share. A sandbox is a session of the same name. */
#ifndef GATEWAY_DOORS_E2B_E2B_H
#define GATEWAY_DOORS_E2B_E2B_H

#include <stdlib.h>
#include <string.h>

#include "gateway/doors/door.h"
#include "gateway/hub/hub.h"
#include "kernelgate/crypto.h"
#include "kernelgate/json.h"
#include "kernelgate/text.h"

#define E2B_HOME "/home/user"
#define E2B_TEMPLATE "code-interpreter-v1"
#define SNAPSHOT_PREFIX "snapshot-" /* Of the sessions that are no sandboxes, but snapshots. */

/* The session's labels. */
#define LABEL_TEMPLATE "e2b.template"
#define LABEL_METADATA "e2b.metadata"
#define LABEL_RUNS_UNTIL "e2b.runs_until"   /* Unix milliseconds; 0 once its client has paused it. */
#define LABEL_AUTO_RESUME "e2b.auto_resume" /* "true" if use wakes it. */
#define LABEL_PRIVATE "e2b.private"         /* "true" if its ports need its traffic access token. */

#define GRANT_LIFE_MS (31LL * 24 * 3600 * 1000)

enum {
    SANDBOX_ID_SIZE = 22
};

/* access.c */

/* For the lifecycle routes, by X-API-KEY. */
void e2b_guard_key(struct http_request *request);
/* For the routes inside a sandbox, by its access token. They answer 502 unless it is running. */
void e2b_guard_sandbox(struct http_request *request);
/* The same, or by the signature in a URL. */
void e2b_guard_files(struct http_request *request);
/* To the sandbox, and as the key, that a signature came from. */
void e2b_admit_signed(struct http_request *request, const char *sandbox, const char *token_id);
/* Gives the id, as a JSON string, of the key to which this access token was given; or `not_found`. */
void e2b_find_key(struct http_request *request, const char *sandbox, const char *token, bus_callback *done,
                  void *context);
bool e2b_names_sandbox(const struct http_request *request);
/* From the path, a signature or the header. */
const char *e2b_sandbox_id(const struct http_request *request);
/* Lets this request's key into a sandbox, and gives E2B's description of it, with the access token. */
void e2b_grant(struct http_request *request, const char *sandbox, json_t *session, bus_callback *done,
               void *context);
/* Lets this request's key sign URLs for as long as the sandbox, listed as `session` or NULL, may run. */
void e2b_allow_signing(struct http_request *request, const char *sandbox, const json_t *session);
void e2b_withdraw(struct http_request *request, const char *sandbox);

/* signatures.c. `key` is that of the access token's own record. */

int e2b_signatures_open(struct gateway *gateway, void **state, struct failure *failure);
void e2b_guard_signature(struct http_request *request);
void e2b_signer_keep(struct http_request *request, const char *sandbox, const char *key, const char *token,
                     int64_t ttl_ms);
void e2b_signer_drop(struct http_request *request, const char *key);

/* hosts.c */

bool e2b_owns_host(const struct gateway *gateway, const char *host);
void e2b_guard_host(struct http_request *request);
void e2b_refuse_visitor(struct http_request *request, const struct failure *failure);
/* What the SDK puts after PORT-SANDBOX. */
json_t *e2b_domain(const struct http_request *request);
/* Gives names to the ports of a sandbox whose id has just been made up. */
void e2b_hosts_open(struct http_request *request, const char *sandbox, const json_t *session);
/* Lets them last longer, by this request's key, and goes on with `next`. */
void e2b_hosts_renew(struct http_request *request, http_handler next);
void e2b_hosts_close(struct http_request *request, http_handler next);

/* replies.c */

/* {code, message}, owned by the caller. */
json_t *e2b_error(const struct failure *failure);
json_t *e2b_rpc_error(const struct failure *failure);
void e2b_refuse(struct http_request *request, const struct failure *failure);
void e2b_refuse_rpc(struct http_request *request, const struct failure *failure);
void e2b_reply_error(struct http_request *request, int status, const char *message);
json_t *e2b_message(const char *type, const char *session);
/* Takes `message`, and sends it to the hub on behalf of the request. */
struct hub_call *e2b_ask(struct http_request *request, json_t *message, bus_callback *done, void *context);
/* A callback whose context is the request, which it ends with 204 or the failure. */
void e2b_on_no_content(void *context, json_t *result, const struct failure *failure);
/* The same with 200 and {}. */
void e2b_on_empty_object(void *context, json_t *result, const struct failure *failure);
const char *e2b_label(const json_t *session, const char *name);

/* Begins a Connect stream, and gives the request's one message to release. NULL after ending the request. */
json_t *e2b_begin_stream(struct http_request *request);
/* The time that its client allows it, or 0 for any. */
uint64_t e2b_timeout_ms(const struct http_request *request);
/* Takes `message`. As http_write. */
bool e2b_send_message(struct http_request *request, json_t *message);
/* Takes `error`, which is NULL if all went well. */
void e2b_end_stream(struct http_request *request, json_t *error);

/* The handlers, by file: lifecycle.c, listing.c, metrics.c, snapshots.c, templates.c, execute.c, contexts.c,
 * files.c, filesystem.c, watch.c, process.c, input.c. */

extern const struct field e2b_create_fields[], e2b_change_fields[], e2b_execute_fields[],
    e2b_context_fields[], e2b_snapshot_fields[];

void e2b_create(struct http_request *request);
void e2b_connect(struct http_request *request);
void e2b_kill(struct http_request *request);
void e2b_set_timeout(struct http_request *request);
void e2b_pause(struct http_request *request);
void e2b_fork(struct http_request *request);

void e2b_get_info(struct http_request *request);
void e2b_list(struct http_request *request);
/* The members that every description of a sandbox has, in a new object. `session` is its listing, or NULL. */
json_t *e2b_describe(const char *sandbox, const json_t *session);
/* Whether a listed session is what E2B calls running. */
bool e2b_is_running(const json_t *session);
bool e2b_wakes_on_use(const json_t *session);

void e2b_get_metrics(struct http_request *request);

void e2b_create_snapshot(struct http_request *request);
void e2b_list_snapshots(struct http_request *request);
void e2b_delete_snapshot(struct http_request *request);
/* Gives the listing of the snapshot's session, or neither that nor a failure if there is none. */
void e2b_find_snapshot(struct http_request *request, const char *id, bus_callback *done, void *context);

void e2b_get_template(struct http_request *request);
bool e2b_is_default_template(const char *name);
/* Gives {snapshot: its listing}, {environment}, or for the default template {}, and that before returning. */
void e2b_resolve_template(struct http_request *request, const char *name, bus_callback *done, void *context);

void e2b_execute(struct http_request *request);

void e2b_create_context(struct http_request *request);
void e2b_list_contexts(struct http_request *request);
void e2b_restart_context(struct http_request *request);
void e2b_remove_context(struct http_request *request);
/* The session behind a context, which may be NULL for the default one. False after refusing the request. */
bool e2b_context_session(struct http_request *request, const char *context, char session[ID_SIZE]);
void e2b_refuse_context(struct http_request *request, const char *context);
/* False after refusing a language other than Python and bash. */
bool e2b_check_language(struct http_request *request);
/* Whether the request's context, or else its language, is bash. */
bool e2b_wants_bash(const struct http_request *request);

void e2b_read_file(struct http_request *request);
void e2b_write_files(struct http_request *request);

void e2b_list_folder(struct http_request *request);
void e2b_stat(struct http_request *request);
void e2b_make_folder(struct http_request *request);
void e2b_move(struct http_request *request);
void e2b_remove(struct http_request *request);
/* An entry's absolute path, by the name for the working folder that the path `asked` (or NULL) used. */
json_t *e2b_entry_path(const json_t *entry, const char *asked);
json_t *e2b_entry(const json_t *entry, const char *asked);

void e2b_watch_folder(struct http_request *request);
void e2b_create_watcher(struct http_request *request);
void e2b_read_watcher(struct http_request *request);
void e2b_remove_watcher(struct http_request *request);

void e2b_start_process(struct http_request *request);
void e2b_connect_process(struct http_request *request);
void e2b_list_processes(struct http_request *request);
void e2b_signal_process(struct http_request *request);
void e2b_resize_terminal(struct http_request *request);
json_t *e2b_process_message(const struct http_request *request, const char *type, json_int_t pid);
json_int_t e2b_pid_in(const json_t *body);

void e2b_stream_input(struct http_request *request);
void e2b_send_input(struct http_request *request);
void e2b_close_input(struct http_request *request);

#endif
