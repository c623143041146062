/* Measures a run against its limits while it runs. Most programs end before the first look. */
#include "worker/programs/internal.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>

#include "kernelgate/memory.h"
#include "worker/sandbox/proc.h"
#include "worker/sandbox/process_tree.h"
#include "worker/volume/tree.h"

enum {
    LOOK_MS = 20,
    DISK_LOOK_MS = 250,
    FEW_THREADS = 4,
    MAX_STOP_ROUNDS = 20,
    REST_PER_MS_OF_LOOKING = 4,
    /* A run that has waited this long for a CPU is given up, with an error rather than a verdict. */
    STARVED_TIMEOUTS = 20,
    STARVED_EXTRA_MS = 60000
};

/* It runs on another thread, which reads only what does not change in the run. */
struct look {
    struct pool_job job;
    struct run *run;
    struct holdings holdings;
    int64_t wall_ms, cpu_ms, took_ms;
    bool is_asleep;
    bool checks_host, is_host_short;
};

enum limit watch_note(struct run *run, struct holdings holdings)
{
    run->peak_memory_bytes = MAX(run->peak_memory_bytes, holdings.memory_bytes);
    return holdings.processes > run->limits.processes         ? LIMIT_PROCESSES
           : holdings.memory_bytes > run->limits.memory_bytes ? LIMIT_MEMORY
           : holdings.disk_bytes > run->limits.disk_bytes     ? LIMIT_DISK
                                                              : LIMIT_NONE;
}

static int64_t now_ms(void)
{
    return (int64_t)(uv_hrtime() / 1000000);
}

/* The template and its keepers are listed as roots, which no sum counts. Returns the run's keeper, or 0. */
static pid_t read_tree(const struct run *run, struct process_tree *tree)
{
    process_tree_read(tree, &run->slot->pid, 1);
    pid_t keeper = 0;
    for (size_t i = 1; i < tree->count && tree->members[i].parent == 0; i++) {
        tree->members[i].parent = -1;
        keeper = tree->members[i].pid;
    }
    return keeper;
}

/* Linux shares by thread, so a run with a crowd of them would take the CPUs of sessions and of other runs. */
static void keep_to_one_cpu(struct run *run, const struct process_tree *tree)
{
    cpu_set_t all;
    if (sched_getaffinity(0, sizeof all, &all) != 0)
        return;
    cpu_set_t one = affinity_pick(&all, (int)(run->slot->number % (unsigned)CPU_COUNT(&all)), 1);
    affinity_confine(&run->affinity, tree, &one, &all);
}

/* Stopped first, or a fork bomb would refill the places of the dead faster than its keeper could kill. */
static void kill_crowd(pid_t keeper)
{
    struct process_tree tree = {0};
    size_t before = 0;
    for (int round = 0; round < MAX_STOP_ROUNDS; round++, before = tree.count) {
        process_tree_read(&tree, &keeper, 1);
        for (size_t i = 1; i < tree.count; i++)
            kill(tree.members[i].pid, SIGSTOP);
        if (tree.count == before)
            break;
    }
    for (size_t i = 1; i < tree.count; i++)
        kill(tree.members[i].pid, SIGKILL);
    process_tree_free(&tree);
}

static void measure_processes(struct pool_job *job)
{
    struct look *look = CONTAINER_OF(job, struct look, job);
    struct run *run = look->run;
    int64_t began_ms = now_ms(), own = 0, mapped = 0, largest = 0;
    struct process_tree tree = {0};
    pid_t keeper = read_tree(run, &tree);
    for (size_t i = 0; i < tree.count; i++) {
        const struct tree_member *member = &tree.members[i];
        if (member->parent < 0 && member->pid != keeper)
            continue;
        look->cpu_ms += MAX(proc_family_cpu_ms(member->pid), 0);
        if (member->parent < 0)
            continue;
        look->holdings.processes += member->threads;
        own += member->own_bytes;
        mapped += member->shared_bytes;
        largest = MAX(largest, member->own_bytes);
    }
    if (look->holdings.processes > run->limits.processes)
        kill_crowd(keeper);
    int runnable = process_tree_runnable_threads(&tree);
    if (runnable > MAX(run->slot->runner->cpu_count, FEW_THREADS))
        keep_to_one_cpu(run, &tree);
    /* Before it has started and after it has ended, the time is not the program's. */
    look->is_asleep = look->holdings.processes > 0 && runnable == 0 && proc_state(keeper, keeper) != 'R';
    int64_t unmapped = run->slot->template.folder ? 0 : proc_folder_bytes(keeper, "/dev/shm", NULL);
    unmapped = MAX(unmapped - mapped, 0);
    /* The quick sum counts a page once for each fork that shares it. */
    bool may_be_over = own + mapped + unmapped > run->limits.memory_bytes &&
                       look->holdings.processes <= run->limits.processes;
    look->holdings.memory_bytes = may_be_over ? process_tree_exact_memory(&tree) + unmapped : largest;
    process_tree_free(&tree);
    look->is_host_short = look->checks_host && shortage_of_memory(run->slot->runner->settings);
    look->wall_ms = began_ms - (int64_t)run->started_ms;
    look->took_ms = now_ms() - began_ms;
}

static void measure_disk(struct pool_job *job)
{
    struct look *look = CONTAINER_OF(job, struct look, job);
    const char *folder = look->run->slot->template.folder;
    int64_t began_ms = now_ms();
    struct process_tree tree = {0};
    pid_t keeper = read_tree(look->run, &tree);
    dev_t own_device = 0;
    int64_t bytes = folder ? tree_measure(folder) : proc_folder_bytes(keeper, "/tmp", &own_device);
    /* What cannot be measured, such as folders nested too deep, counts as too much. */
    look->holdings.disk_bytes =
        bytes < 0 ? INT64_MAX : bytes + process_tree_nameless_bytes(&tree, own_device);
    process_tree_free(&tree);
    look->is_host_short = shortage_of_disk(folder, look->holdings.disk_bytes);
    look->took_ms = now_ms() - began_ms;
}

static void check_time(struct run *run)
{
    int64_t timeout_ms = run->limits.timeout_ms;
    if (timeout_ms == 0)
        return;
    if (run->clock.counted_ms >= timeout_ms) {
        run_pass_limit(run, LIMIT_TIME);
    } else if (run->clock.wall_ms > STARVED_TIMEOUTS * timeout_ms + STARVED_EXTRA_MS) {
        struct failure failure;
        failure_set(&failure, FAILURE_UNAVAILABLE,
                    "the worker's host was too busy to give the program a CPU");
        run_give_up(run, &failure);
    }
}

static void on_look_due(uv_timer_t *timer);

static void look_after(struct run *run, int64_t delay_ms)
{
    if (run->limits.timeout_ms > 0)
        delay_ms = MIN(delay_ms, MAX(run->limits.timeout_ms - run->clock.counted_ms, LOOK_MS / 4));
    uv_timer_start(&run->slot->timer, on_look_due, (uint64_t)delay_ms, 0);
}

static void on_processes_measured(struct pool_job *job)
{
    struct look *look = CONTAINER_OF(job, struct look, job);
    struct run *run = look->run;
    run->measuring_memory = false;
    run->holdings.memory_bytes = look->holdings.memory_bytes;
    run_pass_limit(run, watch_note(run, look->holdings));
    if (look->is_host_short && run->stage == RUN_RUNNING)
        shortage_end(run, "memory");
    if (run->stage == RUN_RUNNING) {
        run_clock_advance(&run->clock, look->wall_ms, look->cpu_ms, look->is_asleep);
        check_time(run);
    }
    if (run->stage == RUN_RUNNING)
        look_after(run, MAX(LOOK_MS, look->took_ms));
    free(look);
    run_finish_if_over(run);
}

static void on_disk_measured(struct pool_job *job)
{
    struct look *look = CONTAINER_OF(job, struct look, job);
    struct run *run = look->run;
    run->measuring_disk = false;
    run->disk_due_ms =
        uv_now(run->slot->runner->loop) + MAX(DISK_LOOK_MS, REST_PER_MS_OF_LOOKING * look->took_ms);
    run->holdings.disk_bytes = look->holdings.disk_bytes;
    run_pass_limit(run, watch_note(run, look->holdings));
    if (look->is_host_short)
        shortage_end(run, "disk space");
    free(look);
    run_finish_if_over(run);
}

static void submit(struct run *run, struct thread_pool *threads, pool_callback *measure,
                   pool_callback *measured)
{
    struct look *look = memory_new(sizeof *look);
    look->run = run;
    look->checks_host = shortage_would_end(run);
    thread_pool_submit(threads, &look->job, measure, measured);
}

static void on_look_due(uv_timer_t *timer)
{
    const struct slot *slot = timer->data;
    struct run *run = slot->run;
    run->measuring_memory = true;
    submit(run, slot->runner->process_threads, measure_processes, on_processes_measured);
    if (!run->measuring_disk && uv_now(timer->loop) >= run->disk_due_ms) {
        run->measuring_disk = true;
        submit(run, slot->runner->disk_threads, measure_disk, on_disk_measured);
    }
}

void watch_start(struct run *run)
{
    uv_update_time(run->slot->runner->loop);
    run->started_ms = uv_now(run->slot->runner->loop);
    run->disk_due_ms = run->started_ms + DISK_LOOK_MS;
    look_after(run, LOOK_MS);
}
