/* Turns each call of checkpoint.h into a job, and starts the regular ones: renewals and sweeps. */
#include "worker/checkpoint/checkpoint.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

#include "kernelgate/clock.h"
#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/checkpoint/base.h"
#include "worker/checkpoint/description.h"
#include "worker/checkpoint/job.h"

enum {
    KEEP_MARGIN_S = 3600,
    KEEP_MARGIN_SWEEPS = 6,
};

/*
 * A checkpoint must outlast the record that names it, which lives for bus.paused_ttl_s from when its session
 * is paused or lost. The margin covers slow saves, clocks that differ, and a few renewals that fail.
 */
static int64_t keep_ms(const struct checkpoints *checkpoints, const struct checkpoint_base *base)
{
    double ttl_s =
        base && base->ttl_s > 0 ? base->ttl_s : settings_number(checkpoints->settings, "bus.paused_ttl_s");
    double sweeps_s = KEEP_MARGIN_SWEEPS * settings_number(checkpoints->settings, "store.sweep_interval_s");
    return (int64_t)((ttl_s + MAX(sweeps_s, MIN(ttl_s, KEEP_MARGIN_S))) * 1000);
}

struct checkpoint_job *checkpoint_save(struct checkpoints *checkpoints, struct checkpoint_base *base,
                                       struct link *link, const json_t *kept,
                                       const struct checkpoint_folders *folders, checkpoint_done done,
                                       void *context)
{
    struct checkpoint_job *job = job_new(checkpoints, JOB_SAVE, step_save, done, context);
    if (!link && description_has_part(kept, "variables")) {
        job->description = json_deep_copy(kept);
        if (description_read_id(kept, &job->step.kept, &job->step.failure) != 0)
            job->run = NULL;
    }
    base_plan_save(base, &job->step, checkpoints->format, keep_ms(checkpoints, base));
    job->base = base;
    job->kernel = link;
    job->step.home = text_copy(folders->home);
    job->step.packages = text_copy(folders->packages);
    jobs_start_waiting(checkpoints);
    return job;
}

json_t *checkpoint_describe_begun(const struct checkpoint_job *save)
{
    const struct checkpoint_id *id = &save->step.pool.id;
    return json_pack("{ss si sb}", "id", id_to_text(id).text, "format", id->format, "begun", true);
}

static struct checkpoint_job *restore_new(struct checkpoint_base *base, const json_t *description,
                                          void (*run)(struct step *step), checkpoint_done done, void *context)
{
    struct checkpoint_job *job = job_new(base->checkpoints, JOB_RESTORE, run, done, context);
    job->base = base;
    job->step.expires_at_ms = json_get_integer(description, "expires_at", 0);
    job->description = json_deep_copy(description);
    if (description_read_id(description, &job->step.pool.id, &job->step.failure) != 0)
        job->run = NULL;
    return job;
}

struct checkpoint_job *checkpoint_restore_files(struct checkpoint_base *base, const json_t *description,
                                                const struct checkpoint_folders *folders,
                                                checkpoint_done done, void *context)
{
    struct checkpoints *checkpoints = base->checkpoints;
    struct checkpoint_job *job = restore_new(base, description, step_restore_files, done, context);
    job->step.home = description_has_part(description, "files") ? text_copy(folders->home) : NULL;
    job->step.packages = description_has_part(description, "packages") ? text_copy(folders->packages) : NULL;
    jobs_start_waiting(checkpoints);
    return job;
}

struct checkpoint_job *checkpoint_restore_variables(struct checkpoint_base *base, const json_t *description,
                                                    struct link *link, checkpoint_done done, void *context)
{
    struct checkpoints *checkpoints = base->checkpoints;
    bool saved = description_has_part(description, "variables");
    struct checkpoint_job *job =
        restore_new(base, description, saved ? step_feed_variables : NULL, done, context);
    job->kernel = link;
    jobs_start_waiting(checkpoints);
    return job;
}

void checkpoint_delete(struct checkpoints *checkpoints, const json_t *description)
{
    struct checkpoint_id id, next = {0};
    struct failure failure;
    const json_t *replaced_by = json_object_get(description, "replaced_by");
    if (description_read_id(description, &id, &failure) != 0 ||
        (replaced_by && description_read_id(replaced_by, &next, &failure) != 0))
        return;
    uint64_t delay_ms = replaced_by ? REDIS_SYNC_MS : 0;
    if (id_shares_pool(&id, &next))
        job_start_deleting(checkpoints, step_prune, &next, delay_ms);
    else if (!text_equal(id.group, next.group))
        job_start_deleting(checkpoints,
                           json_get_flag(description, "begun", false) ? step_abandon : step_delete, &id,
                           delay_ms);
}

struct checkpoint_base *checkpoint_base_new(struct checkpoints *checkpoints)
{
    struct checkpoint_base *base = memory_new(sizeof *base);
    base->checkpoints = checkpoints;
    LIST_INSERT_HEAD(&checkpoints->bases, base, entry);
    return base;
}

void checkpoint_base_set_ttl(struct checkpoint_base *base, double ttl_s)
{
    base->ttl_s = ttl_s;
}

void checkpoint_base_free(struct checkpoint_base *base)
{
    checkpoint_cancel(base->renewal);
    LIST_REMOVE(base, entry);
    base_forget(base);
    free(base);
}

static void on_renewed(void *context, json_t *result, const struct failure *failure)
{
    struct checkpoint_base *base = context;
    const struct step *step = &base->renewal->step;
    base->renewal = NULL;
    if (failure)
        log_warning("a live session's checkpoint could not be renewed: %s", failure->message);
    else if (id_shares_pool(&base->id, &step->pool.id))
        base->expires_at_ms = MAX(base->expires_at_ms, step->expires_at_ms);
}

static void renew_if_due(struct checkpoint_base *base)
{
    int64_t until_ms = base_renewal_ms(base, keep_ms(base->checkpoints, base));
    if (base->renewal || until_ms == 0)
        return;
    base->renewal = job_new(base->checkpoints, JOB_RENEW, step_renew, on_renewed, base);
    base->renewal->step.pool.id = base->id;
    base->renewal->step.expires_at_ms = until_ms;
}

void checkpoint_base_adopt(struct checkpoint_base *base, const json_t *description)
{
    struct step found = {.expires_at_ms = json_get_integer(description, "expires_at", 0)};
    if (description_read_id(description, &found.pool.id, &found.failure) != 0)
        return;
    base_learn(base, &found);
    renew_if_due(base);
    jobs_start_waiting(base->checkpoints);
}

void checkpoints_hold_sweeps(struct checkpoints *checkpoints, bool held)
{
    checkpoints->sweeps_held = held;
}

static void on_sweep_due(uv_timer_t *timer)
{
    struct checkpoints *checkpoints = CONTAINER_OF(timer, struct checkpoints, sweep_timer);
    bool sweeps = !checkpoints->sweeping && !checkpoints->sweeps_held;
    for (struct checkpoint_base *base = LIST_FIRST(&checkpoints->bases); base;
         base = LIST_NEXT(base, entry)) {
        renew_if_due(base);
        /* Its time ran out while the host was off or asleep, and a sweep would race with the renewal. */
        sweeps &= !base->renewal || base->expires_at_ms > clock_unix_ms();
    }
    if (sweeps)
        job_new(checkpoints, JOB_DELETE, step_sweep, NULL, NULL);
    checkpoints->sweeping |= sweeps;
    jobs_start_waiting(checkpoints);
}

struct checkpoints *checkpoints_new(uv_loop_t *loop, const struct settings *settings, struct failure *failure)
{
    struct store *store = store_new(settings, failure);
    if (!store)
        return NULL;
    struct checkpoints *checkpoints = memory_new(sizeof *checkpoints);
    *checkpoints = (struct checkpoints){
        .loop = loop, .settings = settings, .store = store, .format = 1, .references = 1};
    TAILQ_INIT(&checkpoints->jobs);
    uint64_t interval_ms = (uint64_t)(settings_number(settings, "store.sweep_interval_s") * 1000);
    uv_timer_init(loop, &checkpoints->sweep_timer);
    /* The first sweep comes early, or a worker that is restarted often would never sweep. */
    uv_timer_start(&checkpoints->sweep_timer, on_sweep_due, interval_ms / 20, interval_ms);
    return checkpoints;
}

int checkpoints_newest_format(void)
{
    return NEWEST_FORMAT;
}

void checkpoints_set_format(struct checkpoints *checkpoints, int format)
{
    checkpoints->format = MAX(1, MIN(format, NEWEST_FORMAT));
}

static void on_sweep_timer_closed(uv_handle_t *handle)
{
    checkpoints_release(CONTAINER_OF(handle, struct checkpoints, sweep_timer));
}

void checkpoints_close(struct checkpoints *checkpoints)
{
    assert(!checkpoints->closing && LIST_EMPTY(&checkpoints->bases));
    checkpoints->closing = true;
    for (struct checkpoint_job *job = TAILQ_FIRST(&checkpoints->jobs), *next; job; job = next) {
        next = TAILQ_NEXT(job, entry);
        checkpoint_cancel(job);
    }
    uv_close((uv_handle_t *)&checkpoints->sweep_timer, on_sweep_timer_closed);
}
