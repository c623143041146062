/* A kernel has ended: its last output is read, the cause is found, and a point takes over if it can. */
#include <assert.h>
#include <signal.h>
#include <stdlib.h>

#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/link/cause.h"
#include "worker/link/internal.h"
#include "worker/link/points.h"

enum {
    MAX_LAST_READS = 64,
    MAX_IDLE_ROLLBACKS = 2, /* A background thread that crashes would crash each standby in turn. */
};

struct last_words {
    struct process_exit exit;
    struct failure failure; /* What `exit.failure` points to, if anything. */
    int reads;
};

static void report_death(struct link *link, const struct link_death *death)
{
    /* A callback may send the standby a new query, which must not fail with these. */
    struct link_queries unanswered = STAILQ_HEAD_INITIALIZER(unanswered);
    STAILQ_CONCAT(&unanswered, &link->queries);
    struct failure failure;
    failure_set(&failure, FAILURE_UNAVAILABLE, "%s", death->cause);
    link->dying = true;
    while (!link->closed && !STAILQ_EMPTY(&unanswered))
        link_end_first_query(&unanswered, NULL, &failure);
    link->dying = false;
    STAILQ_CONCAT(&link->queries, &unanswered); /* If the link was closed, it frees the rest. */
    if (!link->closed)
        link->callbacks.died(link->context, death);
}

bool link_is_dying(const struct link *link)
{
    return link->dying;
}

static void settle(struct link *link, const struct process_exit *exit)
{
    pipes_end_cell(link->pipes);
    if (link->closed)
        return;
    uv_timer_stop(&link->exit_timer);
    control_close(&link->control);
    link_read_notices(link);
    link_end_cell(link);

    char *trace = cause_trace(link->crash_report.size ? link->crash_report.data : "");
    char *cause = exit->failure ? text_copy(exit->failure->message)
                  : link->kill_cause && exit->signal == SIGKILL
                      ? text_copy(link->kill_cause)
                      : cause_describe(exit->signal, exit->code, trace);
    /* Whoever killed it, or has asked it something, expects `died` even during a rewind. */
    bool was_killed = link->was_killed || !STAILQ_EMPTY(&link->queries);
    link->was_killed = false;
    buffer_free(&link->crash_report);
    free(link->kill_cause);
    link->kill_cause = NULL;
    struct link_death death = {.cause = cause, .trace = trace, .failure = exit->failure};
    copy_end_saver(link);
    if (points_end_rewind(link, was_killed, &death.rollback)) {
        link->idle_rollbacks = 0;
        link->callbacks.rewound(link->context, &death.rollback);
    } else {
        death.rolled_back =
            ++link->idle_rollbacks <= MAX_IDLE_ROLLBACKS && points_roll_back(link, &death.rollback);
        report_death(link, &death);
        if (!link->closed && link->has_untold_loss)
            link_check_points(link);
    }
    json_decref(death.rollback.undone);
    json_decref(death.rollback.restored);
    free(cause);
    free(trace);
}

void death_continue(struct link *link)
{
    while (!link->closed && !link->parsing && link->last_words->reads++ < MAX_LAST_READS &&
           messages_receive(link) == CONTROL_READ)
        ;
    if (link->closed || link->parsing)
        return;
    struct last_words *words = link->last_words;
    link->last_words = NULL;
    settle(link, &words->exit);
    free(words);
}

void death_on_exit(void *context, const struct process_exit *exit)
{
    struct link *link = context;
    assert(!link->last_words);
    struct last_words *words = link->last_words = memory_new(sizeof *words);
    words->exit = *exit;
    if (exit->failure) {
        words->failure = *exit->failure;
        words->exit.failure = &words->failure;
    }
    death_continue(link);
}
