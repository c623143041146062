/* Reads what the cgroups around this process impose. `root` is the folder with proc/ and sys/: "" outside
 * tests. */
#ifndef KERNELGATE_CGROUP_H
#define KERNELGATE_CGROUP_H

#include <stdbool.h>
#include <stdint.h>

struct cgroup_hierarchy {
    const char *controllers; /* As /proc/self/cgroup names it. */
    const char *mount;
};

extern const struct cgroup_hierarchy CGROUP_VERSION_2;

/* The least that `measure` gives for this process's group and those above it, or INT64_MAX. */
int64_t cgroup_least(const char *root, const struct cgroup_hierarchy *hierarchy,
                     int64_t (*measure)(const char *folder, const void *context), const void *context);
/* The number after the first `label` in a small file. */
int64_t cgroup_read_number(const char *folder, const char *name, const char *label, int64_t fallback);

/* These two read only cgroups version 2. How many CPUs' time the quota is worth, rounded up; INT64_MAX
 * without one.
 */
int64_t cgroup_cpu_limit(const char *root);
/* Whether the out-of-memory killer ends the whole group when it picks one process. */
bool cgroup_is_killed_whole(const char *root);

#endif
