/* A POST blocks, so it runs on a thread of its own. In libuv's pool, a slow receiver would delay files. */
#include "worker/notify/notifier.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/text.h"
#include "kernelgate/user_name.h"
#include "worker/launcher/thread_pool.h"
#include "worker/notify/webhook.h"

struct notifier {
    json_t *users; /* Their stored names, or "*". */
    char *base_url;
    struct webhook webhook;
    struct outbox *outbox;
    uv_timer_t timer; /* Stopped while a POST is under way. */
    struct thread_pool *thread;
    atomic_bool closing;

    /* The POST that is under way. Until it has ended, `message` and `reply` are the thread's. */
    const json_t *excerpt; /* Borrowed from the outbox, or NULL. */
    struct pool_job job;
    struct message message;
    struct webhook_reply reply;
};

static struct metric outcomes = {"kernelgate_notifications_total",
                                 "Notifications for notify.url that were sent, or lost for good.", "outcome"};
static struct metric failed_posts = {"kernelgate_notification_failures_total",
                                     "Attempts to post to notify.url that failed."};

static json_t *log_fields(const json_t *excerpt)
{
    return json_pack("{ss ss ss}", "user", json_get_text(excerpt, "user"), "session",
                     json_get_text(excerpt, "session"), "prompt", json_get_text(excerpt, "prompt"));
}

static void on_loss(const json_t *excerpt, enum outbox_loss why)
{
    static const char *const reasons[] = {
        [LOSS_TOO_MANY] = "Too many others wait to be posted.",
        [LOSS_TOO_LATE] = "It cannot be delivered within an hour.",
        [LOSS_RECEIVER_GONE] = "notify.url has answered 410 Gone: change it, and restart the worker."};
    metric_add(&outcomes, "lost", 1);
    log_write(LOG_LEVEL_ERROR, log_fields(excerpt), "notification lost. %s The prompt is still in the inbox.",
              reasons[why]);
}

static void post(struct pool_job *job)
{
    struct notifier *notifier = CONTAINER_OF(job, struct notifier, job);
    notifier->reply = webhook_post(&notifier->webhook, &notifier->message, &notifier->closing);
}

static void on_closed(uv_handle_t *timer)
{
    struct notifier *notifier = CONTAINER_OF(timer, struct notifier, timer);
    outbox_free(notifier->outbox);
    webhook_free(&notifier->webhook);
    json_decref(notifier->users);
    free(notifier->base_url);
    free(notifier);
}

static void finish_closing(struct notifier *notifier)
{
    thread_pool_close(notifier->thread);
    uv_close((uv_handle_t *)&notifier->timer, on_closed);
}

static void record_attempt(struct notifier *notifier)
{
    const struct webhook_reply *reply = &notifier->reply;
    const struct failure *failure = &reply->failure;
    json_t *fields = log_fields(notifier->excerpt);
    uint8_t chance = 0;
    uv_random(NULL, NULL, &chance, sizeof chance, 0, NULL);
    struct outbox_attempt attempt = {.delivered = !failure->code,
                                     .receiver_is_gone = reply->status == 410,
                                     .receiver_is_busy =
                                         reply->status == 429 || reply->status == 502 || reply->status == 504,
                                     .retry_after_ms = reply->retry_after_ms,
                                     .chance = chance / 255.0};
    int64_t wait_ms = outbox_finish(notifier->outbox, &attempt, (int64_t)uv_now(notifier->timer.loop));
    if (attempt.delivered) {
        metric_add(&outcomes, "sent", 1);
        log_write(LOG_LEVEL_INFO, fields, "notification sent");
        return;
    }
    metric_add(&failed_posts, NULL, 1);
    if (wait_ms > 0)
        json_object_set_new(fields, "retry_in_ms", json_integer(wait_ms));
    log_write(LOG_LEVEL_WARNING, fields, "notification failed. %s%s%s", failure->message,
              failure->hint[0] ? " " : "", failure->hint);
}

static void on_timer(uv_timer_t *timer);

static void on_posted(struct pool_job *job)
{
    struct notifier *notifier = CONTAINER_OF(job, struct notifier, job);
    record_attempt(notifier);
    notifier->excerpt = NULL;
    message_free(&notifier->message);
    if (notifier->closing)
        finish_closing(notifier);
    else
        uv_timer_start(&notifier->timer, on_timer, 0, 0);
}

static void on_timer(uv_timer_t *timer)
{
    struct notifier *notifier = CONTAINER_OF(timer, struct notifier, timer);
    int64_t now_ms = (int64_t)uv_now(timer->loop), wake_ms;
    notifier->excerpt = outbox_take(notifier->outbox, now_ms, &wake_ms);
    if (notifier->excerpt) {
        notifier->message = message_for_prompt(notifier->base_url, notifier->excerpt);
        thread_pool_submit(notifier->thread, &notifier->job, post, on_posted);
    } else if (wake_ms != INT64_MAX) {
        uv_timer_start(timer, on_timer, (uint64_t)(wake_ms - now_ms), 0);
    }
}

void notifier_add(struct notifier *notifier, struct notifications *list, const struct prompt_origin *origin,
                  const json_t *event)
{
    if (!notifier ||
        !(json_array_has_text(notifier->users, origin->user) || json_array_has_text(notifier->users, "*")))
        return;
    json_t *excerpt = message_excerpt(origin, event);
    if (!excerpt)
        return;
    uv_timer_t *timer = &notifier->timer;
    uv_update_time(timer->loop); /* Or a slow turn of the loop would count as waiting. */
    outbox_add(notifier->outbox, list, excerpt, (int64_t)uv_now(timer->loop));
    bool wakes_in_time =
        uv_is_active((uv_handle_t *)timer) && uv_timer_get_due_in(timer) <= OUTBOX_PATIENCE_MS;
    if (!notifier->excerpt && !wakes_in_time)
        uv_timer_start(timer, on_timer, OUTBOX_PATIENCE_MS, 0);
}

void notifier_withdraw(struct notifier *notifier, struct notifications *list, const char *prompt)
{
    if (notifier)
        outbox_withdraw(notifier->outbox, list, prompt);
}

static int read_users(json_t *users, const struct settings *settings, struct failure *failure)
{
    const json_t *listed = settings_list(settings, "notify.users");
    for (size_t i = 0; i < json_array_size(listed); i++) {
        const char *text = json_string_value(json_array_get(listed, i));
        char name[ID_SIZE] = "*";
        if (!text_equal(text, "*") && !user_name_parse(text, name))
            return failure_set(failure, FAILURE_BAD_REQUEST,
                               "notify.users has `%.100s`; each must be *, " USER_NAME_RULE ".", text);
        json_array_append_new(users, json_string(name));
    }
    return 0;
}

int notifier_open(struct notifier **out, uv_loop_t *loop, const struct settings *settings,
                  struct failure *failure)
{
    if (settings_text(settings, "notify.url")[0] == '\0')
        return 0;
    struct webhook webhook;
    if (webhook_init(&webhook, settings, failure) != 0)
        return failure->code;
    struct notifier *notifier = *out = memory_new(sizeof *notifier);
    notifier->users = json_array();
    notifier->webhook = webhook;
    notifier->outbox = outbox_new(on_loss);
    uv_timer_init(loop, &notifier->timer);
    struct failure doubt;
    if (read_users(notifier->users, settings, failure) != 0 ||
        !(notifier->base_url = message_base_url(settings, &doubt, failure)))
        return failure->code;
    if (!(notifier->thread = thread_pool_new(loop, 1)))
        return failure_set(failure, FAILURE_UNAVAILABLE, "Cannot start a thread for notify.url: %s.",
                           strerror(errno));
    if (doubt.code)
        log_warning("%s %s", doubt.message, doubt.hint);
    if (json_array_size(notifier->users) == 0)
        log_warning("notify.users is empty, so nothing will be posted to notify.url.");
    /* An alert on a counter's increase would miss the first failure of one that had no value before. */
    metric_add(&outcomes, "sent", 0);
    metric_add(&outcomes, "lost", 0);
    metric_add(&failed_posts, NULL, 0);
    return 0;
}

void notifier_close(struct notifier *notifier)
{
    if (!notifier)
        return;
    notifier->closing = true;
    if (!notifier->excerpt)
        finish_closing(notifier);
}
