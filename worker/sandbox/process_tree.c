#include "worker/sandbox/process_tree.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "kernelgate/file.h"
#include "kernelgate/memory.h"
#include "kernelgate/table.h"
#include "worker/sandbox/proc.h"

enum {
    MAX_MEMBERS = 100000,
    PATH_SIZE = 320,
    KIB = 1024
};

/* The last number on the line that starts with `label`, which includes the newline before it. */
static int64_t labelled(const char *text, const char *label)
{
    const char *found = strstr(text, label);
    int64_t value = 0;
    for (char *at = found ? (char *)found + strlen(label) : ""; *at == ' ' || *at == '\t';) {
        at += strspn(at, " \t");
        if (*at >= '0' && *at <= '9')
            value = strtoll(at, &at, 10);
    }
    return value;
}

static void read_memory(struct tree_member *member, const char *status)
{
    member->own_bytes = (labelled(status, "\nRssAnon:") + labelled(status, "\nVmSwap:")) * KIB;
    member->shared_bytes = labelled(status, "\nRssShmem:") * KIB;
}

static void add_member(struct process_tree *tree, pid_t pid, int parent)
{
    char status[PROC_TEXT_SIZE];
    struct tree_member member = {.pid = pid, .parent = parent, .cpu_ns = proc_cpu_ns(pid)};
    if (tree->count == MAX_MEMBERS || !proc_read(pid, "status", status))
        return;
    /* A live copy's first keeper is a child of its process 1, and is listed as a root already. */
    for (size_t i = 0; parent == 0 && i < tree->count && tree->members[i].parent < 0; i++)
        if (tree->members[i].pid == pid)
            return;
    /* The number may have passed to a stranger since the parent listed it. */
    if (parent >= 0 && labelled(status, "\nPPid:") != tree->members[parent].pid)
        return;
    member.inner_pid = (pid_t)labelled(status, "\nNSpid:");
    member.threads = (int)labelled(status, "\nThreads:");
    member.dead = member.threads <= 1 && strstr(status, "\nState:\tZ");
    const char *pending = strstr(status, "\nShdPnd:");
    member.killed = pending && (strtoull(pending + strlen("\nShdPnd:"), NULL, 16) >> (SIGKILL - 1) & 1);
    read_memory(&member, status);
    if (tree->count == tree->capacity) {
        tree->capacity = tree->capacity * 2 + 8;
        tree->members = memory_resize(tree->members, tree->capacity * sizeof member);
    }
    tree->members[tree->count++] = member;
}

static void add_children_of_thread(struct process_tree *tree, int parent, pid_t thread)
{
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%d/task/%d/children", tree->members[parent].pid, thread);
    struct buffer list = {0};
    if (file_read(path, &list) == 0 && list.size > 0) {
        char *at = list.data;
        for (long child; (child = strtol(at, &at, 10)) > 0;)
            add_member(tree, (pid_t)child, parent);
    }
    buffer_free(&list);
}

static void add_children(struct process_tree *tree, int parent)
{
    pid_t pid = tree->members[parent].pid;
    if (tree->members[parent].threads <= 1) {
        add_children_of_thread(tree, parent, pid);
        return;
    }
    char path[PATH_SIZE], status[PROC_TEXT_SIZE];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *threads = opendir(path);
    if (!threads)
        return;
    for (const struct dirent *entry; (entry = readdir(threads));) {
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        if (thread <= 0)
            continue;
        /* A process whose first thread has ended shows its memory only through the others. */
        if (tree->members[parent].own_bytes == 0 && proc_read(thread, "status", status))
            read_memory(&tree->members[parent], status);
        add_children_of_thread(tree, parent, thread);
    }
    closedir(threads);
}

void process_tree_read(struct process_tree *tree, const pid_t *roots, size_t root_count)
{
    tree->count = 0;
    for (size_t i = 0; i < root_count; i++)
        add_member(tree, roots[i], -1);
    for (size_t i = 0; i < tree->count; i++)
        add_children(tree, (int)i);
}

void process_tree_free(struct process_tree *tree)
{
    free(tree->members);
    *tree = (struct process_tree){0};
}

const struct tree_member *process_tree_find(const struct process_tree *tree, pid_t inner_pid)
{
    for (size_t i = 0; inner_pid > 0 && i < tree->count; i++)
        if (tree->members[i].inner_pid == inner_pid && tree->members[i].parent >= 0 && !tree->members[i].dead)
            return &tree->members[i];
    return NULL;
}

void process_tree_each_thread(const struct process_tree *tree,
                              void (*visit)(void *context, pid_t process, pid_t thread), void *context)
{
    for (size_t i = 0; i < tree->count; i++) {
        const struct tree_member *member = &tree->members[i];
        if (member->parent < 0 || member->dead)
            continue;
        if (member->threads <= 1) {
            visit(context, member->pid, member->pid);
            continue;
        }
        char path[PATH_SIZE];
        snprintf(path, sizeof path, "/proc/%d/task", member->pid);
        DIR *threads = opendir(path);
        if (!threads)
            continue;
        for (const struct dirent *entry; (entry = readdir(threads));) {
            pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
            if (thread > 0)
                visit(context, member->pid, thread);
        }
        closedir(threads);
    }
}

static void count_if_runnable(void *context, pid_t process, pid_t thread)
{
    *(int *)context += proc_state(process, thread) == 'R';
}

int process_tree_runnable_threads(const struct process_tree *tree)
{
    int count = 0;
    process_tree_each_thread(tree, count_if_runnable, &count);
    return count;
}

struct memory_sums {
    int64_t proportional, private, largest_shared;
};

static void add_memory(struct memory_sums *sums, const struct tree_member *member)
{
    char text[PROC_TEXT_SIZE];
    int64_t whole = member->own_bytes + member->shared_bytes, share = whole, alone = whole;
    /* A process can hide this file, and then counts in full. */
    if (proc_read(member->pid, "smaps_rollup", text)) {
        share =
            (labelled(text, "\nPss_Anon:") + labelled(text, "\nPss_Shmem:") + labelled(text, "\nSwapPss:")) *
            KIB;
        alone = MIN(labelled(text, "\nPrivate_Dirty:") * KIB, share);
    } else if (proc_own_bytes(member->pid) <= 0 && member->threads <= 1) {
        return; /* It has exited since. */
    }
    sums->proportional += share;
    sums->private += alone;
    sums->largest_shared = MAX(whole - alone, sums->largest_shared);
}

static struct memory_sums sum_memory(const struct process_tree *tree, bool exempt,
                                     const struct tree_member *but)
{
    struct memory_sums sums = {0};
    for (const struct tree_member *member = tree->members; member < tree->members + tree->count; member++)
        if (member->parent >= 0 && !member->dead && member->exempt == exempt && member != but)
            add_memory(&sums, member);
    return sums;
}

/*
 * Two sums, each of which can only fall short. Proportional sizes miss the share of the points and the
 * template; the largest process plus the others' private pages misses what only the others share.
 */
static int64_t best_sum(struct memory_sums sums)
{
    return MAX(sums.proportional, sums.private + sums.largest_shared);
}

int64_t process_tree_exact_memory(const struct process_tree *tree)
{
    return best_sum(sum_memory(tree, false, NULL));
}

/* Everyone's proportional sizes add up to the whole, of which the exempt hold alone what the others do not.
 */
int64_t process_tree_exempt_memory(const struct process_tree *tree, const struct tree_member *spared)
{
    struct memory_sums others = sum_memory(tree, false, NULL), exempt = sum_memory(tree, true, spared),
                       one = {0};
    if (spared && spared->exempt)
        add_memory(&one, spared);
    int64_t whole = others.proportional + exempt.proportional + one.proportional;
    return MAX(whole - best_sum(others) - one.private, exempt.private);
}

int64_t process_tree_nameless_bytes(const struct process_tree *tree, dev_t skipped_device)
{
    int64_t bytes = 0;
    struct table seen = {0};
    for (size_t i = 0; i < tree->count; i++) {
        char text[PATH_SIZE];
        snprintf(text, sizeof text, "/proc/%d/fd", tree->members[i].pid);
        DIR *fds = tree->members[i].parent < 0 ? NULL : opendir(text);
        if (!fds)
            continue;
        for (const struct dirent *entry; (entry = readdir(fds));) {
            struct stat file;
            if (fstatat(dirfd(fds), entry->d_name, &file, 0) != 0 || !S_ISREG(file.st_mode) ||
                file.st_nlink > 0 || file.st_dev == skipped_device)
                continue;
            snprintf(text, sizeof text, "%ju:%ju", (uintmax_t)file.st_dev, (uintmax_t)file.st_ino);
            if (!table_get(&seen, text))
                bytes += file.st_blocks * S_BLKSIZE;
            table_put(&seen, text, &seen);
        }
        closedir(fds);
    }
    table_free(&seen);
    return bytes;
}

/* `wchar` misses what goes through a mapping, and `write_bytes` what some file systems take. */
int64_t process_tree_written_bytes(const struct process_tree *tree)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < tree->count; i++) {
        char text[PROC_TEXT_SIZE];
        if (proc_read(tree->members[i].pid, "io", text))
            bytes += labelled(text, "\nwchar:") + labelled(text, "\nwrite_bytes:");
    }
    return bytes;
}
