#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "gateway/doors/jupyter/socket.h"
#include "kernelgate/clock.h"
#include "kernelgate/json.h"

enum {
    USUAL_FRAME_BYTES = 1000
};

void send_message(struct jupyter_socket *socket, const char *type, const char *parent,
                  struct framing_message message)
{
    char id[48], date[CLOCK_ISO_SIZE], header[384];
    snprintf(id, sizeof(id), "%s_%" PRIu64, socket->id_prefix, ++socket->sent);
    clock_format_iso(clock_unix_ms(), date);
    snprintf(header, sizeof(header),
             "{\"msg_id\":\"%s\",\"msg_type\":\"%s\",\"session\":\"%s\",\"username\":\"%s\",\"date\":\"%s\","
             "\"version\":\"5.3\"}",
             id, type, socket->session, socket->caller.user, date);
    message.id = id;
    message.type = type;
    message.header = json_span_of(header);
    message.parent = json_span_of(parent ? parent : "{}");
    if (!message.channel)
        message.channel = "iopub";
    if (!message.metadata.data)
        message.metadata = json_span_of("{}");

    struct buffer frame = websocket_begin_message(USUAL_FRAME_BYTES);
    bool is_binary = framing_write(&frame, &message, socket->v1);
    if (!websocket_send_message(socket->websocket, frame, is_binary) && socket->follower)
        hub_follower_pause(socket->follower);
}

static void send_with_content(struct jupyter_socket *socket, const char *type, const char *parent,
                              struct framing_message message, json_t *content)
{
    struct buffer text = {0};
    json_append(&text, content);
    json_decref(content);
    message.content = (struct json_span){text.data, text.size};
    send_message(socket, type, parent, message);
    buffer_free(&text);
}

void send_json(struct jupyter_socket *socket, const char *channel, const char *type, const char *parent,
               json_t *content)
{
    send_with_content(socket, type, parent, (struct framing_message){.channel = channel}, content);
}

void send_execute_reply(struct jupyter_socket *socket, const char *parent, int64_t started_ms,
                        json_t *content)
{
    char date[CLOCK_ISO_SIZE], metadata[128];
    clock_format_iso(started_ms, date);
    snprintf(metadata, sizeof(metadata), "{\"started\":\"%s\",\"status\":\"%s\"}", date,
             json_get_text(content, "status"));
    send_with_content(socket, "execute_reply", parent,
                      (struct framing_message){.channel = "shell", .metadata = json_span_of(metadata)},
                      content);
}

void send_status(struct jupyter_socket *socket, const char *parent, const char *state)
{
    char content[64];
    snprintf(content, sizeof(content), "{\"execution_state\":\"%s\"}", state);
    send_message(socket, "status", parent, (struct framing_message){.content = json_span_of(content)});
}

void send_note(struct jupyter_socket *socket, const char *parent, const char *text)
{
    send_json(socket, "iopub", "stream", parent, json_pack("{ss ss+}", "name", "stderr", "text", text, "\n"));
}

json_t *send_error_content(const char *name, const char *words)
{
    return json_pack("{ss ss s[s++]}", "ename", name, "evalue", words, "traceback", name, ": ", words);
}
