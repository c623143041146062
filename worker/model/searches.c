/*
 * Searches by meaning. Each user who searches gets a process of worker/kernel/model/search.py, which ends
 * when it has been quiet for a while. It asks for pages of history, and is only ever given that user's.
 */
#include <stdlib.h>
#include <sys/queue.h>

#include "kernelgate/bus_worker.h"
#include "kernelgate/journal.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/model/client.h"

enum {
    MAX_SEARCHERS = 32,
    MAX_SEARCHES = 16, /* Of one user at a time. */
    QUIET_S = 60,      /* Besides the longest that it may wait for the endpoint. */
};

struct page_read {
    LIST_ENTRY(page_read) link;
    struct searcher *searcher;
    struct bus_call *call;
    json_int_t number;
};

struct searcher {
    TAILQ_ENTRY(searcher) order;
    struct searches *searches;
    char *user;
    struct model_client *client;
    struct bus_request *requests[MAX_SEARCHES]; /* A search's number is its place here. */
    int request_count;
    LIST_HEAD(, page_read) reads;
    uv_timer_t quiet_timer;
};

struct searches {
    struct model_parts parts;
    TAILQ_HEAD(, searcher) searchers; /* The one that was used longest ago is first. */
    int count;
};

static void on_timer_closed(uv_handle_t *timer)
{
    struct searcher *searcher = timer->data;
    free(searcher->user);
    free(searcher);
}

static void end_searcher(void *context, const struct failure *failure)
{
    struct searcher *searcher = context;
    for (int i = 0; i < MAX_SEARCHES; i++)
        if (searcher->requests[i])
            bus_refuse(searcher->requests[i], failure);
    for (struct page_read *read = LIST_FIRST(&searcher->reads), *next; read; read = next) {
        next = LIST_NEXT(read, link);
        bus_cancel(read->call);
        free(read);
    }
    model_client_close(searcher->client);
    TAILQ_REMOVE(&searcher->searches->searchers, searcher, order);
    searcher->searches->count--;
    uv_close((uv_handle_t *)&searcher->quiet_timer, on_timer_closed);
}

static void stop_searcher(struct searcher *searcher)
{
    struct failure failure;
    failure_set(&failure, FAILURE_UNAVAILABLE, "The worker stopped the search.");
    end_searcher(searcher, &failure);
}

static void on_quiet(uv_timer_t *timer)
{
    stop_searcher(timer->data);
}

static void note_activity(struct searcher *searcher)
{
    const struct settings *settings = searcher->searches->parts.settings;
    double quiet_s = QUIET_S + settings_number(settings, "model.timeout_s") +
                     settings_number(settings, "model.search_timeout_s");
    uv_timer_start(&searcher->quiet_timer, on_quiet, (uint64_t)(quiet_s * 1000), 0);
}

static void on_page(void *context, json_t *page, const struct failure *failure)
{
    struct page_read *read = context;
    json_t *reply = json_pack("{ss sI sO* ss*}", "type", "history", "number", read->number, "records",
                              json_object_get(page, "records"), "failure", failure ? failure->message : NULL);
    model_client_send(read->searcher->client, reply);
    json_decref(reply);
    LIST_REMOVE(read, link);
    free(read);
}

static void read_page(struct searcher *searcher, const json_t *message)
{
    struct page_read *read = memory_new(sizeof *read);
    *read = (struct page_read){.searcher = searcher, .number = json_get_integer(message, "number", 0)};
    LIST_INSERT_HEAD(&searcher->reads, read, link);
    struct journal_page page = {json_get_text(message, "after"), (int)json_get_integer(message, "limit", 1),
                                json_get_flag(message, "newest_first", false)};
    read->call = journal_read_history(searcher->searches->parts.bus, searcher->user, page, on_page, read);
}

static void answer(struct searcher *searcher, const json_t *message)
{
    int64_t number = json_get_integer(message, "number", -1);
    struct bus_request *request = number >= 0 && number < MAX_SEARCHES ? searcher->requests[number] : NULL;
    if (!request)
        return;
    searcher->requests[number] = NULL;
    searcher->request_count--;
    struct failure failure;
    if (json_get_text(message, "failure")) {
        failure_set(&failure, FAILURE_UNAVAILABLE, "%s", json_get_text(message, "failure"));
        bus_refuse(request, &failure);
    } else {
        bus_reply(request, json_pack("{sO* sO*}", "records", json_object_get(message, "records"), "note",
                                     json_object_get(message, "note")));
    }
}

static void on_message(void *searcher, json_t *message)
{
    note_activity(searcher);
    if (text_equal(json_get_text(message, "type"), "history"))
        read_page(searcher, message);
    else
        answer(searcher, message);
}

static int make_room(struct searches *searches, struct failure *failure)
{
    if (searches->count < MAX_SEARCHERS)
        return 0;
    struct searcher *searcher = TAILQ_FIRST(&searches->searchers);
    while (searcher && searcher->request_count > 0)
        searcher = TAILQ_NEXT(searcher, order);
    if (!searcher)
        return failure_set(failure, FAILURE_RATE_LIMITED, "Too many users are searching at once.");
    stop_searcher(searcher);
    return 0;
}

static struct searcher *start_searcher(struct searches *searches, const char *user, struct failure *failure)
{
    static const struct model_client_events events = {on_message, end_searcher};
    const struct settings *settings = searches->parts.settings;
    if (make_room(searches, failure) != 0)
        return NULL;
    struct searcher *searcher = memory_new(sizeof *searcher);
    json_t *job =
        json_pack("{ss ss sf sf sf}", "user", user, "model", settings_text(settings, "model.embeddings"),
                  "search_timeout_s", settings_number(settings, "model.search_timeout_s"), "vectors_mb",
                  settings_number(settings, "model.vectors_mb"), "history_days",
                  settings_number(settings, "journal.history_days"));
    searcher->client = model_client_start(
        &searches->parts, &(struct online_task){"search", user, job, "vectors"}, &events, searcher, failure);
    json_decref(job);
    if (!searcher->client) {
        free(searcher);
        return NULL;
    }
    searcher->searches = searches;
    searcher->user = text_copy(user);
    uv_timer_init(searches->parts.loop, &searcher->quiet_timer);
    searcher->quiet_timer.data = searcher;
    TAILQ_INSERT_TAIL(&searches->searchers, searcher, order);
    searches->count++;
    return searcher;
}

static struct searcher *searcher_with_room(struct searches *searches, const char *user,
                                           struct failure *failure)
{
    struct searcher *searcher = TAILQ_FIRST(&searches->searchers);
    while (searcher && !text_equal(searcher->user, user))
        searcher = TAILQ_NEXT(searcher, order);
    if (!searcher)
        return start_searcher(searches, user, failure);
    if (searcher->request_count == MAX_SEARCHES) {
        failure_set(failure, FAILURE_RATE_LIMITED, "You have too many searches under way.");
        return NULL;
    }
    TAILQ_REMOVE(&searches->searchers, searcher, order);
    TAILQ_INSERT_TAIL(&searches->searchers, searcher, order);
    return searcher;
}

void searches_receive(struct searches *searches, const char *user, struct bus_request *request)
{
    struct failure failure;
    struct searcher *searcher = searcher_with_room(searches, user, &failure);
    if (!searcher) {
        bus_refuse(request, &failure);
        return;
    }
    int number = 0;
    while (searcher->requests[number])
        number++;
    searcher->requests[number] = request;
    searcher->request_count++;
    note_activity(searcher);
    const json_t *body = request->body;
    json_t *search = json_pack("{ss si sO sO sO*}", "type", "search", "number", number, "query",
                               json_object_get(body, "query"), "limit", json_object_get(body, "limit"),
                               "only_session", json_object_get(body, "only_session"));
    model_client_send(searcher->client, search);
    json_decref(search);
    journal_audit(searches->parts.bus,
                  json_pack("{ss ss ss sO*}", "action", "semantic_search", "outcome", "started", "user", user,
                            "token_id", json_object_get(json_object_get(body, "by"), "token_id")));
}

struct searches *searches_open(const struct model_parts *parts)
{
    struct searches *searches = memory_new(sizeof *searches);
    searches->parts = *parts;
    TAILQ_INIT(&searches->searchers);
    return searches;
}

void searches_close(struct searches *searches)
{
    while (searches && !TAILQ_EMPTY(&searches->searchers))
        stop_searcher(TAILQ_FIRST(&searches->searchers));
    free(searches);
}
