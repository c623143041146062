/* This does not use libuv, which before 1.45 counts the file cache as used and ignores cgroups' usage. */
#include "kernelgate/host_memory.h"

#include "kernelgate/cgroup.h"
#include "kernelgate/memory.h"

/* Version 1 spells "no limit" as a number near INT64_MAX. */
#define NO_LIMIT (INT64_MAX / 2)

static const struct cgroup_hierarchy VERSION_1 = {":memory:", "/sys/fs/cgroup/memory"};

static const struct controller {
    const struct cgroup_hierarchy *hierarchy;
    const char *limit, *usage;
    const char *caches[2]; /* Lines of memory.stat: usage that Linux takes back before it kills. */
} controllers[] = {
    {&CGROUP_VERSION_2, "memory.max", "memory.current", {"\nactive_file ", "\ninactive_file "}},
    {&VERSION_1,
     "memory.limit_in_bytes",
     "memory.usage_in_bytes",
     {"\ntotal_active_file ", "\ntotal_inactive_file "}},
};

static int64_t room_in_group(const char *folder, const void *context)
{
    const struct controller *controller = context;
    int64_t limit = cgroup_read_number(folder, controller->limit, "", NO_LIMIT);
    if (limit >= NO_LIMIT)
        return INT64_MAX;
    int64_t room = limit - cgroup_read_number(folder, controller->usage, "", 0);
    for (size_t i = 0; i < COUNT_OF(controller->caches); i++)
        room += cgroup_read_number(folder, "memory.stat", controller->caches[i], 0);
    return room > 0 ? room : 0;
}

int64_t host_available_bytes_beneath(const char *root)
{
    int64_t available_kib = cgroup_read_number(root, "proc/meminfo", "MemAvailable:", -1);
    int64_t least = available_kib < 0 ? INT64_MAX : available_kib * 1024;
    for (size_t i = 0; i < COUNT_OF(controllers); i++) {
        int64_t room = cgroup_least(root, controllers[i].hierarchy, room_in_group, &controllers[i]);
        least = room < least ? room : least;
    }
    return least;
}

int64_t host_available_bytes(void)
{
    return host_available_bytes_beneath("");
}

static int64_t kills_in_group(const char *folder, const void *context)
{
    return cgroup_read_number(folder, "memory.events", "\noom_kill ", INT64_MAX);
}

int64_t host_oom_kills_beneath(const char *root)
{
    /* A group counts its descendants' too, so the least is our own. */
    int64_t kills = cgroup_least(root, &CGROUP_VERSION_2, kills_in_group, NULL);
    return kills < INT64_MAX ? kills : cgroup_read_number(root, "proc/vmstat", "\noom_kill ", 0);
}

int64_t host_oom_kills(void)
{
    return host_oom_kills_beneath("");
}
