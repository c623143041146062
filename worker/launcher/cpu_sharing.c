/*
 * Shares the CPUs among users, and each user's among their sessions.
 *
 * Linux shares by thread, or by `setsid` where autogroups are on, so whoever starts the most gets the most.
 * Priorities cannot mend that: autogroups ignore them, and a lowered one cannot be raised again. So while
 * there are not enough CPUs, those who want more than their share are kept to some of them.
 */
#include "worker/launcher/enforce.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "kernelgate/cgroup.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/text.h"

#define IDLE_THREADS 0.2   /* A sandbox that averages fewer makes no demand. */
#define BRIEF_THREADS 0.25 /* The demand of work that is too brief for an inspection to see. */

enum {
    SWAMPING_THREADS_PER_CPU = 40,
    RESTORE_PASSES = 3,
    MANY_ESCAPED = 4,
    MAX_ESCAPE_ROUNDS = 20
};

static struct metric confined_gauge = {
    "kernelgate_sessions_kept_to_cpu_share",
    "Sessions that are kept to some CPUs, so that others get their share."};

static void move_threads(struct pool_job *job)
{
    struct inspection *inspection = inspection_of(job);
    struct cpu_share *share = &inspection->sandbox->cpu;
    process_tree_read(&inspection->tree, inspection->roots, inspection->root_count);
    if (share->pinned)
        share->escaped = affinity_confine(&share->affinity, &inspection->tree, &share->allowed,
                                          &inspection->sandbox->launcher->cpus);
    else
        affinity_restore(&share->affinity, &inspection->tree);
}

static void on_threads_moved(struct pool_job *job)
{
    struct inspection *inspection = inspection_of(job);
    struct cpu_share *share = &inspection->sandbox->cpu;
    share->moving = false;
    share->restores_left = share->pinned ? RESTORE_PASSES : share->restores_left - 1;
    if (share->restores_left == 0)
        affinity_free(&share->affinity);
    /* Libraries bind their threads once. Code that does so again and again is taking the others' CPUs. */
    share->escape_rounds = share->pinned && share->escaped >= MANY_ESCAPED ? share->escape_rounds + 1 : 0;
    if (share->escape_rounds >= MAX_ESCAPE_ROUNDS && inspection_is_current(inspection)) {
        struct failure failure;
        failure_set(&failure, FAILURE_TOO_LARGE,
                    "the session kept moving its threads to CPUs that are other sessions' share");
        failure_hint(&failure, "Do not call sched_setaffinity or taskset again and again on a busy host.");
        share->escape_rounds = 0;
        sandbox_purge(inspection->sandbox, &failure, true);
    }
    inspection_free(inspection);
}

/* `range` is NULL for every CPU. */
static void assign(struct sandbox *sandbox, const struct cpu_range *range)
{
    struct launcher *launcher = sandbox->launcher;
    struct cpu_share *share = &sandbox->cpu;
    if (share->moving)
        return;
    share->pinned = range && range->count < launcher->shared_cpus.count;
    if (share->pinned)
        share->allowed = affinity_pick(&launcher->cpus, range->first, range->count);
    else if (share->restores_left == 0)
        return;
    share->moving = true;
    thread_pool_submit(launcher->process_threads, &inspection_new(sandbox)->job, move_threads,
                       on_threads_moved);
}

static const char *user_of(const struct cpu_demand *session)
{
    return ((const struct sandbox *)session->owner)->user;
}

static int by_user(const void *left, const void *right)
{
    return strcmp(user_of(left), user_of(right));
}

static size_t count_of_same_user(const struct cpu_demand *first, const struct cpu_demand *end)
{
    size_t count = 1;
    while (first + count < end && text_equal(user_of(first + count), user_of(first)))
        count++;
    return count;
}

static void divide(struct cpu_demand *sessions, size_t count, struct cpu_range cpus)
{
    qsort(sessions, count, sizeof *sessions, by_user);
    /* A user's owner is the first of their sessions. */
    struct cpu_demand *users = memory_new((count + 1) * sizeof *users);
    size_t user_count = 0;
    double threads = 0;
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || by_user(&sessions[i - 1], &sessions[i]) != 0)
            users[user_count++].owner = &sessions[i];
        users[user_count - 1].threads += sessions[i].threads;
        threads += sessions[i].threads;
    }
    /* With autogroups, this many threads would starve kernelgate's own processes. Count those as one more
     * user, so that a CPU is kept free for them. */
    if (threads > SWAMPING_THREADS_PER_CPU * cpus.count)
        users[user_count++].threads = BRIEF_THREADS;
    cpu_shares_divide(users, user_count, cpus);
    for (size_t i = 0; i < user_count; i++) {
        struct cpu_demand *first = users[i].owner;
        if (first)
            cpu_shares_divide(first, count_of_same_user(first, sessions + count), users[i].range);
    }
    free(users);
}

void cpu_sharing_start(struct launcher *launcher)
{
    /* This fails on a host with too many CPUs to list. They are then left to Linux to share. */
    int all =
        sched_getaffinity(0, sizeof launcher->cpus, &launcher->cpus) == 0 ? CPU_COUNT(&launcher->cpus) : 1;
    int count = (int)MIN(all, cgroup_cpu_limit(""));
    /* Containers on one host should not all pick the same ones. */
    launcher->shared_cpus = (struct cpu_range){(int)(uv_hrtime() / 1000 % (all - count + 1)), count};
}

void cpu_sharing_review(struct launcher *launcher)
{
    struct cpu_demand *sessions = memory_new((launcher->sandbox_count + 1) * sizeof *sessions);
    size_t count = 0;
    struct sandbox *sandbox;
    TAILQ_FOREACH(sandbox, &launcher->watched, watchdog.link)
    {
        struct cpu_share *share = &sandbox->cpu;
        share->threads = (share->threads + (sandbox->watchdog.active ? share->runnable : 0)) / 2;
        share->threads = MAX(share->threads, share->began_cell ? BRIEF_THREADS : 0);
        share->began_cell = false;
        if (share->threads >= IDLE_THREADS)
            sessions[count++] = (struct cpu_demand){share->threads, sandbox};
        else
            assign(sandbox, NULL);
    }
    divide(sessions, count, launcher->shared_cpus);
    int confined = 0;
    for (size_t i = 0; i < count; i++) {
        sandbox = sessions[i].owner;
        assign(sandbox, &sessions[i].range);
        confined += sandbox->cpu.pinned;
    }
    metric_set(&confined_gauge, NULL, confined);
    free(sessions);
}

void cpu_sharing_admit(const struct process *process)
{
    const struct cpu_share *share = &process->sandbox->cpu;
    if (share->pinned && process->running)
        sched_setaffinity(process->pid, sizeof share->allowed, &share->allowed);
}
