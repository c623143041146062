/* E2B's code interpreter: its control API, and the two servers inside one of its sandboxes, all on one port.
 */
#include "gateway/doors/e2b/e2b.h"

#include "gateway/ports/proxy.h"

static void handle_health(struct http_request *request)
{
    http_reply(request, 204, NULL, NULL, 0);
}

static void refuse_feature(struct http_request *request)
{
    http_refuse(request, FAILURE_BAD_REQUEST, "kernelgate does not support E2B's %s.",
                (const char *)request->route->data);
}

static void refuse_method(struct http_request *request)
{
    char *message = text_format("kernelgate does not support E2B's call %s.", http_param(request, "method"));
    http_reply_json(request, 501, json_pack("{ss ss}", "code", "unimplemented", "message", message));
    free(message);
}

#define KEYED .authenticate = e2b_guard_key
#define BUILDS .data = "template builds; a template here is one of the operator's environments"
#define RPC .refuse = e2b_refuse_rpc
#define CHANGE BODY_JSON, .fields = e2b_change_fields, KEYED

static const struct route routes[] = {
    {"POST", "/sandboxes", e2b_create, BODY_JSON, .fields = e2b_create_fields, KEYED},
    {"POST", "/v2/sandboxes", e2b_create, BODY_JSON, .fields = e2b_create_fields, KEYED},
    {"GET", "/v2/sandboxes", e2b_list, KEYED},
    {"GET", "/sandboxes/{sandbox}", e2b_get_info, KEYED},
    {"GET", "/sandboxes/{sandbox}/metrics", e2b_get_metrics, KEYED},
    {"DELETE", "/sandboxes/{sandbox}", e2b_kill, KEYED},
    {"POST", "/sandboxes/{sandbox}/connect", e2b_connect, CHANGE},
    {"POST", "/v2/sandboxes/{sandbox}/connect", e2b_connect, CHANGE},
    {"POST", "/sandboxes/{sandbox}/timeout", e2b_set_timeout, CHANGE},
    {"POST", "/sandboxes/{sandbox}/pause", e2b_pause, CHANGE},
    {"POST", "/sandboxes/{sandbox}/fork", e2b_fork, CHANGE},
    {"POST", "/sandboxes/{sandbox}/snapshots", e2b_create_snapshot, BODY_JSON, .fields = e2b_snapshot_fields,
     KEYED},
    {"*", "/sandboxes/{sandbox}/{feature}", refuse_feature, KEYED,
     .data = "logs, network updates and retention settings"},
    {"GET", "/snapshots", e2b_list_snapshots, KEYED},
    {"DELETE", "/templates/{template}", e2b_delete_snapshot, KEYED},
    {"GET", "/templates/aliases/{template}", e2b_get_template, KEYED},
    {"*", "/templates/{rest...}", refuse_feature, KEYED, BUILDS},
    {"*", "/v2/templates/{rest...}", refuse_feature, KEYED, BUILDS},
    {"*", "/v3/templates/{rest...}", refuse_feature, KEYED, BUILDS},
    {"*", "/volumes/{rest...}", refuse_feature, KEYED, .data = "volumes"},
    {"*", "/secrets/{rest...}", refuse_feature, KEYED, .data = "secrets"},
    {"*", "/default-templates", refuse_feature, KEYED, BUILDS},

    {"GET", "/health", handle_health, .wants = e2b_names_sandbox},
    {"POST", "/execute", e2b_execute, BODY_JSON, .fields = e2b_execute_fields, .wants = e2b_names_sandbox},
    {"POST", "/contexts", e2b_create_context, BODY_JSON, .fields = e2b_context_fields},
    {"GET", "/contexts", e2b_list_contexts},
    {"POST", "/contexts/{context}/restart", e2b_restart_context},
    {"DELETE", "/contexts/{context}", e2b_remove_context},
    {"GET", "/files", e2b_read_file, .authenticate = e2b_guard_files},
    {"POST", "/files", e2b_write_files, BODY_STREAM, .authenticate = e2b_guard_files},

    {"POST", "/filesystem.Filesystem/ListDir", e2b_list_folder, BODY_JSON, RPC},
    {"POST", "/filesystem.Filesystem/Stat", e2b_stat, BODY_JSON, RPC},
    {"POST", "/filesystem.Filesystem/MakeDir", e2b_make_folder, BODY_JSON, RPC},
    {"POST", "/filesystem.Filesystem/Move", e2b_move, BODY_JSON, RPC},
    {"POST", "/filesystem.Filesystem/Remove", e2b_remove, BODY_JSON, RPC},
    {"POST", "/filesystem.Filesystem/WatchDir", e2b_watch_folder, RPC},
    {"POST", "/filesystem.Filesystem/CreateWatcher", e2b_create_watcher, BODY_JSON, RPC},
    {"POST", "/filesystem.Filesystem/GetWatcherEvents", e2b_read_watcher, BODY_JSON, RPC},
    {"POST", "/filesystem.Filesystem/RemoveWatcher", e2b_remove_watcher, BODY_JSON, RPC},
    {"POST", "/filesystem.Filesystem/{method}", refuse_method, RPC},
    {"POST", "/process.Process/Start", e2b_start_process, RPC},
    {"POST", "/process.Process/Connect", e2b_connect_process, RPC},
    {"POST", "/process.Process/List", e2b_list_processes, BODY_JSON, RPC},
    {"POST", "/process.Process/SendSignal", e2b_signal_process, BODY_JSON, RPC},
    {"POST", "/process.Process/SendInput", e2b_send_input, BODY_JSON, RPC},
    {"POST", "/process.Process/CloseStdin", e2b_close_input, BODY_JSON, RPC},
    {"POST", "/process.Process/StreamInput", e2b_stream_input, BODY_STREAM, RPC},
    {"POST", "/process.Process/Update", e2b_resize_terminal, BODY_JSON, RPC},
    {"POST", "/process.Process/{method}", refuse_method, RPC},

    {"*", "/", port_proxy_serve, BODY_STREAM, .owns_host = e2b_owns_host, .authenticate = e2b_guard_host,
     .refuse = e2b_refuse_visitor},
    {0},
};

const struct door e2b_door = {
    .name = "e2b",
    .routes = routes,
    .authenticate = e2b_guard_sandbox,
    .refuse = e2b_refuse,
    .open = e2b_signatures_open,
    .free = free,
};
