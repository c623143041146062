/* E2B's code interpreter: its control API, and the two servers inside one of its sandboxes, all on one port.
 */
#include "gateway/doors/e2b/e2b.h"

static void handle_health(struct http_request *request)
{
    http_reply(request, 204, NULL, NULL, 0);
}

static void refuse_feature(struct http_request *request)
{
    http_refuse(request, FAILURE_BAD_REQUEST, "kernelgate does not support E2B's %s.",
                (const char *)request->route->data);
}

static void refuse_rpc_feature(struct http_request *request)
{
    char *message = text_format("kernelgate does not support E2B's %s.", (const char *)request->route->data);
    http_reply_json(request, 501, json_pack("{ss ss}", "code", "unimplemented", "message", message));
    free(message);
}

#define KEYED .authenticate = e2b_guard_key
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
    {"*", "/sandboxes/{sandbox}/{feature}", refuse_feature, KEYED,
     .data = "snapshots, logs, network updates and retention settings"},
    {"*", "/snapshots/{rest...}", refuse_feature, KEYED, .data = "snapshots"},
    {"*", "/templates/{rest...}", refuse_feature, KEYED, .data = "templates"},
    {"*", "/v2/templates/{rest...}", refuse_feature, KEYED, .data = "templates"},
    {"*", "/v3/templates/{rest...}", refuse_feature, KEYED, .data = "templates"},
    {"*", "/volumes/{rest...}", refuse_feature, KEYED, .data = "volumes"},
    {"*", "/secrets/{rest...}", refuse_feature, KEYED, .data = "secrets"},
    {"*", "/default-templates", refuse_feature, KEYED, .data = "templates"},

    {"GET", "/health", handle_health, .wants = e2b_names_sandbox},
    {"POST", "/execute", e2b_execute, BODY_JSON, .fields = e2b_execute_fields, .wants = e2b_names_sandbox},
    {"POST", "/contexts", e2b_create_context, BODY_JSON, .fields = e2b_context_fields},
    {"GET", "/contexts", e2b_list_contexts},
    {"POST", "/contexts/{context}/restart", e2b_restart_context},
    {"DELETE", "/contexts/{context}", e2b_remove_context},
    {"GET", "/files", e2b_read_file},
    {"POST", "/files", e2b_write_files, BODY_STREAM},

    {"POST", "/filesystem.Filesystem/ListDir", e2b_list_folder, BODY_JSON, RPC},
    {"POST", "/filesystem.Filesystem/Stat", e2b_stat, BODY_JSON, RPC},
    {"POST", "/filesystem.Filesystem/MakeDir", e2b_make_folder, BODY_JSON, RPC},
    {"POST", "/filesystem.Filesystem/Move", e2b_move, BODY_JSON, RPC},
    {"POST", "/filesystem.Filesystem/Remove", e2b_remove, BODY_JSON, RPC},
    {"POST", "/filesystem.Filesystem/{method}", refuse_rpc_feature, RPC, .data = "directory watching"},
    {"POST", "/process.Process/Start", e2b_start_process, RPC},
    {"POST", "/process.Process/Connect", e2b_connect_process, RPC},
    {"POST", "/process.Process/List", e2b_list_processes, BODY_JSON, RPC},
    {"POST", "/process.Process/SendSignal", e2b_signal_process, BODY_JSON, RPC},
    {"POST", "/process.Process/SendInput", e2b_send_input, BODY_JSON, RPC},
    {"POST", "/process.Process/CloseStdin", e2b_close_input, BODY_JSON, RPC},
    {"POST", "/process.Process/StreamInput", refuse_rpc_feature, RPC, .data = "stream_input; use send_stdin"},
    {"POST", "/process.Process/{method}", refuse_rpc_feature, RPC, .data = "terminals (PTYs)"},
    {0},
};

const struct door e2b_door = {
    .name = "e2b",
    .routes = routes,
    .authenticate = e2b_guard_sandbox,
    .refuse = e2b_refuse,
};
