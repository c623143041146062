#include "gateway/toolbox/sessions.h"

#include "gateway/toolbox/catalog.h"
#include "gateway/toolbox/urls.h"

enum {
    SESSIONS_PER_PAGE = 100
};

json_t *sessions_creation(const struct gateway *gateway, const char *session)
{
    return json_pack("{ss ss sI}", "type", "create", "session", session, "fallback_history",
                     (json_int_t)settings_integer(gateway->settings, "toolbox.undo_history"));
}

struct hub_call *sessions_ensure(struct gateway *gateway, const struct caller *caller, const char *session,
                                 bus_callback *callback, void *context)
{
    json_t *request = sessions_creation(gateway, session);
    struct hub_call *pending = hub_request(gateway->hub, caller, request, callback, context);
    json_decref(request);
    return pending;
}

void sessions_request(struct tool_call *call, json_t *request, bus_callback *callback)
{
    hub_request(call->user->gateway->hub, &call->user->caller, request, callback, call);
    json_decref(request);
}

static const struct field changed_fields[] = {
    {"session", FIELD_TEXT, "The session's name."},
    {"note", FIELD_TEXT, "What happened, in plain words."},
    {"skipped", FIELD_LIST, "Variables that could not be saved, each with its name and the reason.",
     .item = ITEM(.type = FIELD_OBJECT)},
    {"checkpoint", FIELD_OBJECT, "After resuming: when the state was saved."},
    {"expires_at", FIELD_INTEGER,
     "After pausing: when it is deleted if nobody uses it, as Unix time in milliseconds."},
    {0},
};

static const struct field forked_fields[] = {
    {"session", FIELD_TEXT, "The first copy's name."},
    {"sessions", FIELD_LIST, "The names of all the copies.", .item = ITEM(.type = FIELD_TEXT)},
    {"note", FIELD_TEXT, "What happened, in plain words."},
    {"exact", FIELD_FLAG, "False if the variables were saved and loaded, which some do not survive."},
    {"reason", FIELD_TEXT, "Why a live fork is not exact."},
    {"skipped", FIELD_LIST, "What the copies lack, each with its name and the reason.",
     .item = ITEM(.type = FIELD_OBJECT)},
    {0},
};

static void on_changed(void *context, json_t *ok, const struct failure *failure)
{
    struct tool_call *call = context;
    if (failure && failure->code == FAILURE_NOT_FOUND) {
        tool_refuse(call, FAILURE_NOT_FOUND,
                    call->user->core ? "execute_code starts the session."
                                     : "list_sessions shows the sessions; execute_code starts one.",
                    "%s", failure->message);
    } else if (!tool_failed(call, failure)) {
        json_t *reply = tool_pick(json_object_get(ok, "sessions") ? forked_fields : changed_fields, ok);
        /* Of these replies, only a fork's names a workspace. */
        if (json_get_text(ok, "workspace"))
            json_object_set_new(
                reply, "note",
                json_sprintf("This copy has its own variables, but shares the workspace `%s`: a file that "
                             "one changes is changed for both. Pass its name as session.",
                             json_get_text(ok, "workspace")));
        json_object_update_missing(reply, call->notes);
        tool_reply(call, reply);
    }
}

static void change(struct tool_call *call, const char *type, const char *note)
{
    json_t *request = json_pack("{ss ss}", "type", type, "session", tool_session(call));
    json_object_update_missing(request, call->arguments);
    json_object_update_new(call->notes, json_pack("{ss ss}", "session", tool_session(call), "note", note));
    sessions_request(call, request, on_changed);
}

static void interrupt(struct tool_call *call)
{
    change(call, "interrupt", "The interrupt was sent. Call wait to see how the cell ended.");
}

static void restart_session(struct tool_call *call)
{
    change(call, "restart", "The variables are cleared. The files are kept.");
}

static void close_session(struct tool_call *call)
{
    change(call, "close",
           "The session is closed, and its variables and files are gone. A workspace keeps its files.");
}

static void pause_session(struct tool_call *call)
{
    change(call, "pause", "The session is saved, but for any skipped variables. Its next use resumes it.");
}

static void resume_session(struct tool_call *call)
{
    change(call, "resume", "The session is running again, from the state that was last saved.");
}

static void fork_session(struct tool_call *call)
{
    change(call, "fork",
           json_get_integer(call->arguments, "count", 1) > 1
               ? "These are independent copies, but for anything skipped. Pass a name from `sessions` as "
                 "session."
               : "This is an independent copy, but for any skipped variables. Pass its name as session.");
}

static const struct field undone_fields[] = {
    {"session", FIELD_TEXT, "The session's name."},
    {"note", FIELD_TEXT, "What happened, in plain words."},
    {"undone", FIELD_LIST, "The cells whose effects are gone.", .item = ITEM(.type = FIELD_TEXT)},
    {"undoable", FIELD_LIST, "The cells that can still be undone, oldest first.",
     .item = ITEM(.type = FIELD_TEXT)},
    {"exact", FIELD_FLAG, "False if the variables went through a checkpoint."},
    {"skipped", FIELD_LIST, "What did not come back, each with its name and the reason.",
     .item = ITEM(.type = FIELD_OBJECT)},
    {0},
};

static void on_undone(void *context, json_t *ok, const struct failure *failure)
{
    struct tool_call *call = context;
    if (failure) {
        on_changed(call, NULL, failure);
        return;
    }
    json_t *reply = tool_pick(undone_fields, ok);
    size_t count = json_array_size(json_object_get(ok, "undone"));
    json_object_set_new(reply, "session", json_string(tool_session(call)));
    json_object_set_new(
        reply, "note",
        json_sprintf("The variables are as they were before the last %zu cell%s%s. Files, installed "
                     "packages and effects outside the session were not undone.",
                     count, count == 1 ? "" : "s",
                     json_array_size(json_object_get(ok, "skipped")) ? ", but for what is skipped" : ""));
    tool_reply(call, reply);
}

static void undo(struct tool_call *call)
{
    sessions_request(call,
                     json_pack("{ss ss ss*}", "type", "rewind", "session", tool_session(call), "before",
                               tool_text(call, "before")),
                     on_undone);
}

static const struct field session_fields[] = {
    {"session", FIELD_TEXT, "Its name."},
    {"state", FIELD_TEXT, "starting, ready, paused or lost."},
    {"running", FIELD_INTEGER, "How many cells run or are queued."},
    {"waiting", FIELD_INTEGER, "How many questions are open."},
    {"created_at", FIELD_INTEGER, "Unix time in milliseconds."},
    {"active_at", FIELD_INTEGER, "When it was last used, in the same form."},
    {"expires_at", FIELD_INTEGER,
     "When it will be closed: if it is paused or lost, only if nobody uses it first."},
    {"notebook_url", FIELD_TEXT, "Where a person can open it."},
    {0},
};

static void on_listed(void *context, json_t *page, const struct failure *failure)
{
    struct tool_call *call = context;
    if (tool_failed(call, failure))
        return;
    json_t *sessions = json_array(), *session;
    size_t index;
    json_array_foreach(json_object_get(page, "sessions"), index, session)
    {
        json_t *shown = tool_pick(session_fields, session);
        json_object_set_new(shown, "notebook_url",
                            url_of_notebook(call->user, json_get_text(session, "session")));
        json_array_append_new(sessions, shown);
    }
    tool_reply(call, json_pack("{so ss ss*}", "sessions", sessions, "default", call->user->default_session,
                               "next", json_get_text(page, "next")));
}

static void list_sessions(struct tool_call *call)
{
    hub_list_sessions(call->user->gateway->hub, &call->user->caller, tool_text(call, "after"),
                      SESSIONS_PER_PAGE, on_listed, call);
}

const struct tool session_tools[] = {
    {"interrupt", "Interrupt a cell",
     "Stops a running cell, as Ctrl-C would, and keeps the variables. Use it when execute_code or wait says "
     "that a cell is still running and you no longer want it.",
     FIELDS(SESSION_ARGUMENT, {"execution", FIELD_ID,
                               "The cell to stop. Leave it out to stop the running one and all that wait."}),
     changed_fields, HINT_IDEMPOTENT, DELEGATE_BY_DEFAULT, interrupt},
    {"undo", "Undo a cell",
     "Puts a session's variables back exactly as they were before its last cell, at once. Use it after a "
     "cell dropped or spoiled data, in place of loading it again. Call it again to go further back, up to a "
     "few cells. Files stay as they are. A cell that crashed is undone already.",
     FIELDS(SESSION_ARGUMENT,
            {"before", FIELD_ID, "The `execution` of an earlier cell, to undo it and all after it."}),
     undone_fields, HINT_DESTRUCTIVE, DELEGATE_BY_DEFAULT, undo},
    {"list_sessions", "List sessions",
     "Lists your Python sessions, each with its state and notebook link. Use it to find earlier work. A "
     "session starts on first use, pauses by itself when idle, and lasts until it is closed or expires.",
     FIELDS({"after", FIELD_ID, "The `next` of the page before."}),
     FIELDS(
         {"sessions", FIELD_LIST, "By name.", .item = ITEM(.type = FIELD_OBJECT, .fields = session_fields)},
         {"default", FIELD_TEXT, "The session that tools use when you name none."},
         {"next", FIELD_TEXT, "If there are more: pass this as `after`."}),
     HINT_READ_ONLY | HINT_IDEMPOTENT, DELEGATE_IF_NAMED, list_sessions},
    {"restart_session", "Restart a session",
     "Clears a session's variables and keeps its files. Use it for a clean start, or when a session is stuck "
     "or lost.",
     FIELDS(SESSION_ARGUMENT), changed_fields, HINT_DESTRUCTIVE, DELEGATE_BY_DEFAULT, restart_session},
    {"close_session", "Close a session",
     "Ends a session and deletes its variables and files for good. Use it when the work there is finished.",
     FIELDS(SESSION_ARGUMENT), changed_fields, HINT_DESTRUCTIVE | HINT_IDEMPOTENT, DELEGATE_NEVER,
     close_session},
    {"pause_session", "Pause a session",
     "Saves a session's variables, files and packages, and frees its memory. Use it before a long break. The "
     "session's next use resumes it.",
     FIELDS(SESSION_ARGUMENT), changed_fields, HINT_IDEMPOTENT, DELEGATE_NEVER, pause_session},
    {"resume_session", "Resume a session",
     "Brings a session back from its last saved state. Use it when a session is reported lost; a paused one "
     "resumes by itself.",
     FIELDS(SESSION_ARGUMENT), changed_fields, HINT_IDEMPOTENT, DELEGATE_NEVER, resume_session},
    {"fork_session", "Fork a session",
     "Makes an independent copy of a session, with its variables and files. Use it to try several approaches "
     "from one state, or before a step that might spoil it.",
     FIELDS(
         SESSION_ARGUMENT,
         {"into", FIELD_ID, "A name for the copy, which `count` numbers. Leave it out to get a random one."},
         {"count", FIELD_INTEGER, "How many copies.", .min = 1, .max = 100},
         {"live", FIELD_FLAG,
          "Fork the running process, which is far quicker for large data and loses no variable."}),
     forked_fields, 0, DELEGATE_NEVER, fork_session},
    {0},
};
