/* Slots start when a run finds none idle, and end when they have been idle for long or have run their share.
 */
#include "worker/programs/internal.h"

#include <assert.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/volume/tree.h"

enum {
    IDLE_MS = 300000,
    /* A template's forks share its hash seed and address layout, so neither is kept for long. */
    RUNS_PER_TEMPLATE = 2000,
    CPUS_PER_THREAD = 8
};

static void on_timer_closed(uv_handle_t *timer)
{
    struct slot *slot = timer->data;
    struct runner *runner = slot->runner;
    LIST_REMOVE(slot, link);
    program_template_free(&slot->template);
    free(slot->environment);
    free(slot);
    runner_free_if_done(runner);
}

static void remove_folder(struct pool_job *job)
{
    const struct slot *slot = CONTAINER_OF(job, struct slot, removal);
    if (slot->template.folder)
        tree_remove(slot->template.folder);
}

static void on_folder_removed(struct pool_job *job)
{
    uv_close((uv_handle_t *)&CONTAINER_OF(job, struct slot, removal)->timer, on_timer_closed);
}

static void close_slot(struct slot *slot)
{
    uv_timer_stop(&slot->timer);
    thread_pool_submit(slot->runner->disk_threads, &slot->removal, remove_folder, on_folder_removed);
}

static void on_packet(void *context, const char *text, pid_t sender)
{
    struct slot *slot = context;
    if (slot->pid == 0 && text_equal(text, "ready")) {
        slot->pid = sender;
        buffer_free(&slot->template.helper.output);
        if (slot->run)
            run_on_template_warm(slot->run);
    } else if (slot->pid != 0 && slot->run) {
        run_on_report(slot->run, text);
    } else {
        helper_note(&slot->template.helper, text);
    }
}

static void on_ended(void *context)
{
    struct slot *slot = context;
    char *reason = helper_finish(&slot->template.helper, slot->runner->loop);
    slot->retiring = true;
    if (slot->run)
        run_on_template_lost(slot->run, reason);
    else
        close_slot(slot);
    free(reason);
}

static struct slot *start_slot(struct runner *runner, const char *environment, bool has_numpy,
                               struct failure *failure)
{
    static const struct report_events events = {on_packet, on_ended};
    struct slot *slot = memory_new(sizeof *slot);
    *slot = (struct slot){.runner = runner, .has_numpy = has_numpy, .runs_left = RUNS_PER_TEMPLATE};
    json_t *preload = json_copy(settings_list(runner->settings, "launcher.program_preload"));
    if (has_numpy)
        ADD_STRINGS(preload, "numpy", "numpy.random");
    int rv = program_template_start(&slot->template, runner->launcher, environment, preload, &events, slot,
                                    failure);
    json_decref(preload);
    if (rv != 0) {
        free(slot);
        return NULL;
    }
    slot->number = runner->slots_started++;
    slot->environment = text_copy(environment);
    uv_timer_init(runner->loop, &slot->timer);
    slot->timer.data = slot;
    LIST_INSERT_HEAD(&runner->slots, slot, link);
    return slot;
}

static bool start_threads(struct runner *runner)
{
    int count = MAX(runner->cpu_count / CPUS_PER_THREAD, 2);
    if (!runner->process_threads)
        runner->process_threads = thread_pool_new(runner->loop, count);
    if (!runner->disk_threads)
        runner->disk_threads = thread_pool_new(runner->loop, count);
    return runner->process_threads && runner->disk_threads;
}

struct slot *slot_find(struct runner *runner, const char *environment, bool has_numpy,
                       struct failure *failure)
{
    struct slot *slot;
    LIST_FOREACH(slot, &runner->slots, link)
    {
        if (!slot->run && !slot->retiring && slot->has_numpy == has_numpy &&
            text_equal(slot->environment, environment))
            return slot;
    }
    if (start_threads(runner))
        return start_slot(runner, environment, has_numpy, failure);
    failure_set(failure, FAILURE_UNAVAILABLE, "the worker could not start a thread: %s", strerror(errno));
    return NULL;
}

void slot_take(struct slot *slot, struct run *run)
{
    assert(!slot->run && !slot->retiring);
    slot->run = run;
    slot->runs_left--;
    slot->runner->busy++;
}

static void on_idle(uv_timer_t *timer)
{
    slot_retire(timer->data);
}

void slot_release(struct slot *slot)
{
    slot->run = NULL;
    slot->runner->busy--;
    uv_timer_start(&slot->timer, on_idle, IDLE_MS, 0);
    if (!slot->template.helper.reports)
        close_slot(slot);
    else if (slot->runs_left <= 0)
        slot_retire(slot);
}

void slot_retire(struct slot *slot)
{
    slot->retiring = true;
    if (slot->pid == 0)
        slot_kill(slot);
    else if (slot->template.helper.reports)
        reports_hang_up(slot->template.helper.reports);
}

void slot_kill(struct slot *slot)
{
    slot->retiring = true;
    if (slot->template.helper.pid > 0)
        kill(-slot->template.helper.pid, SIGKILL);
}
