#include "worker/launcher/inspection.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "kernelgate/memory.h"

enum {
    KEEPER_MAX_BYTES = 4000000,
    MAX_FREEZE_ROUNDS = 20,
    DYING_PATIENCE_MS = 1000,
    SLOW_WALK_NS = 10000000,
    SLOW_WORKSPACE_WALK_NS = 100000000 /* By the clock, since its file system may be remote. */
};

static void add_root(struct inspection *inspection, pid_t pid)
{
    inspection->roots = memory_resize(inspection->roots, (inspection->root_count + 1) * sizeof pid);
    if (pid > 0)
        inspection->roots[inspection->root_count++] = pid;
}

struct inspection *inspection_new(struct sandbox *sandbox)
{
    struct inspection *inspection = memory_new(sizeof *inspection);
    *inspection = (struct inspection){.sandbox = sandbox, .init_pid = sandbox->init_pid};
    inspection->is_nested = sandbox->nest.original != NULL;
    inspection->folders = sandbox->watchdog.folders;
    inspection->workspace = sandbox->watchdog.workspace;
    inspection->began_ms = uv_now(sandbox->launcher->loop);
    sandbox_hold(sandbox);
    add_root(inspection, sandbox->init_pid);
    const struct process *process;
    LIST_FOREACH(process, &sandbox->all_processes, link)
    add_root(inspection, process->keeper_pid);
    if (sandbox->kernel) {
        inspection->kernel_pid = sandbox->kernel->running ? sandbox->kernel->pid : 0;
        points_forget_dead(sandbox->kernel);
        points_copy(&inspection->points, &sandbox->kernel->points);
        inspection->may_weigh_points = inspection->began_ms >= sandbox->watchdog.points_due_ms;
        copy_plan_inspection(sandbox->kernel, inspection);
    }
    return inspection;
}

struct inspection *inspection_of(struct pool_job *job)
{
    return CONTAINER_OF(job, struct inspection, job);
}

void inspection_free(struct inspection *inspection)
{
    sandbox_release(inspection->sandbox);
    process_tree_free(&inspection->tree);
    free(inspection->roots);
    free(inspection->points.list);
    free(inspection);
}

/* In a live copy, users' code can take a keeper's place. One that is too large to be a keeper counts as
 * theirs. */
static void count_false_keepers(struct process_tree *tree)
{
    for (size_t i = 1; i < tree->count && tree->members[i].parent < 0; i++) {
        struct tree_member *root = &tree->members[i];
        if (root->threads > 1 || root->own_bytes + root->shared_bytes > KEEPER_MAX_BYTES)
            root->parent = 0;
    }
}

/* It is killed, so that no other process can hide as one. It is listed as a root, since no sum counts those.
 */
static pid_t set_dropped_apart(struct process_tree *tree, pid_t inner_pid)
{
    for (struct tree_member *member = tree->members; member < tree->members + tree->count; member++) {
        if (member->inner_pid == inner_pid && member->parent >= 0) {
            kill(member->pid, SIGKILL);
            member->parent = -1;
            return member->pid;
        }
    }
    return 0;
}

/*
 * Lists the processes, and exempts the points from the limits. Users' code could name any process as a point,
 * so one that is over the memory limit by itself is not believed.
 */
static void read_tree(struct inspection *inspection)
{
    struct process_tree *tree = &inspection->tree;
    process_tree_read(tree, inspection->roots, inspection->root_count);
    if (inspection->is_nested)
        count_false_keepers(tree);
    for (size_t i = 0; i < inspection->points.count; i++) {
        struct kernel_point *point = &inspection->points.list[i];
        if (point->dropped_ms) {
            point->pid = set_dropped_apart(tree, point->inner_pid);
            continue;
        }
        const struct tree_member *member = process_tree_find(tree, point->inner_pid);
        bool believed =
            member && member->own_bytes + member->shared_bytes <= inspection->sandbox->memory_mb * MB;
        point->pid = believed ? member->pid : 0;
        if (believed)
            tree->members[member - tree->members].exempt = true;
    }
}

/* As for the limit itself, a quick sum can show that they are within it, and only a slow one that they are
 * not. */
static void weigh_points(struct inspection *inspection)
{
    const struct process_tree *tree = &inspection->tree;
    const struct tree_member *standby = process_tree_find(tree, inspection->points.inner_standby_pid);
    int64_t most_bytes = 0;
    for (const struct tree_member *member = tree->members; member < tree->members + tree->count; member++)
        most_bytes += member->exempt && member != standby ? member->own_bytes + member->shared_bytes : 0;
    inspection->standby_bytes = standby && standby->exempt ? standby->own_bytes : 0;
    inspection->weighing_ms = -1;
    if (inspection->is_check || most_bytes <= inspection->sandbox->memory_mb * MB)
        return;
    inspection->points_unweighed = !inspection->may_weigh_points;
    if (inspection->points_unweighed)
        return;
    uint64_t started_ns = uv_hrtime();
    inspection->points_bytes = process_tree_exempt_memory(tree, standby);
    inspection->weighing_ms = (int64_t)(uv_hrtime() - started_ns) / 1000000;
}

/* The standby's copy has bounds of its own. It is listed as a root, since no sum counts those. */
static void set_copy_apart(struct inspection *inspection)
{
    struct process_tree *tree = &inspection->tree;
    const struct tree_member *copy = process_tree_find(tree, inspection->inner_copy_pid);
    if (!copy)
        return;
    inspection->copy_bytes = copy->own_bytes + copy->shared_bytes;
    inspection->copy_threads = copy->threads;
    tree->members[copy - tree->members].parent = -1;
}

static int64_t cpu_ms_of(const struct tree_member *member)
{
    int64_t cpu_ms = proc_family_cpu_ms(member->pid);
    return MAX(cpu_ms, 0);
}

void inspect_memory(struct pool_job *job)
{
    struct inspection *inspection = inspection_of(job);
    uint64_t started_ns = uv_hrtime();
    read_tree(inspection);
    inspection->runnable = process_tree_runnable_threads(&inspection->tree);
    set_copy_apart(inspection);
    int64_t own = 0, mapped = 0, largest = 0;
    for (size_t i = 0; i < inspection->tree.count; i++) {
        const struct tree_member *member = &inspection->tree.members[i];
        inspection->cpu_ms += member->exempt ? 0 : cpu_ms_of(member);
        if (member->parent < 0)
            continue;
        inspection->processes += member->threads - member->exempt;
        inspection->dead += member->dead || member->killed;
        if (!member->exempt) {
            own += member->own_bytes;
            mapped += member->shared_bytes;
            largest = member->own_bytes > largest ? member->own_bytes : largest;
        }
    }
    int64_t unmapped = proc_folder_bytes(inspection->init_pid, "/dev/shm", NULL) - mapped;
    unmapped = unmapped > 0 ? unmapped : 0;
    /* The quick sum counts a page once for each fork that shares it. It can show that a sandbox is within its
     * limit, but only the slow, exact sum can show that it is over. */
    bool may_be_over = own + mapped + unmapped > inspection->sandbox->memory_mb * MB;
    bool is_exact = may_be_over || inspection->wants_exact_memory;
    inspection->memory_bytes = is_exact ? process_tree_exact_memory(&inspection->tree) + unmapped : largest;
    inspection->total_memory_bytes = is_exact ? inspection->memory_bytes : own + mapped + unmapped;
    inspection->took_ms = (uv_hrtime() - started_ns) / 1000000;
    weigh_points(inspection);
}

/* What cannot be measured, such as folders nested too deep, counts as too much. */
static int64_t or_too_much(const struct inspection *inspection, int64_t bytes)
{
    return bytes >= 0 ? bytes : inspection->sandbox->disk_mb * MB + 1;
}

static int64_t thread_cpu_ns(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * INT64_C(1000000000) + used.tv_nsec;
}

/*
 * A failed cell's `done` waits for its check, so a walk that is known to be slow is skipped if the cell was
 * not seen to write, and the file system has lost too little room to put the sandbox over. If deletions
 * elsewhere hide the loss, the watchdog's next walk finds it.
 */
static int64_t all_folders_bytes(struct inspection *inspection, int64_t room_bytes)
{
    const struct sandbox *sandbox = inspection->sandbox;
    struct folders_size *size = &inspection->folders;
    struct statvfs disk;
    bool known = statvfs(sandbox->folder, &disk) == 0;
    int64_t free_bytes = known ? (int64_t)(disk.f_bfree * disk.f_frsize) : 0;
    int64_t grown_bytes = size->free_bytes > free_bytes ? size->free_bytes - free_bytes : 0;
    if (inspection->may_skip_walk && size->slow && known && size->bytes + grown_bytes < room_bytes)
        return size->bytes;

    int64_t started_ns = thread_cpu_ns();
    size->bytes = or_too_much(inspection, tree_measure(sandbox->folder)) +
                  or_too_much(inspection, volume_measure(sandbox->volume));
    size->free_bytes = free_bytes;
    size->slow = thread_cpu_ns() - started_ns > SLOW_WALK_NS;
    return size->bytes;
}

/* A cell's `done` waits for a check, so that skips a slow walk if too little was written to pass the quota.
 */
static void inspect_workspace(struct inspection *inspection)
{
    const struct sandbox *sandbox = inspection->sandbox;
    struct workspace_use *use = &inspection->workspace;
    int64_t written_bytes = process_tree_written_bytes(&inspection->tree);
    if (inspection->is_check && use->slow &&
        use->bytes + llabs(written_bytes - use->written_bytes) < sandbox->quota_bytes)
        return;

    uint64_t started_ns = uv_hrtime();
    int64_t bytes = tree_measure(volume_home(sandbox->volume));
    use->bytes = bytes >= 0 ? bytes : sandbox->quota_bytes + 1;
    use->first_bytes = use->measured ? use->first_bytes : use->bytes;
    use->written_bytes = written_bytes;
    use->slow = uv_hrtime() - started_ns > SLOW_WORKSPACE_WALK_NS;
    use->measured = inspection->walked_workspace = true;
}

void inspect_disk(struct pool_job *job)
{
    struct inspection *inspection = inspection_of(job);
    const struct sandbox *sandbox = inspection->sandbox;
    uint64_t started_ns = uv_hrtime();
    dev_t tmp_device = 0;
    read_tree(inspection);
    int64_t tmp_bytes = proc_folder_bytes(inspection->init_pid, "/tmp", &tmp_device);
    inspection->disk_bytes = tmp_bytes + process_tree_nameless_bytes(&inspection->tree, tmp_device);
    inspection->disk_bytes += all_folders_bytes(inspection, sandbox->disk_mb * MB - inspection->disk_bytes);
    if (sandbox->quota_bytes > 0)
        inspect_workspace(inspection);
    inspection->stored_bytes =
        inspection->disk_bytes - tmp_bytes + inspection->workspace.bytes - inspection->workspace.first_bytes;
    inspection->took_ms = (uv_hrtime() - started_ns) / 1000000;
}

/* The kernel is left to the loop. */
static bool is_purged(const struct inspection *inspection, const struct tree_member *member)
{
    return member->parent >= 0 && !member->exempt && member->pid != inspection->kernel_pid;
}

/* It forks a standby within the kernel's own memory, so the kernel would die with it: see native/orphan.c. */
static bool is_go_between(const struct inspection *inspection, const struct tree_member *member)
{
    return is_purged(inspection, member) && !proc_signals_exit(member->pid);
}

typedef bool member_test(const struct inspection *inspection, const struct tree_member *member);

/* Returns how many were signalled. */
static size_t signal_all(const struct inspection *inspection, member_test *is_chosen, int signal)
{
    size_t count = 0;
    for (size_t i = 0; i < inspection->tree.count; i++) {
        const struct tree_member *member = &inspection->tree.members[i];
        if (is_chosen(inspection, member))
            count += kill(member->pid, signal) == 0;
    }
    return count;
}

static void await_deaths(const struct inspection *inspection, member_test *is_chosen)
{
    int64_t deadline_ms = (int64_t)(uv_hrtime() / 1000000) + DYING_PATIENCE_MS;
    for (size_t i = 0; i < inspection->tree.count; i++) {
        const struct tree_member *member = &inspection->tree.members[i];
        int64_t left_ms = deadline_ms - (int64_t)(uv_hrtime() / 1000000);
        if (left_ms <= 0 || !is_chosen(inspection, member))
            continue;
        struct pollfd death = {.fd = (int)syscall(SYS_pidfd_open, member->pid, 0), .events = POLLIN};
        if (death.fd >= 0) {
            poll(&death, 1, (int)left_ms);
            close(death.fd);
        }
    }
}

void kill_tree(struct pool_job *job)
{
    struct inspection *inspection = inspection_of(job);
    /* Frozen first, or survivors would fork into the places of the dead. */
    size_t before = 0;
    for (int round = 0; round < MAX_FREEZE_ROUNDS; round++) {
        read_tree(inspection);
        size_t frozen = signal_all(inspection, is_purged, SIGSTOP);
        if (frozen == before)
            break;
        before = frozen;
    }
    /* An impostor could start others meanwhile, but so can the kernel that is spared. */
    if (inspection->spares_kernel && signal_all(inspection, is_go_between, SIGCONT) > 0)
        await_deaths(inspection, is_go_between);
    inspection->dead = (int64_t)signal_all(inspection, is_purged, SIGKILL);
    /* On a busy host a killed process takes a while to die, and would count against the next cell. */
    await_deaths(inspection, is_purged);
}
