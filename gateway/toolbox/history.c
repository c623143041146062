/* Searching a user's past code, output, questions and answers. */
#include <string.h>

#include "gateway/hub/hub.h"
#include "gateway/toolbox/catalog.h"
#include "gateway/toolbox/keywords.h"
#include "kernelgate/clock.h"
#include "kernelgate/journal.h"
#include "kernelgate/text.h"

enum {
    PAGE = 100, /* Small, so that a long search gives the loop back often. */
    DEFAULT_HITS = 10,
    PREVIEW_CHARACTERS = 160,
    SHOWN_BYTES = 500,
};

static const char *const searched[] = {"code", "output", "question", "answer", NULL};

static const struct field hit_fields[] = {
    {"session", FIELD_TEXT, "Where it happened."},
    {"execution", FIELD_TEXT, "The cell, for read_output while its session lasts."},
    {"time", FIELD_TEXT, "When, in UTC."},
    {"preview", FIELD_TEXT, "By keyword: the text around the first word."},
    {"score", FIELD_INTEGER, "By meaning: how near it is, up to 100."},
    {"code", FIELD_TEXT, "The start of the cell's code."},
    {"output", FIELD_TEXT, "The start of its output."},
    {"question", FIELD_TEXT, "What a person was asked."},
    {"answer", FIELD_TEXT, "What they answered."},
    {0},
};

/* `query` is NULL for a hit by meaning. */
static json_t *describe_hit(const char *query, const json_t *entry)
{
    char when[CLOCK_ISO_SIZE];
    clock_format_iso(json_get_integer(entry, "time", 0), when);
    json_t *hit = json_pack("{ss* ss* ss so* sO*}", "session", json_get_text(entry, "session"), "execution",
                            json_get_text(entry, "execution"), "time", when, "preview",
                            query ? keywords_excerpt(query, entry, searched, PREVIEW_CHARACTERS) : NULL,
                            "score", json_object_get(entry, "score"));
    for (const char *const *member = searched; *member; member++) {
        const char *text = json_get_text(entry, *member);
        if (text)
            json_object_set_new(hit, *member,
                                json_from_bytes(text, utf8_whole_length(text, strnlen(text, SHOWN_BYTES))));
    }
    return hit;
}

/* A number or a list of choices is searched as its JSON. */
static void make_answer_text(json_t *entry)
{
    const json_t *answer = json_object_get(entry, "answer");
    struct buffer text = {0};
    if (answer && !json_is_string(answer) && json_append(&text, answer))
        json_object_set_new(entry, "answer", json_from_bytes(text.data, text.size));
    buffer_free(&text);
}

/*
 * What a sub-agent finds goes to the model's endpoint. Output and questions can show a secret answer, and
 * older records do not say whether their session had one, so it gets code alone.
 */
static void prepare(const struct tool_call *call, json_t *entry)
{
    for (const char *const *member = searched + 1; call->user->is_operators_model && *member; member++)
        json_object_del(entry, *member);
    make_answer_text(entry);
}

static void reply_with_hits(struct tool_call *call, const char *mode)
{
    json_t *hits = json_object_get(call->notes, "hits");
    tool_reply(call, json_pack("{ss sO* sI sO}", "mode", mode, "note", json_object_get(call->notes, "note"),
                               "count", (json_int_t)json_array_size(hits), "hits", hits));
}

static void search_page(struct tool_call *call, const char *after);

static void on_page(void *context, json_t *page, const struct failure *failure)
{
    struct tool_call *call = context;
    const char *query = tool_text(call, "query"), *session = tool_text(call, "session");
    size_t index, limit = (size_t)json_get_integer(call->arguments, "limit", DEFAULT_HITS);
    json_t *entry, *hits = json_object_get(call->notes, "hits");
    if (tool_failed(call, failure))
        return;
    json_array_foreach(json_object_get(page, "records"), index, entry)
    {
        prepare(call, entry);
        if (json_array_size(hits) < limit &&
            (!session || text_equal(session, json_get_text(entry, "session"))) &&
            keywords_match(query, entry, searched))
            json_array_append_new(hits, describe_hit(query, entry));
    }
    if (json_array_size(hits) < limit && json_get_text(page, "next") && !call->cancelled)
        search_page(call, json_get_text(page, "next"));
    else
        reply_with_hits(call, "keyword");
}

static void search_page(struct tool_call *call, const char *after)
{
    journal_read_history(call->user->gateway->bus, call->user->caller.user,
                         (struct journal_page){after, PAGE, .newest_first = true}, on_page, call);
}

static void on_found_by_meaning(void *context, json_t *found, const struct failure *failure)
{
    struct tool_call *call = context;
    if (failure) {
        json_object_set_new(call->notes, "note",
                            json_sprintf("This searched by keyword, since it could not search by meaning. %s",
                                         failure->message));
        search_page(call, NULL);
        return;
    }
    size_t index;
    json_t *entry;
    json_array_foreach(json_object_get(found, "records"), index, entry)
    {
        prepare(call, entry);
        json_t *hit = describe_hit(NULL, entry);
        if (json_object_get(hit, "code") || json_object_get(hit, "question"))
            json_array_append(json_object_get(call->notes, "hits"), hit);
        json_decref(hit);
    }
    json_object_set(call->notes, "note", json_object_get(found, "note"));
    reply_with_hits(call, "semantic");
}

static void search_by_meaning(struct tool_call *call)
{
    struct caller caller = tool_internal_caller(call);
    json_t *request = json_pack("{ss ss sI ss*}", "type", "search_history", "query", tool_text(call, "query"),
                                "limit", (json_int_t)json_get_integer(call->arguments, "limit", DEFAULT_HITS),
                                "only_session", tool_text(call, "session"));
    hub_request(call->user->gateway->hub, &caller, request, on_found_by_meaning, call);
    json_decref(request);
}

static void conversation_search(struct tool_call *call)
{
    if (keywords_is_blank(tool_text(call, "query"))) {
        tool_refuse(call, FAILURE_BAD_REQUEST, "Give one or more words to look for.", "query is blank.");
        return;
    }
    json_object_set_new(call->notes, "hits", json_array());
    if (text_equal(tool_text(call, "mode"), "semantic"))
        search_by_meaning(call);
    else
        search_page(call, NULL);
}

const struct tool history_tools[] = {
    {"conversation_search", "Search past work",
     "Searches your past code, output, questions and answers in all sessions, closed ones too. Use it to "
     "find how something was done or what the person said before. "
     "It matches words, or with mode semantic, meaning.",
     FIELDS(
         {"query", FIELD_TEXT,
          "Words that must all occur in one cell or question, in any case; or for semantic, a description.",
          .required = true, .min = 1, .max = 200},
         {"mode", FIELD_TEXT, "semantic finds what is nearest in meaning, whatever its words.",
          .choices = CHOICES("keyword", "semantic"), .default_json = "\"keyword\""},
         {"limit", FIELD_INTEGER, "The most hits to return.", .min = 1, .max = 30, .default_json = "10"},
         {"session", FIELD_ID, "Search only this session."}),
     FIELDS({"mode", FIELD_TEXT, "How it searched, which is by keyword if semantic was not possible."},
            {"note", FIELD_TEXT, "Why it did so, or what was not searched."},
            {"count", FIELD_INTEGER, "How many hits follow."},
            {"hits", FIELD_LIST, "Newest first, or nearest first.",
             .item = ITEM(.type = FIELD_OBJECT, .fields = hit_fields)}),
     HINT_READ_ONLY | HINT_IDEMPOTENT, DELEGATE_IF_NAMED, conversation_search},
    {0},
};
