#include "worker/launcher/survey.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>

#include "kernelgate/memory.h"

enum {
    MAX_FREEZE_ROUNDS = 20,
    MIN_ENTRY_BYTES = 1024,
    SLOW_WALK_NS = 10000000
};

static void add_root(struct survey *survey, pid_t pid)
{
    survey->roots = memory_resize(survey->roots, (survey->root_count + 1) * sizeof pid);
    if (pid > 0)
        survey->roots[survey->root_count++] = pid;
}

struct survey *survey_new(struct sandbox *sandbox)
{
    struct survey *survey = memory_new(sizeof *survey);
    *survey = (struct survey){.work.data = survey, .sandbox = sandbox, .first_pid = sandbox->first_pid};
    survey->folders = sandbox->watch.folders;
    survey->began_ms = uv_now(sandbox->launcher->loop);
    sandbox->references++;
    add_root(survey, sandbox->first_pid);
    const struct process *process;
    LIST_FOREACH(process, &sandbox->all_processes, link)
    add_root(survey, process->keeper_pid);
    if (sandbox->kernel != NULL) {
        survey->kernel_pid = sandbox->kernel->running ? sandbox->kernel->pid : 0;
        survey->inner_standby_pid = sandbox->kernel->inner_standby_pid;
    }
    return survey;
}

void survey_free(struct survey *survey)
{
    sandbox_release(survey->sandbox);
    census_free(&survey->census);
    free(survey->roots);
    free(survey);
}

/* The kernel says which process is its standby. One that is larger than the kernel may be is not believed. */
static const struct member *take_census(struct survey *survey)
{
    census_take(&survey->census, survey->roots, survey->root_count);
    const struct member *standby = census_find(&survey->census, survey->inner_standby_pid);
    if (standby == NULL || standby->own_bytes + standby->shared_bytes > survey->sandbox->memory_mb * MB)
        return NULL;
    return standby;
}

/* The bytes in one of a bubblewrap sandbox's folders in memory. */
static int64_t memory_folder_bytes(const struct survey *survey, const char *inner, dev_t *device)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/root%s", survey->first_pid, inner);
    struct statvfs folder;
    struct stat status;
    if (survey->first_pid == 0 || statvfs(path, &folder) != 0)
        return 0;
    if (device != NULL && stat(path, &status) == 0)
        *device = status.st_dev;
    return (int64_t)((folder.f_blocks - folder.f_bfree) * folder.f_frsize +
                     (folder.f_files - folder.f_ffree) * MIN_ENTRY_BYTES);
}

void survey_memory(uv_work_t *work)
{
    struct survey *survey = work->data;
    uint64_t started_ns = uv_hrtime();
    const struct member *standby = take_census(survey);
    survey->runnable = census_runnable_threads(&survey->census);
    int64_t own = 0, mapped = 0, largest = 0;
    for (size_t i = 0; i < survey->census.count; i++) {
        const struct member *member = &survey->census.members[i];
        if (member->parent < 0)
            continue;
        survey->processes += member->threads - (member == standby);
        if (member != standby) {
            own += member->own_bytes;
            mapped += member->shared_bytes;
            largest = member->own_bytes > largest ? member->own_bytes : largest;
        }
    }
    int64_t unmapped = memory_folder_bytes(survey, "/dev/shm", NULL) - mapped;
    unmapped = unmapped > 0 ? unmapped : 0;
    /* The plain sum counts pages that forks share once for each, so it can only clear a sandbox. */
    survey->memory_exact = own + mapped + unmapped > survey->sandbox->memory_mb * MB;
    survey->memory_bytes =
        survey->memory_exact ? census_exact_memory(&survey->census, standby) + unmapped : largest;
    if (standby != NULL) {
        survey->standby_pid = standby->pid;
        survey->standby_bytes = standby->own_bytes;
    }
    survey->took_ms = (uv_hrtime() - started_ns) / 1000000;
}

/* What cannot be measured, such as folders nested too deep, counts as too much. */
static int64_t or_too_much(const struct survey *survey, int64_t bytes)
{
    return bytes >= 0 ? bytes : survey->sandbox->disk_mb * MB + 1;
}

static int64_t thread_cpu_ns(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * INT64_C(1000000000) + used.tv_nsec;
}

/*
 * A failed cell's `done` waits for a check. If it wrote no file in plain sight, a slow walk is skipped unless
 * the file system has lost enough room to matter. Deletions can hide that, until the watchdog's next walk.
 */
static int64_t all_folders_bytes(struct survey *survey, int64_t room_bytes)
{
    const struct sandbox *sandbox = survey->sandbox;
    struct folders_size *size = &survey->folders;
    struct statvfs disk;
    bool known = statvfs(sandbox->folder, &disk) == 0;
    int64_t free_bytes = known ? (int64_t)(disk.f_bfree * disk.f_frsize) : 0;
    int64_t grown_bytes = size->free_bytes > free_bytes ? size->free_bytes - free_bytes : 0;
    if (survey->may_skip_walk && size->slow && known && size->bytes + grown_bytes < room_bytes)
        return size->bytes;

    int64_t started_ns = thread_cpu_ns();
    size->bytes = or_too_much(survey, tree_measure(sandbox->folder)) +
                  or_too_much(survey, volume_measure(sandbox->volume));
    size->free_bytes = free_bytes;
    size->slow = thread_cpu_ns() - started_ns > SLOW_WALK_NS;
    return size->bytes;
}

void survey_disk(uv_work_t *work)
{
    struct survey *survey = work->data;
    const struct sandbox *sandbox = survey->sandbox;
    uint64_t started_ns = uv_hrtime();
    dev_t tmp_device = 0;
    take_census(survey);
    int64_t tmp_bytes = memory_folder_bytes(survey, "/tmp", &tmp_device);
    survey->disk_bytes = tmp_bytes + census_nameless_bytes(&survey->census, tmp_device);
    survey->disk_bytes += all_folders_bytes(survey, sandbox->disk_mb * MB - survey->disk_bytes);
    survey->stored_bytes = survey->disk_bytes - tmp_bytes;
    survey->took_ms = (uv_hrtime() - started_ns) / 1000000;
}

/* Returns how many were signalled. The kernel is left to the loop. */
static size_t signal_all(const struct survey *survey, const struct member *standby, int signal)
{
    size_t count = 0;
    for (size_t i = 0; i < survey->census.count; i++) {
        const struct member *member = &survey->census.members[i];
        if (member->parent >= 0 && member != standby && member->pid != survey->kernel_pid)
            count += kill(member->pid, signal) == 0;
    }
    return count;
}

void survey_purge(uv_work_t *work)
{
    struct survey *survey = work->data;
    /* Frozen first, or survivors would fork into the places of the dead. */
    const struct member *standby = NULL;
    size_t before = 0;
    for (int round = 0; round < MAX_FREEZE_ROUNDS; round++) {
        standby = take_census(survey);
        size_t frozen = signal_all(survey, standby, SIGSTOP);
        if (frozen == before)
            break;
        before = frozen;
    }
    signal_all(survey, standby, SIGKILL);
}
