/*
 * One run's sandbox. With bubblewrap, the template lives in a read-only root that was built once, and each
 * run gets a copy of its mounts, with folders and a /proc of its own, in a new PID namespace.
 * Without namespaces, each run gets new folders, which the worker removes, and under Landlock a new set of
 * rules.
 */
#include "programs.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "worker/kernel/native/confine.h"

enum {
    ENTRY_BYTES = 1024, /* What Linux holds for a file, however small. */
    MAX_CARRIED = 256
};

/* The template's IPC namespace serves them all, since nothing can be made in it or set for it. */
int sandbox_clone_flags(const struct plan *plan)
{
    return plan->has_namespaces ? CLONE_NEWNS | CLONE_NEWPID : 0;
}

static void mount_memory(const char *path, int64_t bytes)
{
    char options[96];
    snprintf(options, sizeof options, "mode=0755,size=%lld,nr_inodes=%lld", (long long)bytes,
             (long long)bytes / ENTRY_BYTES + 16);
    must(mount("tmpfs", path, "tmpfs", MS_NOSUID | MS_NODEV, options), "mount a folder");
}

int64_t sandbox_used_bytes(const char *path)
{
    struct statfs folder;
    if (statfs(path, &folder) != 0)
        return 0;
    return (int64_t)((folder.f_blocks - folder.f_bfree) * folder.f_frsize +
                     (folder.f_files - folder.f_ffree) * ENTRY_BYTES);
}

/* One file system holds both, so that they share one limit. */
static void mount_home_and_tmp(const struct plan *plan)
{
    mount_memory(plan->tmp, plan->disk_bytes);
    must(chdir(plan->tmp), "enter /tmp");
    must(mkdir("home", 0700), "make the home folder");
    must(mkdir("tmp", 0755), "make /tmp");
    must(mount("home", plan->home, NULL, MS_BIND, NULL), "mount the home folder");
    must(mount("tmp", plan->tmp, NULL, MS_BIND, NULL), "mount /tmp");
}

static void mount_again(int held, const char *path)
{
    struct stat status;
    must(fstat(held, &status), path);
    files_make_parents(path);
    must(S_ISDIR(status.st_mode) ? mkdir(path, 0755) : mknod(path, S_IFREG | 0444, 0), path);
    char source[32];
    snprintf(source, sizeof source, "/proc/self/fd/%d", held);
    must(mount(source, path, NULL, MS_BIND | MS_REC, NULL), path);
    close(held);
}

/* A run's user owns the IPC namespace's settings and the terminals' folder, and could leave words in both. */
static void mount_proc_and_terminals(void)
{
    const unsigned long flags = MS_NOSUID | MS_NODEV | MS_NOEXEC;
    must(mount("proc", "/proc", "proc", flags, NULL), "mount /proc");
    must(mount("/proc/sys", "/proc/sys", NULL, MS_BIND, NULL), "mount /proc/sys");
    must(mount(NULL, "/proc/sys", NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | flags, NULL), "seal /proc/sys");
    must(mount("devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "ptmxmode=0666,mode=620"),
         "mount /dev/pts");
}

void sandbox_build(const struct plan *plan, const struct task_header *task)
{
    if (!plan->has_namespaces) {
        /* These fail if the last run's are still there. */
        must(mkdir(plan->home, 0700), "make the home folder");
        must(mkdir(plan->tmp, 0700), "make the temporary folder");
        return;
    }
    int held[MAX_CARRIED], count = 0;
    for (; plan->carried[count] && count < MAX_CARRIED; count++)
        held[count] = must(open(plan->carried[count], O_PATH | O_CLOEXEC), plan->carried[count]);
    mount_proc_and_terminals();
    mount_home_and_tmp(plan);
    mount_memory("/dev/shm", task->shared_memory_bytes);
    for (int i = 0; i < count; i++)
        mount_again(held[i], plan->carried[i]);
}

static void restrict_paths(const struct plan *plan)
{
    int ruleset = must(confine_landlock_create(plan->handled_rights, plan->scopes), "start Landlock");
    for (const struct path_rule *rule = plan->rules; rule->path; rule++) {
        int fd = open(rule->path, O_PATH | O_CLOEXEC);
        if (fd < 0)
            continue;
        must(confine_landlock_allow(ruleset, fd, rule->rights), rule->path);
        close(fd);
    }
    must(confine_landlock_enforce(ruleset), "enforce Landlock");
    close(ruleset);
}

int sandbox_enter(const struct plan *plan)
{
    must(chdir(plan->home), "enter the home folder");
    if (!plan->filter)
        return -1;
    must(confine_drop_capabilities(), "drop capabilities");
    if (plan->rules)
        restrict_paths(plan);
    int listener =
        must(confine_filter(plan->filter, plan->filter_size, plan->rules != NULL), "load the filter");
    return plan->rules ? listener : -1;
}
